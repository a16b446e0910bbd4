"""The Celery worker: one task, which takes the job that a message names."""

import socket
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from celery import bootsteps, signals
from celery.exceptions import SecurityWarning
from django.db import connection

from ehr.jobs import attempts
from ehr.jobs.broker import TASK, app, queue_name
from ehr.jobs.kinds import Queue
from wardkey.serving.presence import present

_PARTS: dict[Queue, str] = {"short": "worker", "training": "trainer"}


@app.task(name=TASK)
def take(job_id: str) -> None:
    attempts.take(job_id)


@signals.setup_logging.connect
def _keep_the_discreet_log(**_: Any) -> None:
    """Celery leaves logging as it is once this signal has a receiver."""


class _Presence(bootsteps.StartStopStep):
    """Celery starts this step when it has the broker, and stops it when it loses the broker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    queues: Sequence[Queue] = ()
    _held = ExitStack()

    def start(self, parent: Any) -> None:
        for queue in self.queues:
            self._held.enter_context(present(_PARTS[queue]))

    def stop(self, parent: Any) -> None:
        self._held.close()

    shutdown = stop


def run(*queues: Queue) -> None:
    """Works until SIGTERM, one job at a time."""
    app.conf.update(
        task_default_queue=queue_name(queues[0]),
        task_queues={queue_name(queue): {"routing_key": queue_name(queue)} for queue in queues},
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
    )
    connection.close()
    _Presence.queues = queues
    app.steps["consumer"].add(_Presence)
    warnings.filterwarnings("ignore", category=SecurityWarning)  # its advice to root names an option that we lack
    worker = app.Worker(
        hostname=f"wardkey@{socket.gethostname()}", pool="solo", concurrency=1, quiet=True,
        without_gossip=True, without_mingle=True, without_heartbeat=True,
    )  # fmt: skip
    worker.start()
