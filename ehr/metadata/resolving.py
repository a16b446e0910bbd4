"""Works out what follows from a chart as a whole: links, duplicates, labels, authors and addressees.

The result depends on the records alone, never on the order in which they arrived.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from operator import or_
from typing import Protocol

from msgspec.structs import replace

from ehr.fhir.lookalikes import Clue, clues_in, clues_to
from ehr.fhir.references import REPLACED, target_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from ehr.metadata.labels import Marks, Node, spread
from ehr.metadata.labels.corrections import Corrections
from ehr.metadata.labels.handling import NOPAT
from ehr.metadata.labels.marks import KNOWN, marks_of
from ehr.metadata.labels.unknown import WithFindings, unknown_codes
from ehr.metadata.records import Link, RecordMetadata
from ehr.metadata.ties import addressees
from policies.engine.terms import OrganisationKind

Chart = Mapping[str, RecordMetadata]
Wanted = tuple[str, str]  # a source, and a reference in it
Cites = list[tuple[str, str]]  # each an element, and the id of what it cites

_AUTHORS = frozenset(
    {"author", "performer", "recorder", "asserter", "requester", "participant", "serviceProvider", "custodian"}
    | {"provider", "enterer", "attester", "agent", "informationSource", "authenticator", "resultsInterpreter"}
    | {"operator", "interpreter", "expressedBy", "assessor", "sender", "facility"}
)
_IN_ENCOUNTER = frozenset({"encounter", "context", "item", "partOf"})
# A psychiatrist also treats colds, so a person's speciality labels nothing. The Patient and Coverage are cited by all.
LENDS_NO_LABEL = frozenset({"Practitioner", "PractitionerRole", "Group"})
_BORROWS_NO_LABEL = frozenset({"Patient", "RelatedPerson", "Person", "Coverage", "Consent"})
_PARTS = frozenset({"Binary", "Medication"})
# Where a report, a panel, a plan or a document lists what it consists of.
CONTENTS = frozenset({"result", "hasMember", "media", "goal", "section"})
_NO_CONTENT = _BORROWS_NO_LABEL | {"Encounter"}


class Surroundings(Protocol):
    """What a chart can refer to outside itself."""

    def look_up(self, wanted: Collection[Wanted]) -> Mapping[Wanted, RecordMetadata]:
        """The directory's records for those references that have exactly one."""

    def future_id(self, source: str, name: str, key: str) -> str:
        """The id that a record with this identity has, or would get."""

    def organisation(self, kind: OrganisationKind, name: str) -> str:
        """The handle of the organisation of that name."""


class Index:
    """Finds a chart's records by reference. A reference that matches two records finds neither."""

    def __init__(self, chart: Chart) -> None:
        self._chart = chart
        self._named: dict[str, dict[str, RecordMetadata | None]] = defaultdict(dict)
        for record in chart.values():
            named = self._named[record.source]
            for name in record.names:
                if not record.withdrawn:
                    named[name] = record if named.get(name, record) is record else None
        # A withdrawn record answers only to the names that no record in the chart has.
        for record in sorted((one for one in chart.values() if one.withdrawn), key=lambda one: one.id):
            for name in record.names:
                self._named[record.source].setdefault(name, record)

    def find(self, source: str, key: str) -> RecordMetadata | None:
        target, named = target_of(key), self._named[source]
        if (own := self._chart.get(target.id)) and own.type == target.type:
            return own
        for name in target.names:
            if name in named:
                return named[name]
        return None


def may_be_in_directory(key: str) -> bool:
    name = target_of(key).type
    return not name or name in DIRECTORY_TYPES


def resolve_chart(chart: Chart, around: Surroundings) -> dict[str, RecordMetadata]:
    index = Index(chart)
    targets = {
        wanted: index.find(*wanted)
        for wanted in {(record.source, link.means) for record in chart.values() for link in record.links}
    }
    outside = around.look_up([one for one, found in targets.items() if not found and may_be_in_directory(one[1])])
    stand_ins, duplicates = _stand_ins(chart.values(), {**targets, **outside}), defaultdict(list)
    for duplicate, record in sorted(stand_ins.items()):
        duplicates[record].append(chart[duplicate])

    def resolved(source: str, link: Link) -> Link:
        element, key, means = link.element, link.key, link.means
        if found := targets[source, means] or outside.get((source, means)):
            target = stand_ins.get(found.id, found.id)
            return Link(element, key, means, found.type, target, True, found.name, found.modified, link.identifier)
        name, id_, _ = target_of(means)
        known = id_ and (name in CHART_TYPES or name in DIRECTORY_TYPES)
        future = around.future_id(source, name, id_) if known else ""
        return Link(element, key, means, name, future, identifier=link.identifier)

    links = {id_: tuple(resolved(record.source, link) for link in record.links) for id_, record in chart.items()}
    visits = {id_: _visits(record, links) for id_, record in chart.items()}
    cites, guesses = _citations(chart, links)
    corrections, products = Corrections(chart, visits, stand_ins), _with_ingredients(outside.values(), around)
    read = {
        id_: WithFindings(record, corrections.standing(record, cites[id_]), links[id_]) for id_, record in chart.items()
    }
    lenders, with_findings = {one.id: _lent(one.id, products) for one in outside.values()}, products | read
    nodes = {
        id_: _node(read[id_], cites[id_], lenders, corrections.added_to(record), duplicates[id_])
        for id_, record in chart.items()
    }
    categories = spread(nodes | guesses)
    authors = {id_: own_authors(record, links[id_]) for id_, record in chart.items()}
    parents = _parents(chart, links)
    unreleased = _unreleased(chart, cites, guesses, parents)

    def completed(record: RecordMetadata) -> RecordMetadata:
        own, encounters = links[record.id], visits[record.id]
        # What names no author was recorded by those who held its encounter.
        by = authors[record.id] or {author for visit in encounters for author in authors.get(visit, ())}
        return replace(
            record,
            links=own,
            categories=categories[record.id],
            encounters=tuple(sorted(encounters)),
            authors=tuple(sorted(by)),
            addressees=addressees(record, chart, links, around.organisation),
            duplicates=tuple(duplicate.id for duplicate in duplicates[record.id]),
            shadowed=record.id in stand_ins or _has_left(record, [chart[id_] for id_ in parents.get(record.id, ())]),
            parents=tuple(sorted(parents.get(record.id, ()))),
            unreleased=record.id in unreleased,
            unknown=() if nodes[record.id].corrected is not None else unknown_codes(record.id, with_findings),
        )

    return {id_: completed(record) for id_, record in chart.items()}


def _has_left(record: RecordMetadata, parents: Collection[RecordMetadata]) -> bool:
    """A part, such as a document's file, leaves the chart with the last record that it is a part of."""
    return record.withdrawn or (bool(parents) and all(one.withdrawn for one in parents))


def _stand_ins(records: Collection[RecordMetadata], targets: Mapping[Wanted, RecordMetadata | None]) -> dict[str, str]:
    """Maps each converted record that only repeats others to the record that is shown in its place."""
    candidates = (record for record in records if record.derived and not record.withdrawn)
    derived = {record.id: said for record in candidates if (said := _statements(record, targets))}
    if not derived:
        return {}
    native = sorted((record for record in records if not record.derived), key=lambda record: record.id)
    stated = {statement: record.id for record in native for statement in _statements(record, targets)}
    return {id_: stated[said[0]] for id_, said in derived.items() if all(one in stated for one in said)}


def _statements(record: RecordMetadata, targets: Mapping[Wanted, RecordMetadata | None]) -> list[tuple[str, bytes]]:
    """Returns the record's facets, each with its drug. A prescription has none while its drug is unknown."""
    drug = record.medicine
    if record.type == "MedicationRequest" and not drug:
        cited = (targets[record.source, link.means] for link in record.links if link.element == "medicationReference")
        if not (drug := next((one.medicine for one in cited if one), "")):
            return []
    return [(drug, facet) for facet in record.facets]


def is_parent(record: RecordMetadata, link: Link) -> bool:
    """Whether the link leads to a part of the record, such as a document's file, which is withheld with it."""
    return link.type in _PARTS and record.type not in ("Provenance", "Consent")


def _parents(chart: Chart, links: Mapping[str, Iterable[Link]]) -> dict[str, set[str]]:
    parents = defaultdict(set)
    for id_, own in links.items():
        for link in own:
            if is_parent(chart[id_], link):
                parents[link.id].add(id_)
    return parents


def _citations(chart: Chart, links: Mapping[str, Iterable[Link]]) -> tuple[dict[str, Cites], dict[str, Node]]:
    """Returns the records that each record takes labels from, and a node for each clue in a dangling reference.

    Such a node cites all the records that fit the clue, so the work stays linear however many records share it.
    """
    cites: dict[str, Cites] = {id_: [] for id_ in chart}
    dangling: dict[Clue, list[tuple[str, str]]] = defaultdict(list)
    for id_, own in links.items():
        for link in own if chart[id_].type != "Consent" else ():
            element = link.element.removeprefix(REPLACED)  # labels spread along a replaced link as they did before
            if link.found:
                cites[id_].append((element, link.id))
            elif link.type in CHART_TYPES or link.type not in DIRECTORY_TYPES:
                for clue in clues_in(link.means) + clues_in(link.identifier):
                    dangling[clue].append((id_, element))
    fitting: dict[Clue, Cites] = defaultdict(list)
    for id_, record in chart.items() if dangling else ():
        for clue in clues_to(record.type, (record.key, record.url, *record.aliases), record.identifiers):
            if clue in dangling:
                fitting[clue].append(("", id_))
    for clue in fitting:
        for id_, element in dangling[clue]:
            cites[id_].append((element, "?".join(clue)))
    return cites, {"?".join(clue): Node("", Marks(), found) for clue, found in fitting.items()}


def _unreleased(
    chart: Chart, cites: Mapping[str, Cites], guesses: Mapping[str, Node], parents: Mapping[str, set[str]]
) -> set[str]:
    """Returns the records that NOPAT holds back: the labelled ones, their contents, and those to which it spreads."""
    held = {id_ for id_, record in chart.items() if record.marks.nopat}
    if not held:
        return set()
    for whole in (pending := list(held)):
        for element, part in cites[whole]:
            if element in CONTENTS and part in chart and part not in held and chart[part].type not in _NO_CONTENT:
                held.add(part)
                pending.append(part)
    marks = {True: Marks(frozenset({NOPAT})), False: Marks()}
    nodes = {id_: Node(record.type, marks[id_ in held], cites[id_]) for id_, record in chart.items()}
    found = {id_ for id_, labels in spread({**nodes, **guesses}).items() if labels}
    return found | {part for part, citing in parents.items() if citing <= found}


def _with_ingredients(found: Iterable[RecordMetadata], around: Surroundings) -> dict[str, WithFindings]:
    """The directory's records, and the products that any of them is a mixture of."""
    products, pending = dict[str, WithFindings](), {one.id: one for one in found}
    while pending:
        parts = {id_: [link for link in one.links if link.element == "ingredient"] for id_, one in pending.items()}
        targets = around.look_up({(pending[id_].source, link.means) for id_, own in parts.items() for link in own})
        for id_, record in pending.items():
            cited = ((link, targets.get((record.source, link.means))) for link in parts[id_])
            own = [replace(link, id=target.id, found=True) if target else link for link, target in cited]
            products[id_] = WithFindings(record, record.findings, own)
        pending = {one.id: one for one in targets.values() if one.id not in products}
    return products


def _lent(id_: str, products: Mapping[str, WithFindings]) -> frozenset[str]:
    """The categories that a record of the directory gives to those that cite it."""
    parts = [id_]
    for one in parts:
        parts += {link.id for link in products[one].links if link.found}.difference(parts)
    lenders = (products[one].record for one in parts if products[one].record.type not in LENDS_NO_LABEL)
    return frozenset().union(*(one.marks.categories for one in lenders))


def _node(
    read: WithFindings,
    cites: Cites,
    lenders: Mapping[str, frozenset[str]],
    gained: frozenset[str],
    duplicates: Iterable[RecordMetadata],
) -> Node:
    record, findings, links = read
    if record.type == "Consent":
        return Node(record.type, record.marks)
    refused, since = frozenset[str](), set[str]()
    if correction := record.correction:
        refused, new = correction.refused, [link for link in links if link.key not in correction.links]
        since = {link.id for link in new}
        if not all(link.found for link in new):
            since |= {cited for _, cited in cites if "?" in cited}
    gained = gained.union(record.chosen, *(duplicate.chosen for duplicate in duplicates))
    for _, cited in cites if record.type not in _BORROWS_NO_LABEL else ():
        if lent := lenders.get(cited):
            gained |= lent if cited in since else lent - refused
    marks = record.marks
    if findings != record.findings:
        marks = marks_of(reduce(or_, (one.bits for one in findings), 0) & KNOWN - 1)
    if gained:
        marks = Marks(marks.categories | gained, marks.screens - gained)
    return Node(record.type, marks, cites, None if correction else record.corrected, refused, since)


def _visits(record: RecordMetadata, links: Mapping[str, Iterable[Link]]) -> set[str]:
    visits = _encounters(links[record.id])
    if record.type == "Encounter":
        visits.add(record.id)
    elif record.kind == "claim":  # an answer to a claim is about the same care, though it may not say so
        bills = [link.id for link in links[record.id] if link.type == "Claim" and link.id in links]
        visits = visits.union(*(_encounters(links[bill]) for bill in bills))
    return visits


def _encounters(links: Iterable[Link]) -> set[str]:
    return {link.id for link in links if link.type == "Encounter" and link.element in _IN_ENCOUNTER and link.id}


def own_authors(record: RecordMetadata, links: Iterable[Link]) -> set[str]:
    named = {link.id for link in links if link.element in _AUTHORS and link.id}
    return named | {f"user:{version.by}" for version in record.versions if not version.imported}
