"""The five people whom the demo's tour visits. Their lives are set here, and simulated like anyone else's."""

from collections.abc import Callable
from datetime import date

from wardkey.demo.synthetic.hospital import INSURERS, PHARMACIES
from wardkey.demo.synthetic.knowledge import acute, chronic, drugs, names, prevention, sensitive
from wardkey.demo.synthetic.knowledge.care import Illness
from wardkey.demo.synthetic.people import Course, Cover, Numbers, Person, weekday, years


def _began(illness: Illness, years_ago: float, today: date) -> Course:
    return Course(illness, weekday(today - years(years_ago)))


def _showcase(numbers: Numbers, today: date) -> Person:
    diabetes = _began(chronic.DIABETES, 5.6, today)
    return Person(
        numbers, "Elena", "Márquez", "female", today - years(58.4), names.HISPANIC,
        since=today - years(7), bmi=32.5, cover=[Cover(INSURERS[0], today - years(9))],
        smoking=prevention.EX_SMOKER, phone="413-555-0142",
        courses=[
            _began(chronic.HYPERTENSION, 6.3, today), diabetes, _began(chronic.HYPERLIPIDEMIA, 4.8, today),
            _began(sensitive.DEPRESSION, 1.6, today), _began(acute.COMMON_COLD, 2.9, today),
        ],
        allergies=(prevention.PENICILLIN_ALLERGY,), intolerant_of=(drugs.LISINOPRIL,),
        check_up_days=182, referred_for=diabetes, ssn_in_note=True,
    )  # fmt: skip


def _teenager(numbers: Numbers, today: date) -> Person:
    return Person(
        numbers, "Zoë", "Hartley", "female", today - years(16.6), names.WHITE,
        since=today - years(4), bmi=24, cover=[Cover(INSURERS[0], today - years(6))],
        mother="Claire", street="82 Birch Lane", phone="413-555-0117",
        courses=[
            _began(chronic.ASTHMA, 8, today), _began(acute.ANKLE_SPRAIN, 1.4, today),
            _began(sensitive.CONTRACEPTION, 0.25, today),
        ],
        allergies=(prevention.POLLEN_ALLERGY,),
    )  # fmt: skip


def _hiv(numbers: Numbers, today: date) -> Person:
    return Person(
        numbers, "Colin", "Mercer", "male", today - years(44.2), names.WHITE,
        since=today - years(5), bmi=26, cover=[Cover(INSURERS[0], today - years(7))],
        street="230 Canal Road", phone="617-555-0163",
        courses=[
            _began(sensitive.HIV, 3.6, today), _began(chronic.HYPERTENSION, 2.3, today),
            _began(acute.COMMON_COLD, 0.7, today),
        ],
    )  # fmt: skip


def _substance_use(numbers: Numbers, today: date) -> Person:
    return Person(
        numbers, "Seán", "Kowalczyk", "male", today - years(35.7), names.WHITE,
        since=today - years(5), bmi=27, cover=[Cover(INSURERS[1], today - years(6))],
        smoking=prevention.SMOKER, pharmacy=PHARMACIES[1], street="9 Foundry Row", phone="508-555-0128",
        courses=[
            _began(acute.BACK_PAIN, 4.2, today), _began(chronic.REFLUX, 2.6, today),
            _began(sensitive.OPIOID_DEPENDENCE, 1.8, today),
        ],
    )  # fmt: skip


def _abuse(numbers: Numbers, today: date) -> Person:
    return Person(
        numbers, "Nina", "Liang", "female", today - years(39.3), names.ASIAN,
        since=today - years(4), bmi=23.5, cover=[Cover(INSURERS[0], today - years(8))],
        street="51 Juniper Court", phone="978-555-0155", hides_care=True,
        courses=[_began(chronic.HYPOTHYROIDISM, 3.2, today), _began(sensitive.PARTNER_ABUSE, 0.5, today)],
    )  # fmt: skip


STORIES: tuple[tuple[str, Callable[[Numbers, date], Person]], ...] = (
    ("showcase", _showcase),
    ("teenager", _teenager),
    ("hiv", _hiv),
    ("substance-use", _substance_use),
    ("abuse", _abuse),
)
