"""Picks values out of resources that were stored as they came, in which any element may be missing or misshapen.

A path is a series of names with dots between them, such as `code.coding.display`. A value of the wrong type reads as
absent.
"""

from decimal import Decimal
from typing import Any

Element = dict[str, Any]


def values(node: Any, path: str = "") -> list[Any]:
    """Everything at the path, with lists flattened on the way. The empty path gives the node itself."""
    found = node
    while path:
        if type(found) is not dict:
            return []
        name, _, path = path.partition(".")
        found = found.get(name)
        if path and type(found) is list:
            if len(found) != 1:
                return [value for item in found for value in values(item, path)]
            found = found[0]
    return [] if found is None else found[:] if type(found) is list else [found]


def first(node: Any, *paths: str) -> Any:
    """The first value at any of the paths, or None."""
    return next((value for path in paths for value in values(node, path) if value is not None), None)


def elements(node: Any, path: str) -> list[Element]:
    return (found := values(node, path)) and [value for value in found if type(value) is dict]


def texts(node: Any, path: str) -> list[str]:
    """The strings that are not blank, as they were written."""
    return (found := values(node, path)) and [value for value in found if type(value) is str and value.strip()]


def text(node: Any, *paths: str) -> str:
    """The first string that is not blank at any of the paths, or the empty string."""
    for path in paths:
        for value in values(node, path):
            if type(value) is str and value.strip():
                return value
    return ""


def number(node: Any, path: str) -> Decimal | None:
    found = (Decimal(value) for value in values(node, path) if type(value) in (int, Decimal, float))
    return next(filter(Decimal.is_finite, found), None)


def codes(node: Any, path: str) -> list[str]:
    """The codes at the path without their padding, whether it holds a code, a Coding or a CodeableConcept."""
    found = []
    for value in values(node, path):
        for code in values(value, "code") + values(value, "coding.code") if type(value) is dict else (value,):
            if type(code) is str and (bare := code.strip()):
                found.append(bare)
    return found
