"""Who asks about whom. Most ask about their own patients, and enough ask about others to be refused often."""

import time
from random import Random

from benchmarks.hospital.day import Day, User
from benchmarks.hospital.model import rules
from benchmarks.hospital.model.facts import since
from benchmarks.hospital.model.state import Chart

OTHERS = ("reception", "billing", "pharmacist", "insurer", "patient", "medical-records", "privacy-officer", "partner")


def patient_on(day: Day, ward: str, rng: Random) -> Chart:
    stays = list(day.inpatients)
    return rng.choice([stay for stay in stays if stay.wards[-1] == ward] or stays).chart


def working_on(day: Day, ward: str, rng: Random, *, signed_in: bool = False) -> User:
    """Someone who is on shift there, if there is such a person."""
    staff = day.ward_staff[ward][: day.plan.signed_in_on_a_ward if signed_in else None]
    now = since(time.time())
    return rng.choice([one for one in staff if True in rules.on_duty(one.reader, ward, now)] or staff)


def clinician_and_chart(day: Day, rng: Random, *, signed_in: bool = False) -> tuple[User, Chart]:
    ward, roll = rng.choice(day.wards), rng.random()
    user = working_on(day, ward, rng, signed_in=signed_in)
    if roll < 0.65:
        return user, patient_on(day, ward, rng)
    if roll < 0.75:  # perhaps off shift
        return rng.choice(day.ward_staff[ward][: day.plan.signed_in_on_a_ward if signed_in else None]), patient_on(
            day, ward, rng
        )
    if roll < 0.95:  # a stay that has just begun, moved or ended
        stay = rng.choice(day.stays[-20:] if roll < 0.85 else day.stays)
        if rng.random() < 0.3 and not signed_in:
            return stay.attending, stay.chart
        return working_on(day, rng.choice(stay.wards), rng, signed_in=signed_in), stay.chart
    return user, day.anyone(rng)


def other_and_chart(day: Day, role: str, rng: Random) -> tuple[User, Chart]:
    user, roll = rng.choice(day.users[role]), rng.random()
    if user.reader.own_chart and roll < 0.8:
        return user, user.reader.own_chart
    if roll < (0.8 if role == "partner" else 0.3):  # those who change their minds are among them
        return user, rng.choice(day.referred)
    return user, rng.choice(day.stays).chart if roll < 0.5 else day.anyone(rng)
