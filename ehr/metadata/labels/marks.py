"""The sensitive categories, and what one resource says of them by itself."""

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


class Marks(msgspec.Struct, frozen=True, array_like=True):
    """`categories` spread to linked records; `screens` label this record alone. No category is in both."""

    categories: frozenset[str] = frozenset()
    screens: frozenset[str] = frozenset()
    level: str | None = None
    nopat: bool = False  # it waits for a clinician's release to the patient


def bit(category: str, *, screen: bool = False) -> int:
    return CATEGORY_BIT[category] << (SCREEN_SHIFT if screen else 0)


def named(bits: int) -> frozenset[str]:
    return frozenset(category for category in CATEGORIES if bits & CATEGORY_BIT[category])


def combine(coded: int, worded: int) -> int:
    """A code that is known as a screening stays one, though its name has "HIV" or "abuse" in it."""
    return coded | (worded & ~(coded >> SCREEN_SHIFT))
