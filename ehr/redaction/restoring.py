"""Redaction in reverse: applies what a reader changed in their copy to the whole record, so that a save erases nothing
that they never saw."""

from collections import defaultdict, deque
from typing import Any

from ehr.fhir.codec import Resource, decode
from ehr.fhir.digests import digest_of
from ehr.fhir.elements import Element, text, texts
from ehr.fhir.identifiers import secrecy
from ehr.fhir.references import key_of
from ehr.filing.facts import Facts
from ehr.redaction.lens import Lens
from ehr.redaction.walk import Walk

_STAMPED = ("id", "meta")  # the reader's copy has Wardkey's, and the record keeps its own
_NAMING = ("resourceType", "id", "url")


def restore(body: bytes, facts: Facts, lens: Lens, edited: Resource) -> Resource | None:
    """The next version of the record, or None if `edited` is the reader's copy as they got it."""
    stored, seen = decode(body), decode(body)
    merge = _Merge(stored, seen)
    Walk(facts, lens, body).resource(seen)
    seen, edited = ({name: value for name, value in one.items() if name not in _STAMPED} for one in (seen, edited))
    if _same(seen, edited):
        return None
    merged = merge.members(stored, seen, edited)
    if text(merged, "text.status") != "additional" and merged.get("text") is stored.get("text"):
        merged.pop("text", None)  # it was generated from the version before
    return merged


class _Merge:
    def __init__(self, stored: Resource, copy: Resource) -> None:
        # Redaction works in place, so each object that it leaves in the copy is still known by its address.
        self._origins: dict[int, tuple[Element, Element]] = {}
        pending: list[tuple[Any, Any]] = [(stored, copy)]
        while pending:
            original, twin = pending.pop()
            if type(twin) is dict:
                self._origins[id(twin)] = original, twin
                pending += zip(original.values(), twin.values(), strict=True)
            elif type(twin) is list:
                pending += zip(original, twin, strict=True)

    def members(self, stored: Element, seen: Element, edited: Element) -> Element:
        merged = dict(edited)
        for name, value in stored.items():
            if type(value) is list and type(items := edited.get(name, [])) is list:
                merged[name] = self._items(value, seen.get(name, []), items)
            elif name not in seen:
                merged.setdefault(name, value)
            else:
                merged[name] = self._value(value, seen[name], edited.get(name, {}))
        return {name: value for name, value in merged.items() if value not in ({}, [])}

    def _value(self, stored: Any, seen: Any, edited: Any) -> Any:
        if _same(seen, edited):
            return stored
        # What was hidden of a reference describes its old target.
        if type(stored) is dict and type(edited) is dict and key_of(stored) is None:
            return self.members(stored, seen, edited)
        return edited

    def _items(self, stored: list[Any], seen: list[Any], edited: list[Any]) -> list[Any]:
        if _same(seen, edited):
            return stored
        origins = stored if len(seen) == len(stored) else [self._origins.get(id(item), (item,))[0] for item in seen]
        sources = _sources(seen, edited)
        items = [
            item if source is None else self._value(origins[source], seen[source], item)
            for item, source in zip(edited, sources, strict=True)
        ]
        shown = set(map(id, origins))
        entered = {_slot(item) for item, source in zip(edited, sources, strict=True) if source is None}
        return items + [
            one for one in stored if type(one) is dict and id(one) not in shown and _slot(one) not in entered
        ]


def _sources(seen: list[Any], edited: list[Any]) -> list[int | None]:
    """For each edited item, the place of the one that it was made from. Changed items keep their order."""
    places: dict[bytes, deque[int]] = defaultdict(deque)
    for place, item in enumerate(seen):
        places[digest_of(item)].append(place)
    sources = [same.popleft() if (same := places[digest_of(item)]) else None for item in edited]
    left = deque(sorted(place for same in places.values() for place in same))
    for number, item in enumerate(edited):
        if sources[number] is None and left and _naming(seen[left[0]]) == _naming(item):
            sources[number] = left.popleft()
    return sources


def _naming(item: Any) -> list[object]:
    return [_national_id(item), *(text(item, name) for name in _NAMING)]


def _slot(item: Any) -> object:
    """A hidden item gives way to a new one in its slot: the same national id entered again, or an exact copy."""
    return _national_id(item) or digest_of(item)


def _national_id(item: Any) -> tuple[str, ...] | None:
    field = secrecy(item) if type(item) is dict and "value" in item else None
    if field == "national-ids":
        return text(item, "system"), *texts(item, "type.coding.code")
    return (field,) if field else None


def _same(one: Any, other: Any) -> bool:
    """Unlike ==, this tells 1.0 from 1.00."""
    return digest_of(one) == digest_of(other)
