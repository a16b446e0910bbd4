"""What the supervisor's children run. Each imports its own part only, and ends when the supervisor does."""

import logging
import os
import sys
import threading

import django
import msgspec
from django.conf import settings
from django.utils.log import configure_logging

from audit.keyfiles import KeyFileError
from privacy.keys import masters
from wardkey.garbage import collect_less_often


def _end_with_supervisor() -> None:
    """Standard input is a pipe that gets one line and no more. The kernel closes it however the supervisor ends."""
    os.read(0, 1)
    os._exit(1)


def _run(master_keys: bytes, part: str, *numbers: int) -> None:
    collect_less_often()
    if part == "web":  # this process only starts the ones that serve, so it needs no model
        configure_logging(settings.LOGGING_CONFIG, settings.LOGGING)
    else:
        django.setup()
    masters.keep_loaded(msgspec.json.decode(master_keys, type=dict[str, bytes]))
    if part == "web":
        from wardkey.serving import ports, web

        web.run(ports.ADDRESS, *numbers)
    elif part == "worker":
        from wardkey import celery

        celery.run("short", "training")
    elif part == "listener":
        from wardkey.serving.mllp import listener

        listener.run()
    else:
        from wardkey.serving import scheduler

        scheduler.run()


if __name__ == "__main__":
    handed_over = sys.stdin.buffer.readline()
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    try:
        _run(handed_over, sys.argv[1], *map(int, sys.argv[2:]))
    except KeyFileError as error:
        logging.getLogger("wardkey.serving").error("the %s process can't start: %s", sys.argv[1], error)
        sys.exit(1)
    except Exception:
        logging.getLogger("wardkey.serving").exception("the %s process failed", sys.argv[1])
        sys.exit(1)
