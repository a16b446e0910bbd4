"""Finds the resources in a document: the document itself, or the entries of a bundle, nested bundles included."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ehr.fhir.bundle_references import Candidate, Neighbours, Resolver
from ehr.fhir.codec import Resource
from ehr.fhir.conditions import Condition, condition_of
from ehr.fhir.digests import digest_of
from ehr.fhir.elements import text
from ehr.fhir.references import TooDeep, address_of, implied_id, target_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, NOT_KEPT
from ehr.importers.report import Remark
from ehr.importers.synthea import Converted
from ehr.metadata.labels.handling import as_held_by
from ehr.metadata.submissions import Place

DEEPEST_BUNDLE = 5
MOST_ENTRIES = 500_000

# FHIR allows less, but real systems use longer ids and underscores.
_ID = re.compile(r"[\w.:@+=~-]{1,256}")
_TWO_SERVERS = "an earlier entry has this id under another fullUrl; import each server's records under its own source"


class ImportEntry(NamedTuple):
    """One resource that a document holds, with the identity that it has in its source."""

    resource: Resource
    type: str
    key: str
    url: str  # its fullUrl in a bundle
    place: Place
    method: str = ""  # the HTTP method of its bundle entry
    condition: str = ""  # for a conditional request: its search by one identifier

    @classmethod
    def converted(cls, made: Converted) -> "ImportEntry":
        return cls(made.resource, made.resource["resourceType"], made.resource["id"], "", Place(made.file, made.line))


class _Notice(NamedTuple):
    remark: Remark


_Found = ImportEntry | Remark | _Notice


def entries_of(resource: Resource, place: Place) -> tuple[list[ImportEntry], list[Remark], list[Remark]]:
    """Returns the entries that can be stored, the faults of the others, and notices."""
    found = list(_entries(resource, place, {}, 0))
    entries = [one for one in found if isinstance(one, ImportEntry)]
    if any(one.method == "DELETE" for one in entries):  # a deletion that a later entry undoes is left out
        last = {(one.type, one.key): one for one in entries}
        entries = [one for one in entries if one.method != "DELETE" or last[one.type, one.key] is one]
    faults = [*(one for one in found if isinstance(one, Remark)), *_clashes(entries)]
    return entries, faults, [one.remark for one in found if isinstance(one, _Notice)]


def _clashes(entries: Sequence[ImportEntry]) -> Iterator[Remark]:
    """Finds entries from two servers that share an id. The second would be stored as a version of the first."""
    addresses: dict[tuple[str, str], str] = {}
    for one in entries:
        if one.url.startswith(("http://", "https://")):
            address = address_of(one.url).partition("://")[2].casefold()
            if addresses.setdefault((one.type, one.key), address) != address:
                yield Remark.at(one.place, _TWO_SERVERS)


def _entries(resource: Any, place: Place, entry: Resource, depth: int) -> Iterator[_Found]:
    name = resource.get("resourceType") if type(resource) is dict else None
    if type(name) is not str:
        yield Remark.at(place, "not a FHIR resource: it has no resourceType")
    elif name == "Bundle":
        yield from _bundle(resource, place, depth)
    elif name == "OperationOutcome" and depth:
        yield _Notice(Remark.at(place, "skipped: a server's message, which may say that the bundle is incomplete"))
    elif name in NOT_KEPT:
        yield Remark.at(place, f"{name} is not stored: {NOT_KEPT[name]}")
    elif name not in CHART_TYPES and name not in DIRECTORY_TYPES:
        yield Remark.at(place, "its resourceType is not one of FHIR R4")
    else:
        url, method = text(entry, "fullUrl"), text(entry, "request.method").upper()
        condition = _condition(name, method, entry)
        try:
            key = resource.get("id") or (condition and _key_for(condition))
            key = key or implied_id(name, url, text(entry, "request.url"))
            key = key or digest_of(resource)[:16].hex()
        except RecursionError:
            yield Remark.at(place, TooDeep.reason)
            return
        if type(key) is str and _ID.fullmatch(key):
            yield ImportEntry(resource, name, key, url, place, method, condition.search if condition else "")
        else:
            yield Remark.at(place, "its id is not a FHIR id: text of letters, digits, dots and dashes")


def _condition(name: str, method: str, entry: Resource) -> Condition | None:
    query = text(entry, "request.ifNoneExist") if method == "POST" else text(entry, "request.url").partition("?")[2]
    return condition_of(name, query) if query and method in ("POST", "PUT", "DELETE") else None


def _key_for(condition: Condition) -> str:
    """A record with no id is known by its condition, so the same request finds it again, whatever it searches by."""
    return condition.id or digest_of(condition.pairs)[:16].hex()


def _deletion(entry: Resource, place: Place) -> ImportEntry | Remark:
    path = text(entry, "request.url").partition("?")[0]
    name, key, _ = target_of(path)
    if not key and (condition := _condition(name := path.rpartition("/")[2], "DELETE", entry)):
        return ImportEntry({"resourceType": name}, name, _key_for(condition), "", place, "DELETE", condition.search)
    if (name not in CHART_TYPES and name not in DIRECTORY_TYPES) or not _ID.fullmatch(key):
        return Remark.at(place, "a DELETE needs the record's type and id as its URL, like Observation/7")
    return ImportEntry({"resourceType": name}, name, key, "", place, "DELETE")


def _bundle(bundle: Resource, place: Place, depth: int) -> Iterator[_Found]:
    entries = bundle.get("entry") or []
    if type(entries) is not list or depth == DEEPEST_BUNDLE:
        yield Remark.at(place, f"a Bundle's entry must be a list, and bundles nest at most {DEEPEST_BUNDLE} deep")
        return
    if len(entries) > MOST_ENTRIES:
        yield Remark.at(place, f"a Bundle may have {MOST_ENTRIES:,} entries; split it, or export NDJSON")
        return
    numbered = list(enumerate(entries))
    if bundle.get("type") == "history":
        numbered.reverse()  # it lists the newest version first
    for number, entry in numbered:
        at = Place(place.file, place.line, f"{place.entry}.entry[{number}]".lstrip("."))
        method = text(entry, "request.method").upper()
        if type(entry) is not dict:
            yield Remark.at(at, "an entry must be an object")
        elif method == "DELETE":
            yield _deletion(entry, at)
        elif method == "PATCH":
            yield Remark.at(at, "an import stores whole resources, and can't PATCH one")
        elif "resource" in entry:
            yield from _entries(as_held_by(bundle, entry["resource"]), at, entry, depth + 1)
        elif method not in ("GET", "HEAD") and "response" not in entry:
            yield Remark.at(at, "the entry has no resource")


def neighbours_of(entries: Sequence[ImportEntry]) -> list[Neighbours]:
    """For each entry of a bundle, the entries that it cites. A nested bundle's own entries are tried first.

    A reference that matches none is left to the gate, since its target may be in another file or a later import.
    """
    bundles = defaultdict(list)
    for one in entries:
        bundles[_bundle_of(one)].append(one)
    outermost = _resolver(entries)
    scopes = {
        place: (_resolver(some), outermost) if len(bundles) > 1 else (outermost,) for place, some in bundles.items()
    }
    return [Neighbours(one.resource, one.url, scopes[_bundle_of(one)]) for one in entries]


def _bundle_of(entry: ImportEntry) -> str:
    return entry.place.entry.rpartition("entry[")[0]


def _resolver(entries: Sequence[ImportEntry]) -> Resolver:
    return Resolver(Candidate(one.resource, f"{one.type}/{one.key}", one.key, one.url) for one in entries)
