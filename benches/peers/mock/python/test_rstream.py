"""rstream against the mock."""

import asyncio
import unittest
from contextlib import AsyncExitStack

import pika
from rstream import (
    AMQPMessage,
    CompressionType,
    Consumer,
    ConsumerOffsetSpecification,
    OffsetNotFound,
    OffsetType,
    Producer,
    RouteType,
    SuperStreamConsumer,
    SuperStreamCreationOption,
    SuperStreamProducer,
    amqp_decoder,
)
from support import start_mock

FIRST = ConsumerOffsetSpecification(OffsetType.FIRST, None)


class Rstream(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.amqp_uri, port = start_mock(self)
        self.login = {"host": "127.0.0.1", "port": port, "username": "guest", "password": "guest"}
        self.received = asyncio.Queue()

    def receive(self, message, context):
        self.received.put_nowait((context.stream, context.offset, bytes(message.body)))

    async def take(self, count):
        return [await asyncio.wait_for(self.received.get(), 60) for _ in range(count)]

    async def read(self, stream, count, start=FIRST):
        async with Consumer(**self.login) as consumer:
            await consumer.subscribe(stream, self.receive, decoder=amqp_decoder, offset_specification=start)
            return [(offset, body) for _, offset, body in await self.take(count)]

    async def test_more_chunks_than_credit_from_an_offset(self):
        async with Producer(**self.login) as producer:
            await producer.create_stream("log")
            for number in range(50):
                await producer.send_wait("log", AMQPMessage(body=b"%d" % number), timeout=60)
        records = await self.read("log", 45, ConsumerOffsetSpecification(OffsetType.OFFSET, 5))
        self.assertEqual(records, [(number, b"%d" % number) for number in range(5, 50)])

    async def test_deduplication(self):
        async with Producer(**self.login) as producer:
            await producer.create_stream("log")
            for number, body in [(1, b"a"), (1, b"again"), (2, b"b")]:
                message = AMQPMessage(body=body)
                message.publishing_id = number
                await producer.send_wait("log", message, publisher_name="p", timeout=60)
        self.assertEqual(await self.read("log", 2), [(0, b"a"), (1, b"b")])

    async def test_compressed_sub_entries(self):
        async with Producer(**self.login) as producer:
            await producer.create_stream("log")
            messages = [AMQPMessage(body=body) for body in [b"a", b"b"]]
            await producer.send_sub_entry("log", messages, CompressionType.Gzip)
            self.assertEqual(await self.read("log", 2), [(0, b"a"), (1, b"b")])

    async def test_stored_offsets(self):
        async with Consumer(**self.login) as consumer:
            await consumer.create_stream("log")
            with self.assertRaises(OffsetNotFound):
                await consumer.query_offset("log", "app")
            await consumer.store_offset("log", "app", 7)
            self.assertEqual(await consumer.query_offset("log", "app"), 7)

    async def test_reads_what_pika_published(self):
        with pika.BlockingConnection(pika.URLParameters(self.amqp_uri)) as connection:
            channel = connection.channel()
            channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
            channel.basic_publish("", "log", b"hello")
        self.assertEqual(await self.read("log", 1), [(0, b"hello")])

    async def test_super_streams(self):
        async def key(message):
            return message.body.decode()

        options = {**self.login, "super_stream": "orders"}
        creation = SuperStreamCreationOption(n_partitions=0, binding_keys=["eu", "us"])
        async with AsyncExitStack() as stack:
            # rstream remembers a producer's first route for every key, so each key has its own.
            for body in [b"us", b"eu", b"us"]:
                producer = SuperStreamProducer(
                    **options, super_stream_creation_option=creation, routing_extractor=key, routing=RouteType.Key
                )
                await (await stack.enter_async_context(producer)).send(AMQPMessage(body=body))
            consumer = await stack.enter_async_context(SuperStreamConsumer(**options))
            await consumer.subscribe(self.receive, decoder=amqp_decoder, offset_specification=FIRST)
            records = sorted(await self.take(3))
        self.assertEqual(records, [("orders-eu", 0, b"eu"), ("orders-us", 0, b"us"), ("orders-us", 1, b"us")])
