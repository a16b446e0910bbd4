"""Nothing leaves without an event, and nothing in an answer tells of what was held back."""

import pytest
from django.db import DatabaseError, connection
from django.test.utils import CaptureQueriesContext

from audit import chains
from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.search import Position
from ehr.models import records
from policies.accounts.users import change_account
from privacy.keys.cipher import Unreadable
from tests import ward
from tests.ward import admit, as_text, condition, events, read, ref, seen, user

pytestmark = pytest.mark.django_db


def refusal(ask, *arguments):
    with pytest.raises(gate.Refused) as raised:
        ask(*arguments)
    return type(raised.value), raised.value.restricted


def test_a_read_is_logged_with_a_commitment_to_what_was_released():
    chart = admit(condition("asthma"))
    doctor = user("doctor", chart)
    read(doctor, chart, "Condition", "asthma")
    event, keys = events(chart)[-1], ward.ledger.unlocked(doctor, chart.id)[chart.id].keys
    assert (event.act, event.outcome, event.actor, event.purpose) == ("read", "permit", doctor.id, "TREAT")
    assert event.released == keys.commitment(f"event/{event.seq}", f"{chart['asthma']}/1".encode())


@pytest.mark.parametrize("missing", ["0" * 16, "", "org", "a\0b", "x" * 500])
def test_a_missing_patient_and_a_forbidden_one_are_refused_alike_and_both_are_logged(missing):
    chart, stranger = admit(), user("doctor")
    assert refusal(gate.read, stranger, gate.Search(chart.id)) == refusal(gate.read, stranger, gate.Search(missing))
    for chain in (chart, ORGANISATION):
        assert (events(chain)[-1].actor, events(chain)[-1].outcome) == (stranger.id, "deny")


def test_a_missing_record_and_a_withheld_one_are_refused_alike_and_both_are_logged():
    chart = admit(condition("hiv", ward.HIV), condition("asthma"))
    partner = user("partner", chart)
    asked = [
        ("Condition", chart["hiv"]),
        ("Condition", f"{chart.id}-{'0' * 16}"),
        ("Condition", f"{chart.id}-\0"),
        ("Observation", chart["asthma"]),
        ("Condition", chart["asthma"], 2),
        ("Condition", chart["asthma"], 0),
    ]
    assert {refusal(gate.read, partner, gate.Record(*one)) for one in asked} == {(gate.Refused, True)}
    assert [event.outcome for event in events(chart)[-len(asked) :]] == ["deny"] * len(asked)


def test_a_type_that_does_not_exist_finds_nothing():
    chart = admit(condition("asthma"))
    assert seen(user("doctor", chart), chart, ["Condition", "No\0Such"]) == {"asthma"}


def test_a_failed_append_releases_nothing_and_stores_nothing(monkeypatch):
    chart = admit(condition("asthma"))
    doctor = user("doctor", chart)

    def disk_full(*_):
        raise DatabaseError

    with monkeypatch.context() as patch:
        patch.setattr(chains, "append", disk_full)
        patch.setattr(chains, "append_if_next", disk_full)
        for attempt in (
            lambda: gate.read(doctor, gate.Search(chart.id)),
            lambda: gate.read(doctor, gate.Record("Condition", chart["asthma"])),
            lambda: gate.read(doctor, gate.Patients(gate.Criteria())),
            lambda: gate.read(doctor, gate.LookUp(gate.Criteria(name="Quennell"))),
            lambda: gate.read(doctor, gate.Directory(["Practitioner"])).resources,
            lambda: chart.add(condition("later")),
        ):
            with pytest.raises(DatabaseError):
                attempt()
    assert seen(doctor, chart) == {"p", "asthma"}


@pytest.mark.parametrize(
    "model", [records.Chart, records.Record, records.Body, records.Batch, records.Lookup, records.Part]
)
def test_the_default_manager_raises_and_no_relation_leads_round_it(model):
    for manager in (model.objects, model._default_manager):
        with pytest.raises(records.OutsideTheGate):
            manager.all()
    assert not any(field.is_relation for field in model._meta.get_fields(include_hidden=True))


def test_a_body_that_was_swapped_in_the_database_does_not_open():
    chart = admit(condition("asthma"), condition("hiv", ward.HIV))
    bodies = records.Body.inside_the_gate
    bodies.filter(record=chart["asthma"]).update(sealed=bodies.get(record=chart["hiv"]).sealed)
    with pytest.raises(Unreadable):
        read(user("partner", chart), chart, "Condition", "asthma")


@pytest.mark.parametrize("where", [None, ward.where("Condition", "code:missing=false")])
@pytest.mark.parametrize("role", ["doctor", "partner"])
def test_three_records_with_one_hidden_answer_as_two(role, where):
    def answers(*hidden):
        chart = admit(condition("a"), condition("b"), *hidden)
        actor = user(role, chart)
        ward.consent(chart, "deny", categories=("HIV",))
        marks = [None, *(Position("Condition", id_) for id_ in sorted([chart["a"], chart["b"]]))]
        pages = [
            gate.read(actor, gate.Search(chart.id, ["Condition"], where=where, after=one, count=1)) for one in marks
        ]
        return [(len(one.resources), one.total, one.more, one.restricted, one.kinds) for one in pages]

    assert answers(condition("hiv", ward.HIV)) == answers()
    assert [page[:4] for page in answers()] == [(1, 2, True, True), (1, 2, False, True), (0, 2, False, True)]


def test_a_search_tests_only_what_the_reader_may_see():
    chart = admit(condition("hiv", ward.HIV))
    partner, doctor = user("partner", chart), user("doctor", chart)

    def total(actor, name, query):
        return gate.read(actor, gate.Search(chart.id, [name], where=ward.where(name, query))).total

    assert [total(one, "Condition", "code=86406008") for one in (doctor, partner)] == [1, 0]
    assert [total(one, "Patient", f"identifier={ward.SSN}") for one in (user("patient", chart), doctor)] == [1, 0]


def test_a_clinician_is_told_of_a_restriction_and_an_insurer_is_not():
    chart = admit(ward.claim("bill"))
    doctor = user("doctor", chart)
    assert not gate.read(doctor, gate.Search(chart.id)).restricted
    ward.consent(chart, "deny", categories=("HIV",))
    assert gate.read(doctor, gate.Search(chart.id)).restricted
    assert not gate.read(user("insurer"), gate.Search(chart.id)).restricted


def test_an_old_version_is_judged_by_its_own_labels_and_by_the_latest():
    chart = admit(condition("was", ward.HIV), condition("became"), ward.observation("weight", 70))
    chart.add(condition("was"), condition("became", ward.HIV), ward.observation("weight", 71))
    partner = user("partner", chart)
    assert read(partner, chart, "Observation", "weight", 1)["valueQuantity"]["value"] == 70
    assert read(partner, chart, "Condition", "was", 2)["code"] == ward.ASTHMA
    for key in ("was", "became"):
        refusal(read, partner, chart, "Condition", key, 1)


def test_a_former_national_id_stays_masked():
    chart = admit(ward.note("note", f"SSN {ward.SSN}")).add(ward.patient(ssn="999-00-1111"))
    doctor = user("doctor", chart)
    text = as_text([read(doctor, chart, "Patient", "p", 1), read(doctor, chart, "DocumentReference", "note")])
    assert "SSN [masked]" in text
    assert ward.SSN not in text


def test_deactivation_holds_on_the_next_read():
    chart = admit()
    doctor = user("doctor", chart)
    assert seen(doctor, chart) == {"p"}
    change_account(by=ward.operator(), account=ward.account_of(doctor), active=False)
    assert seen(doctor, chart) == set()


@pytest.mark.parametrize("size", [1, 200])
def test_a_single_read_takes_at_most_four_statements(size):
    visits = [ward.encounter(f"visit-{n}") for n in range(size)]
    chart = admit(*visits, ward.observation("weight", encounter=ref("Encounter/visit-0")))
    partner = user("partner", chart)
    with CaptureQueriesContext(connection) as statements:
        assert read(partner, chart, "Observation", "weight")["encounter"] == ref(f"Encounter/{chart['visit-0']}")
    assert len(statements) <= 4
