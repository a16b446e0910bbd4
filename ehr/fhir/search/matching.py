"""Builds the tests that compare a column's cell with one value of a search parameter."""

import re
from collections.abc import Callable
from datetime import tzinfo
from decimal import Decimal
from typing import Any

from ehr.fhir import dates
from ehr.fhir.identifiers import folded
from ehr.fhir.search.columns import Amounts, Ranges, Texts, Tokens
from policies import clock

Test = Callable[[Any], bool]
_Range = tuple[float, float]  # the start is inclusive and the end exclusive


class BadQuery(ValueError):
    """A search is not understood. The message may name a parameter, and never quotes a value."""


_COMPARISONS: dict[str, Callable[[_Range, _Range], bool]] = {
    "eq": lambda found, asked: asked[0] <= found[0] and found[1] <= asked[1],
    "ne": lambda found, asked: found[0] < asked[0] or asked[1] < found[1],
    "gt": lambda found, asked: found[1] > asked[1],
    "ge": lambda found, asked: found[1] > asked[0],
    "lt": lambda found, asked: found[0] < asked[0],
    "le": lambda found, asked: found[0] < asked[1],
    "sa": lambda found, asked: found[0] >= asked[1],
    "eb": lambda found, asked: found[1] <= asked[0],
    "ap": lambda found, asked: found[0] < asked[1] and asked[0] < found[1],
}
_NUMBER = re.compile(r"-?\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d{1,2})?", re.ASCII)


def split(value: str, separator: str) -> list[str]:
    """Splits at each separator that no backslash escapes, and keeps the escapes."""
    if "\\" not in value:
        return value.split(separator)
    parts = [""]
    for piece in re.findall(r"\\.|.", value, re.DOTALL):
        if piece == separator:
            parts.append("")
        else:
            parts[-1] += piece
    return parts


def unescaped(value: str) -> str:
    return re.sub(r"\\([\\,|$])", r"\1", value)


def system_and_code(value: str) -> tuple[str | None, str]:
    """Splits a token. A system of None matches any system, and an empty code matches any code."""
    *system, code = map(unescaped, split(value, "|"))
    if len(system) > 1:
        raise BadQuery("a token is CODE or SYSTEM|CODE")
    return (system[0] if system else None), code


def token_test(value: str) -> Test:
    system, code = system_and_code(value)

    def holds(tokens: Tokens) -> bool:
        return any(code in ("", its) and (system is None or of in (None, system)) for of, its in tokens)

    return holds


def string_test(value: str, modifier: str) -> Test:
    exact, words = unescaped(value), folded(value)

    def holds(found: Texts) -> bool:
        if modifier == "exact":
            return exact in found
        own = folded(" ".join(found))
        if modifier == "contains":
            return bool(words) and " ".join(words) in " ".join(own)
        return bool(words) and all(any(one.startswith(word) for one in own) for word in words)

    return holds


def date_test(value: str, zone: tzinfo) -> Test:
    prefix, day = split_prefix(value)
    try:
        asked = dates.span(day, zone)
    except ValueError as error:
        raise BadQuery(str(error)) from None
    if prefix == "ap":
        margin = abs(clock.now() - asked[0]) // 10
        asked = asked[0] - margin, asked[1] + margin
    compare = _COMPARISONS[prefix]

    def holds(ranges: Ranges) -> bool:
        return compare(ranges[0], asked) if len(ranges) == 1 else any(compare(found, asked) for found in ranges)

    return holds


def number_test(value: str) -> Test:
    """Equality takes a number to mean all that rounds to it, so `5.4` finds 5.35 and not 5.45."""
    prefix, digits = split_prefix(value)
    if not _NUMBER.fullmatch(digits):
        raise BadQuery("not a number, such as 5, 5.40 or 5.4e-3")
    asked = Decimal(digits)
    margin = Decimal("0.5").scaleb(int(asked.as_tuple().exponent))
    if prefix == "ap":
        margin = max(margin, abs(asked) / 10)
    exact, start, end = float(asked), float(asked - margin), float(asked + margin)
    comparisons: dict[str, Callable[[float, float], bool]] = {
        "eq": lambda least, most: start <= least and most < end,
        "ne": lambda least, most: least < start or end <= most,
        "gt": lambda _, most: most > exact,
        "ge": lambda _, most: most >= exact,
        "lt": lambda least, _: least < exact,
        "le": lambda least, _: least <= exact,
        "sa": lambda least, _: least > exact,
        "eb": lambda _, most: most < exact,
        "ap": lambda least, most: least <= end and start <= most,
    }
    compare = comparisons[prefix]
    return lambda amounts: any(compare(least, most) for least, most, *_ in amounts)


def quantity_test(value: str) -> Test:
    """No unit is converted. A unit without a system is compared with both the code and the displayed unit."""
    amount, *unit = map(unescaped, split(value, "|"))
    if len(unit) not in (0, 2):
        raise BadQuery("a quantity is NUMBER, NUMBER||UNIT or NUMBER|SYSTEM|CODE")
    compare, (system, code) = number_test(amount), unit or ("", "")

    def is_in_the_unit(its_system: str, its_code: str, shown: str) -> bool:
        return its_system == system and code in ("", its_code) if system else code in ("", its_code, shown)

    def holds(amounts: Amounts) -> bool:
        return compare([one for one in amounts if is_in_the_unit(*one[2:])])

    return holds


def uri_test(uri: str, modifier: str) -> Test:
    if modifier == "below":
        return lambda found: any(one.startswith(uri) for one in found)
    return (lambda found: uri.startswith(found)) if modifier == "above" else lambda found: uri in found


def composite_test(first: Test, second: Test) -> Test:
    return lambda pairs: any(first(one) and second(other) for one, other in pairs)


def split_prefix(value: str) -> tuple[str, str]:
    """Returns a date's or a number's prefix, which is `eq` if there is none, and the rest of the value."""
    prefix, rest = (value[:2], value[2:]) if value[:2].isalpha() else ("eq", value)
    if prefix not in _COMPARISONS:
        raise BadQuery(f"its prefix is one of {', '.join(_COMPARISONS)}")
    return prefix, rest.replace(" ", "+")  # a plus sign arrives as a space, unless it was encoded


def reference_test(target: str) -> Test:
    """`target` is `Type/id`, an id alone or a URL."""
    return lambda references: any(target in (one, one.rpartition("/")[2]) for one in references)
