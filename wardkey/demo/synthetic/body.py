"""What a measurement shows on a given day: a person's own baseline, moved by illness and moved back by treatment."""

from datetime import date
from decimal import Decimal
from itertools import pairwise
from math import exp
from random import Random

from wardkey.demo.synthetic.history import History
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.people import YEAR, Course

SILENT_DAYS = 500  # how long a lifelong illness builds up before it is found


class Body:
    def __init__(self, history: History, rng: Random) -> None:
        self._history = history
        self._person = history.person
        self._rng = rng
        self._stature = rng.gauss(1, 0.035)
        self._traits: dict[m.Measure, float] = {}
        self._readings: dict[tuple[m.Measure, date], float] = {}

    def read(self, measure: m.Measure, day: date) -> Decimal:
        return Decimal(f"{self._value(measure, day):.{measure.places}f}")

    def _value(self, measure: m.Measure, day: date) -> float:
        """One value a day, so that what is computed from a measure agrees with it."""
        if (measure, day) not in self._readings:
            self._readings[measure, day] = round(self._compute(measure, day), measure.places)
        return self._readings[measure, day]

    def _compute(self, measure: m.Measure, day: date) -> float:
        person = self._person
        match measure:
            case m.HEIGHT:
                return self._median_build(person.age(day))[0] * self._stature
            case m.BMI:
                grown = min(person.age(day) / 24, 1) ** 2
                build: float = (person.bmi / self._median_build(20)[1]) ** grown
                gain: float = 1.004 ** ((day - self._history.today).days / YEAR)
                usual = self._median_build(person.age(day))[1] * build * gain
                return usual * self._shift(measure, day) * exp(self._rng.gauss(0, measure.spread))
            case m.WEIGHT:
                return self._value(m.BMI, day) * (self._value(m.HEIGHT, day) / 100) ** 2
            case m.CHOLESTEROL:
                return self._value(m.LDL, day) + self._value(m.HDL, day) + self._value(m.TRIGLYCERIDES, day) / 5
            case m.EGFR:
                return _egfr(self._value(m.CREATININE, day), person.age(day), person.sex)
        if measure not in self._traits:
            self._traits[measure] = min(max(self._rng.gauss(0, 0.7), -1.2), 1.2)
        value = (
            measure.typical
            * (measure.male if person.sex == "male" else 1)
            * exp(measure.per_bmi * (person.bmi - 25) + measure.per_decade * (person.age(day) - 45) / 10)
            * exp(measure.spread * (self._traits[measure] + self._rng.gauss(0, 0.6)))
            * self._shift(measure, day)
        )
        return min(value, measure.ceiling or value)

    def _shift(self, measure: m.Measure, day: date) -> float:
        """The factor by which illness and medicines together move a measure."""
        factor = 1.0
        for course in self._person.courses:
            if level := course.illness.levels.get(measure):
                factor *= (level / measure.typical) ** (_effect_of(course, day) * course.severity)
            if course.covers(day):
                factor *= course.illness.yearly.get(measure, 1) ** ((day - course.onset).days / YEAR)
        for prescription in self._history.prescriptions:
            drug = prescription.drug
            if measure in drug.effects and prescription.covers(day):
                factor *= drug.effects[measure] ** min((day - prescription.start).days / drug.takes, 1)
        return factor

    def _median_build(self, age: float) -> tuple[float, float]:
        """Height and BMI, read between the rows of the growth table."""
        table = m.GROWTH[self._person.sex]
        for (age0, height0, bmi0), (age1, height1, bmi1) in pairwise(table):
            if age < age1:
                part = (age - age0) / (age1 - age0)
                return height0 + part * (height1 - height0), bmi0 + part * (bmi1 - bmi0)
        return table[-1][1:]


def _effect_of(course: Course, day: date) -> float:
    """How much of its full effect an illness has, from 0 to 1."""
    if day < course.onset and not course.illness.lasts:
        return 0.6 * max(0, 1 - (course.onset - day).days / SILENT_DAYS)
    return float(course.covers(day))


def _egfr(creatinine: float, age: float, sex: str) -> float:
    """The CKD-EPI creatinine equation of 2021."""
    kappa, alpha, scale = (0.7, -0.241, 1.012) if sex == "female" else (0.9, -0.302, 1.0)
    ratio = creatinine / kappa
    return float(142 * min(ratio, 1) ** alpha * max(ratio, 1) ** -1.2 * 0.9938**age * scale)
