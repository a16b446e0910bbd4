"""What one consent says about one request."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from policies.engine.terms import BREAK_GLASS, LEVELS, RANK, RESTRICTED, Action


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

    def opens(self, label: str) -> bool:
        """Whether this permit names a sensitive label: the category itself, or a level of R or above that holds it."""
        named = any(RANK[own] >= RANK[RESTRICTED] for own in self.labels)
        return self.effect == "permit" and named and _covers_label(self, label)


class Question(NamedTuple):
    handles: frozenset[str]
    purposes: frozenset[str]
    action: Action
    label: str
    matched: frozenset[str]
    identity: bool


class Ruling(NamedTuple):
    permit: bool
    grounds: tuple[Provision, ...]  # the provisions that decided, with all that enclose them
    applying: tuple[Provision, ...]  # all that apply to the question, whether or not they prevailed


def rule_on(root: Provision, question: Question) -> Ruling | None:
    """The consent's answer, or None where it says nothing."""
    if not _addresses(root, question):
        return None
    if _covers(root, question):
        return _descend(root, question)
    if root.effect == "deny":
        return None
    # A root permit limited to some data denies the rest, unless a nested permit names more data.
    if any(_grants_more(exception, question) for exception in root.exceptions):
        ruling = _descend(root, question)
        return ruling._replace(applying=ruling.applying[1:])  # what the root opens, it opens on its own data only
    return Ruling(False, (root,), ())


def _grants_more(exception: Provision, question: Question) -> bool:
    return exception.effect == "permit" and exception.limits_data and _applies(exception, question)


def _descend(provision: Provision, question: Question) -> Ruling:
    rulings = [_descend(one, question) for one in provision.exceptions if _applies(one, question)]
    # Among exceptions a deny wins. The grounds of all winners count, so their order changes nothing.
    permit = all(ruling.permit for ruling in rulings) if rulings else provision.effect == "permit"
    grounds = (ground for ruling in rulings if ruling.permit == permit for ground in ruling.grounds)
    return Ruling(permit, (provision, *grounds), (provision, *(one for ruling in rulings for one in ruling.applying)))


def _applies(provision: Provision, question: Question) -> bool:
    return _addresses(provision, question) and _covers(provision, question)


def _addresses(provision: Provision, question: Question) -> bool:
    return (
        (not provision.recipients or not provision.recipients.isdisjoint(question.handles))
        and (not provision.purposes or not provision.purposes.isdisjoint(question.purposes))
        and (not provision.actions or question.action in provision.actions)
    )


def _covers(provision: Provision, question: Question) -> bool:
    if question.identity and provision.effect == "permit":
        return True  # whoever may see some of a chart must be able to tell whose it is
    if provision.selector is not None and provision.selector not in question.matched:
        return False
    return not provision.labels or _covers_label(provision, question.label)


def _covers_label(provision: Provision, label: str) -> bool:
    """Permit R means R and lower; deny R means R and higher. A category token matches only itself."""
    if label in provision.labels:
        return True
    levels = [RANK[own] for own in provision.labels if own in LEVELS]
    if provision.effect == "permit":
        return any(RANK[label] <= level for level in levels)
    return any(RANK[label] >= level for level in levels)
