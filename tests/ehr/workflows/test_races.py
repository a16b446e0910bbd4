"""A check on the chart still holds when a colleague saves between that check and the write."""

import pytest

from audit.models import Event
from ehr import gate
from ehr.gate.store import staging
from ehr.workflows import charting, saving
from ehr.workflows.entries.clinical import Allergy
from ehr.workflows.prescribing import Allergic
from ehr.workflows.saving import CareError
from tests import desks, ward


@pytest.fixture
def just_before_the_next_commit(monkeypatch):
    def schedule(colleague):
        def staged(*arguments):
            monkeypatch.setattr(staging, "staged", real)
            colleague()
            return real(*arguments)

        real = staging.staged
        monkeypatch.setattr(staging, "staged", staged)

    return schedule


def count(reader, patient, name):
    return len(gate.read(reader, gate.Search(patient, [name])).resources)


def record_allergy(at, substance):
    charting.record(by=at.doctor, patient=at.patient, entry=Allergy(substance=substance))


def test_two_clerks_record_one_coverage_once(db, just_before_the_next_commit):
    at = desks.staffed(covered=False)
    just_before_the_next_commit(at.cover)
    with pytest.raises(CareError, match="recorded already"):
        at.cover()
    assert count(at.reception, at.patient, "Coverage") == 1


def test_a_prescriber_is_warned_of_an_allergy_that_was_recorded_a_moment_ago(at, just_before_the_next_commit):
    just_before_the_next_commit(lambda: record_allergy(at, "Amoxicillin"))
    with pytest.raises(Allergic):
        at.prescribe("Amoxicillin 500 mg tablet")
    assert count(at.doctor, at.patient, "MedicationRequest") == 0


def test_no_known_allergy_is_not_saved_beside_an_allergy_of_the_same_moment(at, just_before_the_next_commit):
    just_before_the_next_commit(lambda: record_allergy(at, "Latex"))
    with pytest.raises(CareError, match="recorded allergy: Latex"):
        record_allergy(at, "No known allergy")
    assert count(at.doctor, at.patient, "AllergyIntolerance") == 1


def test_a_read_that_is_refused_inside_a_check_is_logged_once(db):
    chart, other = ward.admit(), ward.admit(identifier=[{"value": "K-2"}])
    doctor = ward.user("doctor", chart)
    with pytest.raises(gate.Refused):
        saving.add(
            doctor,
            chart.id,
            [saving.new(ward.observation("pulse", subject=saving.reference("Patient", chart.id)))],
            check=lambda: gate.read(doctor, gate.Search(other.id, ["AllergyIntolerance"])),
        )
    assert Event.objects.filter(actor=doctor.id, outcome="deny").count() == 1
