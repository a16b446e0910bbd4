"""Reads the parameters of an export's kick-off request."""

from collections.abc import Collection
from datetime import datetime

from django.utils import timezone

from ehr.disclosure.exports.models import Order
from ehr.fhir.search import BadQuery, Pairs
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from policies import clock
from policies.actors import ANY_TYPE
from policies.clock import LEEWAY_MS
from policies.engine.terms import Tie
from wardkey.api.caller import Caller

NDJSON = "application/fhir+ndjson"
PARAMETERS = ("_type", "_since", "_outputFormat", "patient")
MOST_NAMED = 10_000
# Each is the patients with whom the caller has that tie, so no list of members is kept or shown.
GROUPS: dict[str, Tie] = {"referred": "referral", "members": "member", "in-care": "care"}

_TYPES = (CHART_TYPES | DIRECTORY_TYPES) - {"Group"}
_USUALLY_LISTED = frozenset({"Endpoint", "Location", "Organization", "Practitioner", "PractitionerRole"})


def order_of(caller: Caller, url: str, pairs: Pairs, *, system: bool, through: Tie | None) -> Order:
    for key, _ in pairs:
        if key not in PARAMETERS or (system and key == "patient"):
            raise BadQuery(f"parameter {key[:64]!r}: it is not supported at this level of export")
    given = {name: [value for key, value in pairs if key == name] for name in PARAMETERS}
    if any(one.replace(" ", "+") not in (NDJSON, "application/ndjson", "ndjson") for one in given["_outputFormat"]):
        raise BadQuery(f"parameter '_outputFormat': it must be {NDJSON}")
    asked = {name.strip() for value in given["_type"] for name in value.split(",")}
    if unknown := asked - _TYPES:
        raise BadQuery(f"parameter '_type': {min(unknown)[:64]!r} is not a type that can be exported")
    readable = {name for name in _TYPES if caller.actor.may(name, "r") and caller.actor.may(name, "s")}
    require_scopes(caller, asked or readable or {"Patient"})
    types = asked or readable
    lists_directory = system or CHART_TYPES.isdisjoint(
        types
    )  # or no record would cite any, and the files would be empty
    return Order(
        request=url,
        types=tuple(sorted(types)),
        readable=None if caller.actor.may(ANY_TYPE, "r") else tuple(sorted(readable)),
        since=_since(given["_since"]),
        patients=_patients(caller, given["patient"]),
        through=through,
        listed=tuple(sorted(types & (DIRECTORY_TYPES if asked else _USUALLY_LISTED))) if lists_directory else (),
    )


def require_scopes(caller: Caller, types: Collection[str]) -> None:
    for name in sorted(types):
        caller.require(name, "r")
        caller.require(name, "s")


def _since(values: list[str]) -> int | None:
    if not values:
        return None
    try:
        [value] = values
        moment = datetime.fromisoformat(value.replace(" ", "+") if "T" in value else value)  # a URL's + is a space
        since = int((timezone.make_aware(moment) if timezone.is_naive(moment) else moment).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise BadQuery("parameter '_since': it must be one instant, like 2024-05-17T09:30:00Z") from None
    if since > clock.now() + LEEWAY_MS:  # an empty answer would make the client skip what is written until then
        raise BadQuery("parameter '_since': it is in the future. If a wrong clock gave it, export without it once")
    return since


def _patients(caller: Caller, references: list[str]) -> tuple[str, ...] | None:
    if len(references) > MOST_NAMED:
        raise BadQuery(f"parameter 'patient': an export names at most {MOST_NAMED}")
    if not all(references):
        raise BadQuery("parameter 'patient': each needs a valueReference, like Patient/ID")
    return tuple(caller.incoming(one).removeprefix("Patient/")[:64] for one in references) or None
