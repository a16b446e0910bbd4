"""The job that follows the sequenced log: it keeps the tallies, and raises each alert once.

Its bookmark moves only when a batch's alerts are stored, and a cause is queued once, so a crash loses and doubles none.
"""

from collections.abc import Sequence
from itertools import chain as joined

from django.db.models import Q
from msgspec.structs import replace

from audit import tallies
from audit.models import Bookmark, Leaf
from audit.tlog.entry import ORGANISATION
from ehr.jobs.kinds import Progress, job
from ehr.jobs.models import DONE, FAILED, QUEUED, RUNNING, Job
from ehr.jobs.queue import enqueue
from ehr.models import Review
from ehr.notifications import Link, notify, with_power
from ehr.oversight.alerts import rules
from ehr.oversight.alerts.rules import LABELS, Alert
from ehr.review_queue import open_review, review_id
from policies import clock, ledger
from policies.actors import NOBODY, Actor
from policies.engine.events import Event
from policies.engine.policy import OPERATOR
from policies.ledger.history import decode

FOLLOWER, KIND = "alerts", "screen-log"
INTERVAL_MS = 60_000
_BATCH = 5000  # the rules ask about each account and each chart once a batch, so a large batch costs less an event
_MOST_IN_A_RUN = 100_000  # a backlog is worked off over several runs, so that other jobs get their turn
_MOST_TALLY_BATCHES = 100


def schedule() -> None:
    """Queues the job if the log has grown, and the job is neither under way nor ended within the interval."""
    if min(Bookmark.of(FOLLOWER), Bookmark.of(tallies.FOLLOWER)) >= tallies.tree_size():
        return
    recent = Q(state__in=[QUEUED, RUNNING]) | Q(state__in=[DONE, FAILED], due__gt=clock.now() - INTERVAL_MS)
    if not Job.objects.filter(recent, kind=KIND).exists():
        enqueue(screen_log, Actor(OPERATOR, "the worker's schedule"))


@job(KIND)
def screen_log(actor: Actor, progress: Progress) -> int:
    """Returns how many alerts it raised."""
    for _ in range(_MOST_TALLY_BATCHES):
        if not tallies.advance():
            break
    first = Bookmark.of(FOLLOWER)
    last, raised = min(tallies.tree_size(), first + _MOST_IN_A_RUN), 0
    for start in range(first, last, _BATCH):
        stop = min(start + _BATCH, last)
        raised += sum(_raise(actor, alert) for alert in _alerts(actor, _events(start, stop)))
        if not Bookmark.advance(FOLLOWER, start, stop):
            break  # another worker is ahead
        progress(stop - first, last - first)
    return raised


def _events(start: int, stop: int) -> list[Event]:
    """Skips the operator's events, which are imports and this job's own, so the job never feeds itself."""
    leaves = Leaf.objects.filter(position__gte=start, position__lt=stop).exclude(event__actor__in=[OPERATOR, NOBODY])
    # Cohorts and writes can be large, and no rule reads what an event changes.
    rows = leaves.order_by("position").values_list("event__data", flat=True)
    return [replace(decode(data), changes=()) for data in rows.iterator(200)]


def _alerts(actor: Actor, events: Sequence[Event]) -> list[Alert]:
    """Runs every rule, and keeps the first alert for each cause."""
    found = joined(
        rules.many_refusals(events),
        rules.repeated_emergencies(events),
        rules.unusual_volume(events),
        rules.flagged_patients(events),
        rules.households(actor, events),
    )
    causes: dict[tuple[str, str], Alert] = {}
    for alert in found:
        causes.setdefault((alert.owner, _cause(alert)), alert)
    return list(causes.values())


def _cause(alert: Alert) -> str:
    return f"{alert.rule} {alert.account} {alert.cause}"


def _raise(actor: Actor, alert: Alert) -> bool:
    stale = ledger.unlocked(actor, alert.owner)[alert.owner]
    if not stale.exists or Review.objects.filter(id=review_id(stale, "alert", _cause(alert))).exists():
        return False
    with ledger.transaction(actor, alert.owner) as chains:
        chain, about = chains[alert.owner], {"rule": alert.rule, "reason": alert.reason, "time": alert.time}
        if not chain.exists or not open_review(chain, "alert", _cause(alert), about, subject=alert.account):
            return False
        review = review_id(chain, "alert", _cause(alert))
        chain.record("screen-log" if alert.owner == ORGANISATION else "raise-alert", details={"review": review})
        officers = set(with_power(chain, "review")) - {alert.account}
        notify(chain, officers, f"An alert waits for review: {LABELS[alert.rule].lower()}.", Link("review", (review,)))
    return True
