"""The patients and what is true of their records, worked out from a seed without asking Wardkey."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from random import Random
from typing import NamedTuple

from benchmarks.hospital.model.medicine import ANALYTES, CATEGORIES, ORDINARY, VITALS

INSURERS = ("Harbor Mutual", "Prairie Health Plan", "Summit Benefit")
PHARMACIES = ("Corner Pharmacy", "Station Pharmacy")
LONGEST_CHART = 20_000

_GIVEN = "Ada Ben Carla Dev Elif Femi Greta Hugo Ines Jonas Keiko Luis Mara Nils Oona Pavel Rosa Sami Tara Viktor"
_STEMS = "Ash Birch Black Bram Cald Dun East Fair Green Hart Holl King Lang Mar North Oak Pem Red Stan Thorn West Whit"
_ENDINGS = "berg bridge brook by croft dale field ford gate ham hill land ley man more ridge son stead ton well wick"


class Record(NamedTuple):
    """One record of a chart. Its `key` is in its identifier, which is how the model knows it in an answer."""

    key: str
    type: str
    category: str = ""  # its sensitive category, whether from its own code or from what it cites
    visit: int = 0  # the number of the visit at which it was made, counted from 1
    item: int = 0  # which measurement or ordinary illness it is
    about: str = ""  # the category that its own code names or, for a note, that one of its sentences tells of
    addressee: str = ""  # the insurer of a claim or a coverage, or the pharmacy of a prescription
    current: bool = True  # False for a prescription or a coverage that has ended

    @property
    def quotes_secrets(self) -> bool:
        """Every third note quotes the patient's national id and a charge, which most readers must get masked."""
        return self.type == "DocumentReference" and self.visit % 3 == 1


@dataclass(frozen=True)
class Person:
    seed: int
    number: int
    given: str
    family: str
    born: date
    sex: str
    size: int  # the chart ends with the visit at which it reaches this many records
    categories: tuple[str, ...]
    insurer: str
    former_insurer: str
    pharmacy: str
    refuses: str  # a category that an imported consent keeps from everyone
    in_research: bool

    @property
    def mrn(self) -> str:
        return f"M{self.number:07}"

    @property
    def ssn(self) -> str:
        return f"9{self.number // 10_000:02}-{41 + self.number % 9}-{self.number % 10_000:04}"

    @property
    def phone(self) -> str:
        return f"555-{200 + self.number // 10_000}-{self.number * 7 % 10_000:04}"


@dataclass(frozen=True)
class Population:
    patients: int
    seed: int = 0
    median_records: int = 370

    def person(self, number: int) -> Person:
        rng = Random(f"person {self.seed} {number}")
        categories = tuple(rng.sample(CATEGORIES, rng.choices((0, 1, 2), (60, 30, 10))[0]))
        insurer, former = rng.sample(INSURERS, 2)
        return Person(
            seed=self.seed,
            number=number,
            given=rng.choice(_GIVEN.split()),
            family=rng.choice(_STEMS.split()) + rng.choice(_ENDINGS.split()),
            born=date(1935, 1, 1) + timedelta(days=rng.randrange(60 * 365)),
            sex=rng.choice(("female", "male")),
            size=self._size(number, rng),
            categories=categories,
            insurer=insurer if rng.random() < 0.9 else "",
            former_insurer=former if rng.random() < 0.2 else "",
            pharmacy=rng.choice(PHARMACIES),
            refuses=categories[0] if categories and rng.random() < 0.15 else "",
            in_research=rng.random() < 0.1,
        )

    def _size(self, number: int, rng: Random) -> int:
        """Log-normal, as in Synthea. One chart in 200 is several times longer, and one in 4,000 is the longest."""
        size = self.median_records * rng.lognormvariate(0, 0.5)
        if number % 4000 == 3999:
            return LONGEST_CHART
        return round(size * 6 if number % 200 == 199 else size)


@lru_cache(maxsize=512)
def records_of(person: Person) -> tuple[Record, ...]:
    """The chart as it is imported. A record cites only those before it."""
    rng = Random(f"chart {person.seed} {person.number}")
    chart = list(_registration(person, rng))
    visit = 0
    while len(chart) < person.size or visit < 2 * max(1, len(person.categories)):
        visit += 1
        chart += _visit(person, visit, rng)
    return tuple(record._replace(key=f"{person.number}.{place}") for place, record in enumerate(chart))


def _registration(person: Person, rng: Random) -> Iterator[Record]:
    yield Record("", "Patient")
    if person.former_insurer:
        yield Record("", "Coverage", addressee=person.former_insurer, current=False)
    if person.insurer:
        yield Record("", "Coverage", addressee=person.insurer)
    if rng.random() < 0.3:
        yield Record("", "AllergyIntolerance")
    if "HIV" in person.categories:
        yield Record("", "AllergyIntolerance", "HIV", about="HIV")
    if person.refuses:
        yield Record("", "Consent", about=person.refuses)
    if person.in_research:
        yield Record("", "Consent")


def _visit(person: Person, visit: int, rng: Random) -> Iterator[Record]:
    """Each of a person's categories is first noted at a routine visit, and is the reason for the next one."""
    if visit <= 2 * len(person.categories):
        about, is_reason = person.categories[(visit - 1) // 2], visit % 2 == 0
    else:
        about, is_reason = rng.choice(person.categories) if person.categories and rng.random() < 0.1 else "", True
    held_for = about if is_reason else ""
    illness = rng.randrange(len(ORDINARY))

    yield Record("", "Encounter", held_for, visit, illness, held_for)
    yield from (Record("", "Observation", held_for, visit, item) for item in range(len(VITALS)))
    if rng.random() < 0.5:
        yield from (Record("", "Observation", held_for, visit, len(VITALS) + item) for item in range(len(ANALYTES)))
        yield Record("", "DiagnosticReport", held_for, visit)
    if about or rng.random() < 0.5:
        yield Record("", "Condition", about, visit, illness, about)
        yield Record("", "MedicationRequest", about, visit, illness, about, person.pharmacy, rng.random() < 0.25)
    for type_ in ("Procedure", "Immunization"):
        if rng.random() < 0.5:
            yield Record("", type_, held_for, visit)
    yield Record("", "DocumentReference", held_for, visit, illness, about)
    payer = person.former_insurer if person.former_insurer and visit <= 2 else person.insurer
    yield Record("", "Claim", held_for, visit, addressee=payer)
    if payer:
        yield Record("", "ExplanationOfBenefit", held_for, visit, addressee=payer)
