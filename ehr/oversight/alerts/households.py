"""Finds whether a member of staff shares a surname or an address with a patient, without revealing either."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from audit import sql
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text, texts
from ehr.fhir.identifiers import bare, folded
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked, ChartQuery, Query, answer_each
from policies.actors import Actor

Trait = Literal["surname", "address"]

_AFTER_A_NAME = re.compile(r"jn?r|sn?r|i{2,3}|iv|md|phd|pharmd|rph|rn|lpn|np|aprn|dnp|bsn|msn|mph|pac?|mbbs")
_PARTICLES = {"al", "el", "bin", "da", "de", "del", "der", "di", "dos", "du", "la", "st", "van", "von", "y"}
_SHORT = {
    "street": "st", "saint": "st", "road": "rd", "avenue": "ave", "av": "ave", "lane": "ln", "drive": "dr",
    "court": "ct", "place": "pl", "boulevard": "blvd", "terrace": "ter", "square": "sq", "circle": "cir",
    "highway": "hwy", "parkway": "pkwy", "north": "n", "south": "s", "east": "e", "west": "w",
}  # fmt: skip
_BEFORE_A_DOOR = {"apartment", "apt", "flat", "unit", "suite", "ste", "no"}


class Resident(NamedTuple):
    name: str
    address: str


Shared = dict[tuple[str, Resident], set[Trait]]


@dataclass
class SharedTraits(Query[Shared]):
    """Each patient has the comparison in their log."""

    visitors: Mapping[str, Collection[Resident]]  # by patient

    def run(self, actor: Actor) -> Shared:
        comparisons = (_Comparison(patient, residents) for patient, residents in self.visitors.items())
        answers = (one for some in sql.chunks(comparisons, 100) for one in answer_each(actor, some))
        return {pair: traits for one in answers for pair, traits in one.items()}


@dataclass
class _Comparison(ChartQuery[Shared | None]):
    patient: str
    residents: Collection[Resident]
    releases = False

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "compare-household", (), {})

    def answer(self, chart: ChartReader) -> Shared:
        identity = chart.identity_for_comparison()
        return {(self.patient, one): traits for one in self.residents if (traits := shared(one, identity))}


def shared(resident: Resident, patient: Resource) -> set[Trait]:
    """Former names and addresses count too."""
    found: dict[Trait, bool] = {
        "surname": not _surname(resident.name).isdisjoint(_families(patient)),
        "address": any(_lives_at(_words(resident.address), one) for one in elements(patient, "address")),
    }
    return {trait for trait, holds in found.items() if holds}


def _surname(name: str) -> set[str]:
    """Returns the last word, or the last before the comma in "Osei, Amara". A hyphenated name gives its parts."""
    words = name.partition(",")[0].split()
    while len(words) > 2 and _AFTER_A_NAME.fullmatch(bare(words[-1])):
        words.pop()
    return set(folded(words[-1])) - _PARTICLES if words else set()


def _families(patient: Resource) -> set[str]:
    whole = (text(name, "text") for name in elements(patient, "name") if not text(name, "family"))
    return {word for family in texts(patient, "name.family") for word in folded(family)}.union(*map(_surname, whole))


def _lives_at(home: str, address: Element) -> bool:
    """Whether the home has every street line, and the town or the postcode if there is one."""
    lines = [_words(line) for line in texts(address, "line")]
    places = [_words(place) for place in texts(address, "city") + texts(address, "postalCode")]
    if not lines:
        parts = [_words(part) for part in re.split(r"[,\n]", text(address, "text"))]
        lines, places = parts[:1], places or [part for part in parts[1:] if part.strip()]
    street = len("".join(lines).split()) > 1 and all(line in home for line in lines if line.strip())
    return street and (not places or any(place in home for place in places))


def _words(part: str) -> str:
    """Returns the words with a space at each end, so that "2 Elm St" is not found in "12 Elm St"."""
    words = (_SHORT.get(word, word) for word in folded(part) if word not in _BEFORE_A_DOOR)
    return f" {' '.join(words)} "
