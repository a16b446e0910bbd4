"""The Celery worker: one task, which takes the job that a message names."""

import socket
import threading
import warnings
from contextlib import ExitStack
from typing import Any

from celery import bootsteps, signals
from celery.exceptions import SecurityWarning
from django.db import connection

from ehr.alerts import screening
from ehr.jobs import attempts, sweeper
from ehr.jobs.broker import TASK, app, queue_name
from wardkey import chores
from wardkey.serving.presence import present


@app.task(name=TASK)
def take(job_id: str) -> None:
    attempts.take(job_id)


@signals.setup_logging.connect
def _keep_the_discreet_log(**_: Any) -> None:
    """Celery leaves logging as it is once this signal has a receiver."""


class _Presence(bootsteps.StartStopStep):
    """Celery starts this step when it has the broker, and stops it when it loses the broker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _held = ExitStack()

    def start(self, parent: Any) -> None:
        self._held.enter_context(present("worker"))

    def stop(self, parent: Any) -> None:
        self._held.close()

    shutdown = stop


def run() -> None:
    """Works until SIGTERM, one job at a time."""
    app.conf.update(
        task_default_queue=queue_name(),
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
    )
    connection.close()
    app.steps["consumer"].add(_Presence)
    warnings.filterwarnings("ignore", category=SecurityWarning)  # its advice to root names an option that we lack
    threading.Thread(target=sweeper.run, args=[threading.Event(), screening.schedule], daemon=True).start()
    threading.Thread(target=chores.run, args=[threading.Event()], daemon=True).start()
    worker = app.Worker(
        hostname=f"wardkey@{socket.gethostname()}", pool="solo", concurrency=1, quiet=True,
        without_gossip=True, without_mingle=True, without_heartbeat=True,
    )  # fmt: skip
    worker.start()
