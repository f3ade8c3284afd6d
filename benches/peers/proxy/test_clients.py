"""pika and rstream through `harewire proxy` and the examples `gateway` and `pool`."""

import asyncio
import json
import os
import socket
import subprocess
import tempfile
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pika
import rstream

RABBITMQ = f"127.0.0.1:{os.environ['HAREWIRE_AMQP_PORTS']}"


class Programs(unittest.TestCase):
    def start(self, command, pipe, **files):
        """Gives a process that ends with the test, and the port in its first line on `pipe`."""
        process = subprocess.Popen(command, text=True, **{pipe: subprocess.PIPE}, **files)
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process, int(getattr(process, pipe).readline().rsplit(":", 1)[1])

    def gateway(self, *routes):
        return self.start(["gateway", *routes], "stdout")[1]

    def proxy(self, upstream):
        """Gives the port, and a function that ends the proxy and gives its frames."""
        output = tempfile.TemporaryFile("w+")
        self.addCleanup(output.close)
        process, port = self.start(["harewire", "proxy", "--json", upstream], "stderr", stdout=output)

        def frames():
            process.terminate()
            self.assertEqual(process.wait(), 0)
            output.seek(0)
            return [json.loads(line) for line in output]

        return port, frames

    def closed_port(self):
        held = socket.socket()
        self.addCleanup(held.close)
        held.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{held.getsockname()[1]}"

    def assert_refused(self, words, port, **options):
        with self.assertRaises(pika.exceptions.AMQPConnectionError) as caught:
            connect(port, **options)
        self.assertRegex(repr(caught.exception), words)


def connect(port, password="guest", **options):
    credentials = pika.PlainCredentials("guest", password)
    return pika.BlockingConnection(
        pika.ConnectionParameters("127.0.0.1", port, credentials=credentials, **options)
    )


class Gateway(Programs):
    # The protocol's minimum, which pika has raised to that of newer brokers.
    @mock.patch("pika.spec.FRAME_MIN_SIZE", 4096)
    def test_large_bodies_pass_in_the_clients_small_frames(self):
        port, frames = self.proxy(f"amqp://127.0.0.1:{self.gateway(f'/={RABBITMQ}')}")
        bodies = [bytes(range(256)) * 4096, b"", bytes(range(255, -1, -1)) * 4096]
        with connect(port, frame_max=4096) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            queue = channel.queue_declare("", exclusive=True).method.queue
            for body in bodies:
                channel.basic_publish("", queue, body, mandatory=True)
            for body, (_, _, delivered) in zip(bodies, channel.consume(queue, auto_ack=True)):
                self.assertTrue(delivered == body)

        # pika takes frames of any size, so the proxy in between has to tell.
        offsets = [frame["at"] for frame in frames() if frame["from"] == "server"]
        self.assertEqual(max(end - start for start, end in zip(offsets, offsets[1:])), 4096)

    def test_the_virtual_host_picks_the_broker(self):
        port = self.gateway(f"/={RABBITMQ}", f"down={self.closed_port()}")
        connect(port).close()
        self.assert_refused("320.*Connection refused", port, virtual_host="down")
        self.assert_refused("530.*no such vhost", port, virtual_host="unrouted")

    def test_the_brokers_refusals_come_back_with_their_text(self):
        port = self.gateway(f"/={RABBITMQ}", f"absent={RABBITMQ}")
        self.assert_refused("403.*ACCESS_REFUSED - Login was refused", port, password="wrong")
        self.assert_refused("530.*NOT_ALLOWED - vhost absent not found", port, virtual_host="absent")

    def test_the_broker_sees_the_clients_own_properties_and_heartbeat(self):
        upstream, frames = self.proxy(f"amqp://{RABBITMQ}")
        port = self.gateway(f"/=127.0.0.1:{upstream}")
        connect(port, heartbeat=7, client_properties={"connection_name": "billing"}).close()
        fields = {frame["name"]: frame["fields"] for frame in frames()}
        self.assertEqual(fields["connection.tune-ok"]["heartbeat"], 7)
        self.assertRegex(json.dumps(fields["connection.start-ok"]), "Pika.*billing")


class Pool(Programs):
    def setUp(self):
        upstream, self.frames = self.proxy(f"amqp://{RABBITMQ}")
        self.port = self.start(["pool", f"amqp://127.0.0.1:{upstream}"], "stdout")[1]
        self.queue = f"pool-{uuid.uuid4()}"
        with connect(self.port) as connection:
            connection.channel().queue_declare(self.queue, exclusive=True)

    def on_short_connections(self, count, work):
        """Runs `work` with a channel of a new connection, eight at a time."""

        def run(number):
            with connect(self.port) as connection:
                return work(connection.channel(), number)

        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(run, range(count)))

    def assert_upstream_connections(self, count):
        names = [frame["name"] for frame in self.frames()]
        self.assertEqual(names.count("connection.open"), count)

    def test_many_short_connections_share_one(self):
        def publish(channel, number):
            channel.confirm_delivery()
            channel.basic_publish("", self.queue, str(number).encode() * 1000, mandatory=True)

        self.on_short_connections(200, publish)
        taken = self.on_short_connections(200, lambda it, _: it.basic_get(self.queue, True)[2])
        self.assertCountEqual(taken, [str(number).encode() * 1000 for number in range(200)])
        self.assert_upstream_connections(1)

    def test_an_error_reaches_a_client_that_is_already_closing(self):
        def publish_and_close(channel, number):
            with self.assertRaises(pika.exceptions.ChannelClosedByBroker) as caught:
                channel.basic_publish(f"absent-{number}", "", b"lost")
                channel.close()
            self.assertIn(f"no exchange 'absent-{number}'", caught.exception.reply_text)
            return caught.exception.reply_code

        self.assertEqual(self.on_short_connections(50, publish_and_close), [404] * 50)
        self.assert_upstream_connections(1)

    def test_a_refused_request_closes_only_its_channel(self):
        def declare(channel, number):
            with self.assertRaises(pika.exceptions.ChannelClosedByBroker) as caught:
                channel.queue_declare(f"absent-{number}", passive=True)
            channel.connection.channel().queue_declare(self.queue, passive=True)
            return caught.exception.reply_code

        self.assertEqual(self.on_short_connections(50, declare), [404] * 50)

    def test_returns_nacks_and_cancels_come_back(self):
        with connect(self.port) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            with self.assertRaises(pika.exceptions.UnroutableError):
                channel.basic_publish("", "absent", b"", mandatory=True)
            arguments = {"x-max-length": 0, "x-overflow": "reject-publish"}
            full = channel.queue_declare("", exclusive=True, arguments=arguments).method.queue
            with self.assertRaises(pika.exceptions.NackError):
                channel.basic_publish("", full, b"")
            channel.basic_consume(full, print)
            connection.channel().queue_delete(full)
            channel.start_consuming()  # This returns once the broker's cancel has come.

    def test_a_client_that_vanishes_leaves_its_large_delivery_to_the_next(self):
        body = bytes(range(256)) * 20_000
        first = connect(self.port)
        channel = first.channel()
        channel.basic_publish("", self.queue, body)
        self.assertTrue(next(channel.consume(self.queue))[2] == body)
        first._impl._transport._sock.shutdown(socket.SHUT_RDWR)
        with connect(self.port) as connection:
            channel = connection.channel()
            method, _, delivered = next(channel.consume(self.queue))
            self.assertTrue(method.redelivered and delivered == body)
            channel.basic_ack(method.delivery_tag)

    def test_an_error_of_the_connection_comes_back_and_the_pool_reconnects(self):
        with self.assertRaisesRegex(pika.exceptions.ConnectionClosedByBroker, "540"):
            connect(self.port).channel().basic_qos(prefetch_size=1)
        with connect(self.port) as connection:
            connection.channel().basic_qos(prefetch_count=1)
        self.assert_upstream_connections(2)

    def test_only_the_pools_own_login_is_let_in(self):
        self.assert_refused("403", self.port, password="wrong")
        self.assert_refused("530", self.port, virtual_host="absent")


class Proxy(Programs):
    def test_pika_is_told_why_the_broker_cannot_be_reached(self):
        port, _ = self.proxy(f"amqp://{self.closed_port()}")
        self.assert_refused("320.*harewire proxy: cannot reach .*Connection refused", port)

    def test_rstream_is_told_why_the_broker_cannot_be_reached(self):
        port, _ = self.proxy(f"rabbitmq-stream://{self.closed_port()}")
        producer = rstream.Producer("127.0.0.1", port, username="guest", password="guest")
        with self.assertRaisesRegex(rstream.exceptions.ServerError, "cannot reach .*refused"):
            asyncio.run(asyncio.wait_for(producer.start(), 60))

    def test_rstream_publishes_to_a_broker_behind_tls(self):
        address = f"127.0.0.1:{os.environ['HAREWIRE_STREAM_TLS_PORTS']}"
        ca = os.environ["HAREWIRE_TLS_DIR"] + "/ca.pem"
        port, frames = self.proxy(f"rabbitmq-stream+tls://{address}?cacertfile={ca}")

        async def publish():
            async with rstream.Producer("127.0.0.1", port, username="guest", password="guest") as it:
                await it.create_stream("through-the-proxy", exists_ok=True)
                await it.send_wait("through-the-proxy", b"hello")

        asyncio.run(asyncio.wait_for(publish(), 60))
        self.assertIn("publish-confirm", [frame["name"] for frame in frames()])
