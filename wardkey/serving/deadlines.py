"""Brings back the deadlines that were set while the clock ran fast, once it has been corrected.

Otherwise alerts and mail would wait, and idle sessions and reset codes would last, for as long as the clock was ahead.
"""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone

from ehr.disclosure.exports.models import KEPT_MS, Export
from ehr.jobs import sweeper
from ehr.jobs.models import DONE, FAILED, QUEUED, RUNNING, Job, lease_ms
from policies import clock
from policies.accounts import invitations, recovery
from policies.clock import SKEW_MS
from policies.models import Challenge, Contact, Invitation, Letter
from wardkey import mail

_MINUTE, _DAY = 60_000, 86_400_000


def correct_deadlines() -> None:
    """Each deadline that is further away than any that could be set now is moved to the furthest that could."""
    now = clock.now()
    longest_waits: list[tuple[QuerySet[Any], str, int]] = [
        (Job.objects.filter(state__in=[DONE, FAILED]), "due", 0),
        (Job.objects.filter(state=RUNNING), "due", lease_ms()),
        (Job.objects.filter(state=QUEUED), "due", max(lease_ms(), sweeper.LONGEST_WAIT_MS)),
        (Letter.objects.filter(attempts=0), "due", mail.QUIET_MINUTES * _MINUTE),
        (Letter.objects.all(), "due", 2**mail.MOST_ATTEMPTS * _MINUTE),
        (Contact.objects.all(), "quiet_until", mail.QUIET_MINUTES * _MINUTE),
        (Challenge.objects.all(), "expires", recovery.MINUTES * _MINUTE),
        (Invitation.objects.all(), "expires", invitations.DAYS * _DAY),
        (Export.objects.all(), "expires", KEPT_MS),
    ]
    for rows, column, longest in longest_waits:
        _bring_back(rows, column, now + longest, SKEW_MS)
    idle_end = timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE)
    _bring_back(Session.objects.all(), "expire_date", idle_end, timedelta(milliseconds=SKEW_MS))


def _bring_back(rows: QuerySet[Any], column: str, furthest: Any, skew: Any) -> None:
    late = rows.filter(**{f"{column}__gt": furthest + skew})
    if late.exists():  # on SQLite even a write that matches no row waits in line with the requests
        late.update(**{column: furthest})
