"""A Celery application on quorum queues, set up as Celery's manual describes."""

import os
import time
from typing import Any

from celery import Celery

app = Celery("celery_app", broker=os.environ["CELERY_APP_BROKER"], backend="rpc://")
app.conf.update(
    task_default_queue_type="quorum",
    task_default_exchange_type="topic",
    broker_transport_options={"confirm_publish": True},
)


def add(a: int, b: int) -> int:
    return a + b


def succeed_at_third_try(task: Any) -> int:
    if task.request.retries < 2:
        raise task.retry(countdown=0)
    return int(task.request.retries)


def clock() -> float:
    return time.time()


app.task(add, name="add")
app.task(succeed_at_third_try, name="succeed_at_third_try", bind=True)
app.task(clock, name="clock")
