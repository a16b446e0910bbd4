"""Ends the open stays of which there has been no news for weeks, since their discharge has probably been lost."""

from contextlib import suppress
from dataclasses import replace

from django.core.cache import cache
from django.db.models import Max, Q
from msgspec import structs

from ehr.feeds.models import MLLP, Feed
from ehr.gate.stays.news import has_news
from ehr.gate.stays.trust import DAY, HISTORY
from ehr.notifications import Link, notify, with_power
from policies import clock, ledger
from policies.actors import operator
from policies.engine.policy import FEED_ROLES, OPERATOR
from policies.models import Account, Assignment

# For a stay from an HL7 feed or from staff. A mirror or a file tells less of a stay as it goes, and gets `HISTORY`.
SILENCE = 30 * DAY
NOTICE = 7 * DAY  # how long before the end reception is asked
_REMEMBERED_SECONDS = HISTORY // 1000  # if the question is forgotten, it is asked again

_ASKED = (
    "There has been no news of a stay for {} days. Unless you confirm that the patient is still here, the ward's access"
    f" ends within {NOTICE // DAY} days."
)
_ENDED = "A stay has ended after {} days with no news of it. If the patient is still here, admit them."


def end_silent_stays() -> None:
    """Asks reception about each silent stay, and ends it if there is no news in the next week.

    The week runs from the question, so no upgrade or outage ends a stay without warning. Any number may run at once.
    """
    listening = Feed.objects.filter(kind=MLLP).values("account")
    importers = Account.objects.filter(Q(id=OPERATOR) | Q(role__in=FEED_ROLES)).exclude(id__in=listening)
    imported, now = set(importers.values_list("id", flat=True)), clock.now()
    stays = Assignment.objects.filter(end=None).values_list("patient", "record", "by").annotate(moved=Max("since"))
    limits: dict[tuple[str, str], int] = {}
    for patient, record, by, _ in stays.filter(moved__lt=now - SILENCE + NOTICE):
        limits[patient, record] = max(HISTORY if by in imported else SILENCE, limits.get((patient, record), 0))
    for (patient, record), limit in sorted(limits.items()):
        with suppress(ledger.Refused):  # the patient has just been erased
            _check(patient, record, limit)


def _check(patient: str, record: str, limit: int) -> None:
    scheduler = replace(operator(), via="scheduler")
    chain = ledger.unlocked(scheduler, patient)[patient]
    if chain.context.erased or has_news(chain, record, chain.context.time - limit + NOTICE):
        return
    with ledger.transaction(scheduler, patient) as chains:
        chain = chains[patient]
        now, reception, desk = chain.context.time, with_power(chain, "relate"), Link("front-desk", (patient,))
        running = [one for one in chain.context.assignments if (one.record, one.end) == (record, None)]
        if not running or has_news(chain, record, now - limit + NOTICE):
            return
        asked = cache.get(question := f"silent-stay/{record}")
        if asked is None or has_news(chain, record, asked):
            cache.set(question, now, _REMEMBERED_SECONDS)
            notify(chain, reception, _ASKED.format((limit - NOTICE) // DAY), desk)
        elif now >= asked + NOTICE:
            ended = [structs.replace(one, end=now) for one in running]
            chain.record("unassign", changes=ended, details={"no news for days": limit // DAY})
            notify(chain, reception, _ENDED.format(limit // DAY), desk)
