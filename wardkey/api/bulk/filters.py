"""Reads `_typeFilter` and `_elements`, with which a kick-off asks for fewer records or for less of each."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from urllib.parse import parse_qsl

from django.utils.timezone import get_default_timezone

from ehr.disclosure.exports.models import TypeFilter
from ehr.fhir import search
from ehr.fhir.search import BadQuery
from ehr.fhir.search.subsets import parse_elements

Unsupported = Callable[[str, str], None]  # takes a parameter and the cause. It raises, unless the caller is lenient.

LONGEST = 20_000  # characters, in all the values of either parameter
# A comma also separates the alternatives within one query, as in `Condition?code=a,b`.
_BETWEEN_QUERIES = re.compile(r",\s*(?=[A-Z][A-Za-z]+\?)")


def type_filters(values: Sequence[str], types: Collection[str], unsupported: Unsupported) -> Iterator[TypeFilter]:
    """Yields the filters. A lenient caller loses only the criterion that is not understood, and so gets more."""
    _limit("_typeFilter", values)
    for query in (one for value in values for one in _BETWEEN_QUERIES.split(value.strip())):
        name, mark, criteria = query.partition("?")
        if not mark or name not in types:
            unsupported("_typeFilter", "each must be a search of one type, like Condition?clinical-status=active")
            continue
        understood = []
        for key, value in parse_qsl(criteria, keep_blank_values=True):
            try:
                _check(name, key, value)
            except BadQuery as error:
                unsupported("_typeFilter", f"in the search of {name}, {error}")
            else:
                understood.append((key, value))
        yield TypeFilter(name, tuple(understood))


def element_names(values: Sequence[str], types: Collection[str], unsupported: Unsupported) -> Iterator[str]:
    _limit("_elements", values)
    for name in dict.fromkeys(one.strip() for value in values for one in value.split(",")):
        try:
            parse_elements([name], types)
        except BadQuery as error:
            unsupported("_elements", f"{name[:64]!r} is not known; {error}")
        else:
            yield name


def _check(name: str, key: str, value: str) -> None:
    if search.is_known(name, key) and re.split("[:.]", key)[0] not in search.parameters_of(name):
        raise BadQuery(f"parameter {key[:64]!r}: it shapes a search's result, and filters nothing")
    search.parse(name, [(key, value)], get_default_timezone(), str)


def _limit(parameter: str, values: Sequence[str]) -> None:
    if sum(map(len, values)) > LONGEST:
        raise BadQuery(f"parameter {parameter!r}: its values have at most {LONGEST:,} characters in all")
