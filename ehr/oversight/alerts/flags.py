"""Flagged patients: anyone who opens their chart, or a chart that is linked to it, raises an alert."""

from collections import defaultdict
from typing import NamedTuple

from audit import sql
from audit.models import Event as Row
from policies import ledger
from policies.actors import Actor
from policies.engine import links
from policies.ledger import Chain, flags
from policies.models import Relationship, Retention

LONGEST_REASON = 500


class FlagError(ValueError):
    """Nothing was stored. The message quotes nothing."""


class Flag(NamedTuple):
    seq: int
    time: int
    by: str


class Flags:
    """Every flag that was ever set. They are few, and the index by act finds them."""

    def __init__(self) -> None:
        self._changes: dict[str, list[tuple[str, Flag]]] = defaultdict(list)
        rows = Row.objects.filter(act__in=flags.ACTS, outcome="permit").values_list(
            "seq", "chain", "act", "time", "actor"
        )
        for seq, chain, act, time, actor in sorted(rows):
            self._changes[chain].append((act, Flag(seq, time, actor)))

    def at(self, patient: str, seq: int | None = None) -> Flag | None:
        """Returns the flag that was in force at this event of the patient's chain, or by default now."""
        earlier = [one for one in self._changes.get(patient, ()) if seq is None or one[1].seq < seq]
        return earlier[-1][1] if earlier and earlier[-1][0] != flags.LIFTED else None

    def on_linked_charts(self) -> dict[str, Flag]:
        """Returns, by chart, a flag that is in force on a chart that is linked to it."""
        flagged = {links.link_to(patient).holder: flag for patient, flag in self.in_force().items()}
        rows = Relationship.objects.filter(tie="link").values_list("patient", "holder")
        return {
            chart: flagged[holder] for some in sql.chunks(flagged) for chart, holder in rows.filter(holder__in=some)
        }

    def in_force(self) -> dict[str, Flag]:
        return {patient: flag for patient in self._changes if (flag := self.at(patient))}


def flag(*, by: Actor, patient: str, reason: str) -> None:
    reason = " ".join(reason.split())
    with ledger.transaction(by, patient) as chains:
        before = _current(chains[patient])
        chains[patient].record("flag", details={"reason": reason[:LONGEST_REASON]})
        if not 0 < len(reason) <= LONGEST_REASON:
            raise FlagError(f"a flag needs a reason, of up to {LONGEST_REASON} characters")
        if before:
            raise FlagError("this patient is flagged already")


def unflag(*, by: Actor, patient: str) -> None:
    with ledger.transaction(by, patient) as chains:
        before = _current(chains[patient])
        chains[patient].record("unflag")
        if not before:
            raise FlagError("this patient is not flagged")


def read_flag(*, by: Actor, patient: str) -> tuple[Flag, str] | None:
    """Returns the flag that is in force, with its reason."""
    with ledger.transaction(by, patient) as chains:
        chains[patient].record("review", details={"flag": True})
        return _current(chains[patient])


def flagged(*, by: Actor) -> list[tuple[str, Flag]]:
    """Lists the flagged patients, the most recently flagged first."""
    with ledger.organisation(by) as home:
        home.record("read-reviews", details={"flags": True})
    erased = set(Retention.objects.exclude(erased_under=None).values_list("patient", flat=True))
    current = (one for one in Flags().in_force().items() if one[0] not in erased)
    return sorted(current, key=lambda one: -one[1].time)


def _current(chain: Chain) -> tuple[Flag, str] | None:
    if (found := flags.standing(chain)) is None:
        return None
    event, reason = found
    return Flag(event.seq, event.time, event.actor), reason
