"""Security labels that say how a record must be handled, such as NOPAT. They say nothing about its content."""

from collections.abc import Iterator
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, codes, elements, text
from ehr.fhir.types import CHART_TYPES, SHARED_TYPES
from ehr.metadata.labels.levels import highest_level

# No disclosure to the patient, family or caregivers without a clinician's authorisation.
NOPAT = "NOPAT"

# Test data, 42 CFR part 2, the refrain policies of v3-ActCode, and those of its obligations that bind a recipient.
_TRAVELLING = frozenset(
    {"HTEST", "42CFRPART2", "DELAU", "ENCRYPT", "ENCRYPTR", "ENCRYPTT", "ENCRYPTU", "HUAPRV", "MINEC", "PERSISTLABEL"}
    | {"NOAUTH", "NOCOLLECT", "NODSCLCD", "NODSCLCDS", "NOINTEGRATE", "NOLIST", "NOMOU", "NOORGPOL", "NOPERSISTP"}
    | {"NORDSCLCD", "NORDSLCD", "NORDSCLCDS", "NORDSCLW", "NORELINK", "NOREUSE", "NOVIP", "ORCON"}
)


def travelling(meta: Any) -> list[Element]:
    """Returns the labels that go out with a record. NOPAT is left out, because Wardkey sets that label itself."""
    return [label for label in elements(meta, "security") if text(label, "code").strip().upper() in _TRAVELLING]


def has_nopat(resource: Resource) -> bool:
    """Under any system and in any letter case, on the resource or on one that it contains."""
    return any(_is_nopat(label) for holder, name in _label_lists(resource) for label in elements(holder, name))


def as_held_by(bundle: Resource, resource: Any) -> Any:
    """An entry's resource, with its bundle's labels if it is a record of a chart. The bundle itself is not stored.

    A label on the Patient would hide the whole person, and one on a Medication would reach all who are given it.
    """
    if "meta" not in bundle:
        return resource
    name = text(resource, "resourceType")
    if name in ("Patient", "Consent") or not (name in CHART_TYPES or name == "Bundle"):
        return resource
    meta = next(iter(elements(resource, "meta")), {})
    own = elements(meta, "security")
    labels = [
        label
        for label in elements(bundle, "meta.security")
        if label not in own and (not has_nopat(resource) if _is_nopat(label) else _restricts(label, name))
    ]
    return resource | {"meta": meta | {"security": own + labels}} if labels else resource


def _restricts(label: Element, name: str) -> bool:
    """Whether a bundle's label restricts its entries. Normal confidentiality and tags such as SUBSETTED do not."""
    is_integrity = text(label, "system").lower().endswith("observationvalue")
    return not is_integrity and highest_level([label]) in (None, "R", "V") and name not in SHARED_TYPES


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
