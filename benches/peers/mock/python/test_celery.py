"""A Celery worker and its caller, on quorum queues."""

import importlib
import os
import subprocess
import sys
import time
import unittest

from amqp.exceptions import PreconditionFailed
from support import application_broker

PATIENCE = 90


class Celery(unittest.TestCase):
    def test_result_retry_countdown_and_chain(self):
        os.environ["CELERY_APP_BROKER"] = application_broker(self)
        app = importlib.import_module("celery_app").app
        self.addCleanup(app.close)
        command = [sys.executable, "-B", "-m", "celery", "--app=celery_app", "worker", "--concurrency=2"]
        worker = subprocess.Popen(command, cwd=os.path.dirname(__file__))
        self.addCleanup(worker.wait)
        self.addCleanup(worker.terminate)
        add, flaky, clock = (app.tasks[name] for name in ("add", "succeed_at_third_try", "clock"))

        self.assertEqual(add.delay(2, 3).get(PATIENCE), 5)
        self.assertEqual(flaky.delay().get(PATIENCE), 2)
        self.assertEqual((add.s(1, 2) | add.s(10) | add.s(100))().get(PATIENCE), 113)
        # On quorum queues a countdown passes through the broker: a queue with a TTL for each of its
        # bits, in whole seconds.
        start = time.time()
        self.assertGreater(clock.apply_async(countdown=3).get(PATIENCE), start + 2)

        with app.connection_for_write() as connection:
            quorum = {"x-queue-type": "quorum"}
            connection.channel().queue_declare("celery", durable=True, auto_delete=False, arguments=quorum)
            connection.channel().queue_declare("celery_delayed_1", passive=True)
            with self.assertRaises(PreconditionFailed):
                connection.channel().queue_declare("celery", durable=True, auto_delete=False)
