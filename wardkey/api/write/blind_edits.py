"""Finds the edits in a patch that could overwrite something that their author was not shown.

They are found from the author's copy and the rules alone, never from the stored record. So refusing one does not reveal
whether anything is hidden there.
"""

from collections.abc import Iterator
from typing import Any

from ehr.fhir.codec import Resource, encode
from ehr.fhir.elements import codes
from ehr.fhir.identifiers import secrecy
from ehr.fhir.modifiers import every_element
from ehr.redaction import fields as tables
from ehr.redaction.masking import MASKED
from policies.engine.terms import Field

_OF_A_REFERENCE = frozenset({"reference", "type", "identifier", "display", "id", "extension"})
_ALWAYS_TO_THE_DIRECTORY = frozenset(
    {"managingOrganization", "organization", "serviceProvider", "insurer", "provider", "facility", "custodian"}
)
_OF_A_NOTE = tables.FREE_TEXT | {"data", "contentType", "div"}


def blind_edit(seen: Resource, edited: Resource, fields: frozenset[Field], *, restricted: bool) -> str | None:
    """Returns why the edit is refused, or None. `restricted` says whether a record or a note may be withheld."""
    for name, value in seen.items():
        if _masks_in(edited.get(name)) < _masks_in(value):
            return f"it would remove a {MASKED} value"
    if any((field := secrecy(one)) and field not in fields for one in every_element(edited) if "value" in one):
        return "it would replace a national id, if one is stored that you may not see"
    hidden = _hidden_names(seen, edited, fields, restricted)
    for name, value in _added(seen, edited):
        is_link = type(value) is dict and value.keys() <= _OF_A_REFERENCE and name not in _ALWAYS_TO_THE_DIRECTORY
        if name.removeprefix("_") in hidden or (is_link and restricted and not name.startswith("_")):
            return f"it adds {name[:64]!r}, where the record may hold something that you are not shown"
    return None


def _masks_in(value: Any) -> int:
    return encode(value).count(MASKED.encode())


def _hidden_names(seen: Resource, edited: Resource, fields: frozenset[Field], restricted: bool) -> set[str]:
    """Returns the names of the members that redaction may have removed from this copy."""
    name = seen["resourceType"]
    hidden = set(tables.withheld(name, fields) if "unnamed" in fields else edited.keys() - tables.named(name, fields))
    if restricted or "notes" not in fields:
        hidden |= _OF_A_NOTE
    if "money" not in fields:
        hidden |= tables.MONEY
        if not tables.INCOME.isdisjoint(codes(seen, "code")):
            hidden |= {key for key in edited if key.startswith("value")}
    return hidden


def _added(seen: Any, edited: Any) -> Iterator[tuple[str, Any]]:
    """Yields the members that the edit adds. New lists and items don't count, since hidden items stay beside them."""
    if type(edited) is dict:
        for name, value in edited.items():
            had = type(seen) is dict and name in seen
            if not had and type(value) is not list:
                yield name, value
            yield from _added(seen[name] if had else None, value)
    elif type(seen) is type(edited) is list and len(seen) == len(edited):
        for before, after in zip(seen, edited, strict=True):
            if after not in (before, None):
                yield from _added(before, after)
