"""Reads references of every style. A reference means the resource that has one of the `names` of its target."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text

DEEPEST = 64
# An extension of a reference. It keeps the hidden one that a save has replaced, so that its labels still spread.
REPLACED_REFERENCE = "urn:wardkey:replaced-reference"
REPLACED = (
    "replaced "  # goes before the element's name for such a reference, which no longer means what the element does
)

_LITERAL = re.compile(r"(?P<base>https?://[^?]+/|/)?(?P<type>[A-Z][A-Za-z]+)/(?P<id>[^/?]+)(?:/_history/[^/]+)?")
_CONDITIONAL = re.compile(r"(?:https?://[^?]+/)?(?P<type>[A-Z][A-Za-z]+)?\?(?P<by>identifier|_id)=(?P<value>[^&]+)")
_REFERENCE_ELEMENTS = frozenset({"identifier", "type", "display", "id", "extension", "_type", "_display"})
_ATTACHMENTS = {
    "DocumentReference": ("content.attachment",),
    "DiagnosticReport": ("presentedForm",),
    "Media": ("content",),
    "Communication": ("payload.contentAttachment",),
}


class TooDeep(ValueError):
    reason = f"it is nested more than {DEEPEST} levels deep"


class Target(NamedTuple):
    """What a reference says of its target. `type` and `id` are empty where it doesn't say."""

    type: str
    id: str
    names: tuple[str, ...]


def key_of(element: Element) -> str | None:
    """A Reference as one string, or None for any other element and for one that has only a display."""
    reference = element.get("reference")
    if type(reference) is str:
        return reference
    identifier = element.get("identifier")
    if type(identifier) is dict and element.keys() <= _REFERENCE_ELEMENTS:
        name = element.get("type", "")
        if type(name) is str and (token := _token(identifier)):
            return f"{name.rpartition('/')[2]}?identifier={token}"
    return None


def _token(identifier: Element) -> str:
    system, value = identifier.get("system"), identifier.get("value")
    if type(value) is not str or not value:
        return ""
    return f"{system}|{value}" if type(system) is str else value


def identifiers_of(resource: Resource) -> tuple[str, ...]:
    return tuple(filter(None, map(_token, elements(resource, "identifier")))) if "identifier" in resource else ()


@lru_cache(maxsize=8192)
def target_of(key: str) -> Target:
    if match := _LITERAL.fullmatch(key):
        relative = f"{match['type']}/{match['id']}"
        if match["base"] in (None, "/"):
            return Target(match["type"], match["id"], (relative,))
        return Target(match["type"], match["id"], (match["base"] + relative, f"*/{relative}"))
    if match := _CONDITIONAL.fullmatch(key):
        name, value = match["type"] or "", unquote(match["value"])
        if match["by"] == "_id":
            return Target(name, value, (f"{name}/{value}",))
        return Target(name, "", (f"{name}?{value}",))
    return Target("", "", (key,))


def id_in(reference: str) -> str:
    """The id that a literal reference or a `urn:uuid` gives."""
    return target_of(reference).id or reference.removeprefix("urn:uuid:")


def address_of(reference: str, cited_from: str = "") -> str:
    """The reference without its version. A relative one takes the base of the fullUrl that it is cited from."""
    base, relative = _split(reference)
    if not relative:
        return reference
    return ((base or _split(cited_from)[0]) + relative).removeprefix("/")


@lru_cache(maxsize=1024)
def _split(address: str) -> tuple[str, str]:
    """The base and the Type/id of a literal reference. Both are empty for any other."""
    match = _LITERAL.fullmatch(address)
    return (match["base"] or "", f"{match['type']}/{match['id']}") if match else ("", "")


def implied_id(name: str, url: str, request_url: str = "") -> str:
    """The id that a bundle's entry gives a resource of this type which has none of its own."""
    for address in (request_url, url):
        if (target := target_of(address)).type == name and target.id:
            return target.id
    return url.removeprefix("urn:uuid:") if url.startswith("urn:") else ""


def is_conditional(reference: str) -> bool:
    """Whether it is a search, such as `Practitioner?identifier=7`."""
    return re.match(r"(?:https?://[^?]+/)?[A-Z][A-Za-z]+\?|\?", reference) is not None


def names_of(name: str, id_: str, url: str, identifiers: Iterable[str]) -> list[str]:
    """The names by which a reference can mean this resource. If it has a server's URL, no other server's matches."""
    names = [f"{name}/{id_}", f"urn:uuid:{id_}"]
    if url:
        names.append(target_of(url).names[0])
    if not url.startswith("http"):
        names.append(f"*/{name}/{id_}")
    for token in identifiers:
        names += f"{name}?{token}", f"?{token}", f"{name}?{token.rpartition('|')[2]}"
    return names


def attachments_in(resource: Resource) -> list[Element]:
    """The attachments whose `url` can be the address of a Binary."""
    return [one for path in _ATTACHMENTS.get(resource["resourceType"], ()) for one in elements(resource, path)]


def references_in(resource: Resource) -> Iterator[tuple[str, str]]:
    """(top-level element, key) for each reference that leaves the resource. Raises TooDeep past the limit."""
    return ((element, key) for element, key, _ in references_with_identifiers(resource))


def references_with_identifiers(resource: Resource) -> Iterator[tuple[str, str, str]]:
    """Like `references_in`, with a third item: the identifier that the reference also gives, written as a search."""
    for attachment in attachments_in(resource):
        if (url := text(attachment, "url")).startswith("urn:uuid:") or "Binary/" in url:
            yield "attachment", url, ""
    replaced: set[int] = set()
    for element, value in resource.items():
        if type(value) is str:
            continue
        level: list[Any] = [value]
        for _ in range(DEEPEST):
            below: list[Any] = []
            for node in level:
                if type(node) is str:  # most are, and one test is quicker than two
                    continue
                if type(node) is dict:
                    if ("reference" in node or "identifier" in node) and (key := key_of(node)) and key[0] != "#":
                        both = "reference" in node and "identifier" in node
                        at = REPLACED + element if replaced and id(node) in replaced else element
                        yield at, key, (both and key_of({"identifier": node["identifier"]})) or ""
                    elif "valueReference" in node and node.get("url") == REPLACED_REFERENCE:
                        replaced.add(id(node["valueReference"]))
                    below += node.values()
                elif type(node) is list:
                    below += node
            if not below:
                break
            level = below
        else:
            raise TooDeep
