"""What a user's grant allows an app on one chain. A grant only narrows: the user's own rules are applied first."""

from typing import TYPE_CHECKING, NamedTuple

from audit.tlog.entry import ORGANISATION
from policies.engine.terms import Kind

if TYPE_CHECKING:
    from policies.engine.events import GrantSet


class Delegation(NamedTuple):
    """Holds no id, so that the verifier can decide similar events once."""

    in_force: bool = False
    reads: frozenset[Kind] = frozenset()
    writes: frozenset[Kind] = frozenset()
    withheld: frozenset[str] = frozenset()  # labels
    in_context: bool = False  # this is the chart on which the app was opened

    @property
    def out_of_reach(self) -> bool:
        return not (self.reads or self.writes)


def delegation(grant: "GrantSet | None", app: str, actor: str, chain: str, time: int) -> Delegation:
    """`grant` is the one that the act names: None if that has been ended, or if its app has been removed."""
    if grant is None or (grant.app, grant.account) != (app, actor) or time >= grant.end:
        return Delegation()
    if chain == ORGANISATION:
        return Delegation(True)
    if chain != grant.patient:
        return Delegation(True, frozenset(grant.elsewhere.reads), frozenset(grant.elsewhere.writes))
    reach = grant.in_context
    return Delegation(True, frozenset(reach.reads), frozenset(reach.writes), frozenset(grant.withheld), True)
