"""SMART's scopes on resources, in the spellings of versions 1 and 2, and one scope for each API beside FHIR.

They only narrow what the policy allows.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from policies.actors import ANY_TYPE, Filters

SCIM, RESEARCH, INTROSPECT = "scim", "research", "introspect"
# Each scope opens all that is under its path.
OTHER_APIS = {SCIM: "/scim/", RESEARCH: "/api/research/", INTROSPECT: "/oauth/introspect"}
MOST_SCOPES = 200  # in one request

_SCOPE = re.compile(
    r"(system|user|patient)/(\*|[A-Z][A-Za-z]{1,63})\.(read|write|\*|(?=[cruds])c?r?u?d?s?)(?:\?([!#-\[\]-~]{1,500}))?"
)
_VERSION_1 = {"read": "rs", "write": "cud", "*": "cruds"}


class BadScope(ValueError):
    pass


class Scope(NamedTuple):
    context: str  # system, user or patient
    type: str
    letters: str  # of create, read, update, delete and search, in that order
    query: str = ""  # of a granular scope: the search that a record must match

    @classmethod
    def parse(cls, text: str) -> "Scope":
        """Raises `BadScope`."""
        if not (match := _SCOPE.fullmatch(text)):
            raise BadScope(f"{text[:80]!r} is not a scope like system/*.rs or patient/Observation.read")
        return cls(match[1], match[2], _VERSION_1.get(match[3], match[3]), match[4] or "")

    def __str__(self) -> str:
        return f"{self.context}/{self.type}.{self.letters}" + (f"?{self.query}" if self.query else "")

    def spelled_like(self, asked: str) -> str:
        """Writes the scope in version 1's spelling if the requested one had it, and version 1 can say it."""
        word = next((word for word, letters in _VERSION_1.items() if letters == self.letters), None)
        in_version_1 = word and not self.query and asked.rpartition(".")[2] in _VERSION_1
        return f"{self.context}/{self.type}.{word}" if in_version_1 else str(self)


def letters_by_type(scopes: Iterable[Scope]) -> dict[str, str]:
    held: dict[str, str] = {}
    for scope in scopes:
        held[scope.type] = _common("cruds", held.get(scope.type, "") + scope.letters)
    return held


def filters_of(scopes: Collection[Scope]) -> Filters:
    """Returns the queries of the granular scopes, except where a wider scope makes them needless."""
    whole, queries = letters_by_type(one for one in scopes if not one.query), defaultdict(set)
    for scope in scopes:
        for letter in set(scope.letters) - {*whole.get(scope.type, ""), *whole.get(ANY_TYPE, "")}:
            queries[scope.type, letter].add(scope.query)
    return {key: tuple(sorted(some)) for key, some in queries.items()}


def cut_down(asked: Scope, allowed: Iterable[Scope]) -> list[Scope]:
    """Narrows a requested scope to the allowed ones. Returns the scope itself, narrower scopes, or none."""
    left: dict[tuple[str, str], str] = defaultdict(str)
    for one in allowed:
        is_as_wide = one.context == asked.context or (one.context, asked.context) == ("user", "patient")
        if is_as_wide and (one.type == asked.type or ANY_TYPE in (one.type, asked.type)):
            conditions = dict.fromkeys(filter(None, [*asked.query.split("&"), *one.query.split("&")]))
            left[one.type if asked.type == ANY_TYPE else asked.type, "&".join(conditions)] += one.letters
    found = [
        Scope(asked.context, name, _common(asked.letters, letters), query) for (name, query), letters in left.items()
    ]
    return [asked] if asked in found else [one for one in found if one.letters]


def permissions(scopes: Collection[str]) -> dict[str, str]:
    """Returns the permission letters that a backend service's scopes give each type or API. Raises `BadScope`."""
    others = dict.fromkeys(OTHER_APIS.keys() & scopes, "cruds")
    return letters_by_type(_system_scope(one) for one in scopes if one not in others) | others


def program_filters(scopes: Collection[str]) -> Filters:
    """Returns the filters of a program's granular scopes. Raises `BadScope`."""
    return filters_of([_system_scope(one) for one in scopes if one not in OTHER_APIS])


def opens(held: Mapping[str, str], path: str) -> bool:
    """Whether these `permissions` are for the API at this path. The gate judges what they allow within FHIR."""
    if path.startswith("/fhir"):
        return not held or bool(held.keys() - OTHER_APIS.keys())
    return any(scope in held and path.startswith(prefix) for scope, prefix in OTHER_APIS.items())


def narrowed(asked: str, allowed: Collection[str]) -> list[str]:
    """Like `cut_down`, for a backend service's scopes as text. Raises `BadScope`."""
    if asked in OTHER_APIS:
        return [asked] if asked in allowed else []
    wanted = _system_scope(asked)
    left = cut_down(wanted, (_system_scope(one) for one in allowed if one not in OTHER_APIS))
    return [asked] if left == [wanted] else list(map(str, left))


def _system_scope(text: str) -> Scope:
    scope = Scope.parse(text)
    if scope.context != "system":
        raise BadScope(f"{text[:80]!r} is not a scope for a program, which starts with system/")
    return scope


def _common(these: str, those: str) -> str:
    return "".join(letter for letter in these if letter in those)
