"""Finding patients. The index only narrows the field: what matches is decided on what the reader may see."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from datetime import UTC
from itertools import chain, islice
from typing import NamedTuple

from audit.models import Event
from ehr.fhir import search
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.fhir.identifiers import bare, folded
from ehr.fhir.search import BY_NAME, Position
from ehr.gate.queries.reach import reachable
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery, Query, answer_each, survey
from ehr.gate.rendering import ReleasedRecord
from ehr.gate.store import blind_index
from ehr.metadata.people import SHORTEST_PREFIX, name_term, name_words
from policies import ledger
from policies.actors import Actor
from policies.engine.acts import ACTS
from policies.engine.terms import Action
from policies.ledger import Permissions

MOST_MATCHES = 1000
LARGEST_PAGE = 200
LOOK_UPS_AN_HOUR, MOST_LOOKED_UP = 20, 10
_MOST_WORDS = 8  # of a name that go to the index. All of them must match.
_MATCHED_ON = {"name": "name", "born": "birthDate", "identifier": "identifier", "system": "identifier", "among": "id"}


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
    records: Sequence[ReleasedRecord]  # one page
    total: int
    capped: bool  # there are more matches than were counted; the reader should narrow the search
    more: bool = False  # some follow this page
    last: Position | None = None  # the next page begins after it

    @property
    def patients(self) -> list[Resource]:
        return [record.resource for record in self.records]


@dataclass
class Patients(Query[Found]):
    """In order of name. Each patient on the page has the search in their log; one who is only counted does not."""

    criteria: Criteria
    _: KW_ONLY
    where: search.Query | None = None  # further conditions, and an order that goes before the name
    leaving_out: Collection[str] = ()  # ids
    start: int | Position = 0  # a number of patients, or the `last` of the page before
    count: int = 25
    marked: bool = False

    def run(self, actor: Actor) -> Found:
        with ledger.organisation(actor) as home:
            home.record("find-patients", details=_unnamed(self.criteria))
        return self.found(home, "search", MOST_MATCHES)

    def found(self, home: Permissions, act: str, most: int) -> Found:
        action, query = ACTS[act].action or "read", self.where or search.parse("Patient", (), UTC, str)
        query = replace(query, order=[*query.order, BY_NAME])
        candidates = (id_ for id_ in _candidates(home, self.criteria, action) if id_ not in self.leaving_out)
        # A survey reads hundreds of charts ahead, so the first one stops where the count is likely to be complete.
        charts = (survey(home.actor, ids, action, ["Patient"]) for ids in (islice(candidates, most + 1), candidates))
        # Redacting is most of the cost of a long list, so it is limited to the elements that are compared.
        compared = {"name", *(_MATCHED_ON[one] for one in _unnamed(self.criteria)["by"])}
        only = None if query.columns - {BY_NAME.column} else compared
        patients = (chart.peek_at_patient(only) for chart in chain.from_iterable(charts))
        matching = (query.position(one) for one in patients if one and _matches(one, self.criteria, query))
        matches = list(islice(matching, most + 1))
        ordered = query.ordered(sorted(matches[:most]))
        rest = ordered[self.start if isinstance(self.start, int) else query.start_after(self.start, ordered) :]
        page = rest[: min(self.count, LARGEST_PAGE)]
        each = [_Identity(one.id, act, self.criteria, query, self.marked) for one in page]
        records = answer_each(home.actor, each, ["Patient"])
        total = len(ordered) - (len(page) - len(records))
        return Found(records, total, len(matches) > most, len(rest) > len(page), page[-1] if page else None)


@dataclass
class LookUp(Query[Found]):
    """For an emergency: identity only, of any patient, a few at a time. Raises `TooOften` past the hourly limit."""

    criteria: Criteria

    def run(self, actor: Actor) -> Found:
        if not self.criteria.terms:
            raise ValueError("a look-up needs a name, a birth date or an identifier")
        with ledger.organisation(actor) as home:
            time = home.context.time
            hour = Event.objects.filter(actor=actor.id, time__gt=time - 3_600_000, time__lte=time)
            too_often = hour.filter(act="emergency-search", outcome="permit").count() >= LOOK_UPS_AN_HOUR
            if too_often:
                home.record_refusal("emergency-search", {"refused": "too many look-ups"})
            else:
                home.record("emergency-search", details=_unnamed(self.criteria))
        if too_often:
            raise TooOften
        return Patients(self.criteria, count=MOST_LOOKED_UP).found(home, "look-up", MOST_LOOKED_UP)


@dataclass
class _Identity(ChartQuery[ReleasedRecord | None]):
    """One patient of a page, if they still match."""

    patient: str
    act: str
    criteria: Criteria
    where: search.Query
    marked: bool

    @property
    def asked(self) -> Asked:
        # The other patients whom a search names are no part of this one's log.
        details = {"criteria": asdict(replace(self.criteria, among=None)), "types": ["Patient"]}
        return Asked(self.patient, self.act, ["identity"], details)

    def answer(self, chart: ChartReader) -> ReleasedRecord | None:
        for record in chart.open([self.patient]):
            # A marked record has the recipient's ids, and the conditions have the hospital's.
            patient = chart.peek_at_patient() if self.marked else record.resource
            if patient and _matches(patient, self.criteria, self.where):
                return record
        return None


def _matches(patient: Resource, criteria: Criteria, where: search.Query) -> bool:
    return criteria.hold_for(patient) and where.matches(patient)


def _unnamed(criteria: Criteria) -> dict[str, list[str]]:
    """For the organisation's chain, which no erasure reaches: what was searched by, not what was typed."""
    return {"by": [name for name, value in asdict(criteria).items() if value]}


def _candidates(home: Permissions, criteria: Criteria, action: Action) -> Iterable[str]:
    limits = [] if criteria.among is None else [set(filter(str.isalnum, criteria.among))]
    if terms := criteria.terms:
        limits.append(set(blind_index.owners_of_all(terms)))
    return reachable(home, action, ["identity"], among=set.intersection(*limits) if limits else None)
