"""The two variants of each item in a transfer. Item i is tagged and sealed under the keys of position i mod 128."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from privacy.keys.cipher import Keys
from privacy.watermarks.oblivious import POSITIONS

_TAG = re.compile(r"wkt1-([0-9a-f]{16})-([0-9]{1,12})-([0-9a-f]{24})", re.IGNORECASE)


class Tag(NamedTuple):
    transfer: str
    number: int
    code: str

    @property
    def position(self) -> int:
        return self.number % POSITIONS

    def __str__(self) -> str:
        return f"wkt1-{self.transfer}-{self.number}-{self.code}"


def tags_in(text: str) -> Iterator[Tag]:
    """Yields everything that looks like a tag. Only a `Variant` can say which are genuine."""
    return (Tag(transfer.lower(), int(number), code.lower()) for transfer, number, code in _TAG.findall(text))


class Variant:
    """One of a position's two keys, which tags and encrypts that variant of each item."""

    def __init__(self, transfer: str, key: bytes) -> None:
        self._keys = Keys(transfer, key)

    def tag(self, number: int) -> Tag:
        return Tag(self._keys.owner, number, self._keys.pseudonym("variant", str(number))[:12].hex())

    def made(self, tag: Tag) -> bool:
        return self.tag(tag.number) == tag

    def seal(self, number: int, item: bytes) -> bytes:
        return self._keys.details.seal(item, f"item/{number}")

    def open(self, number: int, sealed: bytes) -> bytes:
        """Raises `Unreadable`."""
        return self._keys.details.open(sealed, f"item/{number}")


class Pair(NamedTuple):
    """One item as it is sent: both variants, sealed. The recipient can open one."""

    number: int
    zero: bytes
    one: bytes
