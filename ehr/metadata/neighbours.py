"""Resolving a change without opening the whole chart. Pure code.

`resolve_chart` gives the right result for any part of a chart that holds all that its records depend on. This module
finds the smallest such part: the changed records, what they depend on, and what depends on anything that changed.

Records find each other by terms. A term's first letter says how a record relates to the name that follows. Terms may
find more records than needed, and never fewer. If `resolve_chart` comes to read anything else of another record, add
that here: tests/ehr/gate/test_incremental_writes.py compares the two.
"""

import re
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from ehr.fhir.lookalikes import clues_in, clues_to
from ehr.fhir.references import target_of
from ehr.metadata.labels.corrections import as_others_follow
from ehr.metadata.labels.unknown import names_a_medicine
from ehr.metadata.records import Link, RecordMetadata
from ehr.metadata.resolving import CONTENTS, Chart, Surroundings, is_parent, own_authors, resolve_chart

Term = str
_IS, _CITES = "i", "c"  # it answers to the name; it has a reference to that name
_HOLDS = "h"  # that reference is to one of its own contents or parts
_NATIVE, _DERIVED = "n", "d"  # it states the fact, which a record of the other sort may state too
_CORRECTED = "k"  # a whole term: its labels have been corrected, which any record that repeats its codes may follow
_MOST_RECORDS, _MOST_ROUNDS = 3000, 16
_SEPARATOR = re.compile(r"[/|?]|urn:uuid:")


class TooMany(Exception):
    """So much of the chart is involved that it is to be resolved whole."""


def terms_of(record: RecordMetadata) -> set[Term]:
    terms = {_IS + name for name in _names(record)} | _facts(record, derived=record.derived)
    if record.correction:
        terms.add(_CORRECTED)
    for link in record.links:
        relations = (_CITES, _HOLDS) if link.element in CONTENTS or is_parent(record, link) else (_CITES,)
        terms.update(relation + name for name in _targets(link) for relation in relations)
    return terms


def citing(id_: str) -> Term:
    """The term of the records whose links lead to this one."""
    return _CITES + _tail(id_)


def identified_by(value: str) -> Term:
    """The term of the records that may have this identifier."""
    return _IS + _tail(value)


def resolve_changes(
    before: Chart, written: Chart, having: Callable[[Collection[Term]], Chart], around: Surroundings
) -> dict[str, RecordMetadata]:
    """The resolved records of a part of the chart that holds all that `written` changes. Raises `TooMany`.

    `before` holds the stored versions of the written records, and `having` finds stored records by their terms.
    """
    stored, asked = dict(before), set[Term]()

    def include(terms: set[Term]) -> None:
        while terms := terms - asked:
            asked.update(terms)
            new = {id_: record for id_, record in having(terms).items() if id_ not in stored}
            stored.update(new)
            if len(stored) > _MOST_RECORDS:
                raise TooMany
            terms = _union(map(_needs, new.values()))

    # A reference means another record, or none, once a record has gained or lost the name in it.
    renamed = {_CITES + name for id_, one in written.items() for name in _renamed(before.get(id_), one)}
    include(renamed | {_CORRECTED} | _union(map(_needs, (*before.values(), *written.values()))))
    followed = renamed
    for _ in range(_MOST_ROUNDS):
        resolved, further = resolve_chart(stored | dict(written), around), set[Term]()
        for id_, new in resolved.items():
            old = stored.get(id_)
            if as_others_follow(old) != as_others_follow(new):  # no term finds the records that repeat a code
                raise TooMany
            if _affects_others(old, new, id_ in written or old != new, followed):
                further |= _dependents(new) | (_dependents(old) if old else set())
            elif old and (old.withdrawn, old.shadowed) != (new.withdrawn, new.shadowed):
                include({_IS + name for name in _names(new)})
                further |= _concerned_by_withdrawal(new, stored | resolved)
        if further <= followed:
            return resolved
        size, followed = len(stored), followed | further
        include(further)
        if len(stored) == size and not any(map(_relays, resolved.values())):
            return resolved
    raise TooMany


def _affects_others(old: RecordMetadata | None, new: RecordMetadata, changed: bool, followed: set[Term]) -> bool:
    if old is None or (changed and _as_others_read(old) != _as_others_read(new)):
        return True
    if not (_relays(old) or _relays(new)):
        return False
    return (changed and _as_relayed(old) != _as_relayed(new)) or not followed.isdisjoint(terms_of(new))


def _as_relayed(record: RecordMetadata) -> tuple[object, ...]:
    """Leaves out what can't affect labels, so that closing a long, labelled stay does not open its results."""
    rest = replace(record, versions=(), revised=None, dates=None, stage="", summary=None, void=False, shadowed=False)
    return replace(rest, facets=()), record.corrected


def _concerned_by_withdrawal(record: RecordMetadata, chart: Chart) -> set[Term]:
    """Returns the terms of the records to resolve again when this one is withdrawn.

    Records that only cite it, such as a Provenance of the whole chart, are unaffected unless another has the same name.
    """
    own, citing_it = set(record.names), {_CITES + name for name in _names(record)}
    has_namesake = any(one is not record and not own.isdisjoint(one.names) for one in chart.values())
    return _dependents(record) - (set() if has_namesake else citing_it)


def _as_others_read(record: RecordMetadata) -> tuple[object, ...]:
    """Returns all that `resolve_chart` reads of this record for one that cites it, except its names and labels."""
    lent: object = None
    if record.type == "Encounter":
        lent = own_authors(record, record.links)
    elif record.type in ("Claim", "Coverage"):
        lent = record.links, record.parties
    elif record.type.startswith(("Medication", "Substance")):
        lent = record.unknown, names_a_medicine(record)
    replaced = record.derived and (record.shadowed, record.withdrawn)
    return record.name, record.modified, record.medicine, replaced, record.duplicates, lent


def _relays(record: RecordMetadata) -> bool:
    """Whether a change can pass through the record to others while its own metadata stays the same.

    That happens because how far a label spreads depends on its path, and a claim's answer takes the authors of its
    visit.
    """
    marks = record.marks
    own = marks.categories or marks.screens or marks.nopat or record.carried or record.corrected is not None
    return bool(own or record.categories or record.unreleased) or record.type == "Claim"


def _needs(record: RecordMetadata) -> set[Term]:
    """The terms of what it depends on: what it cites, what holds it or one of those, and its duplicates."""
    terms = {_HOLDS + name for name in _names(record)} | _facts(record, derived=not record.derived)
    return terms | {relation + name for link in record.links for name in _targets(link) for relation in (_IS, _HOLDS)}


def _dependents(record: RecordMetadata) -> set[Term]:
    """The terms of what depends on it: what cites it, its contents and parts, and its duplicates."""
    terms = {_CITES + name for name in _names(record)} | _facts(record, derived=not record.derived)
    for link in record.links:
        if link.element in CONTENTS or is_parent(record, link):
            relations = (_IS,) if link.found else (_IS, _CITES)  # all that dangle alike share their labels
            terms.update(relation + name for name in _targets(link) for relation in relations)
    return terms


def _renamed(old: RecordMetadata | None, new: RecordMetadata) -> set[str]:
    return set(map(_tail, _full_names(new) ^ (_full_names(old) if old else set())))


def _full_names(record: RecordMetadata) -> set[str]:
    clues = clues_to(record.type, (record.key, record.url, *record.aliases), record.identifiers)
    return {record.id, *record.names, *(f"?{value}" for name, value in clues if not name)}


def _names(record: RecordMetadata) -> set[str]:
    return set(map(_tail, _full_names(record)))


def _targets(link: Link) -> set[str]:
    clues = clues_in(link.means) + (clues_in(link.identifier) if link.identifier else [])
    return {_tail(name) for name in (link.id, *target_of(link.means).names, *(value for _, value in clues)) if name}


def _facts(record: RecordMetadata, *, derived: bool) -> set[Term]:
    return {(_DERIVED if derived else _NATIVE) + facet.hex() for facet in record.facets}


def _tail(name: str) -> str:
    """The id or the value with which a name ends. Most of a record's names end alike, so it has few terms."""
    return _SEPARATOR.split(name.casefold())[-1]


def _union(sets: Iterable[set[Term]]) -> set[Term]:
    return set[Term]().union(*sets)
