"""The lines of an export and of a receipt: a header, then one event a line. See docs/reference/log-format.md."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from audit.tlog.entry import LONGEST_EVENT

LONGEST_LINE = LONGEST_EVENT + 2**16
MOST_CHECKPOINTS = 256
RECEIPT = "receipt"  # the kind of a receipt's statement


class _Header(Struct, tag_field="wardkey", forbid_unknown_fields=True):
    format: Literal[1]
    checkpoints: Annotated[list[str], Meta(min_length=1, max_length=MOST_CHECKPOINTS)]  # the last covers the file


class LogHeader(_Header, tag="log"):
    """Each further line is an event's stored bytes."""


class ReceiptHeader(_Header, tag="receipt"):
    """Each further line is an `Included`."""

    statement: str  # signed, of the kind RECEIPT, with an `Extent` as its body


class Extent(Struct, forbid_unknown_fields=True):
    """The log's word that the first `size` events hold `events` of this chain, which no proof can show."""

    chain: str
    events: int
    size: int


class Included(Struct, forbid_unknown_fields=True):
    position: int
    proof: Annotated[list[bytes], Meta(max_length=63)]
    event: Raw
