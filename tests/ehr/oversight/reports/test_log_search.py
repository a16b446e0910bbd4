from dataclasses import replace

import pytest

from audit.models import Event
from audit.search import Search
from ehr import gate
from ehr.metadata.ids import new_patient_id
from ehr.oversight.reports import log_search
from tests.ward import admit, events, seen, user

PARTS = {
    "verifier": {"pseudonymous", "own"},
    "privacy-officer": {"named", "pseudonymous", "chart", "own"},
    "admin": {"administration", "own"},
    "patient": {"chart", "own"},
    "proxy": {"own"},
    "doctor": {"own"},
}


def lines(actor, part, /, **search):
    """Through pages of three."""
    found, before = [], None
    while True:
        page, before = log_search.search_log(by=actor, part=part, search=Search(**search), before=before, count=3)
        found += page
        if before is None:
            return found


@pytest.fixture
def chart(db):
    return admit()


@pytest.mark.parametrize("role", PARTS)
def test_a_role_is_let_into_its_own_parts_only_and_each_asking_is_logged(chart, role):
    actor, allowed = user(role, chart), set()
    for part in ("named", "pseudonymous", "administration", "chart", "own"):
        try:
            log_search.search_log(by=actor, part=part, search=Search(chain=chart.id))
            allowed.add(part)
        except gate.Refused:
            pass
    assert allowed == PARTS[role]
    outcomes = Event.objects.filter(actor=actor.id).values_list("outcome", flat=True)
    assert sorted(outcomes) == ["deny"] * (5 - len(allowed)) + ["permit"] * len(allowed)


def test_the_officer_gets_names_and_the_verifier_nothing_that_is_sealed(chart):
    doctor = user("doctor", chart, name="Amara Osei")
    seen(doctor, chart)
    assert [one.name for one in lines(user("privacy-officer"), "named", actor=doctor.id)] == ["Amara Osei"]
    everything = lines(user("verifier"), "pseudonymous")
    assert doctor.id in {one.account for one in everything}
    assert not any(one.name or one.details for one in everything)


def test_what_was_typed_into_a_search_reaches_nobody(chart):
    gate.read(user("reception"), gate.Patients(gate.Criteria(name="Quennell")))
    found = lines(user("privacy-officer"), "chart", chain=chart.id, act="search")
    assert [one.details for one in found] == [{"via": "test", "types": ["Patient"]}]


def test_an_admin_finds_every_event_of_administration_and_no_other(chart):
    admin, patient = user("admin"), user("patient", chart, name="Odalys Quennell")
    seen(patient, chart)
    wanted = Event.objects.filter(act__in=log_search.ADMINISTRATION).order_by("-time", "-id")
    assert [one.id for one in lines(admin, "administration")] == [one.id for one in wanted]
    assert lines(admin, "administration", act="search") == lines(admin, "administration", chain=chart.id) == []
    assert log_search.read_event(by=admin, part="administration", event=Event.objects.get(actor=patient.id).id) is None
    assert log_search.names_in("administration", [patient.id, admin.id]).keys() == {admin.id}


def test_ones_own_refusals_do_not_tell_whether_the_patient_exists(chart):
    doctor = user("doctor")
    for patient in (chart.id, new_patient_id()):
        with pytest.raises(gate.Refused):
            gate.read(doctor, gate.Search(patient))
    missing, real = (replace(one, id=0, time=0) for one in lines(doctor, "own", outcome="deny"))
    assert missing == real
    assert lines(doctor, "own", chain=chart.id) == lines(doctor, "own", chain=chart.id, outcome="deny") == []
    assert events(chart)[-1].actor == doctor.id


def test_nobody_reaches_anothers_event_through_their_own_part(chart):
    doctor, nurse = user("doctor", chart), user("nurse", chart)
    seen(doctor, chart)
    seen(nurse, chart)
    theirs = Event.objects.get(actor=nurse.id).id
    assert lines(doctor, "own", actor=nurse.id) == []
    assert log_search.read_event(by=doctor, part="own", event=theirs) is None
    assert log_search.search_log(by=doctor, part="own", search=Search(), before=theirs).lines == []
