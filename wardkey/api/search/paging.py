"""Paging links. Each holds its query sealed, since links end up in logs and a query can hold a name or an SSN.

A link works only for the account that got it, and grants nothing: each page is decided afresh. It names the
last record of the page before, never a number of records, so that writes between two pages shift nothing.
"""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from ehr.fhir.search import BadQuery, Pairs, Position, whole_number
from privacy.models import organisation_keys
from wardkey.api.caller import Caller

PAGE = "_page"


class Place(NamedTuple):
    """Where a page starts."""

    owner: str = ""  # the chart, in a search of several
    after: Position | None = None  # made from a record as the caller saw it
    start: int = 0  # in a list that is numbered, such as the log: where it goes on


class Paging(NamedTuple):
    caller: Caller
    path: str  # below the base, as the caller wrote it
    pairs: Pairs
    place: Place = Place()

    def link(self, place: Place) -> str:
        sealed = _cipher(self.caller).encrypt(msgspec.msgpack.encode((self.pairs, place)), [self.path.encode()])
        return f"{self.caller.base}/{self.path}?{PAGE}={urlsafe_b64encode(sealed).decode().rstrip('=')}"

    def options(self, *known: str) -> dict[str, list[str]]:
        """For what is paged but is no search, and so takes only a few parameters."""
        for key, _ in self.pairs:
            if key not in known:
                raise BadQuery(f"parameter {key[:64]!r}: it is not supported; this takes {', '.join(known)}")
        return {name: [value for key, value in self.pairs if key == name] for name in known}


def page_size(asked: list[str], largest: int) -> int:
    try:
        return min([largest, *map(whole_number, asked)])
    except BadQuery as error:
        raise BadQuery(f"parameter '_count': {error}") from None


def resume(caller: Caller, path: str, pairs: Pairs) -> Paging:
    if all(key != PAGE for key, _ in pairs):
        return Paging(caller, path, pairs)
    try:
        [(_, token)] = pairs
        opened = _cipher(caller).decrypt(urlsafe_b64decode(token + "=="), [path.encode()])
    except (ValueError, InvalidTag):
        raise BadQuery("follow a paging link as it is, with the account that it was given to") from None
    return Paging(caller, path, *msgspec.msgpack.decode(opened, type=tuple[list[tuple[str, str]], Place]))


def _cipher(caller: Caller) -> AESSIV:
    """It takes no nonce, so the same request gets the same bytes."""
    return AESSIV(organisation_keys().pseudonym("paging/3", caller.actor.id))
