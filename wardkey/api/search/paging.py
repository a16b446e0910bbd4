"""Paging links. Each holds its query encrypted, since links end up in logs and a query can hold a name or an SSN.

A link works only for the account that got it, and grants nothing: each page is decided afresh. It names the
last record of the page before, never a number of records, so that writes between two pages shift nothing.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from ehr.fhir.search import BadQuery, Pairs, Position, whole_number
from privacy.models import organisation_keys
from wardkey.api.caller import Caller

PAGE = "_page"


class PageStart(NamedTuple):
    """Where a page starts."""

    owner: str = ""  # the chart, in a search of several
    after: Position | None = None  # made from a record as the caller saw it
    start: int = 0  # in a list that is numbered, such as the log: where it goes on


_Sealed = tuple[list[tuple[str, str]], PageStart, bool]  # the query, the place, and whether it is lenient


@dataclass
class Paging:
    caller: Caller
    path: str  # below the base, as the caller wrote it
    pairs: Pairs
    place: PageStart = PageStart()  # noqa: RUF009
    lenient: bool = False  # the caller prefers that unknown parameters be passed over
    ignored: tuple[str, ...] = ()  # the names of those that were

    def link(self, place: PageStart) -> str:
        """Returns a page's URL. `_count` is also in clear, or a client that always sets one would add its own."""
        count = dict(self.pairs).get("_count")
        size = "" if count is None else f"_count={count}&"
        content = msgspec.msgpack.encode((self.pairs, place, self.lenient))
        sealed = _cipher(self.caller).encrypt(content, [self.path.encode()])
        return f"{self.caller.base}/{self.path}?{size}{PAGE}={urlsafe_b64encode(sealed).decode().rstrip('=')}"

    def ignore_unknown(self, is_known: Callable[[str], bool]) -> None:
        """Drops the unknown parameters if the caller prefers lenient handling, and notes their names."""
        if self.lenient:
            self.ignored = tuple(dict.fromkeys(key for key, _ in self.pairs if not is_known(key)))
            self.pairs = [pair for pair in self.pairs if is_known(pair[0])]

    def options(self, *known: str) -> dict[str, list[str]]:
        """Returns the values of these parameters and refuses any other, for a request that is not a search."""
        self.ignore_unknown(lambda key: key.partition(":")[0].partition(".")[0] in known)
        for key, _ in self.pairs:
            if key not in known:
                raise BadQuery(f"parameter {key[:64]!r}: it is not supported; this takes {', '.join(known)}")
        return {name: [value for key, value in self.pairs if key == name] for name in known}


def page_size(asked: list[str], largest: int) -> int:
    try:
        return min([largest, *map(whole_number, asked)])
    except BadQuery as error:
        raise BadQuery(f"parameter '_count': {error}") from None


def resume(caller: Caller, path: str, pairs: Pairs, *, lenient: bool = False) -> Paging:
    """Returns the paging of a new request or of a link. A link may come back with only its `_count` changed."""
    if all(key != PAGE for key, _ in pairs):
        return Paging(caller, path, pairs, lenient=lenient)
    counts = [pair for pair in pairs if pair[0] == "_count"]
    try:
        [(_, token)] = (pair for pair in pairs if pair[0] != "_count")
        opened = _cipher(caller).decrypt(urlsafe_b64decode(token + "=="), [path.encode()])
    except (ValueError, InvalidTag):
        raise BadQuery("follow a paging link with the account that got it, and change only its `_count`") from None
    asked, place, was_lenient = msgspec.msgpack.decode(opened, type=_Sealed)
    asked = [pair for pair in asked if not counts or pair[0] != "_count"] + counts
    return Paging(caller, path, asked, place, was_lenient)


def _cipher(caller: Caller) -> AESSIV:
    """AES-SIV takes no nonce, so the same request gets the same link."""
    return AESSIV(organisation_keys().pseudonym("paging/4", caller.actor.id))
