"""What one consent says about one request."""

import operator
from collections.abc import Iterator
from functools import cache
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from policies.engine.grid import Cells, Grid, mask, union
from policies.engine.terms import BREAK_GLASS, LABELS, LEVELS, RANK, RESTRICTED, Action


class Provision(Struct, frozen=True, cache_hash=True, forbid_unknown_fields=True, omit_defaults=True):
    """A permit or a deny, with its exceptions. Elements are ANDed, members of one ORed, and an empty one is no limit.

    A provision is logged in clear, so it holds no fact about the patient: labels are levels or category tokens, and
    `selector` only names a test on records (type, id, encounter, author, date) whose terms are sealed.
    """

    effect: Literal["permit", "deny"]
    start: int | None = None  # milliseconds since 1970, inclusive
    end: int | None = None  # exclusive
    recipients: frozenset[str] = frozenset()  # user:ID, org:ID, role:NAME or group:NAME
    purposes: frozenset[str] = frozenset()
    actions: frozenset[Action] = frozenset()
    labels: frozenset[str] = frozenset()
    selector: str | None = None
    exceptions: tuple["Provision", ...] = ()
    borrowed: bool = False  # of a root: the consent is a linked chart's, so it can refuse and can open nothing

    def __post_init__(self) -> None:
        if not self.labels <= RANK.keys():
            raise ValueError("unknown label")

    def at(self, time: int) -> "Provision | None":
        """The part that is in force at `time`, with no periods left in it."""
        if self.start is None and self.end is None and not self.exceptions:
            return self
        if (self.start is not None and time < self.start) or (self.end is not None and time >= self.end):
            return None
        exceptions = tuple(part for exception in self.exceptions if (part := exception.at(time)))
        return structs.replace(self, start=None, end=None, exceptions=exceptions)

    def begun_by(self, time: int) -> "Provision":
        """With no `start` on a deny that has begun by then, so that no clock that is set back can suspend it."""
        begun = self.effect == "deny" and self.start is not None and self.start <= time
        exceptions = tuple(exception.begun_by(time) for exception in self.exceptions)
        return structs.replace(self, start=None if begun else self.start, exceptions=exceptions)

    def walk(self) -> Iterator["Provision"]:
        yield self
        for exception in self.exceptions:
            yield from exception.walk()

    @property
    def size(self) -> int:
        """How many provisions this is, with its exceptions at every depth."""
        return 1 + sum(exception.size for exception in self.exceptions)

    @property
    def limits_data(self) -> bool:
        return bool(self.labels or self.selector)

    @property
    def invites(self) -> bool:
        """Whether this says who may break the glass."""
        return self.effect == "permit" and BREAK_GLASS in self.purposes and bool(self.recipients)


class Question(NamedTuple):
    """One request, about every class of record in a grid."""

    handles: frozenset[str]
    purposes: frozenset[str]
    action: Action
    grid: Grid
    identity: bool


class Ruling(NamedTuple):
    """One consent's answer. Each member is a set of the grid's cells.

    The grounds of a cell are the provisions that decided it, with all the provisions that enclose them.
    """

    cells: Cells = 0  # those about which the consent says anything
    permit: Cells = 0
    names_emergencies: Cells = 0  # one of the grounds has the purpose BTG
    names_purpose: Cells = 0  # a permit among the grounds names the request's purpose, or its parent
    opened: Cells = 0  # a permit that applies names the cell's sensitive label, whether or not that permit prevailed
    invited: Cells = 0  # a permit that applies lets the asker break the glass, likewise

    @property
    def refused(self) -> Cells:
        return self.cells & ~self.permit


def rule_on(root: Provision, question: Question) -> Ruling:
    """The consent's answer. It takes one pass over the provisions, however many classes are asked about."""
    if not _addresses(root, question):
        return Ruling()
    covered = _covers(root, question)
    if root.effect == "deny":
        return _descend(root, question, covered, covered)
    # A root permit limited to some data denies the rest, unless a nested permit names more data.
    added = union(_applies(one, question) for one in root.exceptions if one.effect == "permit" and one.limits_data)
    ruling, everything = _descend(root, question, covered | added, covered), question.grid.all
    names_emergencies = everything if BREAK_GLASS in root.purposes else ruling.names_emergencies
    return ruling._replace(cells=everything, names_emergencies=names_emergencies)


def _descend(provision: Provision, question: Question, reached: Cells, own: Cells) -> Ruling:
    """`own` is the part of `reached` that the provision itself covers: it opens nothing, and invites nobody, beyond."""
    applying = ((one, reached & _applies(one, question)) for one in provision.exceptions)
    rulings = [_descend(one, question, cells, cells) for one, cells in applying if cells]
    permits = provision.effect == "permit"
    # Among exceptions a deny wins. The grounds of all winners count, so their order changes nothing.
    permit = (reached if permits else union(one.cells for one in rulings)) & ~union(one.refused for one in rulings)
    names_emergencies = reached if BREAK_GLASS in provision.purposes else 0
    names_purpose = reached if permits and not provision.purposes.isdisjoint(question.purposes) else 0
    opened, invited = own & question.grid.labelled(_opens(provision)), own if provision.invites else 0
    for one in rulings:
        won = ~(one.permit ^ permit)
        names_emergencies |= one.names_emergencies & won
        names_purpose |= one.names_purpose & won
        opened |= one.opened
        invited |= one.invited
    return Ruling(reached, permit, names_emergencies, names_purpose, opened, invited)


def _applies(provision: Provision, question: Question) -> Cells:
    return _covers(provision, question) if _addresses(provision, question) else 0


def _addresses(provision: Provision, question: Question) -> bool:
    return (
        (not provision.recipients or not provision.recipients.isdisjoint(question.handles))
        and (not provision.purposes or not provision.purposes.isdisjoint(question.purposes))
        and (not provision.actions or question.action in provision.actions)
    )


def _covers(provision: Provision, question: Question) -> Cells:
    grid = question.grid
    if question.identity and provision.effect == "permit":
        return grid.all  # whoever may see some of a chart must be able to tell whose it is
    rows = grid.all if provision.selector is None else grid.matching(provision.selector)
    return rows & grid.labelled(_held(provision.effect, provision.labels)) if rows and provision.labels else rows


def _opens(provision: Provision) -> int:
    """The labels that a permit names as sensitive: a category itself, or all that a level of R or above holds."""
    sensitive = provision.effect == "permit" and any(RANK[own] >= RANK[RESTRICTED] for own in provision.labels)
    return _held("permit", provision.labels) if sensitive else 0


@cache
def _held(effect: str, labels: frozenset[str]) -> int:
    """Permit R means R and lower; deny R means R and higher. A category token holds only itself."""
    holds = operator.ge if effect == "permit" else operator.le
    levels = [RANK[own] for own in labels if own in LEVELS]
    return mask(one for one in LABELS if one in labels or any(holds(level, RANK[one]) for level in levels))
