"""The members that every event has, including those that link it to the previous event of its chain."""

import hashlib
from typing import Literal, NamedTuple

from msgspec import Struct

LONGEST_EVENT = 32 * 2**20  # bytes: enough to commit to 250,000 records at once
ORGANISATION = "org"  # the organisation's chain; each other chain is named by a patient's id

Outcome = Literal["permit", "deny"]


class Entry(Struct, kw_only=True, frozen=True, omit_defaults=True):
    v: int  # the version of the rules under which it was judged
    chain: str
    seq: int
    prev: str  # leaf hash of the event before it in the chain, in hex; empty for the first
    time: int  # milliseconds since 1970
    act: str
    outcome: Outcome
    actor: str  # an account's id; empty for someone who did not get signed in
    role: str
    purpose: str


class Head(NamedTuple):
    """Where the next event of a chain goes."""

    seq: int = 0
    prev: str = ""
    time: int = 0  # of the event before


def leaf_hash(data: bytes) -> bytes:
    """RFC 6962's leaf hash, always of the stored bytes: an event is never serialised a second time."""
    return hashlib.sha256(b"\x00" + data).digest()
