"""Taking the recipient's variant out of each sealed pair."""

from collections.abc import Iterable, Iterator

import msgspec

from privacy.keys.cipher import Unreadable
from privacy.watermarks.oblivious import POSITIONS
from privacy.watermarks.transcripts import Invalid, Receipt
from privacy.watermarks.variants import Pair

_decode = msgspec.json.Decoder(Pair).decode


class Opener:
    def __init__(self, receipt: Receipt) -> None:
        self._bits, self._variants = [choice.bit for choice in receipt.choices], receipt.variants()
        self.unopened = 0

    def resources(self, lines: Iterable[bytes]) -> Iterator[bytes]:
        """A pair that does not open is only counted: to stop at it would tell the sender that position's bit."""
        for line in lines:
            try:
                number, *sealed = _decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise Invalid("a file was cut short, or does not hold sealed pairs") from None
            position = number % POSITIONS
            try:
                yield self._variants[position].open(number, sealed[self._bits[position]]) + b"\n"
            except Unreadable:
                self.unopened += 1
