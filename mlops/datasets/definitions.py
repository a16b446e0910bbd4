"""A dataset over the records: a Frictionless Table Schema in which each field says where in a chart its value is."""

import json
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal

from django.conf import settings
from msgspec import Meta, Struct
from msgspec.structs import replace

from ehr.sheets.sheet import folded
from mlops.datasets.schema import Column, DatasetError, Schema, decode, listed, read_schema

MOST_FIELDS = 64
LARGEST_SUMMARY = 2048  # bytes of one patient's rows
YES_NO = ("no", "yes")

# Codes of any system. One that ends in * stands for all that begin so, as ICD's do.
Codes = Annotated[
    frozenset[Annotated[str, Meta(pattern=r"^[A-Za-z0-9.-]{1,64}\*?\Z")]], Meta(min_length=1, max_length=500)
]
Coded = Literal["Condition", "Procedure", "Immunization", "MedicationRequest", "AllergyIntolerance", "Encounter"]


class _Source(Struct, frozen=True, tag_field="of", forbid_unknown_fields=True):
    pass


class Trait(_Source, frozen=True, tag="patient"):
    trait: Literal["age", "sex", "race", "ethnicity", "district", "city", "area", "state", "deceased"]


class Has(_Source, frozen=True, tag="record"):
    """Whether there is such a record, as no or yes; or, in an integer field, how many."""

    codes: Codes
    type: Coded = "Condition"


class HasEach(_Source, frozen=True, tag="records"):
    """A list of the categories for which there is such a record."""

    codes: dict[str, Codes]
    type: Coded = "Condition"


class Result(_Source, frozen=True, tag="result"):
    """A number in one of `units`, each with its factor; or the category whose `answers` hold the value."""

    codes: Codes
    pick: Literal["latest", "first", "nearest"] = "latest"  # nearest to the row's own result, within `days`
    days: Annotated[int, Meta(ge=0, le=3660)] = 3
    units: dict[str, Annotated[float, Meta(ge=1e-12, le=1e12)]] = {}
    answers: dict[str, frozenset[str]] = {}


class When(_Source, frozen=True, tag="date"):
    """The year or month of the row's own result."""

    part: Literal["year", "month"]


class Claims(_Source, frozen=True, tag="claims"):
    """The total or count of the claims in the `days` that end with the patient's last claim."""

    measure: Literal["total", "count"] = "total"
    days: Annotated[int, Meta(ge=1, le=50_000)] = 365
    currency: str = "USD"


Source = Trait | Has | HasEach | Result | When | Claims
_TALLIES = (Has, HasEach, Claims)


class Rows(Struct, frozen=True, forbid_unknown_fields=True):
    """A row for each of a patient's `most` latest results with these codes, and none for a patient who has none."""

    codes: Codes
    most: Annotated[int, Meta(ge=1, le=32)] = 1


class _Field(Struct):
    name: str
    source: Source


class _Document(Struct):
    fields: Annotated[list[_Field], Meta(max_length=MOST_FIELDS)]
    title: Annotated[str, Meta(max_length=200)] = ""
    description: Annotated[str, Meta(max_length=2000)] = ""
    rows: Rows | None = None


class Definition(Struct, frozen=True):
    title: str
    description: str
    schema: Schema
    sources: tuple[Source, ...]  # one for each column
    rows: Rows | None  # None gives one row for each patient

    @property
    def most_rows(self) -> int:
        return self.rows.most if self.rows else 1

    @property
    def types(self) -> frozenset[str]:
        types = {source.type for source in self.sources if isinstance(source, Has | HasEach)}
        results = self.rows or any(isinstance(source, Result) for source in self.sources)
        claims = any(isinstance(source, Claims) for source in self.sources)
        return frozenset([*types, *["Observation"] * bool(results), *["Claim"] * claims])


def read_definition(document: bytes, *, stored: bool = False) -> Definition:
    """Checks that each source fits its column. In a `stored` definition, keys that don't fit are ignored."""
    columns, parsed = read_schema(document).columns, decode(document, _Document)
    for column, field in zip(columns, parsed.fields, strict=True):
        if stored and isinstance(field.source, Result):
            field.source = replace(field.source, answers={}) if column.numeric else replace(field.source, units={})
        if fault := _fault(column, field.source, parsed.rows):
            raise DatasetError(f"the field {column.name!r} {fault}")
    sources = tuple(field.source for field in parsed.fields)
    tallied = (one.name for one, source in zip(columns, sources, strict=True) if isinstance(source, _TALLIES))
    schema = Schema(columns, "patient" if parsed.rows and parsed.rows.most > 1 else "", tuple(tallied))
    definition = Definition(parsed.title, parsed.description, schema, sources, parsed.rows)
    width = sum(8 if one.numeric else 2 if one.type == "category" else len(one.categories) for one in columns)
    if width * definition.most_rows > LARGEST_SUMMARY:
        raise DatasetError(f"a patient's rows would take over {LARGEST_SUMMARY:,} bytes; use fewer fields or rows")
    return definition


def _fault(column: Column, source: Source, rows: Rows | None) -> str | None:
    match source:
        case When() | Result(pick="nearest") if rows is None:
            return "refers to the row's own result, and the definition has no `rows`"
        case Trait("age") | When() | Claims():
            return None if column.numeric else "must be a number with bounds"
        case Trait("deceased") | Has():
            counted = isinstance(source, Has) and column.type == "integer"
            yes_or_no = (column.type, column.categories) == ("category", YES_NO)
            return None if counted or yes_or_no else "must have the categories no, yes"
        case Trait():
            return None if column.type == "category" else "must list its categories"
        case HasEach():
            return _unmatched(column, "list", source.codes, "codes")
        case Result() if source.units and source.answers:
            return "has both `units` and `answers`; a number needs only `units`, and a category only `answers`"
        case Result() if not column.numeric:
            return _unmatched(column, "category", source.answers, "answers")
    return None if source.units else "needs `units`, so that results in different units are never mixed"


def _unmatched(column: Column, wanted: str, given: dict[str, Any], name: str) -> str | None:
    if column.type != wanted or given.keys() != set(column.categories):
        return f"must be a {wanted} whose `{name}` name each of its categories ({listed(column.categories, 12)})"
    return None


@cache
def ready_documents() -> dict[str, bytes]:
    """The definitions that ship with Wardkey, by name."""
    paths = sorted(files(__package__).joinpath("ready").iterdir(), key=lambda path: path.name)
    return {path.name.removesuffix(".json"): _with_own_districts(path.read_bytes()) for path in paths}


def _with_own_districts(document: bytes) -> bytes:
    """Categories are public and can't be taken from the charts, so a hospital lists its districts in a setting."""
    parsed = json.loads(document)
    for field in parsed["fields"]:
        if field["name"] == "district" and settings.WARDKEY_DISTRICTS:
            names = [*filter(None, map(str.strip, settings.WARDKEY_DISTRICTS)), "other", "unknown"]
            field["constraints"]["enum"] = list({folded(name): name for name in names}.values())
    return json.dumps(parsed).encode()
