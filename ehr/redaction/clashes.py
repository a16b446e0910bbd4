"""Keeps a hidden part of a record when a save puts something else in its place.

Refusing such a save would tell its author that something is hidden there, and overwriting would lose it. So the hidden
part is moved aside, where the same rules go on hiding it.
"""

import secrets
from collections.abc import Collection, Sequence

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text, values
from ehr.fhir.modifiers import every_element
from ehr.fhir.references import REPLACED_REFERENCE, key_of


def replacing(reference: Element, hidden: Element) -> Element:
    """Returns the new reference, with the hidden one that it replaces in an extension.

    A program that is never shown an element may set it on every save. So the extensions stay in one flat list that
    names each target once, and a reference does not replace itself.
    """
    earlier = replaced_in(hidden)
    own = [one for one in values(hidden, "extension") if one not in earlier]
    hidden = with_extensions({name: value for name, value in hidden.items() if name != "extension"}, own)
    if (key := key_of(hidden)) is not None and key == key_of(reference):
        reference = hidden | reference
    elif key is not None:
        earlier.append({"url": REPLACED_REFERENCE, "valueReference": hidden})
    by_target = {key_of(old): one for one in earlier for old in elements(one, "valueReference")}
    return with_extensions(reference, [one for key, one in by_target.items() if key != key_of(reference)])


def replaced_in(reference: Element) -> list[Element]:
    """Returns the extensions that `replacing` has added."""
    return [one for one in elements(reference, "extension") if one.get("url") == REPLACED_REFERENCE]


def with_extensions(element: Element, more: Sequence[Element]) -> Element:
    return element | {"extension": [*values(element, "extension"), *more]} if more else element


def contained_ids(resource: Resource) -> set[str]:
    return {text(one, "id") for one in elements(resource, "contained")}


def cited_ids(resource: Resource) -> set[str]:
    """Returns the ids that the resource's `#id` references name."""
    references = (text(one, "reference") for one in every_element(resource))
    return {one[1:] for one in references if one.startswith("#")}


def rename_contained(resource: Resource, ids: Collection[str]) -> None:
    """Gives these contained resources random ids, in place, and updates the references to them."""
    new = {id_: secrets.token_hex(8) for id_ in ids if id_}
    for one in elements(resource, "contained") if new else ():
        if text(one, "id") in new:
            one["id"] = new[text(one, "id")]
    for one in every_element(resource) if new else ():
        if (reference := text(one, "reference")).startswith("#") and reference[1:] in new:
            one["reference"] = f"#{new[reference[1:]]}"


def free_contained_ids(stored: Resource, seen: Resource, edited: Resource) -> None:
    """Renames each contained resource of `stored` that the author was not shown and whose id they have now used."""
    used = contained_ids(edited) | (cited_ids(edited) - cited_ids(seen))
    rename_contained(stored, used & (contained_ids(stored) - contained_ids(seen)))
