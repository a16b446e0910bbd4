"""The sensitive categories, and what one resource says of them by itself."""

from collections.abc import Iterable
from functools import cache

import msgspec

CATEGORY_NAMES = {
    "ETH": "Substance use",
    "HIV": "HIV",
    "SEX": "Sexual and reproductive health",
    "PSY": "Mental health",
    "SDV": "Abuse",
}
CATEGORIES = tuple(CATEGORY_NAMES)

# While a resource is read, each category is one bit, so that findings are combined with a single `|`.
CATEGORY_BIT = {category: 1 << place for place, category in enumerate(CATEGORIES)}
SCREEN_SHIFT = len(CATEGORIES)
KNOWN = 1 << 2 * SCREEN_SHIFT  # a code that is recognised, whether or not it has a category
UNKNOWN = KNOWN << 1  # a diagnosis, medicine, test or procedure with no recognised code and no words
UNKNOWN_UNLESS_FOUND = KNOWN << 2  # a medicine that is given only as a reference


UnknownCode = tuple[str, str]  # a system and a code


class Marks(msgspec.Struct, frozen=True, array_like=True):
    """`categories` spread to linked records; `screens` label this record alone. No category is in both."""

    categories: frozenset[str] = frozenset()
    screens: frozenset[str] = frozenset()
    level: str | None = None
    nopat: bool = False  # it waits for a clinician's release to the patient
    declared: bool = False  # it came with a label of confidentiality or sensitivity


class Finding(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """One code or text that gives a record a label.

    A correction clears findings, and lasts while they are unchanged.
    """

    source: bytes  # a hash of the code or text, which is the same in every record that repeats it
    bits: int
    main: bool = False  # it is what the record is about, and not a reason for it or a line of a bill
    code: UnknownCode | None = None


class Correction(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What a person's corrections of a record's labels mean for its later versions, and for other records."""

    cleared: frozenset[bytes] = frozenset()  # the sources of the findings that they saw. Their choice replaces those.
    copied: frozenset[bytes] = frozenset()  # those of them that are cleared in a copy too, as on a claim
    added: frozenset[str] = frozenset()  # categories that it lacked, which go wherever its subject is repeated
    refused: frozenset[str] = frozenset()  # categories that they took off, which it does not inherit again...
    links: frozenset[str] = frozenset()  # ...through the references that it had then
    subject: frozenset[bytes] = frozenset()  # what it was about then


def bit(category: str, *, screen: bool = False) -> int:
    return CATEGORY_BIT[category] << (SCREEN_SHIFT if screen else 0)


def bits_of(categories: Iterable[str]) -> int:
    """Each category, as a finding and as a screening."""
    return sum(bit(category) | bit(category, screen=True) for category in set(categories))


def named(bits: int) -> frozenset[str]:
    return frozenset(category for category in CATEGORIES if bits & CATEGORY_BIT[category])


def combine(coded: int, worded: int) -> int:
    """A code that is known as a screening stays one, though its name has "HIV" or "abuse" in it."""
    return coded | (worded & ~(coded >> SCREEN_SHIFT))


@cache  # the bits and the levels have a few thousand combinations
def marks_of(bits: int, level: str | None = None) -> Marks:
    categories = named(bits)
    return Marks(categories, named(bits >> SCREEN_SHIFT) - categories, level)
