"""Serves the demo together with the systems around it."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from itertools import chain, repeat

from django.db import connection

from policies.accounts.users import AccountError
from policies.ledger import Refused
from wardkey.demo.live import app, feeds, orders, rota, witness
from wardkey.demo.synthetic.inpatients import ROUND
from wardkey.serving.supervisor import serve

SECONDS_BETWEEN_MESSAGES = 20

_log = logging.getLogger("wardkey.demo")


def run(port: int, on_ready: Callable[[str], object]) -> None:
    """Returns after Ctrl-C or SIGTERM."""
    stop = threading.Event()
    sender = threading.Thread(target=_keep_the_wards_going, args=[stop, rota.present_shift()], daemon=True)
    steps: list[Callable[[], None]] = [witness.start, lambda: app.start(port)]
    if feeds.has_sender():
        steps += [feeds.move_from_taken_ports, rota.plan_shifts, orders.renew]
    for step in steps:
        try:
            step()
        except (Refused, AccountError) as error:  # a visitor may have changed the policy, or taken the app's name
            _log.warning("a part of the demo is left out: %s", error)

    def ready(url: str) -> None:
        if feeds.has_sender():
            sender.start()
        on_ready(url)

    try:
        serve(port, ready)
    finally:
        stop.set()


def _keep_the_wards_going(stop: threading.Event, planned: datetime) -> None:
    """Sends messages, and renews the rota and orders whenever a later shift than the `planned` one has begun.

    The first round of messages is quick, so that a visitor finds the wards in motion.
    """
    for pause in chain(repeat(1, ROUND), repeat(SECONDS_BETWEEN_MESSAGES)):
        if stop.wait(pause):
            return
        try:
            if planned != (present := rota.present_shift()):
                rota.plan_shifts()
                orders.renew()
                planned = present
            with suppress(OSError):  # the listener is being stopped or started again
                feeds.send_next()
        except Exception:
            _log.exception("the demo's wards stood still for a moment")
        finally:
            connection.close()
