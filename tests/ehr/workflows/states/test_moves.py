"""A person or a client of the API makes only the changes of state that the tables list."""

import pytest

from ehr import gate
from ehr.metadata.submissions import InvalidRecord
from tests import ward
from tests.ehr.workflows.states.watching import put, reaches, status, waiting


def made(at, name):
    """Returns someone who may change such a record, and a new one's id."""
    if name == "bill":
        return at.billing, at.claim(at.visit())
    make = {"encounter": at.open, "prescription": at.prescribe, "referral": lambda: at.refer(ward.user("doctor"))}
    return at.doctor, make[name]()


@pytest.mark.parametrize(
    ("name", "allowed", "refused", "move"),
    [
        ("encounter", ["entered-in-error"], "cancelled", "'retracted' to 'cancelled'"),
        ("encounter", ["finished", "in-progress", "cancelled"], "finished", "'cancelled' to 'finished'"),
        ("prescription", ["on-hold", "active", "stopped"], "active", "'stopped' to 'waiting'"),
        ("prescription", ["completed"], "draft", "'finished' to 'draft'"),
        ("referral", ["completed"], "revoked", "'ended' to 'withdrawn'"),
        ("bill", ["cancelled"], "active", "'cancelled' to 'submitted'"),
        ("bill", ["cancelled"], "draft", "'cancelled' to 'draft'"),
    ],
)
def test_a_move_that_is_not_listed_is_refused_and_stores_nothing(at, name, allowed, refused, move):
    writer, id_ = made(at, name)
    for one in allowed:
        put(writer, id_, status=one)
    with pytest.raises(InvalidRecord, match=f"{name} can't go from {move}"):
        put(writer, id_, status=refused)
    assert status(writer, id_) == allowed[-1]


def test_a_move_needs_the_power_that_its_table_names(at):
    letter = at.refer(colleague := ward.user("doctor"))
    with pytest.raises(gate.Refused):
        put(ward.user("nurse", at.patient), letter, status="revoked")
    assert reaches(colleague, at.patient)


def test_an_encounter_that_was_retracted_by_mistake_is_restored_without_its_entries(db):
    chart = ward.admit(ward.encounter("visit"), ward.observation("pulse", encounter={"reference": "Encounter/visit"}))
    doctor = ward.user("doctor", chart)
    for one in ("entered-in-error", "finished"):
        put(doctor, chart["visit"], status=one)
    assert (status(doctor, chart["visit"]), status(doctor, chart["pulse"])) == ("finished", "entered-in-error")


def test_a_draft_can_be_made_active(db):
    chart = ward.admit(ward.claim("bill", status="draft"))
    put(ward.user("billing"), chart["bill"], status="active")
    assert waiting(ward.user("insurer"), "claims") == [chart["bill"]]


def test_a_source_may_make_any_move(db):
    chart = ward.admit(ward.prescription("rx", status="stopped"))
    chart.add(ward.prescription("rx", status="active"))
    assert status(ward.user("doctor", chart), chart["rx"]) == "active"
