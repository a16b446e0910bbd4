"""JSON Patch, which must tell and erase nothing that its sender may not see."""

import base64
from dataclasses import replace
from decimal import Decimal

import pytest

from ehr import gate
from ehr.fhir.codec import encode
from policies.actors import operator
from policies.wards.relationships import relate
from tests import ward
from tests.ward import HIV, SSN, SSN_SYSTEM, admit, condition, encounter, observation, record, ref
from tests.wardkey.api.calling import all_of, api, issue
from wardkey.api import bearer
from wardkey.api.caller import Caller
from wardkey.api.write import writing
from wardkey.api.write.patching import JSON_PATCH

pytestmark = pytest.mark.django_db


def op(name, path, value=None, **more):
    return {"op": name, "path": path} | ({} if value is None else {"value": value}) | more


def patch(caller, path, *operations, **headers):
    return caller.ask("PATCH", path, list(operations), JSON_PATCH, **headers)


def as_entry(url, *operations):
    binary = {
        "resourceType": "Binary",
        "contentType": JSON_PATCH,
        "data": base64.b64encode(encode(operations)).decode(),
    }
    return {"request": {"method": "PATCH", "url": url}, "resource": binary}


AMEND = op("replace", "/status", "amended")


def test_a_patch_makes_one_version_and_keeps_each_decimal():
    chart = admit(observation("o", Decimal("72.50")))
    doctor, path = api("doctor", chart), f"Observation/{chart['o']}"
    answer = patch(doctor, path, op("test", "/status", "final"), AMEND, op("add", "/note", [{"text": "Reweighed"}]))
    assert (answer.status_code, answer["ETag"], answer.body["status"]) == (200, 'W/"2"', "amended")
    assert b'"value":72.50' in answer.content
    issue(patch(doctor, path, AMEND, If_Match='W/"1"'), 412)
    assert patch(doctor, path, op("remove", "/note"), If_Match='W/"2"').body.keys() == answer.body.keys() - {"note"}


@pytest.mark.parametrize(
    ("operations", "status"),
    [
        ([AMEND, op("test", "/status", "final")], 422),
        ([op("remove", "/issued")], 422),
        ([op("add", "/status/0/a", 1)], 422),
        ([op("replace", "status", "amended")], 422),
        ([op("replace", "/status", "done")], 422),
        ([op("replace", "/id", "other")], 422),
        ([op("add", "/encounter", {"id": "probe"})], 422),
        ([op("replace", "", [1])], 422),
        ([op("move", "/code/coding/0", **{"from": "/code"})], 422),
        ([op("add", "/a", {}), *(op("add", "/a" * depth, {}) for depth in range(2, 100))], 422),
        ([op("copy", f"/code/a{n}", **{"from": "/code"}) for n in range(40)], 413),
        ([AMEND] * 1001, 413),
        ([op("add", "/status")], 400),
        ([{"op": ["add"]}], 400),
        ([1], 400),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_patch_that_fails_stores_nothing(operations, status):
    chart = admit(observation("o"))
    doctor = api("doctor", chart)
    issue(patch(doctor, f"Observation/{chart['o']}", *operations), status)
    assert doctor.read("Observation", chart["o"])["meta"]["versionId"] == "1"


def test_a_patch_is_applied_again_to_a_record_that_changed_meanwhile(monkeypatch):
    chart = admit(observation("o", 1))
    rivals, apply_patch = [observation("o", 2)], writing.apply_patch

    def overtaken(*arguments):
        apply_patch(*arguments)
        if rivals:
            chart.add(rivals.pop())

    monkeypatch.setattr(writing, "apply_patch", overtaken)
    saved = patch(api("doctor", chart), f"Observation/{chart['o']}", AMEND).body
    assert (saved["meta"]["versionId"], saved["status"], saved["valueQuantity"]["value"]) == ("3", "amended", 2)


def test_a_patch_can_have_a_condition_and_be_part_of_a_transaction():
    chart = admit(observation("a", identifier=[{"value": "1"}]), observation("b"))
    doctor, url = api("doctor", chart), f"Observation?patient={chart.id}&identifier="
    issue(patch(doctor, f"{url}2", AMEND), 404)
    entries = [as_entry(f"{url}1", AMEND), as_entry(f"Observation/{chart['b']}", AMEND, op("remove", "/issued"))]
    bundle = {"resourceType": "Bundle", "type": "transaction", "entry": entries}
    assert issue(doctor.post("", bundle), 422)["expression"] == ["Bundle.entry[1].resource"]
    issue(doctor.post("", bundle | {"entry": entries[:1] * 501}), 413)
    assert doctor.found("Observation?status=amended") == []
    assert doctor.post("", bundle | {"entry": entries[:1]}).status_code == 200
    assert chart.keys_of(doctor.found("Observation?status=amended")) == {"a"}


def test_a_patch_needs_the_right_to_read_and_to_write(monkeypatch):
    chart = admit(observation("o"), condition("hiv", HIV))
    doctor, path = api("doctor", chart), f"Observation/{chart['o']}"
    ward.consent(chart, "deny", categories=("HIV",))
    probe = op("test", "/code/coding/0/code", "86406008")
    withheld, missing = (patch(doctor, f"Condition/{id_}", probe) for id_ in (chart["hiv"], f"{chart.id}-{'0' * 16}"))
    assert (withheld.status_code, all_of(withheld)) == (404, all_of(missing))
    issue(patch(api("partner", chart), path, AMEND), 404)
    issue(doctor.ask("PATCH", path, {"resourceType": "Parameters"}), 415)
    monkeypatch.setattr(bearer, "Caller", lambda actor, base: Caller(replace(actor, scopes={"*": "u"}), base))
    issue(patch(doctor, path, AMEND), 403)


@pytest.mark.parametrize(
    "operations",
    [
        [op("test", "/identifier/1/value", SSN)],
        [op("copy", "/name/0/text", **{"from": "/identifier/1/value"})],
        [op("remove", "/identifier/1")],
        [op("remove", "/identifier")],
        [op("replace", "/identifier", [{"value": "other"}])],
        [op("add", "/identifier/-", {"system": SSN_SYSTEM, "value": "999-00-0000"})],
        [op("replace", "/identifier/0/system", SSN_SYSTEM)],
        [op("replace", "/gender", "other")],
    ],
    ids=str,
)
@pytest.mark.parametrize("role", ["doctor", "reception"])
def test_no_patch_tells_of_a_national_id_or_erases_one(role, operations):
    hiding, plain = admit(), admit(identifier=ward.patient()["identifier"][:1])
    writer = api(role, hiding, plain)
    answers = [patch(writer, f"Patient/{one.id}", *operations) for one in (hiding, plain)]
    [told] = {(one.status_code, encode(one.body | {"id": "", "meta": ""})) for one in answers}
    assert SSN.encode() not in told[1]
    whole = ward.as_text(api("patient", hiding).read("Patient", hiding.id))
    assert SSN in whole and ward.PASSPORT in whole


@pytest.mark.parametrize(
    ("name", "operation", "status"),
    [
        ("Encounter", op("test", "/partOf/reference", "Encounter/x"), 422),
        ("Encounter", op("remove", "/partOf"), 422),
        ("Encounter", op("add", "/partOf", {"display": "Clinic"}), 422),
        ("Encounter", op("add", "/serviceProvider", {"display": "Clinic"}), 200),
        ("DiagnosticReport", op("test", "/conclusion", "Wheeze"), 422),
        ("DiagnosticReport", op("add", "/conclusion", "Normal"), 422),
        ("DiagnosticReport", op("add", "/result/-", {"display": "Other"}), 200),
    ],
    ids=str,
)
def test_no_patch_tells_of_a_withheld_link_or_note_or_erases_one(name, operation, status):
    def chart_with(link=None, conclusion=None):
        report = {"status": "final", "code": ward.ASTHMA, "result": [ref("Observation/o")], "conclusion": conclusion}
        chart = admit(
            encounter("clinic", reasonCode=[HIV]), encounter("Encounter", partOf=link),
            observation("o"), record("DiagnosticReport", "DiagnosticReport", **report),
        )  # fmt: skip
        gate.write(ward.user("doctor", chart), [gate.CorrectLabels("Encounter", chart["Encounter"], [])])
        ward.consent(chart, "deny", doctor.actor, categories=("HIV",))
        relate(by=operator(), account=ward.account_of(doctor.actor), patients=[chart.id])
        return chart

    doctor = api("doctor")
    hiding, plain = chart_with(ref("Encounter/clinic"), "Wheeze"), chart_with()
    answers = [patch(doctor, f"{name}/{one[name]}", operation) for one in (hiding, plain)]
    told = {(one.status_code, encode(one.body.get("issue", sorted(one.body)))) for one in answers}
    assert [code for code, _ in told] == [status]
    patient = api("patient", hiding)
    assert patient.read("DiagnosticReport", hiding["DiagnosticReport"])["conclusion"] == "Wheeze"
    assert patient.read("Encounter", hiding["Encounter"])["partOf"] == ref(f"Encounter/{hiding['clinic']}")


def test_adding_to_an_element_that_held_only_a_withheld_link_keeps_the_link():
    task = {"status": "ready", "intent": "order", "for": ref("Patient/p")}
    chart = admit(
        ward.claim("bill"), ward.resource("Task", "t", **task, restriction={"recipient": [ref("Claim/bill")]})
    )
    doctor = api("doctor", chart)
    assert "restriction" not in doctor.read("Task", chart["t"])
    assert patch(doctor, f"Task/{chart['t']}", op("add", "/restriction", {"repetitions": 2})).status_code == 200
    whole = api("patient", chart).read("Task", chart["t"])["restriction"]
    assert whole == {"repetitions": 2, "recipient": [ref(f"Claim/{chart['bill']}")]}


@pytest.mark.parametrize("stored", [{"for": ref("Patient/p"), "focus": ref("Claim/bill")}, {"for": ref("Patient/p")}])
def test_a_link_is_added_alike_whether_or_not_the_role_hides_one_there(stored):
    chart = admit(
        ward.claim("bill"), observation("o"), ward.resource("Task", "t", status="ready", intent="order", **stored)
    )
    link = ref(f"Observation/{chart['o']}")
    answer = patch(api("doctor", chart), f"Task/{chart['t']}", op("add", "/focus", link))
    assert (answer.status_code, answer.body["focus"]) == (200, link)
    assert (chart["bill"] in ward.as_text(api("patient", chart).read("Task", chart["t"]))) == ("focus" in stored)


def test_a_masked_value_can_be_written_around_and_not_tested_or_removed():
    chart = admit(observation("o", note=[{"text": f"SSN {SSN}"}]))
    doctor, path = api("doctor", chart), f"Observation/{chart['o']}"
    right, wrong = (patch(doctor, path, op("test", "/note/0/text", f"SSN {one}")) for one in (SSN, "999-00-0000"))
    assert all_of(right) == all_of(wrong)
    for operation in (op("remove", "/note"), op("replace", "/note/0/text", "None")):
        assert "[masked]" in issue(patch(doctor, path, operation), 422)["diagnostics"]
    assert patch(doctor, path, op("replace", "/note/0/text", "Her SSN is [masked].")).status_code == 200
    assert api("patient", chart).read("Observation", chart["o"])["note"] == [{"text": f"Her SSN is {SSN}."}]


def test_a_contained_resource_outside_the_tokens_scopes_survives_a_patch_and_an_update(monkeypatch):
    chart = admit(observation("o", contained=[ward.resource("Specimen", "s")], specimen=ref("#s")))
    doctor, scopes = api("doctor", chart), {"Observation": "ru"}
    with monkeypatch.context() as narrowed:
        narrowed.setattr(bearer, "Caller", lambda actor, base: Caller(replace(actor, scopes=scopes), base))
        copy = patch(doctor, f"Observation/{chart['o']}", AMEND).body
        assert ("contained" in copy, doctor.put(copy | {"status": "corrected"}).status_code) == (False, 200)
    assert doctor.read("Observation", chart["o"])["contained"] == [ward.resource("Specimen", "s")]
