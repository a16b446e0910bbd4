"""What a mirror needs of an export: deletions, attachments that can be fetched, and a `_since` that misses nothing."""

from urllib.parse import quote

import pytest
from django.test import Client
from fhir.resources.R4B import get_fhir_model_class

from ehr import gate
from ehr.consent.drafting import Named
from ehr.fhir.binaries import as_stored
from ehr.gate import writing
from ehr.importers.operations import Delete
from ehr.importers.source import Source
from ehr.notes import reviewing
from policies import clock
from policies.actors import operator
from tests import ward
from tests.ehr.importers.importing import load
from tests.notes import review, scan
from tests.ward import HIV, admit, condition, observation, resource
from tests.wardkey.api.calling import BASE, api
from tests.wardkey.api.exporting import download, exported, moment, unmarked

pytestmark = pytest.mark.django_db


def since(caller, manifest):
    return exported(caller, f"$export?_since={quote(manifest['transactionTime'])}")


def deleted(caller, manifest):
    return [one["request"]["url"] for bundle in download(caller, manifest, "deleted") for one in bundle["entry"]]


def test_deletions_are_listed_under_the_recipients_ids_unless_the_record_was_hidden_or_is_back():
    chart = admit(observation("gone", 1), observation("back", 2), condition("hiv", HIV))
    partner = api("partner", chart)
    moment()
    first = exported(partner)
    [gone] = [one["id"] for one in download(partner, first) if one.get("valueQuantity", {}).get("value") == 1]
    Source(operator(), chart.source, live=True).deliver(
        [Delete("Observation/gone"), Delete("Observation/back"), Delete("Condition/hiv")]
    )
    second = since(partner, first)
    chart.add(observation("back", 2))
    assert (deleted(partner, second), second["output"]) == ([f"Observation/{gone}"], [])
    assert exported(partner)["deleted"] == []


def test_an_attachment_has_an_address_at_which_it_can_be_fetched():
    document = ward.note("d", content=[{"attachment": {"url": "Binary/b"}}], description='"url":"Binary/b"')
    doctor = api("doctor", admit(document, resource("Binary", "b", **ward.attachment("Seen."))))
    [found] = download(doctor, exported(doctor, "$export?_type=DocumentReference"))
    url = found["content"][0]["attachment"]["url"]
    assert url.startswith(f"{BASE}/$export-content/Binary/") and found["description"] == document["description"]
    accepts = (
        None,
        *({"Accept": one} for one in ("*/*", "application/fhir+json", "application/fhir+ndjson", "text/xml")),
    )
    assert {doctor.client.get(url, headers=one).content for one in accepts} == {b"Seen."}
    assert Client().get(url).status_code == 401
    saved = doctor.put(found | {"description": "Saved from the export"})
    assert saved.body["content"][0]["attachment"]["url"] == url.partition("$export-content/")[2]


def report_with_file():
    form = [{"contentType": "text/plain", "url": "Binary/form"}]
    report = ward.record("DiagnosticReport", "r", status="final", code={"text": "X-ray"}, presentedForm=form)
    return report, resource("Binary", "form", **ward.attachment("Clear."))


def document_with_file(words="Seen."):
    return ward.note("d", content=[{"attachment": {"url": "Binary/b"}}]), resource(
        "Binary", "b", **ward.attachment(words)
    )


def test_a_patients_binary_comes_as_a_document_unless_a_document_leads_to_it():
    lone = resource("Binary", "lone", securityContext=ward.ref("Patient/p"), **ward.attachment("Scanned."))
    chart = admit(*document_with_file(), *report_with_file(), lone)
    doctor = api("doctor", chart)
    for query, expected in [
        ("", {"d", "form", "lone"}),
        ("_type=DocumentReference", {"d", "form", "lone"}),
        ("_type=Binary", {"b", "form", "lone"}),
        ("_typeFilter=DocumentReference?_id=" + chart["lone"], {"lone"}),
    ]:
        found = download(doctor, exported(doctor, f"$export?{query}"))
        documents = [one for one in found if one["resourceType"] in ("Binary", "DocumentReference")]
        assert (chart.keys_of(documents), {one["resourceType"] for one in documents}) == (
            expected,
            {"DocumentReference"},
        )
    [document] = documents
    get_fhir_model_class("DocumentReference").model_validate(document)
    assert document["content"] == [{"attachment": ward.attachment("Scanned.")}]
    assert document["subject"] == {"reference": f"Patient/{chart.id}"}
    plain = download(doctor, exported(doctor, "$export?_type=Binary&includeAssociatedData=_binaries"))
    assert unmarked([as_stored(document)])[chart["lone"]] == unmarked(plain)[chart["lone"]]


def test_a_document_comes_again_when_its_file_has_changed():
    chart = admit(*document_with_file())
    doctor = api("doctor", chart)
    moment()
    first = exported(doctor)
    chart.add(document_with_file("Seen twice.")[1])
    assert chart.keys_of(download(doctor, since(doctor, first))) == {"d"}


def test_a_file_that_came_as_a_document_is_deleted_with_its_report():
    chart = admit(*report_with_file(), *document_with_file())
    doctor = api("doctor", chart)
    moment()
    first = exported(doctor)
    Source(operator(), chart.source, live=True).deliver([Delete("DiagnosticReport/r"), Delete("DocumentReference/d")])
    second = exported(doctor, f"$export?_type=DocumentReference&_since={quote(first['transactionTime'])}")
    gone = [f"DocumentReference/{chart['d']}", f"DocumentReference/{chart['form']}", f"Binary/{chart['form']}"]
    assert (deleted(doctor, second), second["output"]) == (gone, [])
    for bundle in download(doctor, second, "deleted"):
        get_fhir_model_class("Bundle").model_validate(bundle)


def test_a_write_that_was_under_way_during_an_export_is_in_the_next(monkeypatch):
    chart = admit()
    doctor, real, manifests = api("doctor", chart), writing.staging.staged, []

    def export_first(*arguments):
        monkeypatch.setattr(writing.staging, "staged", real)
        manifests.append(exported(doctor))
        return real(*arguments)

    for late in (lambda: chart.add(observation("late")), lambda: load(resource("Practitioner", "late"))):
        monkeypatch.setattr(writing.staging, "staged", export_first)
        late()
    assert {one["type"] for one in manifests[0]["output"]} == {"Patient"}
    for manifest, name in zip(manifests, ("Observation", "Practitioner"), strict=True):
        assert name in {one["type"] for one in since(doctor, manifest)["output"]}


def test_a_write_from_a_machine_whose_clock_is_behind_is_not_missed(monkeypatch):
    chart, real = admit(), clock.now
    doctor = api("doctor", chart)
    first = exported(doctor)
    with monkeypatch.context() as behind:
        behind.setattr(clock, "now", lambda: real() - 120_000)
        chart.add(observation("late"))
    assert "Observation" in {one["type"] for one in since(doctor, first)["output"]}


def test_a_clock_that_is_hours_behind_hides_neither_its_write_nor_the_one_before(monkeypatch):
    chart, real = admit(), clock.now
    doctor = api("doctor", chart)
    first = exported(doctor)["transactionTime"]
    chart.add(observation("before"))
    with monkeypatch.context() as behind:
        behind.setattr(clock, "now", lambda: real() - 3 * 3600_000)
        chart.add(observation("late"))
    second = exported(doctor, f"$export?_type=Observation&_since={quote(first)}")
    assert chart.keys_of(download(doctor, second)) == {"before", "late"}


def test_a_patient_export_brings_a_changed_organisation_that_only_an_old_record_cites():
    load(resource("Organization", "clinic", name="Hill Clinic"))
    doctor = api("doctor", admit())
    [clinic] = doctor.found("Organization?name=hill")
    visit = ward.encounter("visit", serviceProvider=ward.ref(f"Organization/{clinic['id']}"))
    doctor = api("doctor", admit(visit))
    first = moment()
    load(resource("Organization", "clinic", name="Valley Clinic"))
    found = download(doctor, exported(doctor, f"Patient/$export?_since={quote(first)}"))
    assert [one["name"] for one in found] == ["Valley Clinic"]


def test_notes_come_once_the_patient_has_chosen_to_trust_the_scanner():
    chart = admit(ward.note("n", "The ankle is swollen. Rest and ice for a week."))
    partner, patient = api("partner", chart), ward.user("patient", chart)
    scan(chart)
    moment()
    first = exported(partner)
    reviewing.trust_scanner(by=patient, patient=chart.id, trusted=True)
    assert "n" not in chart.keys_of(download(partner, first))
    assert "n" in chart.keys_of(download(partner, since(partner, first)))


def test_a_note_comes_once_the_withheld_visit_that_it_could_retell_has_a_later_date():
    chart = admit(ward.encounter("visit"), ward.note("n", "Cough.", date="2024-01-01T10:00:00Z"))
    partner = api("partner", chart)
    review(ward.user("doctor", chart), chart, "n")
    ward.consent(chart, "deny", partner.actor, encounters=(Named(f"Encounter/{chart['visit']}"),))
    moment()
    first = exported(partner)
    assert "n" not in chart.keys_of(download(partner, first))
    chart.add(ward.encounter("visit", period={"start": "2024-06-01", "end": "2024-06-01"}))
    assert "n" in chart.keys_of(partner.found("DocumentReference"))
    assert chart.keys_of(download(partner, since(partner, first))) == {"n"}


@pytest.mark.parametrize(("code", "expected"), [(ward.ASTHMA, {"visit"}), (HIV, set())])
def test_a_record_comes_again_if_what_it_cites_has_changed_and_can_be_seen(code, expected):
    diagnoses = [{"condition": ward.ref(f"Condition/{key}"), "rank": rank} for rank, key in enumerate("ab", 1)]
    chart = admit(condition("a"), condition("b", HIV), ward.encounter("visit", diagnosis=diagnoses))
    gate.write(ward.user("doctor", chart), [gate.CorrectLabels("Encounter", chart["visit"], [])])
    partner, first = api("partner", chart), moment()
    chart.add(condition("b", code, onsetDateTime="2020"))
    found = download(partner, exported(partner, f"$export?_type=Encounter&_since={quote(first)}"))
    assert chart.keys_of(found) == expected
