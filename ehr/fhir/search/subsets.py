"""Implements `_elements` and `_summary`, which cut already redacted records down to some of their elements."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, NamedTuple

from ehr.fhir.codec import Resource, decode, encode
from ehr.fhir.elements import codes, elements, text, values
from ehr.fhir.modifiers import MODIFIER_ELEMENTS, every_element
from ehr.fhir.search.matching import BadQuery
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES

SUBSETTED = {"system": "http://terminology.hl7.org/CodeSystem/v3-ObservationValue", "code": "SUBSETTED"}

# `meta` has the labels and the disclosure reference, and what is left of a record could mislead without its modifiers.
_ALWAYS = frozenset({"resourceType", "id", "meta", *MODIFIER_ELEMENTS})


class _Structure(NamedTuple):
    names: Mapping[str, frozenset[str]]  # the JSON members that each element stands for: several, for a choice
    required: frozenset[str]
    summary: frozenset[str]


@cache
def _structure(name: str) -> _Structure | None:
    """Returns None for the few definitional types that R4 has and the R4B models lack."""
    from fhir.resources.R4B import get_fhir_model_class  # here, as a process that is never asked need not pay for it

    try:
        fields = get_fhir_model_class(name).model_fields.values()
    except ValueError:
        return None
    names: dict[str, frozenset[str]] = {"resourceType": frozenset()}
    required, summary = {*_ALWAYS, *["link"] * (name == "Patient")}, set()
    for one in fields:
        if isinstance(about := one.json_schema_extra, dict) and about.get("element_property") and one.alias:
            for known_as in (one.alias, str(about.get("one_of_many", one.alias))):
                names[known_as] = names.get(known_as, frozenset()) | {one.alias}
            if one.is_required() or about.get("element_required") or about.get("one_of_many_required"):
                required.add(one.alias)
            if about.get("summary_element_property"):
                summary.add(one.alias)
    return _Structure(names, frozenset(required), frozenset(summary))


@dataclass(frozen=True)
class Subset:
    """The top-level elements to give of some types. A record of any other type is given whole."""

    names: Mapping[str, frozenset[str]]  # for each type, as they were asked for
    summary: Literal["", "true", "text", "data"] = ""
    _kept: dict[str, frozenset[str]] = field(default_factory=dict, compare=False)

    def of(self, resource: Resource) -> Resource:
        """Returns a shallow copy with the tag SUBSETTED, whether or not anything was left out."""
        name = resource["resourceType"]
        if name not in self.names or not (kept := self._kept_of(name)):
            return resource
        part = {key: value for key, value in resource.items() if key.removeprefix("_") in kept}
        if "contained" not in kept and (cited := _cited_within(part, elements(resource, "contained"))):
            part["contained"] = cited
        if not is_subsetted(part):
            meta = part.get("meta", {})
            part["meta"] = meta | {"tag": [SUBSETTED, *values(meta, "tag")]}
        return part

    def of_json(self, json: bytes) -> bytes:
        return encode(self.of(decode(json)))

    def _kept_of(self, name: str) -> frozenset[str]:
        if name not in self._kept and (structure := _structure(name)):
            asked = {"text": {"text"}, "data": structure.names.keys() - {"text"}}.get(self.summary, self.names[name])
            more = structure.summary if self.summary == "true" else ()
            self._kept[name] = structure.required.union(more, *(structure.names.get(one, ()) for one in asked))
        return self._kept.get(name, frozenset())


def parse_elements(listed: Iterable[str], types: Collection[str], *, lenient: bool = False) -> Subset:
    """Parses values that list names such as `name` or `Patient.name`, between commas. Raises `BadQuery`.

    All of `types` are cut, and so is any other type that is named. A name alone applies to each of `types` that has it.
    """
    shared, own = set[str](), dict[str, set[str]]()
    for one in {one.strip().removesuffix("[x]") for value in listed for one in value.split(",")}:
        name, _, element = one.rpartition(".")
        is_type = name in CHART_TYPES or name in DIRECTORY_TYPES or name in types
        if any(_has(candidate, element) for candidate in ([name] * is_type if name else sorted(types))):
            (own.setdefault(name, set()) if name else shared).add(element)
        elif not lenient:
            raise BadQuery("it must list top-level elements of what is asked for, as `name` or `Patient.name`")
    return Subset(
        {name: frozenset(own.get(name, set()) | (shared if name in types else set())) for name in {*types, *own}}
    )


def asked_subset(name: str, pairs: Iterable[tuple[str, str]], *, lenient: bool = False) -> Subset | None:
    """Returns the subset that `_elements` or `_summary` asks for, or None for whole records. Raises `BadQuery`."""
    listed, summary = [], ""
    for key, value in pairs:
        if key == "_elements":
            listed.append(value)
        elif key == "_summary" and value != "false":
            summary = value
    if summary and listed and summary != "count":
        raise BadQuery("parameter '_summary': it can't be combined with '_elements'")
    match summary:
        case "true" | "text" | "data":
            return Subset({name: frozenset()}, summary)
        case "" | "count":
            try:
                return parse_elements(listed, [name], lenient=lenient) if listed else None
            except BadQuery as error:
                raise BadQuery(f"parameter '_elements': {error}") from None
    raise BadQuery("parameter '_summary': it must be true, text, data, count or false")


def is_subsetted(resource: Resource) -> bool:
    return SUBSETTED["code"] in codes(resource, "meta.tag")


def _has(name: str, element: str) -> bool:
    return (structure := _structure(name)) is not None and element in structure.names


def _cited_within(part: Resource, contained: list[Resource]) -> list[Resource]:
    """Returns the contained resources that the remaining elements cite, directly or through each other."""
    uncited, pending = {f"#{text(one, 'id')}": one for one in contained}, [part]
    while pending and uncited:
        cited = (text(one, "reference") for one in every_element(pending.pop()))
        pending += [uncited.pop(key) for key in cited if key in uncited]
    return [one for one in contained if f"#{text(one, 'id')}" not in uncited]
