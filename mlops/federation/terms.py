"""The limits and field types that every message between hospitals shares."""

from typing import Annotated, Literal

from msgspec import Meta

MOST_SITES = 64
FEWEST_SITES = 3  # that a sum hides: of two sites, each can subtract its own part and see the other's
MOST_OPEN = 20  # studies of one kind that one coordinator may have open
LONGEST_CAUSE = 500
ONE_LINE = r"^[^\x00-\x1f\x7f-\x9f]*\Z"

Key = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z")]
Id = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
# Why a site leaves. It is vague on purpose, since a cause could reveal the site's budget or its patients.
Why = Literal["declined", "withdrew", "failed"]


class ProtocolError(Exception):
    """The other side broke the protocol. The message says how, and holds nothing about a patient."""
