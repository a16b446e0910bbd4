"""A dataset's public schema, read from a Frictionless Table Schema. Bounds and categories never come from the data."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from ehr.sheets.sheet import folded

MOST_COLUMNS = 256
MOST_CATEGORIES = 10_000
MOST_LISTED = 256  # categories of a column that holds several for each row
LONGEST_SCHEMA = 2**20
LARGEST_BOUND, NARROWEST_RANGE = 1e15, 1e-9
_LONGEST_NAME = 200


class DatasetError(ValueError):
    """A schema, table or definition that can't be used. The message names the cause and the place, never a cell."""


class Column(Struct, frozen=True, omit_defaults=True):
    name: str
    type: Literal["integer", "number", "category", "list"]
    minimum: float = 0
    maximum: float = 0
    categories: tuple[str, ...] = ()
    title: str = ""
    # How a file spells it:
    synonyms: tuple[tuple[str, str], ...] = ()  # a spelling, and the category that it stands for
    missing: tuple[str, ...] = ()
    delimiter: str = ","
    decimal_mark: str = ""

    @property
    def numeric(self) -> bool:
        return self.type in ("integer", "number")

    @property
    def binary(self) -> bool:
        return self.type == "category" and len(self.categories) == 2

    @property
    def label(self) -> str:
        return self.title or self.name


class Schema(Struct, frozen=True, omit_defaults=True):
    columns: tuple[Column, ...]
    unit: str = ""  # the column that names the person; without one, each row is another person
    tallied: tuple[str, ...] = ()  # the columns that count a chart's records, and so miss those that are withheld

    def column(self, name: str) -> Column:
        for column in self.columns:
            if folded(column.name) == folded(name):
                return column
        raise DatasetError(f"there is no column {name[:80]!r}; the columns are {listed(c.name for c in self.columns)}")


def listed(names: Iterable[str], most: int = 40) -> str:
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if len(every) > most else "")


_Value = str | int | float


class _Labelled(Struct):
    value: _Value


class _Constraints(Struct):
    minimum: float | None = None
    maximum: float | None = None
    enum: list[_Value | bool] | None = None


class _Field(Struct, rename="camel"):
    name: str
    type: str = "string"
    title: str = ""
    constraints: _Constraints = msgspec.field(default_factory=_Constraints)
    categories: list[_Value | _Labelled] | None = None
    missing_values: list[str | _Labelled] | None = None
    true_values: tuple[str, ...] = ("true", "1", "yes")
    false_values: tuple[str, ...] = ("false", "0", "no")
    delimiter: str = ","
    decimal_char: Literal["", ".", ","] = ""


class _Document(Struct, rename="camel"):
    fields: list[_Field]
    missing_values: list[str | _Labelled] = []


def read_schema(document: bytes, unit: str = "") -> Schema:
    """`unit` names the column that identifies a person. It may be a field of the schema, and is never a column."""
    parsed = decode(document, _Document)
    fields = [field for field in parsed.fields if not unit or folded(field.name) != folded(unit)]
    if not 0 < len(fields) <= MOST_COLUMNS:
        raise DatasetError(f"a schema has from 1 to {MOST_COLUMNS} fields, apart from the one that names the person")
    if repeated := _repeated(field.name for field in fields):
        raise DatasetError(f"the schema has more than one field named {repeated!r}")
    if len(undeclared := [field.name.strip()[:80] for field in fields if _undeclared(field)]) > 1:
        raise DatasetError(
            f"the fields {listed(undeclared)} need their constraints: a minimum and a maximum for a number, and an enum"
            " for the rest. Choose them without seeing the data, leave a field out, or name it as the unit"
        )
    return Schema(tuple(_column(field, parsed.missing_values) for field in fields), unit.strip())


def read_upload_schema(document: bytes, unit: str, *, one_row_each: bool) -> Schema:
    """Nothing in a file shows whether two rows are one person, so whoever holds it has to say."""
    if bool(unit.strip()) == one_row_each:
        raise DatasetError(
            "say either which column names the person (the unit), or that each person has one row, and not both"
        )
    return read_schema(document, unit.strip())


def _undeclared(field: _Field) -> bool:
    limits = field.constraints
    bounded = limits.minimum is not None and limits.maximum is not None
    return not (field.type == "boolean" or limits.enum or field.categories or bounded)


def decode(document: bytes, shape: Any) -> Any:
    if len(document) > LONGEST_SCHEMA:
        raise DatasetError(f"a schema has at most {LONGEST_SCHEMA >> 20} MiB")
    try:
        return msgspec.json.decode(document.decode("utf-8-sig"), type=shape, strict=False)
    except UnicodeDecodeError:
        raise DatasetError("the schema is not UTF-8 text") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise DatasetError(f"the schema is not a Frictionless Table Schema in JSON: {error}") from None


def _column(field: _Field, missing_everywhere: list[str | _Labelled]) -> Column:
    name, limits = field.name.strip(), field.constraints
    if not is_column_name(name) or (field.title and not _is_name(field.title)):
        raise DatasetError(
            f"the field {name[:80]!r} needs a name and title of up to {_LONGEST_NAME} printable characters,"
            " and a name without , = < or >"
        )
    missing = missing_everywhere if field.missing_values is None else field.missing_values
    common: dict[str, Any] = {"title": field.title, "missing": tuple(map(_spelled, missing))}
    given = limits.enum or field.categories
    if field.type == "boolean":
        synonyms = (*((one, "true") for one in field.true_values), *((one, "false") for one in field.false_values))
        return Column(name, "category", categories=("false", "true"), synonyms=synonyms, **common)
    if given and field.type == "list":
        if len(field.delimiter) != 1:
            raise DatasetError(f"the delimiter of {name!r} must be one character")
        categories = _categories(name, given, MOST_LISTED)
        return Column(name, "list", categories=categories, delimiter=field.delimiter, **common)
    if given:
        return Column(name, "category", categories=_categories(name, given, MOST_CATEGORIES), **common)
    if field.type not in ("integer", "number", "year"):
        raise DatasetError(
            f"the field {name!r} lists no categories: give it constraints.enum, leave it out of the schema, or, if it"
            " identifies the person, name it as the unit"
        )
    low, high = limits.minimum, limits.maximum
    if low is None or high is None:
        raise DatasetError(f"the field {name!r} needs constraints.minimum and maximum, chosen without seeing the data")
    if not (low >= -LARGEST_BOUND and high <= LARGEST_BOUND and high - low >= NARROWEST_RANGE):
        raise DatasetError(f"the minimum of {name!r} must be below its maximum, and both within ±{LARGEST_BOUND:g}")
    if field.type == "number":
        return Column(name, "number", low, high, decimal_mark=field.decimal_char, **common)
    if low % 1 or high % 1:
        raise DatasetError(f"the bounds of the integer {name!r} must be whole numbers")
    return Column(name, "integer", low, high, decimal_mark=field.decimal_char, **common)


def _categories(name: str, given: Iterable[_Value | _Labelled], most: int) -> tuple[str, ...]:
    categories = tuple(_spelled(one).strip() for one in given)
    if len(categories) > most or not all(map(_is_name, categories)):
        raise DatasetError(f"{name!r} may have {most:,} categories, each of 1 to {_LONGEST_NAME} printable characters")
    if repeated := _repeated(categories):
        raise DatasetError(f"{name!r} lists the category {repeated!r} twice, letter case aside")
    return categories


def _spelled(value: _Value | _Labelled) -> str:
    value = value.value if isinstance(value, _Labelled) else value
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def is_column_name(text: str) -> bool:
    return _is_name(text) and not re.search(r"[,=<>]", text)


def _is_name(text: str) -> bool:
    return 0 < len(text) <= _LONGEST_NAME and text.isprintable()


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, times in Counter(map(folded, names)).items() if times > 1), None)
