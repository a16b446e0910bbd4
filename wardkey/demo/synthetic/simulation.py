"""Simulates a person's visits in order. Treatment at one visit changes what is measured at the next."""

from collections.abc import Iterator
from datetime import date, datetime, time, timedelta, timezone
from itertools import count, takewhile
from random import Random

from wardkey.demo.synthetic.body import Body
from wardkey.demo.synthetic.history import History, Prescription, Visit
from wardkey.demo.synthetic.knowledge import care, prevention
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.knowledge.acute import ACUTE, ADMIT_BELOW
from wardkey.demo.synthetic.knowledge.drugs import Drug
from wardkey.demo.synthetic.notes import write_note
from wardkey.demo.synthetic.people import Course, Person, weekday, years

LOCAL_TIME = timezone(timedelta(hours=-5))
SETTLING_DAYS = 80  # a medicine gets this long to work before it is judged


def simulate(person: Person, rng: Random, today: date) -> History:
    history = History(person, today)
    body = Body(history, rng)
    for course in person.courses:
        if course.onset < person.since:
            for drug in course.illness.drugs:
                _prescribe(history, drug, course, None)

    for day, reason in sorted(_appointments(person, rng, today), key=lambda appointment: appointment[0]):
        visit = _arrive(person, day, reason, rng)
        _examine(history, visit, body, rng)
        for course in visit.courses:
            _treat(history, visit, course)
        if person.referred_for in visit.courses:
            history.referral = visit
        history.visits.append(visit)

    for visit in history.visits:
        first_seen = visit.reason is not None and visit.reason.onset == visit.day
        notable = visit in (history.referral, history.last_check_up, history.visits[-1])
        if first_seen or visit.changes or notable or rng.random() < 0.4:
            visit.note = write_note(history, visit)
    history.vaccinations = sorted(_vaccinations(person, rng, today), key=lambda dose: dose[0])
    return history


def _appointments(person: Person, rng: Random, today: date) -> Iterator[tuple[date, Course | None]]:
    """Each day that the person is seen, with the reason unless it is a check-up."""
    booked: list[tuple[date, Course]] = []
    for course in person.courses:
        illness = course.illness
        gaps = list(illness.follow_ups)
        if illness.sensitive and not illness.lasts:
            gaps += range(365, (today - course.onset).days, 365)
        days = [course.onset, *(weekday(course.onset + timedelta(gap)) for gap in gaps)]
        booked += [(day, course) for day in days if person.since <= day < today]
    yield from booked

    latest = today - timedelta(rng.randint(14, min(person.check_up_days, (today - person.since).days) * 3 // 4))
    due = (weekday(latest - timedelta(n * person.check_up_days + rng.randrange(24))) for n in count())
    for n, day in enumerate(takewhile(lambda day: day >= person.since, due)):
        # Nobody has a check-up just before or after another visit, but everybody has a latest one.
        if n == 0 or all(abs((day - other).days) > 14 for other, _ in booked):
            yield day, None


def _arrive(person: Person, day: date, reason: Course | None, rng: Random) -> Visit:
    start = datetime.combine(day, time(rng.randint(8, 16), rng.choice((0, 15, 30, 45))), LOCAL_TIME)
    if reason is None:
        service = care.CHECK_UP if person.age(day) >= 18 else care.WELL_CHILD
        reviewed = [
            course
            for course in person.courses
            if course.onset < day < course.end and not course.illness.sensitive and course.illness not in ACUTE
        ]
        return Visit(start, service, person.doctor, None, reviewed, person.cover_on(day))
    illness = reason.illness
    service = illness.service if day == reason.onset else illness.review
    cover = None if illness.sensitive and person.hides_care else person.cover_on(day)
    return Visit(start, service, illness.specialist or person.doctor, reason, [reason], cover)


def _examine(history: History, visit: Visit, body: Body, rng: Random) -> None:
    person = history.person
    age = person.age(visit.day)
    measures: list[m.Measure] = []
    panels: list[m.Panel] = []
    for course in visit.courses:
        measures += course.illness.examine
        panels += course.illness.tests
    if visit.reason is None:
        growing = age < 20 or not any(m.HEIGHT in earlier.readings for earlier in history.visits)
        measures += [m.HEIGHT, m.WEIGHT, m.BMI] if growing else [m.WEIGHT, m.BMI]
        measures += [
            screen for screen, first, share in prevention.QUESTIONNAIRES if rng.random() < share * (age >= first)
        ]
        panels += [screen for screen, first, share in prevention.BLOOD_SCREENS if rng.random() < share * (age >= first)]
    if (visit.reason is None and age >= 13) or any(m.SYSTOLIC in course.illness.levels for course in visit.courses):
        measures += [m.SYSTOLIC, m.DIASTOLIC]

    visit.panels = list(dict.fromkeys(panels))
    for test in [*measures, *(member for panel in visit.panels for member in panel.members)]:
        if isinstance(test, m.Measure):
            visit.readings[test] = body.read(test, visit.day)
        else:
            visit.detected[test] = any(course.illness.detected_by is test for course in visit.courses)

    oxygen = visit.readings.get(m.OXYGEN, 100)
    if visit.service is care.EMERGENCY and oxygen < ADMIT_BELOW:
        visit.service, visit.nights = care.ADMISSION, min(2 + ADMIT_BELOW - int(oxygen), 8)


def _treat(history: History, visit: Visit, course: Course) -> None:
    """Start treatment at the first visit. At a review, make at most one change."""
    illness = course.illness
    if visit.day == course.onset:
        for drug in (*illness.drugs, *(illness.if_admitted if visit.nights else ())):
            _prescribe(history, drug, course, visit)
        return

    given = [prescription for prescription in history.prescriptions if prescription.course is course]
    current = {prescription.drug: prescription for prescription in given if prescription.covers(visit.day)}
    for drug, prescription in current.items():
        if drug in history.person.intolerant_of and drug.instead:
            _stop(prescription, visit, f"Caused {drug.side_effect}")
            _prescribe(history, drug.instead, course, visit)
            return

    if illness.target is None or any((visit.day - prescription.start).days < SETTLING_DAYS for prescription in given):
        return
    measure, limit = illness.target
    untried = [drug for drug in illness.step_up if all(prescription.drug is not drug for prescription in given)]
    if untried and float(visit.readings[measure]) > limit:
        drug = untried[0]
        if drug.replaces:
            _stop(current[drug.replaces], visit, "Dose increased")
        _prescribe(history, drug, course, visit)


def _prescribe(history: History, drug: Drug, course: Course, visit: Visit | None) -> None:
    person = history.person
    start = visit.day if visit else course.onset
    if drug.allergy in person.allergies and drug.instead:
        drug = drug.instead
    if person.age(start) < drug.from_age:
        return
    end = start + timedelta(drug.days) if drug.days else course.end
    history.prescriptions.append(Prescription(drug, course, start, end, visit))
    if visit:
        visit.changes.append(f"Start {drug.name}. {drug.dosage}.")


def _stop(prescription: Prescription, visit: Visit, reason: str) -> None:
    prescription.end, prescription.stopped_for = visit.day, reason
    visit.changes.append(f"Stop {prescription.drug.name} ({reason.lower()}).")


def _vaccinations(person: Person, rng: Random, today: date) -> Iterator[tuple[date, prevention.Vaccine]]:
    if rng.random() < 0.08:
        return
    delay = timedelta(rng.randint(3, 25))
    doses = [(person.born + years(age) + delay, vaccine) for vaccine in prevention.SCHEDULE for age in vaccine.ages]
    doses = [dose for dose in doses if dose[0] >= today - years(6)]
    keenness = 0.8 if person.age(today) >= 55 else 0.45
    for year in range(person.since.year + 1, today.year + 1):
        if rng.random() < keenness:
            doses.append((date(year, 9, 20) + timedelta(rng.randrange(60)), prevention.FLU_VACCINE))
    first = prevention.COVID_VACCINES_BEGAN + timedelta(rng.randrange(90))
    if person.age(first) >= 16 and rng.random() < 0.8:
        doses += [(first, prevention.COVID_VACCINE), (first + timedelta(21), prevention.COVID_VACCINE)]
    yield from ((weekday(day), vaccine) for day, vaccine in doses if day < today)
