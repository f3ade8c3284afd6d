"""Starts `harewire mock` for a test, as a user of another language would."""

import os
import subprocess
import unittest
from urllib.parse import urlsplit


def start_mock(test: unittest.TestCase) -> tuple[str, int]:
    """Gives the AMQP URI and the Stream port of a broker that ends with the test."""
    process = subprocess.Popen([os.environ["HAREWIRE"], "mock"], stdout=subprocess.PIPE, text=True)
    test.addCleanup(process.communicate)
    test.addCleanup(process.terminate)
    assert process.stdout is not None
    amqp_uri, stream_uri = (process.stdout.readline().strip() for _ in range(2))
    port = urlsplit(stream_uri).port
    assert port is not None
    return amqp_uri, port
