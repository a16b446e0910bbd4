"""Disclosure references. Each is the encrypted place in the log of the event that released a copy."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ehr.marks.ids import pack_owner, unpack_owner
from policies import clock
from privacy.models import organisation_keys
from privacy.watermarks.tokens import Tokens, tokens_for

SYSTEM = "urn:wardkey:disclosure"

# As it comes back from paper: broken over lines, or typed with spaces, or with 0 and 1 for O and I.
_BETWEEN = r"[\s\-\u2010-\u2015]{0,8}"
_WRITTEN = re.compile(rf"WK1(?=((?:{_BETWEEN}[A-Z0-7]{{4}}){{13}}))", re.IGNORECASE)
_CLOCKS_DIFFER = 10  # seconds, between two machines of one installation


class Disclosure(NamedTuple):
    chain: str
    seq: int

    @property
    def reference(self) -> str:
        made = clock.now() // 1000
        word = _tokens().make(pack_owner(self.chain) + self.seq.to_bytes(4) + made.to_bytes(4)).upper()
        return "-".join(["WK1", *(word[start : start + 4] for start in range(0, len(word), 4))])


def disclosures_in(text: str) -> Iterator[tuple[Disclosure, int]]:
    """Yields each disclosure that the text refers to, with a time by which it had been logged.

    After a restore, a later event by someone else can take the same place in the log. The time tells the two apart.
    """
    words = {re.sub(_BETWEEN, "", written).upper() for written in set(_WRITTEN.findall(text))}
    for content in filter(None, map(_tokens().read, words)):
        seq, made = int.from_bytes(content[8:12]), int.from_bytes(content[12:])
        yield Disclosure(unpack_owner(content[:8]), seq), (made + _CLOCKS_DIFFER) * 1000


def is_mistyped(text: str) -> bool:
    """Whether something in the text begins like a reference, and nothing in it is one of this hospital's."""
    return bool(re.search(r"\bWK[1IL]", text, re.IGNORECASE)) and not any(disclosures_in(text))


def _tokens() -> Tokens:
    return tokens_for(organisation_keys(), "disclosure")
