"""What happened to a person, as plain values between the simulation and FHIR."""

from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

from wardkey.demo.synthetic.hospital import Doctor
from wardkey.demo.synthetic.knowledge.care import Service
from wardkey.demo.synthetic.knowledge.drugs import Drug
from wardkey.demo.synthetic.knowledge.measures import Assay, Measure, Panel
from wardkey.demo.synthetic.knowledge.prevention import Vaccine
from wardkey.demo.synthetic.people import Course, Cover, Person


@dataclass(eq=False)
class Visit:
    start: datetime
    service: Service
    doctor: Doctor
    reason: Course | None  # None at a check-up
    courses: list[Course]  # all that was attended to
    cover: Cover | None  # None when the patient pays
    nights: int = 0
    readings: dict[Measure, Decimal] = field(default_factory=dict)
    detected: dict[Assay, bool] = field(default_factory=dict)
    panels: list[Panel] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)  # of treatment, in the note's words
    note: str | None = None

    @property
    def day(self) -> date:
        return self.start.date()


@dataclass
class Prescription:
    drug: Drug
    course: Course
    start: date
    end: date
    visit: Visit | None  # None when it is older than the chart
    stopped_for: str | None = None

    def covers(self, day: date) -> bool:
        return self.start <= day < self.end


@dataclass
class History:
    person: Person
    today: date
    visits: list[Visit] = field(default_factory=list)
    prescriptions: list[Prescription] = field(default_factory=list)
    vaccinations: list[tuple[date, Vaccine]] = field(default_factory=list)
    referral: Visit | None = None  # the one at which the person was referred

    @property
    def last_check_up(self) -> Visit | None:
        return next((visit for visit in reversed(self.visits) if visit.reason is None), None)
