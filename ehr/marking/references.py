"""Disclosure references. Each names the event in the log under which a copy left, sealed so that it tells nothing."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ehr.marking.ids import pack_owner, unpack_owner
from privacy.models import organisation_keys
from privacy.watermarks.tokens import Tokens

SYSTEM = "urn:wardkey:disclosure"

# As it comes back from paper: broken over lines, or typed with spaces, or with 0 and 1 for O and I.
_BETWEEN = r"[\s\-\u2010-\u2015]{0,8}"
_WRITTEN = re.compile(rf"WK1((?:{_BETWEEN}[A-Za-z0-7]{{5}}){{9}})", re.IGNORECASE)


class Disclosure(NamedTuple):
    chain: str
    seq: int

    @property
    def reference(self) -> str:
        word = _tokens().make(pack_owner(self.chain) + self.seq.to_bytes(4)).upper()
        return "-".join(["WK1", *(word[start : start + 5] for start in range(0, len(word), 5))])


def disclosures_in(text: str) -> Iterator[Disclosure]:
    words = {re.sub(_BETWEEN, "", written).upper() for written in set(_WRITTEN.findall(text))}
    for content in filter(None, map(_tokens().read, words)):
        yield Disclosure(unpack_owner(content[:8]), int.from_bytes(content[8:]))


def _tokens() -> Tokens:
    return Tokens(organisation_keys(), "disclosure")
