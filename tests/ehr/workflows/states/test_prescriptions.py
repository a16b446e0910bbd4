from decimal import Decimal

import pytest

from ehr import gate
from ehr.fhir.orders.courses import last_day_of
from ehr.gate.dependents import following
from ehr.gate.dependents.catching_up import catch_up_due
from ehr.gate.labelling.relabelling import relabel_all_now
from ehr.metadata.submissions import InvalidRecord
from ehr.metadata.summaries import summary_of
from ehr.notifications import read_notifications
from ehr.oversight import relabelling
from ehr.workflows import charting, pharmacy, prescribing, team
from ehr.workflows.entries.clinical import Allergy
from ehr.workflows.queues.listing import QueuedTask
from ehr.workflows.queues.unattended import ask_for_doctors
from ehr.workflows.saving import CareError
from policies import ledger
from policies.accounts.users import change_account
from policies.actors import operator
from policies.engine.events import HOME, RelationshipSet
from tests import desks, stays, ward
from tests.ehr.workflows.states.watching import latest, news, put, reaches, status, waiting
from wardkey.portal.present import status as shown
from wardkey.portal.workflows.entry_forms import PrescriptionForm


def badges(at, prescription):
    return [badge.label for badge in shown.badges(latest(at.doctor, prescription))]


def test_a_course_runs_from_its_dispensing_and_then_ends_for_pages_the_api_and_its_pharmacy(calendar, at):
    prescription = at.prescribe(days=7)
    calendar.advance(35)
    pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=1)
    calendar.advance(7)
    catch_up_due()
    assert (badges(at, prescription), reaches(at.pharmacist, at.patient)) == (["Active"], True)
    calendar.advance(1)
    assert (badges(at, prescription), reaches(at.pharmacist, at.patient)) == (["Finished"], False)
    assert not shown.current(latest(at.doctor, prescription))
    catch_up_due()
    assert status(at.doctor, prescription) == "completed"
    assert stays.replay_problems() == ""


def test_a_prescription_that_nobody_collects_lapses(calendar, at):
    prescription = at.prescribe(days=7)
    calendar.advance(30)
    later = at.prescribe()
    calendar.advance(8)
    assert waiting(at.pharmacist, "prescriptions") == [later]
    catch_up_due()
    assert latest(at.doctor, prescription)["statusReason"] == {"text": "It was never dispensed"}


WEEK, SENT = {"value": 7, "code": "d"}, {"performer": {"display": "Corner"}}
ACUTE = {"courseOfTherapyType": {"coding": [{"code": "acute"}]}}


def steps(*repeats):
    return {"dosageInstruction": [{"timing": {"repeat": one}} for one in repeats]}


@pytest.mark.parametrize(
    ("elements", "last_day"),
    [
        (steps({"boundsPeriod": {"end": "2023-05-24T09:00:00Z"}}), "2023-05-24"),
        (steps({"boundsDuration": WEEK}, {"boundsDuration": {"value": 1, "unit": "week"}}), "2023-06-30"),
        (steps({"boundsDuration": WEEK}, {"frequency": 1}), ""),
        (
            steps({"boundsPeriod": {"start": "2023-05-17"}})
            | {"dispenseRequest": SENT | {"expectedSupplyDuration": WEEK}},
            "",
        ),
        (steps({"boundsPeriod": {"end": "2023"}}), ""),
        (steps({"boundsPeriod": {"end": "9999-12-31"}}), ""),
        (steps({"boundsDuration": {"value": Decimal("1e999"), "code": "d"}}), ""),
        ({"dispenseRequest": SENT | {"expectedSupplyDuration": WEEK}}, ""),
        ({"dispenseRequest": SENT | {"expectedSupplyDuration": WEEK}} | ACUTE, "2023-06-23"),
        ({"dispenseRequest": SENT | {"expectedSupplyDuration": WEEK, "numberOfRepeatsAllowed": 3}} | ACUTE, ""),
        (
            {
                "dispenseRequest": SENT | {"expectedSupplyDuration": WEEK},
                "courseOfTherapyType": {"coding": [{"code": "continuous"}]},
            },
            "",
        ),
        ({"dispenseRequest": {"expectedSupplyDuration": WEEK}}, ""),
        ({"dispenseRequest": "soon", "dosageInstruction": [7, {"timing": []}]}, ""),
    ],
)
def test_a_record_that_leaves_any_doubt_has_no_last_day(elements, last_day):
    assert last_day_of(ward.prescription("rx", **elements)) == last_day


def supply(days, **more):
    return {"dispenseRequest": {"expectedSupplyDuration": {"value": days, "code": "d"}, **more}}


def directions(words):
    return {"dosageInstruction": [{"text": words}]}


A_WEEK, A_YEAR = ({"validityPeriod": {"start": "2023-05-17", "end": end}} for end in ("2023-05-24", "2024-05-17"))
THRICE_DAILY = {"frequency": 3, "period": 1, "periodUnit": "d"}
COURSES = [
    directions("Take 1 capsule three times daily after meals for 7 days"),
    directions("1 PO BID x7d") | supply(7),
    steps(THRICE_DAILY | {"count": 21}),
    steps({"count": 21, "period": 8, "periodUnit": "h"}),
    {"dispenseRequest": A_WEEK},
    supply(7, numberOfRepeatsAllowed=0, **A_WEEK),
    supply(7) | ACUTE,
]
GOING_ON = [
    supply(30),
    supply(7),
    supply(30, **A_WEEK),
    supply(7, numberOfRepeatsAllowed=5, **A_WEEK),
    {"dispenseRequest": A_YEAR},
    steps({"boundsDuration": {"value": 30, "code": "d"}}) | supply(30, numberOfRepeatsAllowed=11),
    steps(THRICE_DAILY | {"count": 90}),
    steps(THRICE_DAILY | {"count": 3}),
    directions("One daily for 30 days"),
    directions("One daily for 21 days"),
    directions("One daily for 7 days") | supply(30),
    directions("One daily for 7 days, then two daily"),
    directions("One daily for 10 days each month"),
    directions("One daily for 5 days every 4 weeks"),
    directions("Two daily for 5 days if breathless"),
]


def test_an_imported_course_is_past_120_days_later_and_a_lifelong_medicine_is_not():
    def is_current(elements, day):
        return not summary_of(ward.prescription("rx", **elements)).has_run_out(day)

    assert [one for one in COURSES if not is_current(one, "2023-05-24") or is_current(one, "2023-09-14")] == []
    assert [one for one in GOING_ON if not is_current(one, "2033-01-01")] == []


@pytest.mark.parametrize(
    ("days", "answer", "badge"),
    [(30, "", "Active"), (7, "yes", "Active"), (30, "no", "Completed"), (7, "", "Completed")],
)
def test_a_medicine_that_goes_on_outlasts_the_supply_that_was_prescribed(calendar, at, days, answer, badge):
    form = PrescriptionForm({"days": days, "goes_on": answer})
    form.full_clean()
    prescription = at.prescribe(days=days, goes_on=form.cleaned_data["goes_on"])
    pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=1)
    calendar.advance(120)
    catch_up_due()
    assert badges(at, prescription) == [badge]
    assert stays.replay_problems() == ""


def test_an_upgrade_ends_the_courses_that_an_earlier_version_left_open(calendar, at, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(following, "_RULES", ())
        taken, declined, uncollected = (at.prescribe(days=7) for _ in range(3))
        lifelong = at.prescribe(days=30)
        for one in (taken, declined, uncollected, lifelong):
            put(at.doctor, one, dosageInstruction=[{"text": "One daily"}])
        pharmacy.dispense(by=at.pharmacist, prescription=taken, after=2)
        pharmacy.dispense(by=at.pharmacist, prescription=lifelong, after=2)
        pharmacy.decline(by=at.pharmacist, prescription=declined, after=2, reason="Out of stock")
    calendar.advance(20)
    with ledger.organisation(operator(), change=True) as home:
        relabelling.begin_edition(home, queue=False)
    relabel_all_now()
    catch_up_due()
    assert [status(at.doctor, one) for one in (taken, declined, uncollected)] == ["completed", "on-hold", "active"]
    calendar.advance(20)
    catch_up_due()
    assert status(at.doctor, lifelong) == "active"
    prescribing.stop(by=at.doctor, prescription=lifelong, after=2)
    assert (status(at.doctor, uncollected), reaches(at.pharmacist, at.patient)) == ("stopped", False)


@pytest.mark.parametrize("how", ["portal", "API"])
def test_a_pharmacy_that_was_chosen_by_mistake_loses_the_chart_and_is_told(at, how):
    prescription = at.prescribe()
    if how == "portal":
        prescribing.stop(by=at.doctor, prescription=prescription, after=1)
    else:
        put(at.doctor, prescription, status="stopped")
    assert not reaches(at.pharmacist, at.patient)
    assert "has been stopped. Don't dispense it" in news(at.pharmacist)


def test_a_source_that_stops_its_prescription_ends_the_pharmacys_access(db):
    chart, pharmacist = ward.admit(ward.prescription("rx")), ward.user("pharmacist")
    assert reaches(pharmacist, chart)
    assert not reaches(pharmacist, chart.add(ward.prescription("rx", status="stopped")))


def decline(at):
    prescription = at.prescribe()
    return prescription, lambda: pharmacy.decline(
        by=at.pharmacist, prescription=prescription, after=1, reason="Out of stock"
    )


def test_a_declined_prescription_says_so_and_is_not_sent_again(at):
    prescription, send_back = decline(at)
    send_back()
    assert (badges(at, prescription), status(at.doctor, prescription)) == (["Declined by the pharmacy"], "on-hold")
    assert not reaches(at.pharmacist, at.patient)
    with pytest.raises(InvalidRecord, match="write another"):
        put(at.doctor, prescription, status="active")


@pytest.mark.parametrize("leaves", ["before", "after"])
def test_a_declined_prescription_falls_to_the_patients_other_doctors_once_its_prescriber_has_left(at, leaves):
    (prescription, send_back), colleague = decline(at), ward.user("doctor", at.patient)
    steps = [lambda: team.release(by=at.reception, patient=at.patient, holder=f"user:{at.doctor.id}"), send_back]
    for step in steps if leaves == "before" else reversed(steps):
        step()
    assert waiting(colleague, "declined") == [prescription]
    assert ("has declined" in news(colleague)) == (leaves == "before")
    prescribing.stop(by=colleague, prescription=prescription, after=2)
    assert waiting(colleague, "declined") == []


def test_reception_is_asked_for_a_doctor_if_a_declined_prescription_has_none(at):
    prescription, send_back = decline(at)
    team.release(by=at.reception, patient=at.patient, holder=f"user:{at.doctor.id}")
    send_back()
    assert "needs one" in news(at.reception)
    assert waiting(ward.user("doctor", at.patient), "declined") == [prescription]


@pytest.mark.parametrize("how", ["released", "deactivated"])
def test_reception_is_asked_once_if_the_only_doctor_leaves_after_the_decline(at, how):
    def times_asked():
        ask_for_doctors()
        return sum("needs one" in one.text for one in read_notifications(by=at.reception))

    decline(at)[1]()
    assert times_asked() == 0
    if how == "released":
        team.release(by=at.reception, patient=at.patient, holder=f"user:{at.doctor.id}")
    else:
        change_account(by=operator(), account=ward.account_of(at.doctor), active=False)
    assert (times_asked(), times_asked()) == (1, 1)


@pytest.mark.parametrize("by", ["nurse", "source"])
def test_a_new_allergy_warns_the_prescriber_and_the_pharmacy_and_holds_the_prescription_up(db, by):
    chart = ward.admit()
    at = desks.Desks(chart.id, None, ward.user("doctor", chart), ward.user("pharmacist"), None, None)
    prescription, nurse = at.prescribe("Amoxicillin 500 mg tablet"), ward.user("nurse", chart)
    charting.record(by=nurse, patient=chart.id, entry=Allergy(substance="Latex"))
    assert "allergy" not in news(at.doctor) + news(at.pharmacist)
    if by == "nurse":
        charting.record(by=nurse, patient=chart.id, entry=Allergy(substance="Penicillin"))
    else:
        chart.add(ward.allergy("a"))
    assert all("A new allergy matches" in news(one) for one in (at.doctor, at.pharmacist))
    with pytest.raises(CareError, match="has been recorded since"):
        pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=1)
    handed_over = pharmacy.dispense(by=at.pharmacist, prescription=prescription, after=1, allergy_checked=True)
    assert "allergy-checked" in ward.as_text(latest(at.doctor, handed_over))


def test_the_hospitals_pharmacist_has_a_queue_of_the_wards_orders_until_the_discharge(calendar, db):
    chart, adt, pharmacist = ward.admit(), stays.feed(), ward.user("hospital-pharmacist")
    at = desks.Desks(chart.id, None, ward.user("doctor", chart), ward.user("pharmacist"), None, None)
    with pytest.raises(CareError, match="Choose a pharmacy"):
        at.prescribe(pharmacy=HOME)
    stays.add("4W")
    stays.send(adt, chart, stays.stay("4W"))
    given, declined, left, outside = *(at.prescribe(pharmacy=HOME) for _ in range(3)), at.prescribe()
    assert set(waiting(pharmacist, "ward-orders")) == {given, declined, left}
    assert "has come in" in news(pharmacist)
    assert not gate.read(pharmacist, QueuedTask("ward-orders", outside)).waits
    pharmacy.dispense(by=pharmacist, prescription=given, after=1)
    pharmacy.decline(by=pharmacist, prescription=declined, after=1, reason="Out of stock")
    assert (waiting(pharmacist, "ward-orders"), waiting(at.doctor, "declined")) == ([left], [declined])
    for actor in (at.doctor, at.pharmacist):
        with pytest.raises(gate.Refused):
            pharmacy.dispense(by=actor, prescription=left, after=1)
    stays.send(adt, chart, stays.stay("4W", status="finished"))
    calendar.advance(1)
    assert waiting(pharmacist, "ward-orders") == []
    assert stays.replay_problems() == ""


def test_dispensing_does_not_open_the_chart_for_ever(at):
    at.prescribe()
    holder = f"org:{ward.account_of(at.pharmacist).organisation_id}"
    for end in (None, 2**50):
        with pytest.raises(gate.Refused), ledger.transaction(at.pharmacist, at.patient) as chains:
            chains[at.patient].record(
                "dispense", changes=[RelationshipSet("pharmacy", holder, end=end)], kinds=["medicine"]
            )
