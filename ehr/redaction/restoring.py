"""Redaction in reverse: applies what a reader changed in their copy to the whole record, so that a save erases nothing
that they never saw."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.digests import digest_of
from ehr.fhir.elements import Element, elements, text, texts, values
from ehr.fhir.identifiers import secrecy
from ehr.fhir.modifiers import UNKNOWN_MODIFIERS, every_element
from ehr.fhir.references import key_of
from ehr.metadata.records import RecordMetadata
from ehr.redaction import clashes
from ehr.redaction.notes import formats
from ehr.redaction.notes.cutting import hidden_words
from ehr.redaction.notes.excerpts import without
from ehr.redaction.notes.texts import OF_DATA, digest_of_words, texts_of
from ehr.redaction.rules import RedactionRules
from ehr.redaction.stand_ins import remove_stand_ins
from ehr.redaction.walk import Walk, redact

_STAMPED = ("id", "meta")  # the reader's copy has Wardkey's, and the record keeps its own
_NAMING = ("resourceType", "id", "url")
_NEAR = 20  # how far among the changed items of a list an item's source is looked for


class Unrestorable(ValueError):
    reason = "the change would replace or uncover something in the record that you may not see"


def restore(
    body: bytes,
    metadata: RecordMetadata,
    rules: RedactionRules,
    edited: Resource,
    stamped: Element | None = None,
    is_unread: Callable[[Resource], bool] | None = None,
) -> Resource | None:
    """The next version of the record, or None if `edited` is the reader's copy as they got it. Raises `Unrestorable`.

    `stamped` is the meta that the copy was given. Without it, no change to meta is taken. `is_unread` picks the
    contained resources that a token's scopes left out of the copy.
    """
    stored, seen = decode(body), decode(body)
    merge = _Merge(stored, seen, rules)
    Walk(metadata, rules, body).record(seen)
    _drop_contained(seen, is_unread)
    added = _added_to_meta(edited, stamped or edited.get("meta"))
    whole_copy, seen, edited = edited, _content(seen), deepcopy(_content(edited))
    known = {*_leaves(seen), *_leaves(edited)}
    remove_stand_ins(seen, rules)
    remove_stand_ins(edited, rules)
    if _same(seen, edited) and not added:
        return None
    clashes.free_contained_ids(stored, seen, edited)
    merged = merge.members(stored, seen, edited)
    if text(merged, "text.status") != "additional" and merged.get("text") is stored.get("text"):
        merged.pop("text", None)  # it was generated from the version before
    # What is hidden can depend on its surroundings: an income on its code, a masked number on its attachment's type.
    known.update(_leaves(redact(encode(whole_copy), metadata, rules)))
    _drop_contained(next_copy := redact(encode(merged), metadata, rules), is_unread)
    if not known.issuperset(_leaves(_content(next_copy))):
        raise Unrestorable
    if rules.cuts is not None:
        words = [one.words or "" for one in texts_of(merged)]
        if not all(any(passage in one for one in words) for passage in hidden_words(stored, rules.cuts)):
            raise Unrestorable
    for name, items in added.items():
        meta, kept = merged.get("meta"), values(merged, f"meta.{name}")
        merged["meta"] = (meta if type(meta) is dict else {}) | {name: kept + [o for o in items if o not in kept]}
    return merged


def _drop_contained(copy: Resource, is_unread: Callable[[Resource], bool] | None) -> None:
    if is_unread and "contained" in copy:
        copy["contained"] = [one for one in elements(copy, "contained") if not is_unread(one)]
        if not copy["contained"]:
            del copy["contained"]


def _content(resource: Resource) -> Resource:
    return {name: value for name, value in resource.items() if name not in _STAMPED}


def _added_to_meta(edited: Resource, stamped: Element | None) -> dict[str, list[Any]]:
    """A save can add labels, tags and profiles, and takes none away."""
    added = {
        name: [one for one in values(edited, f"meta.{name}") if one not in values(stamped, name)]
        for name in ("security", "tag", "profile")
    }
    return {name: items for name, items in added.items() if items}


def _leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if type(node) is dict:
        for name, value in node.items():
            yield from _leaves(value, f"{path}.{name}")
    elif type(node) is list:
        for item in node:
            yield from _leaves(item, path)
    else:
        yield path, node


class _Merge:
    def __init__(self, stored: Resource, copy: Resource, rules: RedactionRules) -> None:
        self._mask, self._cuts = rules.mask, rules.cuts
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
                # A hidden modifier is not overwritten unseen, nor is a link, which may make the record sensitive.
                is_link = type(value) is dict and (key_of(value) is not None or bool(clashes.replaced_in(value)))
                if is_link and type(edited.get(name)) is dict:
                    merged[name] = clashes.replacing(edited[name], value)
                elif name in edited and (is_link or name in UNKNOWN_MODIFIERS):
                    raise Unrestorable
                elif type(value) is type(edited.get(name)) is dict and any(map(key_of, every_element(value))):
                    merged[name] = self.members(value, {}, edited[name])  # it held nothing but hidden links
                elif name not in OF_DATA or edited.get("data") == seen.get("data"):
                    merged.setdefault(name, value)
            elif name in ("data", "div") and value != seen[name] and edited.get(name, seen[name]) != seen[name]:
                merged[name] = (self._file if name == "data" else self._narrative)(stored, seen, edited)
            else:
                merged[name] = self._value(value, seen[name], edited.get(name, {}))
        return {name: value for name, value in merged.items() if value not in ({}, [])}

    def _value(self, stored: Any, seen: Any, edited: Any) -> Any:
        if _same(seen, edited):
            return stored
        if type(stored) is dict and type(edited) is dict:
            if key_of(stored) is None:
                return self.members(stored, seen, edited)
            # What was hidden of a reference describes its old target and goes, but for a hidden link that it replaced.
            hidden = self._items(clashes.replaced_in(stored), clashes.replaced_in(seen), [])
            return clashes.with_extensions(edited, hidden)
        if type(stored) is list and type(edited) is list:
            return self._items(stored, seen, edited)
        return self._words(stored, edited) if type(stored) is type(edited) is str and stored != seen else edited

    def _words(self, stored: str, edited: str) -> str:
        """The walk cuts passages and then masks, so this undoes the two in the other order."""
        excerpt = without(stored, (self._cuts or {}).get(digest_of_words(stored), ()))
        unmasked = self._mask.unmasked(excerpt.text, edited) if self._mask else edited
        if unmasked is None:
            raise Unrestorable
        return excerpt.restored(unmasked)

    def _file(self, stored: Element, seen: Element, edited: Element) -> str:
        # The reader had only its words or a picture of it, and their copy would replace all the rest.
        kind = formats.media_type(stored)
        if kind == formats.PDF or kind != formats.media_type(seen):
            raise Unrestorable
        try:
            own, theirs = (formats.decoded(one, "surrogateescape") for one in (stored, edited))
            return formats.encoded(self._words(own, theirs), edited)
        except (ValueError, LookupError, TypeError):
            raise Unrestorable from None

    def _narrative(self, stored: Element, seen: Element, edited: Element) -> Any:
        markup = text(stored, "div")
        if (
            self._cuts is not None or not self._mask or self._mask.text(markup) != seen["div"]
        ):  # they had only its words
            raise Unrestorable
        return self._words(markup, edited["div"]) if type(edited["div"]) is str else edited["div"]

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
        hidden = [one for one in stored if type(one) is dict and id(one) not in shown] if seen else stored
        return items + [one for one in hidden if _slot(one) not in entered]


def _sources(seen: list[Any], edited: list[Any]) -> list[int | None]:
    """For each edited item, the place of the one that it was made from: the same, or else the most alike."""
    places: dict[bytes, deque[int]] = defaultdict(deque)
    for place, item in enumerate(seen):
        places[digest_of(item)].append(place)
    sources = [same.popleft() if (same := places[digest_of(item)]) else None for item in edited]
    left = sorted(place for same in places.values() for place in same)
    changed = [number for number, source in enumerate(sources) if source is None]
    pairs = sorted(
        (-_likeness(seen[place], edited[number]), number, place)
        for rank, number in enumerate(changed)
        for place in left[max(0, rank - _NEAR) : rank + _NEAR]
        if _naming(seen[place]) == _naming(edited[number])
    )
    free = set(left)
    for _, number, place in pairs:
        if sources[number] is None and place in free:
            sources[number] = place
            free.remove(place)
    return sources


def _likeness(one: Any, other: Any) -> int:
    return len(set(_leaves(one)).intersection(_leaves(other)))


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
