"""Granular scopes, such as `Observation.rs?category=laboratory`: which can be enforced, and which records they cover.

A record is tested as its reader gets it, after redaction, so that no hidden value decides whether it is found.
"""

from collections.abc import Callable
from datetime import UTC
from functools import lru_cache
from urllib.parse import unquote

from ehr.fhir import search
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, NOT_KEPT
from policies.actors import ANY_TYPE, Actor
from policies.oauth.scopes import BadScope, Scope

_TYPES = CHART_TYPES.union(DIRECTORY_TYPES, NOT_KEPT, [ANY_TYPE])
_FILTERED_TYPES = CHART_TYPES - {"Patient"}  # a list of patients is counted before any record is rendered


def checked_scope(written: str) -> Scope:
    """Raises `BadScope` unless FHIR has the scope's type, and the gate can enforce its filter."""
    scope = Scope.parse(written)
    if scope.type not in _TYPES:
        raise BadScope(f"there is no resource type {scope.type}")
    if scope.query and scope.type not in _FILTERED_TYPES:
        raise BadScope("a ? filter goes with one type of a chart's records, other than Patient")
    try:
        if scope.query:
            parse_filter(scope.type, scope.query)
    except search.BadQuery as error:
        raise BadScope(f"the filter on {scope.type} is not understood: {error}") from None
    return scope


def pairs_of(query: str) -> search.Pairs:
    """A scope can hold no space, so a plus sign in it is itself."""
    return [(unquote(key), unquote(value)) for key, _, value in (one.partition("=") for one in query.split("&"))]


@lru_cache(maxsize=1024)
def parse_filter(name: str, query: str) -> search.Query:
    """Raises `BadQuery`. Only codes are tested, so the time zone and the recipient's ids play no part."""
    known = search.parameters_of(name)
    for key, _ in (pairs := pairs_of(query)):
        if key.startswith("_") or key not in known or known[key].type != "token":
            raise search.BadQuery(f"{key[:64]!r} is not one of {name}'s parameters for a code, such as category")
    return search.parse(name, pairs, UTC, str)


def within_filters(actor: Actor, resource: Resource, letters: str) -> bool:
    name = text(resource, "resourceType")
    return all(
        any(parse_filter(name, query).matches(resource) for query in queries)
        for queries in actor.filters_on(name, letters)
    )


def is_within_scopes(actor: Actor, contained: Resource) -> bool:
    """Whether the token may read a resource that is inside another."""
    return actor.may(text(contained, "resourceType"), "r") and within_filters(actor, contained, "r")


def unread_contained(actor: Actor, saved: Resource) -> Callable[[Resource], bool] | None:
    """Returns a test for the stored contained resources that this save must keep because the token did not get them.

    It returns None if the token gets them all, or can't read the record and so replaces it whole.
    """
    if not actor.may(text(saved, "resourceType"), "rs") or (actor.may(ANY_TYPE, "r") and not actor.filters):
        return None
    # A program that may not read a type can still send its own resource of that type again.
    resent = {_name(one) for one in elements(saved, "contained") if not actor.may(text(one, "resourceType"), "r")}
    return lambda one: not is_within_scopes(actor, one) and _name(one) not in resent


def _name(resource: Resource) -> tuple[str, str]:
    return text(resource, "resourceType"), text(resource, "id")
