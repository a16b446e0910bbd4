"""Security labels that say how a record must be handled. They tell nothing of its content, and travel with it."""

from collections.abc import Iterator
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, codes, elements, text
from ehr.fhir.types import CHART_TYPES

# No disclosure to the patient, family or caregivers without a clinician's authorisation.
NOPAT = "NOPAT"

# Test data, 42 CFR part 2, the refrain policies of v3-ActCode, and those of its obligations that bind a recipient.
_TRAVELLING = frozenset(
    {"HTEST", "42CFRPART2", "DELAU", "ENCRYPT", "ENCRYPTR", "ENCRYPTT", "ENCRYPTU", "HUAPRV", "MINEC", "PERSISTLABEL"}
    | {"NOAUTH", "NOCOLLECT", "NODSCLCD", "NODSCLCDS", "NOINTEGRATE", "NOLIST", "NOMOU", "NOORGPOL", "NOPERSISTP"}
    | {"NORDSCLCD", "NORDSLCD", "NORDSCLCDS", "NORDSCLW", "NORELINK", "NOREUSE", "NOVIP", "ORCON"}
)


def travelling(meta: Any) -> list[Element]:
    """The labels that go out with a record. NOPAT is not one: Wardkey sets that itself, since it spreads."""
    return [label for label in elements(meta, "security") if text(label, "code").strip().upper() in _TRAVELLING]


def has_nopat(resource: Resource) -> bool:
    """Under any system and in any letter case, on the resource or on one that it contains."""
    return any(_is_nopat(label) for holder, name in _label_lists(resource) for label in elements(holder, name))


def as_held_by(bundle: Resource, resource: Any) -> Any:
    """An entry's resource, with its bundle's NOPAT if it is a record of a chart. The bundle itself is not stored."""
    if "meta" not in bundle:
        return resource
    labels = [label for label in elements(bundle, "meta.security") if _is_nopat(label)]
    name = text(resource, "resourceType")
    if not labels or name in ("Patient", "Consent") or not (name in CHART_TYPES or name == "Bundle"):
        return resource
    meta = next(iter(elements(resource, "meta")), {})
    return (
        resource
        if has_nopat(resource)
        else resource | {"meta": meta | {"security": elements(meta, "security") + labels}}
    )


def drop_nopat(resource: Resource) -> None:
    """Removes the label NOPAT from the resource itself, without making a copy."""
    for holder, name in _label_lists(resource):
        if kept := [label for label in elements(holder, name) if not _is_nopat(label)]:
            holder[name] = kept
        else:
            del holder[name]


def _label_lists(resource: Resource) -> Iterator[tuple[Element, str]]:
    """Where labels stand: in `meta.security`, and in a DocumentReference's `securityLabel`."""
    for one in (resource, *elements(resource, "contained")):
        if "securityLabel" in one:
            yield one, "securityLabel"
        for meta in elements(one, "meta"):
            if "security" in meta:
                yield meta, "security"


def _is_nopat(label: Element) -> bool:
    return NOPAT in map(str.upper, codes(label, ""))
