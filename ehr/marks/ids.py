"""The ids that an outside organisation or an app gets. Each is the recipient's id and Wardkey's own, encrypted."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from audit.tlog.entry import ORGANISATION
from privacy.models import organisation_keys
from privacy.watermarks.tokens import tokens_for

PLAIN = rf"[0-9a-f]{{16}}(?:-[0-9a-f]{{16}})?|{ORGANISATION}-[0-9a-f]{{16}}"
# A Patient's has 52 characters, and any other record's the 64 that FHIR allows.
_STARTS = r"(?:(?<![a-z0-9])|(?<=%2f)|(?<=%3d)|(?<=\\[nt]))"  # after an escaped separator too
MARKED = re.compile(_STARTS + r"[a-z2-7]{52}(?:[a-z2-7]{12})?(?![a-z0-9])", re.ASCII | re.IGNORECASE)

_DIRECTORY = bytes(8)


class MarkedId(NamedTuple):
    recipient: str  # an organisation's id
    plain: str


def pack_owner(owner: str) -> bytes:
    return _DIRECTORY if owner == ORGANISATION else bytes.fromhex(owner)


def unpack_owner(packed: bytes) -> str:
    return ORGANISATION if packed == _DIRECTORY else packed.hex()


class Ids:
    def __init__(self) -> None:
        self._tokens = tokens_for(organisation_keys(), "id")

    def make(self, recipient: str, plain: str) -> str:
        owner, _, record = plain.partition("-")
        return self._tokens.make(bytes.fromhex(recipient) + pack_owner(owner) + bytes.fromhex(record))

    def read(self, word: str) -> MarkedId | None:
        if (content := self._tokens.read(word)) is None:
            return None
        owner, record = unpack_owner(content[8:16]), content[16:].hex()
        return MarkedId(content[:8].hex(), f"{owner}-{record}" if record else owner)

    def found_in(self, text: str) -> Iterator[MarkedId]:
        return filter(None, map(self.read, {word.lower() for word in MARKED.findall(text)}))
