"""The scheduler's small periodic tasks. They are not queued as jobs, so a long import can't delay an e-mail."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from django.contrib.auth import SESSION_KEY
from django.contrib.sessions.models import Session
from django.db import connection
from django.utils import timezone

from ehr.administration.provisioning import access
from ehr.disclosure.exports.orders import clear_expired
from ehr.feeds import failures
from ehr.gate.dependents.catching_up import catch_up_due
from ehr.gate.store.reindexing import build_link_indexes
from ehr.workflows.queues.unattended import ask_for_doctors
from ehr.workflows.wards.lapsing import end_silent_stays
from policies import ledger
from policies.actors import Actor
from wardkey import mail
from wardkey.backup.staff_numbers import log_staff_numbers
from wardkey.portal.sending import once
from wardkey.serving.deadlines import correct_deadlines

_log = logging.getLogger("wardkey.serving.chores")


def end_idle_sessions() -> None:
    """A session stops working the moment that it expires. This logs that, and clears it away."""
    for session in Session.objects.filter(expire_date__lt=timezone.now()):
        account = session.get_decoded().get(SESSION_KEY)
        if session.delete()[0] and account:
            with suppress(ledger.Refused), ledger.organisation(Actor(account, "idle time-out")) as home:
                home.record("sign-out", details={"idle": True})


_EVERY: dict[Callable[[], None], int] = {  # seconds
    mail.send_due: 1,
    access.apply_due: 2,
    build_link_indexes: 2,
    correct_deadlines: 10,
    log_staff_numbers: 10,
    end_idle_sessions: 60,
    clear_expired: 60,
    catch_up_due: 5,
    failures.clear_expired: 600,
    once.forget_old: 600,
    end_silent_stays: 600,
    ask_for_doctors: 600,
}


def run(stop: threading.Event) -> None:
    for second in count(1):
        if stop.wait(1):
            return
        for chore in (chore for chore, seconds in _EVERY.items() if second % seconds == 0):
            try:
                chore()
            except Exception:
                _log.exception("%s failed, and will be tried again", chore.__name__)
                connection.close()
