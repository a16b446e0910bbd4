"""Sends messages to the workers. A message holds only a job's id, and may be lost or arrive twice."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from celery import Celery
from django.conf import settings

from ehr.jobs.kinds import QUEUES
from privacy.models import organisation_keys

TASK = "wardkey.job"

_log = logging.getLogger("wardkey.jobs")
_IN_A_FILE = settings.CELERY_BROKER_URL.startswith("sqla+")


def _verifying(url: str) -> str:
    """Turns on certificate checks. By default kombu accepts any certificate from a `rediss://` server."""
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return url
    options = dict(parse_qsl(parts.query)) | {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    return parts._replace(query=urlencode(options)).geturl()


# Without Celery's Django fix-up, which would load every view into the worker to run the system checks.
app = Celery("wardkey", broker=_verifying(settings.CELERY_BROKER_URL), fixups=[])
app.conf.update(task_ignore_result=True, task_publish_retry=False)


def queue_name(queue: str) -> str:
    """The name is derived from the installation's keys, so two that share a Redis never mix up their messages."""
    return f"wardkey-{organisation_keys().pseudonym('queue', '')[:8].hex()}-{queue}"


@contextmanager
def _connection() -> Iterator[Any]:
    """Connects without retrying, since a web request may be waiting."""
    impatient = {} if _IN_A_FILE else {"socket_timeout": 2, "socket_connect_timeout": 2}
    with app.connection_for_write(transport_options={"max_retries": 0, **impatient}) as connection:
        yield connection


def is_reachable() -> bool:
    try:
        with _connection() as connection:
            connection.connect()
    except Exception:  # each transport has errors of its own
        return False
    return True


def publish(job_id: str, queue: str) -> bool:
    """Returns False if the broker can't be reached. The job is not lost: the sweeper publishes it again."""
    name = queue_name(queue)
    try:
        with _connection() as connection:
            app.send_task(TASK, [job_id], queue=name, connection=connection, ignore_result=True)
    except Exception as error:  # each transport has errors of its own
        _log.warning("job %s waits, since the broker can't be reached (%s)", job_id, type(error).__name__)
        return False
    return True


def tidy() -> None:
    """The SQLite broker keeps delivered messages for ever, and two processes that create its queue at once collide.

    So this runs before any worker starts, and at each sweep. Parts that are started together take turns at it.
    """
    if _IN_A_FILE:
        with (settings.WARDKEY_HOME / "broker.lock").open("a") as lock, _connection() as connection:
            fcntl.flock(lock, fcntl.LOCK_EX)
            channel = connection.default_channel
            for queue in QUEUES:
                channel.queue_declare(queue_name(queue))
            with channel.session as session:
                session.query(channel.message_cls).filter_by(visible=False).delete()
                session.commit()
