"""Decides which of its requested scopes an app gets, and translates them for the engine and the gate."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product

from ehr.fhir.types import CHART_TYPES, kinds_of
from ehr.gate.filters import checked_scope
from policies.actors import ANY_TYPE
from policies.engine import Role
from policies.engine.events import Reach
from policies.engine.terms import Kind
from policies.oauth.scopes import MOST_SCOPES, BadScope, Scope, cut_down

OPENID, FHIR_USER, OFFLINE, ONLINE = "openid", "fhirUser", "offline_access", "online_access"
LAUNCH, PATIENT, ENCOUNTER = "launch", "launch/patient", "launch/encounter"
PLAIN = (OPENID, FHIR_USER, LAUNCH, PATIENT, ENCOUNTER, OFFLINE, ONLINE)  # those that name no resource

# SMART or OpenID Connect defines these, and many apps ask for them wherever they go. They are never granted.
_UNSUPPORTED = re.compile(r"profile|email|address|phone|launch/[a-z]+(\?role=\S+)?")


def is_for_apps(text: str) -> bool:
    """Whether this is a scope of SMART App Launch. A backend service may ask for one, but never gets it."""
    return text in PLAIN or bool(_UNSUPPORTED.fullmatch(text)) or text.startswith(("patient/", "user/"))


def on_resources(scopes: Iterable[str]) -> list[Scope]:
    return [Scope.parse(one) for one in scopes if one not in PLAIN]


def check_registered(scopes: Collection[str]) -> None:
    """Raises `BadScope` unless an app can be registered with these scopes."""
    if not 1 <= len(scopes) <= MOST_SCOPES:
        raise BadScope(f"an app has between 1 and {MOST_SCOPES} scopes")
    for text in scopes:
        if text not in PLAIN and checked_scope(text).context == "system":
            raise BadScope(f"{text!r} is for a program that has no user; an app's start with patient/ or user/")


def within(asked: Sequence[str], allowed: Collection[str]) -> list[str]:
    """Narrows the requested scopes to the allowed ones. Raises `BadScope` for an unknown scope."""
    if len(asked) > MOST_SCOPES:
        raise BadScope(f"an app asks for at most {MOST_SCOPES} scopes")
    widest, left = on_resources(allowed), list[str]()
    for text in asked:
        if text in PLAIN:
            left += [text] if text in allowed else []
        elif not _UNSUPPORTED.fullmatch(text):
            left += (one.spelled_like(text) for one in cut_down(checked_scope(text), widest))
    if len(left := list(dict.fromkeys(left))) > MOST_SCOPES:
        raise BadScope(f"they come to more than {MOST_SCOPES} scopes")
    return left


def has_any(held: Collection[str], others: Collection[str]) -> bool:
    """Whether the held scopes overlap the others within one chart. Two different filters count as no overlap."""
    return not set(held).isdisjoint(others) or any(
        (one.type == other.type or ANY_TYPE in (one.type, other.type))
        and not set(one.letters).isdisjoint(other.letters)
        and (one.query == other.query or not (one.query and other.query))
        for one, other in product(on_resources(held), on_resources(others))
    )


def usable_by(role: Role, scopes: Iterable[str]) -> Iterator[str]:
    """Removes the write permissions that this role lacks, so that the approval page does not promise them."""
    for text in scopes:
        if text in PLAIN or role.rules_for("write", _writable([scope := Scope.parse(text)])):
            yield text
        elif letters := scope.letters.translate(str.maketrans("", "", "cud")):
            yield scope._replace(letters=letters).spelled_like(text)


def needs_patient(scopes: Iterable[str]) -> bool:
    return any(one == PATIENT or one.startswith("patient/") for one in scopes)


def reach_of(scopes: Collection[Scope]) -> Reach:
    """Returns the kinds of record that the scopes read and write. An update or a delete reads its record too."""
    reads = _kinds(one for one in scopes if one.letters != "c")
    writes = _writable(one for one in scopes if set(one.letters) & set("cud"))
    return Reach(tuple(sorted(reads)), tuple(sorted(writes)))


def _kinds(scopes: Iterable[Scope]) -> frozenset[Kind]:
    types = {one.type for one in scopes}
    kinds = kinds_of(CHART_TYPES if ANY_TYPE in types else types)
    return kinds | {"log"} if types & {ANY_TYPE, "AuditEvent"} else kinds


def _writable(scopes: Iterable[Scope]) -> frozenset[Kind]:
    """Leaves out consents, since an app that could write one could open the chart to anyone."""
    return _kinds(scopes) - {"consent", "log"}
