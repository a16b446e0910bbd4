"""Picking values out of resources that were stored as they came, in which any element may be missing or misshapen."""

from typing import Any

Element = dict[str, Any]


def values(node: Any, path: str) -> list[Any]:
    """Everything at a dotted path, with lists flattened on the way."""
    found = [node]
    for name in path.split("."):
        inner = []
        for parent in found:
            if type(parent) is dict and (value := parent.get(name)) is not None:
                inner += value if type(value) is list else [value]
        found = inner
    return found


def elements(node: Any, path: str) -> list[Element]:
    return [value for value in values(node, path) if type(value) is dict]


def texts(node: Any, path: str) -> list[str]:
    return [value for value in values(node, path) if type(value) is str and value]


def status_of(resource: Element) -> str:
    """FHIR wants it in lower case, and a "Cancelled" coverage must not count as one in force."""
    return text(resource, "status").strip().lower()


def text(node: Any, path: str) -> str:
    return next(iter(texts(node, path)), "")
