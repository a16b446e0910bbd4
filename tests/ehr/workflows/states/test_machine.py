"""Random days at a hospital. After each step, nothing may be live whose reason has ended, and nothing else has ended.

`Model` says what should be live from what was done alone. It shares no code with the product's tables.
"""

import random
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils.timezone import localdate

from ehr import gate
from ehr.gate.dependents.catching_up import catch_up_due
from ehr.metadata.states import bills, encounters, prescriptions, referrals
from ehr.metadata.states.stages import answers_in
from ehr.periods import today
from ehr.workflows import billing, charting, insurer, pharmacy, prescribing, referring, team
from ehr.workflows.entries.clinical import Diagnosis
from ehr.workflows.queues.listing import QueuedTask
from tests import stays, ward
from tests.ehr.workflows.states.watching import DUPLICATE, WRONG_PATIENT, put, reaches, retract, version, waiting
from wardkey.portal.present.status import current

STEPS = 60
FOR_EVER = 10**6


@dataclass
class Thing:
    state: str
    within: str = ""  # the visit, or the claim of a remainder
    last: int = FOR_EVER  # day
    days: int = 0
    by: object = None
    to: object = None


class NothingToDo(Exception):
    """The step that was drawn has nothing to act on."""


def needed(found):
    if not found:
        raise NothingToDo
    return found


class Model:
    def __init__(self, at, calendar, chance):
        self.at, self.calendar, self.chance, self.day = at, calendar, chance, 0
        self.colleagues, self.partner = [ward.user("doctor") for _ in range(3)], ward.user("partner")
        self.owner, self.team = ward.user("patient", at.patient), {at.doctor: FOR_EVER}
        self.visits, self.diagnoses, self.medicines, self.bills, self.referrals = {}, {}, {}, {}, {}

    def pick(self, things, *states):
        found = [id_ for id_, one in things.items() if one.state in states]
        return self.chance.choice(found) if found else ""

    def version(self, id_):
        return version(self.owner, id_)

    def open_visit(self):
        self.visits[self.at.open()] = Thing("open")

    def close_visit(self):
        visit = needed(self.pick(self.visits, "open"))
        charting.close_encounter(by=self.at.doctor, encounter=visit, after=self.version(visit))
        self.visits[visit].state = "closed"

    def end_visit(self):
        visit = needed(self.pick(self.visits, "open", "closed"))
        how = self.chance.choice([WRONG_PATIENT, DUPLICATE, "entered-in-error", "cancelled"])
        retract(self.at.doctor, visit, how) if how in charting.MISTAKES else put(self.at.doctor, visit, status=how)
        self.visits[visit].state = "gone"
        entries = [self.diagnoses, self.medicines, self.referrals] if how in (WRONG_PATIENT, "entered-in-error") else []
        for things in (self.bills, *entries):
            for one in things.values():
                one.state = "gone" if one.within == visit else one.state

    def diagnose(self):
        visit, entry = self.pick(self.visits, "open"), Diagnosis(diagnosis="Asthma")
        id_ = charting.record(by=self.at.doctor, patient=self.at.patient, entry=entry, encounter=visit)
        self.diagnoses[id_] = Thing("live", visit)

    def prescribe(self):
        visit, days = self.pick(self.visits, "open"), self.chance.choice([3, 7, 30])
        self.medicines[self.at.prescribe(days=days, encounter=visit)] = Thing(
            "waiting", visit, self.day + 30 + days, days
        )

    def answer_prescription(self):
        id_ = needed(self.pick(self.medicines, "waiting"))
        one, answer = self.medicines[id_], {"by": self.at.pharmacist, "prescription": id_, "after": self.version(id_)}
        if self.chance.random() < 0.6:
            pharmacy.dispense(**answer)
            one.state, one.last = "taken", self.day + one.days
        else:
            pharmacy.decline(**answer, reason="Out of stock")
            one.state = "declined"

    def stop(self):
        id_ = needed(self.pick(self.medicines, "waiting", "taken", "declined"))
        self.chance.choice([
            lambda: prescribing.stop(by=self.at.doctor, prescription=id_, after=self.version(id_)),
            lambda: put(self.at.doctor, id_, status="stopped"),
            lambda: retract(self.at.doctor, id_),
        ])()  # fmt: skip
        self.medicines[id_].state = "gone"

    def unbilled(self):
        charged = {one.within for one in self.bills.values() if one.state not in ("gone", "denied")}
        return [id_ for id_, one in self.visits.items() if one.state == "closed" and id_ not in charged]

    def bill(self):
        """A visit, or again in place of a bill."""
        old = self.pick(self.bills, "sent", "paid", "part", "settled", "own") if self.chance.random() < 0.3 else ""
        needed(old or self.unbilled())
        visit = self.bills[old].within if old else self.chance.choice(self.unbilled())
        terms = {
            "by": self.at.billing,
            "encounter": old or visit,
            "after": self.version(old or visit),
            "charge": Decimal(90),
        }
        if is_claim := self.chance.random() < 0.8:
            payer = gate.read(self.at.billing, QueuedTask("unbilled", old or visit)).payers[0].id
            id_ = billing.claim(**terms, insurer=payer)
        else:
            id_ = billing.mark_self_paid(**terms)
        for one in self.bills.values():
            one.state = "gone" if one.within == visit else one.state
        self.bills[id_] = Thing("sent" if is_claim else "own", visit)

    def answer_claim(self):
        id_ = needed(self.pick(self.bills, "sent"))
        answer, state = (
            {"by": self.at.insurer, "claim": id_, "after": 1},
            self.chance.choice(["paid", "part", "part", "denied"]),
        )
        if state == "denied":
            insurer.deny(**answer, reason=insurer.REASONS[0])
        else:
            insurer.approve(**answer, paid=Decimal(90 if state == "paid" else 50))
        self.bills[id_].state = state

    def settle(self):
        id_ = needed(self.pick(self.bills, "part"))
        rest = billing.bill_remainder(
            by=self.at.billing, claim=id_, after=1, charge=Decimal(self.chance.choice([0, 40]))
        )
        self.bills[id_].state, self.bills[rest] = "settled", Thing("rest", id_)

    def cancel_bill(self):
        id_ = needed(self.pick(self.bills, "sent", "paid", "part", "settled", "own", "rest"))
        billing.cancel(by=self.at.billing, bill=id_, after=1)
        if self.bills[id_].state == "rest":
            self.bills[self.bills[id_].within].state = "part"
        self.bills[id_].state = "gone"

    def access(self):
        """The last day of each person's, traced from the care team."""
        last = dict(self.team)
        for _ in self.referrals:
            for one in (one for one in self.referrals.values() if one.state == "live"):
                last[one.to] = max(last.get(one.to, -1), min(one.last, last.get(one.by, -1)))
        return {person: day for person, day in last.items() if day >= self.day}

    def refer(self):
        access = self.access()
        by = self.chance.choice([one for one in access if one != self.partner][-2:])
        to = self.chance.choice([one for one in (*self.colleagues, self.partner) if one != by])
        last, visit = min(access[by], self.day + self.chance.choice([5, 20, 60])), self.pick(self.visits, "open")
        self.referrals[self.at.refer(to, last - self.day, by, encounter=visit)] = Thing(
            "live", visit, last, by=by, to=to
        )

    def withdraw(self):
        id_ = needed(self.pick(self.referrals, "live"))
        self.chance.choice([
            lambda: referring.withdraw(by=self.at.doctor, referral=id_, after=self.version(id_)),
            lambda: put(self.at.doctor, id_, status="revoked"),
            lambda: retract(self.at.doctor, id_),
        ])()  # fmt: skip
        self.referrals[id_].state = "gone"

    def change_team(self):
        person, days = self.chance.choice(self.colleagues), self.chance.choice([-1, 3, 40])
        desk = {"by": self.at.reception, "patient": self.at.patient}
        if days < 0:
            team.release(**desk, holder=f"user:{person.id}")
        else:
            team.assign(**desk, clinician=person.id, until=localdate() + timedelta(days))
        self.team[person] = self.day + days
        for one in (one for one in self.referrals.values() if one.to == person):
            one.last = min(one.last, self.day + days)

    def wait(self):
        days = self.chance.choice([1, 4, 10, 35])
        self.calendar.advance(days)
        self.day += days

    def step(self):
        """Returns its name."""
        steps = [self.open_visit, self.close_visit, self.end_visit, self.diagnose, self.prescribe, self.stop, self.wait]
        steps += [self.cancel_bill, self.withdraw, self.change_team]
        steps += [self.answer_prescription, self.refer, self.close_visit, self.bill, self.answer_claim, self.settle] * 2
        for step in self.chance.sample(steps, len(steps)):
            with suppress(NothingToDo):
                step()
                break
        access = self.access()
        for one in self.referrals.values():
            one.last = min(one.last, access.get(one.by, -1))
        for one in (*self.medicines.values(), *self.referrals.values()):
            one.state = "gone" if one.last < self.day else one.state
        for one in self.bills.values():
            one.state = "gone" if one.within in self.bills and self.bills[one.within].state == "gone" else one.state
        return step.__name__

    def check(self, *, stored):
        """With `stored`, each record's own status must be true too, which it need not be until the scheduler's turn."""
        at, records = (
            self.at,
            {one["id"]: one for one in gate.read(self.owner, gate.Search(self.at.patient, None)).resources},
        )

        def ids(things, *states):
            return {id_ for id_, one in things.items() if one.state in states}

        for things in (self.diagnoses, self.medicines, self.referrals, self.bills):
            live = things.keys() - ids(things, "gone")
            assert {id_ for id_ in things if current(records[id_])} == live
            if stored and things is not self.diagnoses:
                assert {id_ for id_ in things if records[id_]["status"] in ("active", "on-hold")} == live
        queues = {
            (at.doctor, "encounters"): ids(self.visits, "open"),
            (at.doctor, "declined"): ids(self.medicines, "declined"),
            (at.pharmacist, "prescriptions"): ids(self.medicines, "waiting"),
            (at.billing, "unbilled"): set(self.unbilled()),
            (at.billing, "remainders"): ids(self.bills, "part"),
            (at.insurer, "claims"): ids(self.bills, "sent"),
        }
        assert {desk: set(waiting(*desk)) for desk in queues} == queues
        people = (at.doctor, *self.colleagues, self.partner)
        assert {one for one in people if reaches(one, at.patient)} == self.access().keys()
        assert reaches(at.pharmacist, at.patient) == bool(ids(self.medicines, "waiting", "taken"))


def states_of(patient):
    """Each record's table, and its state by that table."""
    chart = ward.stored(patient)
    answers, found = answers_in(chart.values()), {}
    for id_, one in chart.items():
        if one.type == "Encounter":
            found[id_] = encounters, encounters.state_of(one)
        elif one.type == "MedicationRequest":
            found[id_] = prescriptions, prescriptions.state_of(one, answers[id_], today())
        elif one.type == "Claim":
            found[id_] = bills, bills.state_of(one, answers[id_])
        elif referrals.is_letter(one):
            found[id_] = referrals, referrals.state_of(one.summary, today())
    return found


@pytest.mark.parametrize("seed", range(6))
def test_nothing_stays_live_once_its_reason_has_ended_and_every_move_is_in_its_table(calendar, at, seed):
    model, before, done = Model(at, calendar, random.Random(seed)), {}, []
    for _ in range(STEPS):
        done.append(model.step())
        if done[-1] == "wait":
            model.check(stored=False)
            catch_up_due()
        model.check(stored=True)
        after = states_of(at.patient)
        for id_, (table, state) in before.items():
            assert after[id_][1] in (state, *table.STATES[state].moves), done
        before = after
    assert len(set(done)) >= 10
    assert stays.replay_problems() == ""
