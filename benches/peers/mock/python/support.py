"""Starts `harewire mock` for a test, as a user of another language would."""

import os
import subprocess
import unittest
from urllib.parse import urlsplit


def start_mock(test: unittest.TestCase, *options: str) -> tuple[str, int]:
    """Gives the AMQP URI and the Stream port of a broker that ends with the test."""
    command = ["harewire", "mock", "--deny-deprecated", *options]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    test.addCleanup(process.communicate)
    test.addCleanup(process.terminate)
    assert process.stdout is not None
    amqp_uri, stream_uri = (process.stdout.readline().strip() for _ in range(2))
    port = urlsplit(stream_uri).port
    assert port is not None
    return amqp_uri, port


def application_broker(test: unittest.TestCase) -> str:
    """The AMQP URI of the RabbitMQ that `scripts/interop-mock --rabbitmq` runs, or else of a mock."""
    return os.environ.get("INTEROP_RABBITMQ_URI") or start_mock(test, "--batch-confirms")[0]
