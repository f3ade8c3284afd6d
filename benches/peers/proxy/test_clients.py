"""pika and rstream through the `gateway` example and `harewire proxy`."""

import asyncio
import json
import os
import socket
import subprocess
import tempfile
import unittest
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
