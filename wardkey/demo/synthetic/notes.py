"""Writes the doctor's note for a visit, from what was found and done at it."""

from decimal import Decimal

from wardkey.demo.synthetic.history import History, Visit
from wardkey.demo.synthetic.hospital import PARTNER
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.people import Course

# Units as a person writes them, where UCUM differs.
UNITS = {
    "Cel": "°C",
    "mm[Hg]": "mmHg",
    "m[IU]/L": "mIU/L",
    "10*3/uL": "K/uL",
    "mL/min/{1.73_m2}": "mL/min/1.73 m2",
    "{copies}/mL": "copies/mL",
    "{score}": "points",
}
WELL = (
    "Feels well and has no new concerns.",
    "No new symptoms since the last visit.",
    "Sleeping and eating well, and keeping active.",
)


def write_note(history: History, visit: Visit) -> str:
    person = history.person
    age = int(person.age(visit.day))
    noun = {"female": ("girl", "woman"), "male": ("boy", "man")}[person.sex][age >= 18]
    opening = f"{person.given} {person.family}, {age}-year-old {noun}. {_complaint(visit)}"
    if person.ssn_in_note and visit is history.last_check_up:
        opening += f" Brought a benefits form to sign; SSN on the form is {person.numbers.ssn}."

    # As in real notes, the medicine list is copied forward whatever the visit is about.
    medicines = [rx.drug.name for rx in history.prescriptions if rx.start < visit.day <= rx.end]
    allergies = [f"{allergy.substance.name} ({allergy.reaction.name.lower()})" for allergy in person.allergies]
    sections = {
        "History": [opening],
        "Medicines": medicines,
        "Allergies": allergies or ["None known"],
        "Findings": _findings(visit),
        "Assessment": [_assessment(visit, course) for course in visit.courses],
        "Plan": _plan(history, visit),
    }
    paragraphs = ["\n".join([f"{title}:", *lines]) for title, lines in sections.items() if lines]
    return "\n\n".join([*paragraphs, f"Dr. {visit.doctor.name}, {visit.doctor.specialty}\n"])


def _complaint(visit: Visit) -> str:
    if visit.reason is None:
        return f"Here for a routine check-up. {WELL[visit.start.hour % len(WELL)]}"
    if visit.reason.onset == visit.day:
        return visit.reason.illness.complaint
    return f"{visit.reason.illness.name}: here for review, first seen on {visit.reason.onset}."


def _findings(visit: Visit) -> list[str]:
    readings = dict(visit.readings)
    lines = []
    if m.SYSTOLIC in readings:
        lines.append(f"Blood pressure {readings.pop(m.SYSTOLIC)}/{readings.pop(m.DIASTOLIC)} mmHg")
    lines += [f"{measure.name} {_amount(measure, value)}" for measure, value in readings.items()]
    return lines + [f"{assay.name}: {'' if found else 'not '}detected" for assay, found in visit.detected.items()]


def _amount(measure: m.Measure, value: Decimal) -> str:
    limit = measure.detection_limit
    unit = "" if measure.unit == "{score}" else UNITS.get(measure.unit, measure.unit)
    return f"{f'<{limit}' if limit and value < limit else value} {unit}".rstrip()


def _assessment(visit: Visit, course: Course) -> str:
    illness = course.illness
    if illness.target is None or visit.day == course.onset:
        return f"{illness.name}."
    measure, limit = illness.target
    return f"{illness.name}, {'above' if float(visit.readings[measure]) > limit else 'at'} target."


def _advice(visit: Visit, course: Course) -> str:
    illness = course.illness
    return illness.ongoing if illness.ongoing and visit.day > course.onset else illness.advice


def _plan(history: History, visit: Visit) -> list[str]:
    if visit.nights:
        return ["Admit for oxygen and monitoring.", *visit.changes]
    plan = [*visit.changes, *(_advice(visit, course) for course in visit.courses)]
    if visit is history.referral and (course := history.person.referred_for):
        plan.append(f"{course.illness.referral}: referred to {PARTNER}.")
    return plan or ["Went over diet and exercise. Routine check-up when next due."]
