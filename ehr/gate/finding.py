"""Finding patients. The index only narrows the field: what matches is decided on what the reader may see."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Literal, NamedTuple

from audit.models import Event
from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.fhir.identifiers import bare, folded
from ehr.fhir.search import LONGEST_SORT_VALUE, Bookmark
from ehr.gate import index, vault
from ehr.gate.access import ChartAccess
from ehr.gate.reading import Selection
from ehr.gate.release import log_release
from ehr.metadata.people import SHORTEST_PREFIX, name_term, name_words
from ehr.metadata.records import RecordMetadata
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain
from policies.models import Relationship

MOST_MATCHES = 1000
LARGEST_PAGE = 200
LOOK_UPS_AN_HOUR, MOST_LOOKED_UP = 20, 10
_STEP = 250
_MOST_WORDS = 8  # of a name that go to the index. All of them must match.

_Action = Literal["read", "identify"]


class TooOften(Exception):
    """The refusal has been logged."""


@dataclass(frozen=True)
class Criteria:
    """All that are given must hold. With none, every patient whom the reader reaches matches."""

    name: str = ""  # the first letters of any of their names
    born: str = ""  # YYYY-MM-DD
    identifier: str = ""
    system: str | None = None  # of that identifier
    among: tuple[str, ...] | None = None  # ids

    @property
    def terms(self) -> list[str]:
        """Those that are likely to find the fewest come first."""
        words = sorted(folded(self.name), key=len, reverse=True)
        words = [word for word in words if len(word) >= SHORTEST_PREFIX] or words
        return [
            *[f"identifier:{bare(self.identifier)}"] * bool(self.identifier),
            *[f"born:{self.born}"] * bool(self.born),
            *map(name_term, words[:_MOST_WORDS]),
        ]

    def hold_for(self, patient: Resource) -> bool:
        names = name_words(patient) if self.name else ()
        identifiers = (
            bare(text(one, "value")) == bare(self.identifier) and self.system in (None, text(one, "system"))
            for one in elements(patient, "identifier")
        )
        return (
            (not self.name or bool(folded(self.name)))
            and all(any(name.startswith(word) for name in names) for word in folded(self.name))
            and self.born in ("", text(patient, "birthDate"))
            and (not self.identifier or any(identifiers))
        )


class Found(NamedTuple):
    patients: Sequence[Resource]  # one page, in order of name
    total: int
    capped: bool  # there are more matches than were counted; the reader should narrow the search
    more: bool = False  # some follow this page


class _Match(NamedTuple):
    access: ChartAccess
    metadata: RecordMetadata
    patient: Resource


def find_patients(
    actor: Actor, criteria: Criteria, *, select: Selection = list, start: int | Bookmark = 0, count: int = 25
) -> Found:
    """Each patient on the page has the search in their log. One who is only counted has nothing released.

    `select` filters further and sorts, as for `read_chart`. `start` is a number of patients, or the last page's end.
    """
    return _find(actor, criteria, "read", start, min(count, LARGEST_PAGE), MOST_MATCHES, select)


def look_up(actor: Actor, criteria: Criteria) -> Found:
    """For an emergency: identity only, of any patient, a few at a time. Raises `TooOften` past the hourly limit."""
    if not criteria.terms:
        raise ValueError("a look-up needs a name, a birth date or an identifier")
    with ledger.organisation(actor) as home:
        time = home.context.time
        hour = Event.objects.filter(actor=actor.id, time__gt=time - 3_600_000, time__lte=time)
        too_often = hour.filter(act="emergency-search", outcome="permit").count() >= LOOK_UPS_AN_HOUR
        if too_often:
            home.record_refusal("emergency-search", {"refused": "too many look-ups"})
        else:
            home.record("emergency-search", details=_unnamed(criteria))
    if too_often:
        raise TooOften
    return _find(actor, criteria, "identify", 0, MOST_LOOKED_UP, MOST_LOOKED_UP)


def _unnamed(criteria: Criteria) -> dict[str, list[str]]:
    """For the organisation's chain, which no erasure reaches: what was searched by, not what was typed."""
    return {"by": [name for name, value in asdict(criteria).items() if value]}


def _find(
    actor: Actor,
    criteria: Criteria,
    action: _Action,
    start: int | Bookmark,
    count: int,
    most: int,
    select: Selection = list,
) -> Found:
    steps = vault.chunks(_candidates(ledger.unlocked(actor, ORGANISATION)[ORGANISATION], criteria, action), _STEP)
    matching = (match for ids in steps for match in _matches(ledger.unlocked(actor, *ids).values(), criteria, action))
    matches = list(islice((match.patient for match in matching if select([match.patient])), most + 1))
    ordered = select(sorted(matches[:most], key=lambda one: (name_order(one), one["id"])))
    rest = ordered[start.start_in(ordered) if isinstance(start, Bookmark) else start :]
    wanted = [one["id"] for one in rest[:count]]
    # The other patients whom a search names are no part of this one's log.
    details = {"criteria": asdict(replace(criteria, among=None)), "types": ["Patient"]}
    # What was read with no lock may be stale, so the page is decided again.
    with ledger.transaction(actor, ORGANISATION, *wanted) as chains:
        released = list(_matches([chains[id_] for id_ in wanted], criteria, action))
        if action == "read":
            chains[ORGANISATION].record("find-patients", details=_unnamed(criteria))
        for access, metadata, _ in released:
            log_release(access, "search" if action == "read" else "look-up", ["identity"], details, [metadata])
    total = min(len(matches), most) - (len(wanted) - len(released))
    return Found([match.patient for match in released], total, len(matches) > most, len(rest) > count)


def _candidates(home: Chain, criteria: Criteria, action: _Action) -> Iterable[str]:
    role, account = home.context.role, home.context.actor
    if role is None or account is None:
        return ()
    ties = {tie for rule in role.rules if action in rule.actions and "identity" in rule.kinds for tie in rule.ties}
    limits = [] if criteria.among is None else [set(filter(str.isalnum, criteria.among))]
    if terms := criteria.terms:
        limits.append(set(index.owners_of_all(terms)))
    narrowed = sorted(set.intersection(*limits)) if limits else None
    if "staff" in ties & home.context.ties:
        return _everyone() if narrowed is None else narrowed
    tied = Relationship.objects.filter(holder__in=account.handles, tie__in=ties).values_list("patient", flat=True)
    if narrowed is None:
        return tied.order_by("patient").distinct()
    return sorted({id_ for ids in vault.chunks(narrowed) for id_ in tied.filter(patient__in=ids)})


def _everyone() -> Iterator[str]:
    last = ""
    while ids := vault.patients_after(last, _STEP):
        yield from ids
        last = ids[-1]


def _matches(chains: Iterable[Chain], criteria: Criteria, action: _Action) -> Iterator[_Match]:
    sights = [ChartAccess(chain, action) for chain in chains if chain.exists and chain.name != ORGANISATION]
    sights = [access for access in sights if "identity" in access.verdicts.kinds]
    stored = vault.identities([access.chain.keys for access in sights])
    for access in sights:
        record = stored.get(access.chain.name)
        if record and access.shows(record.metadata):
            access.know([record.metadata])
            access.follow([record.metadata])
            patient = access.show(record.metadata, vault.open_body(access.chain.keys, record))
            if criteria.hold_for(patient):
                yield _Match(access, record.metadata, patient)


def name_order(patient: Resource) -> str:
    names = elements(patient, "name")
    name = next((one for one in names if one.get("use") == "official"), names[0] if names else {})
    words = folded(f"{text(name, 'family')} {text(name, 'given')} {text(name, 'text')}")
    return " ".join(words)[:LONGEST_SORT_VALUE]
