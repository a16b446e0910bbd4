"""Raw SQL, for the few statements that run on every request. Building one with the ORM costs more than running it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection, connections

_T = TypeVar("_T")
Row = tuple[Any, ...]
MOST_VALUES = 2000  # in one statement
_FEW = 4  # values or rows, for each number of which a statement of its own is quicker than an array
_COLUMN_TYPES = {str: "text", int: "bigint", bytes: "bytea"}


def chunks(items: Iterable[_T], size: int = MOST_VALUES) -> Iterator[list[_T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def one_of(values: Collection[Any]) -> tuple[str, list[Any]]:
    """What follows a column that must have one of the values, and its arguments."""
    if len(values) > _FEW and connection.vendor == "postgresql":
        return "= ANY(%s)", [list(values)]  # one plan serves any number of values
    return f"IN ({', '.join(['%s'] * len(values)) or 'NULL'})", list(values)


def rows(sql: str, arguments: Sequence[Any]) -> list[Row]:
    """`sql` is one of a few fixed texts. Values go in `arguments`."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        with database.cursor() as cursor:
            cursor.execute(sql, arguments)
            return list(cursor.fetchall())
    # Each statement keeps its cursor, because setting one up costs twice as much as using it.
    database.ensure_connection()
    kept = vars(database.connection).setdefault("kept_cursors", {})
    if sql not in kept:
        with database.wrap_database_errors:
            kept[sql] = sql, database.connection.cursor(binary=True)  # or ciphertext travels as hexadecimal text
    sql, own = kept[sql]  # psycopg keeps its adapters only if it is given the very same string again
    (database.make_debug_cursor if database.queries_logged else database.make_cursor)(own).execute(sql, arguments)
    found: list[Row] = own.fetchall()
    own.pgresult.clear()  # or its memory would be held until the next use
    return found


def rows_among(sql: str, values: Iterable[Any], *before: Any) -> Iterator[Row]:
    """`sql` ends in the column that must have one of the values. `before` are its own arguments."""
    for chunk in chunks(values):
        test, arguments = one_of(chunk)
        yield from rows(f"{sql} {test}", [*before, *arguments])


def execute(sql: str, arguments: Sequence[Any]) -> int:
    """Returns the number of rows that it changed."""
    with connection.cursor() as cursor:
        cursor.execute(sql, arguments)
        return int(cursor.rowcount)


def execute_many(sql: str, arguments: Sequence[Sequence[Any]]) -> None:
    if arguments:
        with connection.cursor() as cursor:
            cursor.executemany(sql, arguments)


def insert_many(table: str, new: Sequence[Sequence[Any]], on_conflict: str = "") -> None:
    """`table` is followed by its columns in brackets. No two of the rows may conflict with each other."""
    row = f"({', '.join(['%s'] * len(new[0]))})" if new else ""
    if 0 < len(new) <= _FEW:
        execute(f"INSERT INTO {table} VALUES {', '.join([row] * len(new))} {on_conflict}", [*chain(*new)])
    elif not new or connection.vendor != "postgresql":
        execute_many(f"INSERT INTO {table} VALUES {row} {on_conflict}", new)
    else:  # an array for each column, since sending a statement for each row takes several times as long
        arrays = ", ".join(f"%b::{_COLUMN_TYPES[type(value)]}[]" for value in new[0])
        for some in chunks(new):
            columns = [list(column) for column in zip(*some, strict=True)]
            execute(f"INSERT INTO {table} SELECT * FROM unnest({arrays}) {on_conflict}", columns)
