"""Finds the records that an unresolved reference may have been meant for.

Senders misspell references, with another scheme, a bare id or a UUID in capitals. Such a reference stays unresolved,
but its record takes the labels of each record in the chart that it resembles. Otherwise a typing error would let a
sensitive record through.
"""

from collections.abc import Iterable, Iterator
from urllib.parse import parse_qsl

from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES

Clue = tuple[str, str]  # a type, or nothing for any type; and an id or an identifier, in lower case


def clues_in(reference: str) -> list[Clue]:
    path, _, query = reference.strip().partition("?")
    *steps, last = path.partition("/_history")[0].rstrip("/").split("/")
    if query:
        sought = (value for name, value in parse_qsl(query.replace("+", "%2B")) if name in ("identifier", "_id"))
        return [(last, value.casefold()) for value in sought]
    name = steps[-1] if steps and (steps[-1] in CHART_TYPES or steps[-1] in DIRECTORY_TYPES) else ""
    return [(name, _id_in(last))]


def clues_to(name: str, addresses: Iterable[str], identifiers: Iterable[str]) -> Iterator[Clue]:
    """For a record of this type, with these ids or URLs."""
    values = {_id_in(one.partition("/_history")[0].rpartition("/")[2]) for one in addresses}
    values |= {value.casefold() for token in identifiers for value in (token, token.rpartition("|")[2])}
    for value in filter(None, values):
        yield from ((name, value), ("", value))


def _id_in(step: str) -> str:
    return step.casefold().removeprefix("urn:uuid:")
