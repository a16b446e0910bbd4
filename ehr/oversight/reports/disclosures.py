"""The accounting of disclosures: what the log shows to have been given out, and what an officer enters by hand.

After 45 CFR 164.528 it leaves out treatment, payment, operations and the patient's own access. An entry made by hand
is an event, sealed under the patient's key, so it can be withdrawn but never changed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import msgspec

from audit.models import Event as Row
from audit.tlog.entry import ORGANISATION
from ehr.oversight import research_log
from ehr.oversight.access_log import kinds_in
from ehr.oversight.admission import admit
from ehr.periods import Period, day_of
from policies import ledger
from policies.accounts.organisations import Employers
from policies.actors import Actor
from policies.engine.events import Event
from policies.engine.terms import BREAK_GLASS, Kind
from policies.ledger import Chain, history, linked_charts
from policies.models import Account
from privacy.models import organisation_keys

YEARS = 6
LONGEST_TEXT = 500
_EXEMPT = ("TREAT", "ETREAT", BREAK_GLASS, "HPAYMT", "HOPERAT")
_ACT, _READ = "disclose", "read-access-log"


class DisclosureError(ValueError):
    """Nothing was stored. The message quotes nothing."""


class Outside(msgspec.Struct, frozen=True):
    """A disclosure that was not made through Wardkey. The address is given if it is known."""

    day: date
    recipient: str
    address: str
    description: str
    purpose: str


@dataclass(frozen=True, slots=True)
class Entered:
    chart: str
    number: int  # by which it is withdrawn
    disclosure: Outside
    by: str

    @property
    def day(self) -> date:
        return self.disclosure.day


@dataclass(frozen=True, slots=True)
class Logged:
    """What one account got on one day for one purpose."""

    day: date
    name: str
    organisation: str  # at the time
    purpose: str
    dataset: str  # if the record was used with others in research
    kinds: frozenset[Kind]
    times: int


def accountable(today: date) -> Period:
    first = date(today.year - YEARS, today.month, min(today.day, 28) if today.month == 2 else today.day)
    return Period(first, today)


def record_disclosure(*, by: Actor, patient: str, disclosure: Outside) -> None:
    with ledger.transaction(by, patient) as chains:
        today = day_of(chains[patient].record(_ACT, details={"disclosure": disclosure}).time)
        needed = (disclosure.recipient, disclosure.description, disclosure.purpose)
        if not all(map(str.strip, needed)):
            raise DisclosureError("a disclosure needs a recipient, a description and a purpose")
        if max(map(len, (*needed, disclosure.address))) > LONGEST_TEXT:
            raise DisclosureError(f"each part of a disclosure has at most {LONGEST_TEXT} characters")
        if not accountable(today).first <= disclosure.day <= today:
            raise DisclosureError(f"a disclosure's date lies in the last {YEARS} years, and not in the future")


def withdraw_disclosure(*, by: Actor, patient: str, number: int) -> None:
    """Removes an entry that was made in error from the accounting. It stays in the log."""
    with ledger.transaction(by, patient) as chains:
        stands = chains[patient].exists and number in _entered(chains[patient])
        chains[patient].record(_ACT, details={"withdraws": number})
        if not stands:
            raise DisclosureError("there is no such entry, or it has been withdrawn already")


def accounting(*, by: Actor, patient: str, period: Period) -> list[Entered | Logged]:
    """Lists the disclosures, newest first. A proxy is refused, since a recipient's name can reveal withheld care.

    It covers the linked and merged charts too, except those that `charts_left_out` returns.
    """
    details = {"disclosures": period}
    with linked_charts.transaction(by, patient) as locked:
        chains = [chain for name, chain in locked.items() if name == patient or _may_account_for(chain)]
        for chain in chains:
            admit(chain, _READ, "log", details, unless_overseer="an accounting holds everyone's disclosures")
    entered = [one for chain in chains for one in _entered(chain).values() if period.first <= one.day <= period.last]
    names = _names({one.by for one in entered})
    entries: list[Entered | Logged] = [replace(one, by=names.get(one.by, one.by)) for one in entered]
    entries += _logged([event for chain in chains for event in _releases(chain.name, period)])
    return sorted(entries, key=lambda one: one.day)[::-1]


def charts_left_out(*, by: Actor, patient: str) -> list[str]:
    """Returns the linked charts whose log the reader may not see, such as those that a patient has no account on."""
    return [name for name, chain in linked_charts.charts_of(by, patient).items() if not _may_account_for(chain)]


def _may_account_for(chain: Chain) -> bool:
    return chain.can(_READ, "log") and chain.verdicts("read").oversees


def _entered(chain: Chain) -> dict[int, Entered]:
    entries = {}
    for event in history.logged(chain.name, [_ACT]):
        details = ledger.open_details(event, chain.keys)
        if "disclosure" in details:
            entries[event.seq] = Entered(
                chain.name, event.seq, msgspec.convert(details["disclosure"], Outside), event.actor
            )
        else:
            entries.pop(details.get("withdraws", -1), None)
    return entries


def _releases(patient: str, period: Period) -> Iterator[Event]:
    within = {"time__gte": period.start, "time__lt": period.end, "outcome": "permit"}
    rows = Row.objects.filter(chain=patient, **within).exclude(purpose__in=_EXEMPT)
    for data in rows.order_by("seq").values_list("data", flat=True).iterator(200):
        event = history.decode(data)
        if event.released and event.decided and {"self", "proxy"}.isdisjoint(event.decided.ties):
            yield event
    yield from research_log.uses(patient, research_log.candidates(patient).filter(**within))


def _logged(events: Sequence[Event]) -> list[Logged]:
    names, employers = _names({event.actor for event in events}), Employers()
    runs: dict[tuple[date, str, str, str, str, str], list[Event]] = {}
    for event in events:
        cohort = event.chain == ORGANISATION
        details = ledger.open_details(event, organisation_keys()) if cohort else {}
        dataset = str(details.get("dataset") or "unnamed") if cohort else ""
        own = names.get(event.actor, event.actor), found.name if (found := employers.of(event)) else ""
        name, employer = research_log.asked_for_by(event, details) or own
        runs.setdefault((day_of(event.time), event.actor, name, employer, event.purpose, dataset), []).append(event)
    return [
        Logged(day, name, employer, purpose, dataset, _kinds(run), len(run))
        for (day, _, name, employer, purpose, dataset), run in runs.items()
    ]


def _kinds(events: Sequence[Event]) -> frozenset[Kind]:
    return frozenset(kind for event in events for kind in kinds_in(event))


def _names(accounts: set[str]) -> dict[str, str]:
    return {id_: account.display_name for id_, account in Account.objects.in_bulk(accounts).items()}
