"""How much a chart's consents may hold. The gate applies these limits to forms, the API and imports alike."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.elements import text

LARGEST_SCAN = 10 * 2**20
_LARGEST_CONSENT = 15 * 2**20  # the largest scan in base64, and room for the rest


class Room(NamedTuple):
    """A limit on a chart's consents. Each provision adds work to every decision about the patient."""

    consents: int
    provisions: int


IN_A_CHART, FOR_A_PROXY = Room(50, 250), Room(10, 50)
# Consents that have run out decide nothing, but each decision reads them until they are withdrawn.
WITH_ENDED_IN_A_CHART, WITH_ENDED_FOR_A_PROXY = Room(1000, 1000), Room(100, 100)


def oversize(consent: Resource, size: int) -> str | None:
    """Why a Consent of `size` bytes is too large to store, whatever its status."""
    scan = text(consent, "sourceAttachment.data").rstrip("=")
    if size > _LARGEST_CONSENT or len(scan) * 3 // 4 > LARGEST_SCAN:
        return f"a consent's scan has at most {LARGEST_SCAN >> 20} MB, and the whole at most {_LARGEST_CONSENT >> 20}"
    return None


def overflowing(room: Room, held: Mapping[str, int], changed: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    """The changed consents for which there is no room, each with the reason.

    Both mappings give a number of provisions by a consent's name, and 0 withdraws one. A change that adds nothing is
    always allowed, so a chart that is over the limit can be brought under it.
    """
    sizes = dict(held) | {name: size for name, size in changed.items() if size <= held.get(name, 0)}
    consents, provisions = sum(map(bool, sizes.values())), sum(sizes.values())
    for name, size in changed.items():
        before = sizes.get(name, 0)
        if size <= before:
            continue
        if provisions + size - before > room.provisions or (not before and consents >= room.consents):
            reason = f"there is room for {room.consents} consents at a time, with {room.provisions} provisions in all"
            yield name, f"{reason}; change or withdraw one of them"
        else:
            consents, provisions = consents + (not before), provisions + size - before
