"""pika against the mock."""

import unittest

import pika
from pika.exceptions import ChannelClosedByBroker, NackError, UnroutableError
from support import start_mock


class Pika(unittest.TestCase):
    def setUp(self):
        uri, _ = start_mock(self)
        connection = pika.BlockingConnection(pika.URLParameters(uri))
        self.addCleanup(connection.close)
        self.channel = connection.channel()

    def take(self, queue, count, **options):
        deliveries = self.channel.consume(queue, inactivity_timeout=60, **options)
        taken = [next(deliveries) for _ in range(count)]
        self.channel.cancel()
        return taken

    def test_routes_by_headers(self):
        self.channel.exchange_declare("files", "headers")
        queue = self.channel.queue_declare("", exclusive=True).method.queue
        self.channel.queue_bind(queue, "files", "", {"x-match": "all", "year": 2020})
        for body, year in [(b"text", "2020"), (b"number", 2020)]:
            self.channel.basic_publish("files", "", body, pika.BasicProperties(headers={"year": year}))
        [(_, properties, body)] = self.take(queue, 1)
        self.assertEqual((body, properties.headers), (b"number", {"year": 2020}))

    def test_confirms_returns_and_nacks(self):
        self.channel.confirm_delivery()
        self.channel.queue_declare("one", durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
        self.channel.basic_publish("", "one", b"fits")
        with self.assertRaises(NackError):
            self.channel.basic_publish("", "one", b"too many")
        with self.assertRaises(UnroutableError):
            self.channel.basic_publish("", "nowhere", b"lost", mandatory=True)

    def test_transactions(self):
        self.channel.queue_declare("jobs", durable=True)
        self.channel.tx_select()
        self.channel.basic_publish("", "jobs", b"dropped")
        self.channel.tx_rollback()
        self.channel.basic_publish("", "jobs", b"kept")
        self.channel.tx_commit()
        method, _, body = self.channel.basic_get("jobs")
        self.assertEqual((body, method.message_count), (b"kept", 0))

    def test_expiry_and_dead_letters(self):
        self.channel.queue_declare("dead", durable=True)
        arguments = {"x-message-ttl": 20, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}
        self.channel.queue_declare("jobs", durable=True, arguments=arguments)
        self.channel.basic_publish("", "jobs", b"late")
        [(_, properties, _)] = self.take("dead", 1)
        [death] = properties.headers["x-death"]
        self.assertEqual((death["queue"], death["reason"], death["count"]), ("jobs", "expired", 1))

    def test_streams(self):
        self.channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
        for body in [b"a", b"b", b"c"]:
            self.channel.basic_publish("", "log", body)
        self.channel.basic_qos(prefetch_count=10)
        taken = self.take("log", 2, arguments={"x-stream-offset": 1})
        self.assertEqual([(p.headers["x-stream-offset"], body) for _, p, body in taken], [(1, b"b"), (2, b"c")])

    def test_errors(self):
        with self.assertRaises(ChannelClosedByBroker) as caught:
            self.channel.queue_declare("missing", passive=True)
        self.assertEqual(caught.exception.reply_code, 404)
