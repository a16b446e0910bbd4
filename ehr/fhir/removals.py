"""Describes what an edit took out of a resource, as short hashes, and takes the same out of an earlier version.

A removal is a value that went with nothing in its place, or a word that left a free text. Any other change is none.
"""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, text

REMOVED = "[removed]"
MOST_REMOVALS = 500  # of one edit. Past that, it names the paths, and everything at those paths counts as removed.

_KEPT = frozenset({"resourceType", "id", "meta", "subject", "patient", "beneficiary", "link"})
_FREE_TEXT = frozenset(
    {"comment", "conclusion", "data", "description", "detail", "div", "patientInstruction", "summary", "text", "title"}
    | {"valueMarkdown", "valueString"}
)
_ESSENTIAL = ("value", "code", "div")  # an element says nothing once such a member of it has gone
_WORD = re.compile(rf"{re.escape(REMOVED)}|\w+")


def removals(before: Resource, after: Resource) -> list[str]:
    """The hashes are stored in the log, so the way that they are made can't change."""
    names = [name for name in before.keys() - _KEPT if before[name] != after.get(name)]
    old, new = (_words_by_path({name: one[name] for name in names if name in one}) for one in (before, after))
    found: dict[str, set[str]] = defaultdict(set)
    for path, texts in old.items():
        had, has = (Counter(word for words in some for word in words) for some in (texts, new[path]))
        lost = had - has
        if not lost or (has - had and not _is_free_text(path)):
            continue
        found[path] = {word for word in lost if word not in has}
        # A word that still stands elsewhere is known by its neighbours.
        if _is_free_text(path) and (repeated := lost.keys() & has.keys()):
            kept = {phrase for words in new[path] for word, phrase in _phrases(words) if word in repeated}
            found[path] |= {phrase for words in texts for word, phrase in _phrases(words) if word in repeated} - kept
    if sum(map(len, found.values())) > MOST_REMOVALS:
        return sorted(_hash(path) for path in found if found[path])[:MOST_REMOVALS]
    return sorted(_hash(path, one) for path, some in found.items() for one in some)


def without(resource: Resource, removed: Collection[str]) -> Resource:
    """A copy without those values. In plain text, `REMOVED` stands in for each word."""
    return _pruned(resource, "", removed) or {}


def _pruned(element: Element, path: str, removed: Collection[str]) -> Element | None:
    def pruned(value: Any, at: str) -> Any:
        if type(value) is dict:
            return _pruned(value, at, removed) if value else value
        if type(value) is list and value:  # a null in a list keeps the place of a value that has only an extension
            return [left for one in value if (left := pruned(one, at)) is not None or one is None] or None
        return None if value is None else _masked(value, at, element, removed)

    kept = {
        name: value if not path and name in _KEPT else pruned(value, f"{path}.{name}")
        for name, value in element.items()
    }
    if path and any(name in element and kept[name] is None for name in _ESSENTIAL):
        return None
    if kept.get("data") != element.get("data"):
        kept["size"] = kept["hash"] = None
    return {name: value for name, value in kept.items() if value is not None} or None


def _masked(value: Any, path: str, holder: Element, removed: Collection[str]) -> Any:
    """Returns None if the whole value goes."""
    plain = _plain_text(value, path, holder)
    words = _words(value, plain)
    hidden = [any(_hash(path, *one) in removed for one in ((), (word,), (phrase,))) for word, phrase in _phrases(words)]
    if not any(hidden):
        return value
    if plain is None or path.endswith(".div"):
        return None
    flags = iter(hidden)
    masked = _WORD.sub(lambda word: REMOVED if next(flags) else word[0], plain)
    return base64.b64encode(masked.encode()).decode() if path.endswith(".data") else masked


def _words_by_path(resource: Resource) -> dict[str, list[list[str]]]:
    found: dict[str, list[list[str]]] = defaultdict(list)

    def visit(value: Any, path: str, holder: Element) -> None:
        if type(value) is dict:
            for name, member in value.items():
                visit(member, f"{path}.{name}", value)
        elif type(value) is list:
            for item in value:
                visit(item, path, holder)
        elif value is not None:
            found[path].append(_words(value, _plain_text(value, path, holder)))

    visit(resource, "", resource)
    return found


def _is_free_text(path: str) -> bool:
    return path.rpartition(".")[2] in _FREE_TEXT


def _plain_text(value: Any, path: str, holder: Element) -> str | None:
    """None for a value that counts as one word, such as a code, a number or a PDF."""
    if type(value) is not str or not _is_free_text(path):
        return None
    if not path.endswith(".data"):
        return value
    try:
        return base64.b64decode(value).decode() if text(holder, "contentType").startswith("text/plain") else None
    except ValueError:
        return None


def _words(value: Any, plain: str | None) -> list[str]:
    return [str(value)] if plain is None else _WORD.findall(plain)


def _phrases(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each word, alone and between its neighbours."""
    around = zip(["", *words], words, [*words[1:], ""], strict=False)
    return ((word, f"{left}\0{word}\0{right}") for left, word, right in around)


def _hash(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(errors="replace"), digest_size=6).hexdigest()
