"""The rules that raise alerts. Each takes a batch of sequenced events, and may be given the same batch twice."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from statistics import median
from typing import Literal, NamedTuple

from django.db.models import Count

from audit.models import Event as Row
from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.models import Opening
from ehr.oversight.alerts.flags import Flags
from ehr.oversight.alerts.households import Resident, SharedTraits
from ehr.periods import day_of
from policies.actors import Actor
from policies.engine.events import Event
from policies.engine.policy import FEED_ROLES
from policies.ledger.history import decode
from policies.models import Account

Rule = Literal["refusals", "volume", "emergencies", "surname", "address", "flagged"]
LABELS: dict[Rule, str] = {
    "refusals": "Many refusals",
    "volume": "Unusual volume",
    "emergencies": "Repeated emergency access",
    "surname": "Same surname",
    "address": "Same address",
    "flagged": "Flagged patient",
}

_NO_CHART = (("identity",), ("log",))
_HOUR = 3_600_000
REFUSALS_IN_AN_HOUR = 10
EMERGENCIES_IN_A_DAY = 3
# Charts in a day: never unusual up to the first, nor up to the second for someone with too short a past to judge by.
ALWAYS_USUAL, USUAL_FOR_A_NEWCOMER = 30, 150
DAYS_KEPT, DAYS_TO_JUDGE_BY = 60, 5


class Alert(NamedTuple):
    rule: Rule
    owner: str  # the patient whom it is about, or the organisation
    account: str
    cause: str  # an alert is raised once for each rule, owner, account and cause
    reason: str  # it names nobody
    time: int  # of the event that raised it


def opens_a_chart(event: Event) -> bool:
    """Whether the event opens a chart or tries to. Listing a name or reviewing the log does not count."""
    if event.decided is None:
        return event.act == "break-glass" and event.chain != ORGANISATION
    return event.act == "read" or event.decided.action == "write" or event.decided.kinds not in _NO_CHART


def many_refusals(events: Sequence[Event]) -> Iterator[Alert]:
    """Failed sign-ins are not counted, since someone other than the account's holder may have caused them."""
    for account, own in _by_actor([one for one in events if one.outcome == "deny" and one.act != "sign-in"]).items():
        rows = Row.objects.filter(actor=account, outcome="deny", **_around(own, _HOUR)).exclude(act="sign-in")
        for time in _bursts(sorted(rows.values_list("time", flat=True)), REFUSALS_IN_AN_HOUR, _HOUR):
            reason = f"{REFUSALS_IN_AN_HOUR} of this user's requests were refused within an hour."
            yield Alert("refusals", ORGANISATION, account, str(day_of(time)), reason, time)


def repeated_emergencies(events: Sequence[Event]) -> Iterator[Alert]:
    grants = [one for one in events if (one.act, one.outcome) == ("break-glass", "permit")]
    for account, own in _by_actor(grants).items():
        rows = Row.objects.filter(actor=account, act="break-glass", outcome="permit", **_around(own, 24 * _HOUR))
        # A button that is pressed twice is one emergency.
        times = {(chain, time // 60_000): time for chain, time in rows.values_list("chain", "time")}.values()
        for time in _bursts(sorted(times), EMERGENCIES_IN_A_DAY, 24 * _HOUR):
            reason = f"This user took emergency access {EMERGENCIES_IN_A_DAY} times within 24 hours."
            yield Alert("emergencies", ORGANISATION, account, str(day_of(time)), reason, time)


def unusual_volume(events: Sequence[Event]) -> Iterator[Alert]:
    """Also stores which charts each account opened, as the baseline for later days."""
    opened = [one for one in events if one.outcome == "permit" and opens_a_chart(one)]
    openings = {(one.actor, day_of(one.time), one.chain) for one in opened}
    Opening.objects.bulk_create(
        [Opening(account=account, day=day, patient=patient) for account, day, patient in sorted(openings)],
        ignore_conflicts=True,
    )
    for (account, day), time in {(one.actor, day_of(one.time)): one.time for one in opened}.items():
        if reason := _unusual(account, day):
            yield Alert("volume", ORGANISATION, account, str(day), reason, time)
    if opened:
        Opening.objects.filter(day__lt=day_of(min(one.time for one in opened)) - timedelta(DAYS_KEPT)).delete()


def flagged_patients(events: Sequence[Event]) -> Iterator[Alert]:
    flags = Flags()
    linked = flags.on_linked_charts()
    for event in _visits(events):
        flag, other = flags.at(event.chain, event.seq), linked.get(event.chain)
        flag = flag or (other if other and other.time <= event.time else None)
        if flag and flag.by != event.actor and event.role not in FEED_ROLES:
            reason = f"This user {_what_was_done(event)} the chart of a patient who is flagged."
            yield Alert("flagged", event.chain, event.actor, f"{flag.seq} {event.outcome}", reason, event.time)


def households(actor: Actor, events: Sequence[Event]) -> Iterator[Alert]:
    visits = _visits(events)
    staff = Account.objects.filter(service=False).exclude(organisation=None).in_bulk({one.actor for one in visits})
    # A user name is not a surname.
    names = {id_: one.display_name for id_, one in staff.items() if one.sealed_name}
    residents = {id_: Resident(names.get(id_, ""), one.home_address) for id_, one in staff.items()}
    # Each comparison is an event in the patient's log, so there is one a day for each visitor, and not one a minute.
    first = {(one.chain, one.actor, one.outcome, day_of(one.time)): one for one in reversed(visits)}
    visits = [one for one in reversed(first.values()) if any(residents.get(one.actor, ())) and _is_first_that_day(one)]
    visitors = defaultdict(set)
    for event in visits:
        visitors[event.chain].add(residents[event.actor])
    shared = gate.read(actor, SharedTraits(visitors)) if visitors else {}
    for event in visits:
        for trait in sorted(shared.get((event.chain, residents[event.actor]), ())):
            reason = f"This user {_what_was_done(event)} the chart of a patient who has, or had, the same {trait}."
            yield Alert(trait, event.chain, event.actor, event.outcome, reason, event.time)


def _is_first_that_day(visit: Event) -> bool:
    same = Row.objects.filter(chain=visit.chain, actor=visit.actor, outcome=visit.outcome, seq__lt=visit.seq)
    recent = same.filter(time__gt=visit.time - 86_400_000).order_by("-seq").values_list("data", flat=True)[:20]
    earlier = _visits([decode(data) for data in recent])
    return all(day_of(one.time) != day_of(visit.time) for one in earlier)


def _unusual(account: str, day: date) -> str:
    charts = Opening.objects.filter(account=account, day=day).count()
    if charts <= ALWAYS_USUAL:
        return ""
    before = Opening.objects.filter(account=account, day__lt=day, day__gte=day - timedelta(DAYS_KEPT))
    days = [count for _, count in before.values_list("day").annotate(count=Count("patient"))]
    # The busiest day counts too, or a weekly clinic would be unusual every week.
    if days and charts <= max(3 * median(days), 1.5 * max(days)):
        return ""
    if len(days) >= DAYS_TO_JUDGE_BY:
        past = f"On their {len(days)} earlier working days it was usually {median(days):g}, and at most {max(days)}."
    elif charts > USUAL_FOR_A_NEWCOMER:
        past = f"They have fewer than {DAYS_TO_JUDGE_BY} recent working days to compare that with."
    else:
        return ""
    return f"This user had opened {charts:,} patients' charts in one day. {past}"


def _visits(events: Sequence[Event]) -> list[Event]:
    """Returns the events in which someone other than the patient or a proxy opens a chart."""
    ties = ((one, one.decided.ties if one.decided else ()) for one in events if opens_a_chart(one))
    return [one for one, own in ties if {"self", "proxy"}.isdisjoint(own)]


def _what_was_done(event: Event) -> str:
    if event.outcome == "deny":
        return "was refused something in"
    return {"write": "wrote in", "break-glass": "took emergency access to"}.get(event.act, "opened")


def _by_actor(events: Sequence[Event]) -> dict[str, list[Event]]:
    found = defaultdict(list)
    for event in events:
        found[event.actor].append(event)
    return found


def _around(events: Sequence[Event], window: int) -> dict[str, int]:
    times = [one.time for one in events]
    return {"time__gt": min(times) - window, "time__lte": max(times)}


def _bursts(times: Sequence[int], many: int, window: int) -> Iterator[int]:
    """Yields each time at which `many` events have happened within the window."""
    return (last for first, last in zip(times, times[many - 1 :], strict=False) if last - first < window)
