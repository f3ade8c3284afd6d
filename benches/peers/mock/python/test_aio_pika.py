"""An aio-pika worker that meets a poison message, on a quorum queue."""

import asyncio
import contextlib
import unittest

import aio_pika
from support import application_broker


class AioPika(unittest.IsolatedAsyncioTestCase):
    async def test_a_poison_message_is_set_aside_and_the_rest_are_done(self):
        connection = await aio_pika.connect_robust(application_broker(self))
        self.addAsyncCleanup(connection.close)
        channel = await connection.channel()
        await channel.set_qos(prefetch_count=1)
        quorum = {"x-queue-type": "quorum"}
        parked = await channel.declare_queue("orders.parked", durable=True, arguments=quorum)
        dead = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": parked.name}
        orders = await channel.declare_queue(
            "orders", durable=True, arguments=quorum | dead | {"x-delivery-limit": 3}
        )
        for body in b"1", b"poison", b"2":
            await channel.default_exchange.publish(aio_pika.Message(body), orders.name)

        seen = []
        async with orders.iterator() as messages:
            while len(seen) < 6:
                message = await asyncio.wait_for(anext(messages), 90)
                seen.append((message.body, message.headers.get("x-delivery-count")))
                with contextlib.suppress(ValueError):
                    async with message.process(requeue=True):
                        int(message.body)
        poison = [(b"poison", count) for count in (None, 1, 2, 3)]
        self.assertEqual(seen, [(b"1", None), *poison, (b"2", None)])

        async with parked.iterator(no_ack=True) as messages:
            letter = await asyncio.wait_for(anext(messages), 90)
        [death] = letter.headers["x-death"]
        self.assertEqual(
            (letter.body, death["reason"], death["queue"], death["count"]),
            (b"poison", "delivery_limit", "orders", 1),
        )
