"""Reads the parameters of an export's kick-off request."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from django.utils import timezone

from ehr.disclosure.exports.models import Order
from ehr.fhir.binaries import BINARY, DOCUMENT
from ehr.fhir.search import BadQuery, Pairs
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from policies import clock
from policies.actors import ANY_TYPE
from policies.clock import LEEWAY_MS
from policies.engine.terms import Tie
from wardkey.api.bulk.filters import Unsupported, element_names, type_filters
from wardkey.api.caller import Caller

NDJSON = "application/fhir+ndjson"
PARAMETERS = ("_type", "_since", "_outputFormat", "_typeFilter", "_elements", "includeAssociatedData", "patient")
LATEST, RELEVANT, PLAIN_BINARIES = ASSOCIATED = (
    "LatestProvenanceResources",
    "RelevantProvenanceResources",
    "_binaries",
)
MOST_NAMED, _MOST_IGNORED = 10_000, 100
# Each is the patients with whom the caller has that tie, so no list of members is kept or shown.
GROUPS: dict[str, Tie] = {"referred": "referral", "members": "member", "in-care": "care"}

_TYPES = (CHART_TYPES | DIRECTORY_TYPES) - {"Group"}
_USUALLY_LISTED = frozenset({"Endpoint", "Location", "Organization", "Practitioner", "PractitionerRole"})


def order_of(caller: Caller, url: str, pairs: Pairs, *, system: bool, through: Tie | None, lenient: bool) -> Order:
    """Returns the export that the parameters ask for. Raises `BadQuery` or `Problem`.

    With `lenient`, an unsupported parameter is ignored and noted, unless ignoring it would bring other patients.
    """
    ignored: list[str] = []

    def unsupported(parameter: str, cause: str) -> None:
        ignored.append(f"parameter {parameter[:64]!r}: {cause}")
        if not lenient or len(ignored) > _MOST_IGNORED:
            raise BadQuery(ignored[0])

    given = {name: [value for key, value in pairs if key == name] for name in PARAMETERS}
    if system and given["patient"]:
        raise BadQuery("parameter 'patient': it is not supported at this level of export")
    if any(
        one.replace(" ", "+") not in (NDJSON, "application/ndjson", "ndjson") for one in _listed(given["_outputFormat"])
    ):
        raise BadQuery(f"parameter '_outputFormat': it must be {NDJSON}")
    for key in dict.fromkeys(key for key, _ in pairs if key not in PARAMETERS):
        unsupported(key, f"it is not supported; an export takes {', '.join(PARAMETERS)}")
    associated = _among(ASSOCIATED, "includeAssociatedData", given, unsupported, f"is none of {', '.join(ASSOCIATED)}")
    asked = _among(_TYPES, "_type", given, unsupported, "is not a type that can be exported")
    if given["_type"] and not asked:
        raise BadQuery("parameter '_type': it names no type that can be exported")
    actor = caller.actor
    readable = {name for name in _TYPES if actor.may(name, "r") and actor.may(name, "s")}
    require_scopes(caller, asked or readable or {"Patient"})
    provenance: Literal["all", "relevant", "latest"] = (
        "relevant" if RELEVANT in associated else "latest" if LATEST in associated else "all"
    )
    implied = [BINARY] * (DOCUMENT in asked) + ["Provenance"] * (provenance != "all")
    types = asked | readable.intersection(implied) if asked else readable
    lists_directory = system or CHART_TYPES.isdisjoint(asked or types)  # or nothing would cite it, and none would come
    return Order(
        request=url,
        base=caller.base,
        types=tuple(sorted(types)),
        readable=None if actor.may(ANY_TYPE, "r") and not actor.filters else tuple(sorted(readable)),
        scope_filters=tuple((*key, queries) for key, queries in sorted(actor.filters.items())),
        since=_since(given["_since"]),
        patients=_patients(caller, given["patient"]),
        through=through,
        listed=tuple(sorted(types & (DIRECTORY_TYPES if asked else _USUALLY_LISTED))) if lists_directory else (),
        filters=tuple(type_filters(given["_typeFilter"], _TYPES, unsupported)),
        elements=tuple(element_names(given["_elements"], types.union([DOCUMENT] * (BINARY in types)), unsupported)),
        provenance=provenance,
        binaries_as_documents=PLAIN_BINARIES not in associated,
        ignored=tuple(ignored),
    )


def require_scopes(caller: Caller, types: Collection[str]) -> None:
    for name in sorted(types):
        caller.require(name, "r")
        caller.require(name, "s")


def _listed(values: list[str]) -> set[str]:
    return {one.strip() for value in values for one in value.split(",")}


def _among(
    known: Collection[str], parameter: str, given: dict[str, list[str]], unsupported: Unsupported, cause: str
) -> set[str]:
    """Returns the parameter's known values, and reports each of the others as unsupported."""
    listed = _listed(given[parameter])
    for one in sorted(listed.difference(known)):
        unsupported(parameter, f"{one[:64]!r} {cause}")
    return listed.intersection(known)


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
