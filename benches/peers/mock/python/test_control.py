"""`harewire mock --control`, through the fixture that the manual shows."""

import re
import time
from pathlib import Path

import pika
import pytest
from pika.exceptions import AMQPConnectionError, NackError

# This defines the fixture `broker` and the manual's own test, which pytest then finds here.
MANUAL = Path(__file__).parents[4] / "docs/mock.md"
exec(re.search(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1])


def open_channel(broker, name="test"):
    parameters = pika.URLParameters(broker.uri)
    parameters.client_properties = {"connection_name": name}
    channel = pika.BlockingConnection(parameters).channel()
    channel.queue_declare("jobs", durable=True)
    return channel


def test_a_queue_shows_its_messages(broker):
    channel = open_channel(broker)
    channel.confirm_delivery()
    for body in b"held", b"\xff":
        channel.basic_publish("", "jobs", body, pika.BasicProperties(type="t", headers={"n": 1}))
    channel.basic_get("jobs")
    assert broker.ask("queues")["queues"] == ["jobs"]
    queue = broker.ask("queue jobs")
    [message] = queue["ready"]
    assert (queue["unacknowledged"], queue["consumers"]) == (1, 0)
    assert (message["routing_key"], message["body"], message["redelivered"]) == ("jobs", {"hex": "ff"}, False)
    assert message["properties"]["headers"] == [{"key": "n", "type": "I", "value": 1}]


def test_connections_are_dropped(broker):
    worker, other = open_channel(broker, "worker"), open_channel(broker, "other")
    first, second = broker.ask("connections")["connections"]
    assert (first["name"], first["protocol"], second["name"]) == ("worker", "amqp", "other")
    broker.ask(f"drop-connection {first['id']}")
    with pytest.raises(AMQPConnectionError):
        worker.basic_get("jobs")
    other.basic_get("jobs")
    broker.ask("drop-connections")
    with pytest.raises(AMQPConnectionError):
        other.basic_get("jobs")


def test_publishers_are_blocked_and_nacked(broker):
    channel = open_channel(broker)
    broker.ask("block-publishers")
    channel.basic_publish("", "jobs", b"waits")
    deadline = time.monotonic() + 90
    while not broker.ask("connections")["connections"][0]["blocked"]:
        assert time.monotonic() < deadline
    assert broker.ask("queue jobs")["ready"] == []
    broker.ask("unblock-publishers")
    channel.confirm_delivery()
    broker.ask("nack-next-publish")
    with pytest.raises(NackError):
        channel.basic_publish("", "jobs", b"lost")
    assert [message["body"] for message in broker.ask("queue jobs")["ready"]] == ["waits"]


def test_a_stream_goes_away_and_comes_back(broker):
    channel = open_channel(broker)
    channel.confirm_delivery()
    channel.queue_declare("the log", durable=True, arguments={"x-queue-type": "stream"})
    broker.ask("stream-unavailable the log")
    with pytest.raises(NackError):
        channel.basic_publish("", "the log", b"lost")
    broker.ask("stream-available the log")
    channel.basic_publish("", "the log", b"kept")
    assert broker.ask("streams")["streams"] == ["the log"]
    now = broker.ask("now")["now"]
    assert broker.ask("stream the log")["records"] == [{"offset": 0, "timestamp": now, "body": "kept"}]
