"""The shape of an illness in the tables, and the kinds of visit at which it is treated."""

from dataclasses import dataclass, field

from wardkey.demo.synthetic.hospital import Doctor
from wardkey.demo.synthetic.knowledge.drugs import Drug
from wardkey.demo.synthetic.knowledge.measures import Assay, Measure, Panel
from wardkey.demo.synthetic.knowledge.prevention import Term


@dataclass(frozen=True)
class Service:
    term: Term
    setting: str  # a v3-ActCode
    price: int  # dollars a visit, or a night for a stay


CHECK_UP = Service(Term("162673000", "General examination"), "AMB", 215)
WELL_CHILD = Service(Term("410620009", "Well child visit"), "AMB", 175)
CONSULTATION = Service(Term("185347001", "Encounter for problem"), "AMB", 165)
FOLLOW_UP = Service(Term("390906007", "Follow-up visit"), "AMB", 130)
PRENATAL = Service(Term("424619006", "Prenatal visit"), "AMB", 190)
EMERGENCY = Service(Term("50849002", "Emergency room admission"), "EMER", 1150)
ADMISSION = Service(Term("32485007", "Hospital admission"), "IMP", 2900)

# The ICD-10-CM code on the bill for a routine visit.
ROUTINE = {
    CHECK_UP: ("Z00.00", "General adult medical examination"),
    WELL_CHILD: ("Z00.129", "Routine child health examination"),
}


@dataclass(frozen=True)
class Risk:
    """The chance that an illness is in the chart of a 45-year-old non-smoker of BMI 27, and what multiplies it."""

    chance: float
    ages: tuple[int, int] = (18, 100)  # at onset
    sex: str | None = None
    per_decade: float = 1
    per_5_bmi: float = 1
    smoking: float = 1  # an ex-smoker has its square root
    needs: "Illness | None" = None
    never_with: "tuple[Illness, ...]" = ()


@dataclass(frozen=True, eq=False)
class Illness:
    """Anything that brings a person for care, pregnancy and contraception included."""

    snomed: str
    icd: str
    name: str
    risk: Risk
    complaint: str  # opens the note of the first visit
    advice: str
    ongoing: str | None = None  # the advice at a review, where the first visit's would not fit
    months: tuple[int, ...] = ()  # its season, if it has one: a bout drawn for another month doesn't happen
    lasts: int | None = None  # days; None for life
    levels: dict[Measure, float] = field(default_factory=dict)  # where each measure goes, untreated
    yearly: dict[Measure, float] = field(default_factory=dict)  # the factor by which it then worsens each year
    detected_by: Assay | None = None
    examine: tuple[Measure, ...] = ()
    tests: tuple[Panel, ...] = ()
    drugs: tuple[Drug, ...] = ()
    if_admitted: tuple[Drug, ...] = ()
    target: tuple[Measure, float] | None = None  # a review above this starts the next of `step_up`
    step_up: tuple[Drug, ...] = ()
    service: Service = CONSULTATION
    review: Service = FOLLOW_UP
    specialist: Doctor | None = None
    follow_ups: tuple[int, ...] = ()  # days after onset
    referral: str | None = None  # what the partner hospital may be asked for
    diagnosis: bool = True  # False for care that puts nothing on the problem list
    sensitive: bool = False  # seen at visits of its own, never at a check-up
