"""What the model knows of each chart and each reader, as the day changes it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.hospital.model.facts import Fact
from benchmarks.hospital.model.population import Person, Population, Record, records_of

PATIENT = Record("", "Patient")


class Hide(NamedTuple):
    """A consent that keeps a category from everyone."""

    category: str


class Share(NamedTuple):
    """A consent that opens a category to a role which gets none by default."""

    category: str
    role: str


class Block(NamedTuple):
    """A consent that keeps the whole chart from one user."""

    user: str


Choice = Hide | Share | Block


class Tie(NamedTuple):
    """A reason for which someone reaches a chart."""

    kind: str  # "ward", "attending", "referral" or "emergency"
    holder: str  # the ward's code, or else a user name
    holds: Fact[bool]


class Addition(NamedTuple):
    records: tuple[Record, ...]
    stored: Fact[bool]


class Chart:
    def __init__(self, person: Person, *, imported: bool) -> None:
        self.person, self.imported = person, imported
        self.exists = Fact(imported)
        self.choices = Fact(frozenset[Choice]([Hide(person.refuses)] if imported and person.refuses else []))
        self.reviewed_notes = Fact(frozenset[str]())
        self.ward = Fact("")
        self.ties: list[Tie] = []
        self.additions: list[Addition] = []

    @property
    def history(self) -> tuple[Record, ...]:
        """The records that it had before the day."""
        return records_of(self.person) if self.imported else (PATIENT,)

    def tie(self, kind: str, holder: str) -> Fact[bool]:
        """Adds a tie that does not hold yet."""
        self.ties.append(tie := Tie(kind, holder, Fact(False)))
        return tie.holds

    def add(self, records: Iterable[Record]) -> Fact[bool]:
        """Adds records that are not stored yet."""
        self.additions.append(addition := Addition(tuple(records), Fact(False)))
        return addition.stored


class Charts:
    """Every chart by its number, made when it is first needed. Numbers past the population's are today's newcomers."""

    def __init__(self, population: Population) -> None:
        self.population = population
        self._made: dict[int, Chart] = {}

    def __getitem__(self, number: int) -> Chart:
        new = Chart(self.population.person(number), imported=number < self.population.patients)
        return self._made.setdefault(number, new)

    def by_mrn(self, mrn: str) -> Chart:
        return self[int(mrn[1:])]


class Duty(NamedTuple):
    ward: str
    is_member: Fact[bool]
    is_on_shift: Fact[bool]  # with the handover before and after


@dataclass(frozen=True)
class Reader:
    name: str
    role: str
    organisation: str = ""  # an insurer's or a pharmacy's name
    own_chart: Chart | None = None  # a patient's
    is_active: Fact[bool] = field(default_factory=lambda: Fact(True))
    duties: list[Duty] = field(default_factory=list)
    # An app that acts for the reader is limited to the chart on which it was launched, and to the types in its scopes.
    app_chart: Chart | None = None
    app_types: frozenset[str] = frozenset()
