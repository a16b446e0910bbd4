import pytest

from ehr import gate
from ehr.gate import writing
from ehr.importers import importer
from ehr.importers.importer import import_records
from ehr.oversight.erasure.requests import ask_erasure, erase
from policies import ledger
from policies.actors import operator
from tests.ehr.importers.importing import bundle, load, new_source, reasons, records_of
from tests.ward import events, observation, patient, ref, resource, user

pytestmark = pytest.mark.django_db
UUID = "3d195286-ce77-f5b3-b64f-3eacfb9c273e"


def unnamed(*inputs):
    return import_records(operator(), inputs)


@pytest.mark.parametrize("wrap", [lambda one: one, bundle], ids=["alone", "in a bundle"])
@pytest.mark.parametrize(
    "reference", ["Patient/1", "http://lab.example/fhir/Patient/1", "Patient?_id=1", "Patient?identifier=MRN-1"]
)
def test_with_no_source_named_a_plain_id_does_not_reach_a_chart_of_an_earlier_import(wrap, reference):
    [chart] = unnamed(patient("1")).patients
    result = wrap(observation("o", subject=ref(reference)))
    [reason] = reasons(unnamed(result))
    assert "name the source" in reason and not records_of(chart, "Observation")
    assert list(load(result, source="default").patients) == [chart]


def test_with_no_source_named_a_record_is_stored_if_its_patient_is_beyond_doubt():
    unnamed(patient("1"), patient(UUID, "Tam", "Reyes"))
    cited = [f"Patient/{UUID}", f"urn:uuid:{UUID}", "Patient?identifier=urn:mrn|MRN-1"]
    assert unnamed(*(observation(f"o{n}", subject=ref(one)) for n, one in enumerate(cited))).outcomes == {"created": 3}
    before_its_patient = bundle(patient("2", "Ira", "Voss"), observation("o", subject=ref("Patient/1")))
    assert reasons(unnamed(before_its_patient, bundle(patient("1")))) == []


def test_a_patient_who_is_rejected_vouches_for_no_record():
    [chart] = unnamed(patient("1")).patients
    report = unnamed(patient("1", birthDate="01/02/1980"), observation("o", subject=ref("Patient/1")))
    assert (len(report.rejected), records_of(chart, "Observation")) == (2, [])


@pytest.mark.parametrize(
    ("module", "step"),
    [(gate, "write"), (writing, "Edit"), (writing.staging, "staged")],
    ids=["routed", "admitted", "worked out"],
)
@pytest.mark.parametrize("with_patient", [True, False])
def test_an_erasure_during_an_import_rejects_that_patients_records_and_no_others(
    monkeypatch, module, step, with_patient
):
    source = new_source()
    [chart] = load(patient(), source=source).patients
    erase_before(monkeypatch, module, step, chart)
    theirs = [*[patient(gender="other")] * with_patient, observation("o")]
    report = (
        load(*theirs, patient("q", "Tam", "Reyes"), source=source) if with_patient else load(*theirs, source=source)
    )
    assert ["has been erased" in reason for reason in reasons(report)] == [True] * len(theirs)
    assert list(report.patients.values()) == ["q"] * with_patient


def test_an_erasure_while_charts_are_linked_to_the_directory_does_not_end_the_import(monkeypatch):
    source = new_source()
    [chart] = load(patient(), observation("o", performer=[ref("Practitioner/ada")]), source=source).patients
    erase_before(monkeypatch, importer.gate, "ResolveAgain", chart)
    assert load(resource("Practitioner", "ada"), source=source).outcomes == {"created": 1}
    assert not ledger.unlocked(operator(), chart)[chart].exists


def erase_before(monkeypatch, module, step, chart):
    real, officer = getattr(module, step), user("privacy-officer")
    ask_erasure(by=user("patient", chart), patient=chart)

    def once(*arguments, **options):
        monkeypatch.setattr(module, step, real)
        erase(by=officer, patient=chart)
        return real(*arguments, **options)

    monkeypatch.setattr(module, step, once)


def test_with_no_source_named_a_bare_patient_does_not_take_over_a_chart():
    [chart] = unnamed(patient("2")).patients
    report = unnamed(resource("Patient", "2"), observation("o", subject=ref("Patient/2")))
    assert "shares no name" in reasons(report)[0] and len(report.rejected) == 2
    assert [one["resourceType"] for one in records_of(chart) if "name" in one] == ["Patient"]


def test_two_servers_records_with_one_id_are_not_taken_for_versions_of_one():
    both = bundle(patient(), observation("1"), observation("1", 99))
    for entry, server in zip(both["entry"][1:], ("lab", "ward"), strict=True):
        entry["fullUrl"] = f"http://{server}.example/Observation/1"
    assert "under its own source" in reasons(load(both))[0]


def test_a_rejection_that_shows_a_patient_to_be_here_is_in_their_log():
    [chart] = unnamed(patient("1")).patients
    unnamed(observation("o", subject=ref("Patient?identifier=urn:mrn|MRN-1"), effectiveDateTime="never"))
    assert (events(chart)[-1].act, events(chart)[-1].outcome) == ("write", "deny")
