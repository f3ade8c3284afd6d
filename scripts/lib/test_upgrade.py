"""Tables that a released command declared and filled, opened by today's command while in use."""

import itertools
import json
import os
import subprocess
import tempfile
import threading
import unittest
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pika

URI = os.environ["HAREWIRE_AMQP_URI"]
TODAY = os.environ["HAREWIRE"]
RELEASES = sorted(Path(os.environ["HAREWIRE_RELEASES"]).iterdir())
HEADERS = {"format": "logs", "year": "2020"}

# The type, the list before and after, the shards after, the queue type, and whether the table
# afterwards gets a message with another key and other headers.
CASES = [
    ("default", "", "", 3, "classic", True),
    ("fanout", "", "", 2, "classic", True),
    ("consistent_hash", "2", "2", 3, "classic", True),
    ("direct", "1,hr.salary", "1", 4, "classic", False),
    ("topic", "#", "*", 3, "quorum", False),
    ("topic", "#", "*", 2, "classic", False),
    ("headers", "format=logs,year=2020", "format=logs,year=2020", 3, "classic", False),
]


def line(name):
    return json.dumps({"name": name}).encode() + b"\n"


def run(command, *args, text=b""):
    return subprocess.run([command, *args], input=text, capture_output=True, timeout=300)


class Upgrade(unittest.TestCase):
    def succeed(self, command, *args, text=b""):
        result = run(command, *args, text=text)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_nothing_is_lost_or_doubled(self):
        self.assertTrue(RELEASES)
        for release, case in itertools.product(RELEASES, CASES):
            with self.subTest(release=release.name, case=case), tempfile.TemporaryDirectory() as folder:
                self.upgrade(release, Path(folder, "rows"), *case)

    def upgrade(self, release, output, kind, before, after, shards, queue_type, gets_others):
        exchange = f"upgrade-{uuid.uuid4()}"
        table = [URI, "--table", "t", "--exchange-name", exchange, "--exchange-type", kind]
        table += ["--queue-type", queue_type, "--rows-per-message", "1"]
        old = [*table, "--routing-key-list", before, "--num-queues", "3"]
        new = [*table, "--routing-key-list", after, "--num-queues", str(shards)]

        confirmed, uncertain = [f"stored-{n}" for n in range(200)], []
        self.succeed(release, "insert", *old, text=b"".join(map(line, confirmed)))
        self.succeed(release, "ingest", *old, "--count", "10", "--output", output)

        connection = pika.BlockingConnection(pika.URLParameters(URI))
        self.addCleanup(connection.close)
        channel = connection.channel()
        channel.confirm_delivery()

        def publish(name, key="1", headers=HEADERS):
            properties = pika.BasicProperties(message_id=name, headers=headers)
            channel.basic_publish(exchange, key, line(name), properties)

        def published(name):
            publish(name)
            confirmed.append(name)

        def inserted(name):
            # An insert fails if it meets the private exchange just as that is being replaced.
            failed = run(release, "insert", *old, text=line(name)).returncode
            (uncertain if failed else confirmed).append(name)

        is_done, have_started = threading.Event(), threading.Barrier(3, timeout=300)

        def repeat(send):
            names = (f"{send.__name__}-{n}" for n in itertools.count())
            send(next(names))
            have_started.wait()
            while not is_done.is_set():
                send(next(names))
            send(next(names))

        with ThreadPoolExecutor() as pool:
            publishers = [pool.submit(repeat, send) for send in (published, inserted)]
            try:
                have_started.wait()
                self.succeed(TODAY, "ingest", *new, "--count", "0")
            finally:
                is_done.set()
            for publisher in publishers:
                publisher.result()
        publish("other", "hr.salary", {"format": "pay"})
        confirmed += ["other"] * gets_others

        self.succeed(TODAY, "ingest", *new, "--until-empty", "--output", output)
        got = Counter(json.loads(row)["name"] for row in output.read_text().splitlines())
        self.assertFalse(uncertain and gets_others, "only a key list needs a new exchange")
        self.assertEqual(got, Counter(confirmed + [name for name in uncertain if name in got]))
        print(f"{release.name} {kind}: {len(got)} rows, {len(uncertain)} inserts failed")


if __name__ == "__main__":
    unittest.main()
