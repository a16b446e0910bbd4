"""The outside charts, imported once and read through the gate."""

import re
from collections import Counter
from contextlib import suppress
from operator import itemgetter

import pytest
from django.db.transaction import atomic, set_rollback

from ehr import gate
from ehr.fhir.duplicates import facets
from ehr.fhir.elements import elements, text
from ehr.fhir.types import kind_of
from ehr.metadata.labels import CATEGORIES
from policies.models import Organisation, Relationship
from tests import ward
from tests.corpus import FHIR, needs_corpus
from tests.ehr.importers.importing import charts, load, new_source, reasons, records_of
from tests.ehr.metadata.labels.test_corpus import CLINICAL, listed, listed_in
from tests.ward import as_text, user
from tests.wardkey.api import exporting
from tests.wardkey.api.calling import api
from tests.wardkey.api.calling import resources as api_resources

pytestmark = [needs_corpus, pytest.mark.django_db]

BUNDLES, TABLES, BULK, HL7 = "synthea-bundles-2024", "synthea-csv-2024", "bulk-ndjson-smart-10", "hl7-r4-examples"
SYNTHEA = {BUNDLES: 10, TABLES: 11, BULK: 13, "synthea-bundles-2021-hiv": 5, "synthea-csv-2020": 2}
SYNTHEA |= {"bulk-ndjson-pathling": 9}
BILLS = {"Claim", "ExplanationOfBenefit"}


@pytest.fixture(scope="module")
def reports(django_db_setup, django_db_blocker):
    """Each folder as a source of its own, in a transaction that outlasts those of the tests."""
    outer = atomic()
    outer._from_testcase = True  # as Django's TestCase does, so that the gate's durable transactions may nest in it
    with django_db_blocker.unblock(), outer:
        yield {folder: load(FHIR / folder, source=folder) for folder in [*SYNTHEA, HL7]}
        set_rollback(True)


@pytest.fixture(scope="module")
def whole(reports):
    """Each chart, as its patient sees it."""
    return {patient: records_of(patient) for report in reports.values() for patient in report.patients}


def got(actor, patient):
    """All that the gate gives the actor of this chart, earlier versions included."""
    try:
        release = gate.read(actor, gate.Search(patient))
    except gate.Refused:
        return []
    assert release.total == len(release.resources)
    resources = list(release.resources)
    for one in release.resources:
        for version in range(1, int(one["meta"]["versionId"])):
            with suppress(gate.Refused):
                resources += gate.read(actor, gate.Record(one["resourceType"], one["id"], version)).resources
    return resources


def insurers(tie):
    """(an insurer's user, a patient) for each such tie."""
    users = {f"org:{one.id}": user("insurer", org=one.name) for one in Organisation.objects.filter(kind="insurer")}
    return [(users[one.holder], one.patient) for one in Relationship.objects.filter(tie=tie)]


def national_ids(patient):
    return {
        one["value"]
        for one in elements(patient, "identifier")
        if text(one, "type.coding.code") in ("SS", "DL", "PPN") or text(one, "system") == ward.SSN_SYSTEM
        if "value" in one
    }


@pytest.mark.parametrize("folder", SYNTHEA)
def test_no_synthea_record_is_refused(reports, folder):
    assert (reports[folder].rejected, len(reports[folder].patients)) == ([], SYNTHEA[folder])


def test_each_hl7_example_is_stored_or_refused_for_a_cause_in_the_file(reports):
    causes = "patient is unknown|only described|not one patient|AuditEvent is not stored|has no type, so its limits"
    assert [reason for reason in reasons(reports[HL7]) if not re.search(causes, reason)] == []
    assert reports[HL7].outcomes["created"] > 20 * len(reports[HL7].rejected)


@pytest.mark.parametrize("folder", [BUNDLES, "bulk-ndjson-pathling", "synthea-csv-2020", HL7])
def test_importing_again_changes_nothing(reports, folder):
    again = load(FHIR / folder, source=folder)
    assert again.outcomes == {"unchanged": reports[folder].outcomes.total()}
    assert (again.patients.keys(), again.rejected) == (reports[folder].patients.keys(), reports[folder].rejected)


def test_bundles_that_come_before_their_practitioners_give_the_same_charts(reports):
    source, paths = new_source(), sorted((FHIR / BUNDLES).iterdir())
    assert "practitioner" in paths[-1].name
    later = charts(*(load(path, source=source) for path in paths[:3] + paths[-2:]))
    assert later == charts(reports[BUNDLES], only=later) != {}


def test_bulk_files_that_come_a_few_at_a_time_and_backwards_give_the_same_charts(reports):
    source, paths = new_source(), sorted((FHIR / BULK).glob("[A-Z]*"), reverse=True)
    paths.sort(key=lambda path: (not path.name.startswith("Patient"), path.name.startswith(("Pra", "Org", "Loc"))))
    runs = [load(*paths[start : start + 5], source=source) for start in range(0, len(paths), 5)]
    assert charts(*runs) == charts(reports[BULK])


def test_csv_and_bundles_double_nothing_whichever_comes_first(reports, whole):
    def clinical(resources):
        return [one for one in resources if one["resourceType"] in CLINICAL | BILLS]

    assert load(FHIR / TABLES, source=BUNDLES).rejected == load(FHIR / BUNDLES, source=TABLES).rejected == []
    other_way = {key: id_ for id_, key in reports[TABLES].patients.items()}
    for patient, key in reports[BUNDLES].patients.items():
        native, merged = clinical(whole[patient]), clinical(records_of(patient))
        ids, stated = {one["id"] for one in native}, {facet for one in native for facet in facets(one)}
        added = [one for one in merged if one["id"] not in ids]
        assert len(merged) - len(added) == len(native)
        assert not any(stated.issuperset(facets(one)) for one in added)
        assert {one["resourceType"] for one in added} <= {"Observation"}
        assert {text(one, "code.coding.code") for one in added} <= {"QALY", "DALY", "QOLS"}
        assert Counter(map(itemgetter("resourceType"), clinical(records_of(other_way[key])))) == Counter(
            map(itemgetter("resourceType"), merged)
        )


def test_nothing_that_a_doctor_gets_holds_a_national_id_or_a_charge(whole):
    doctor, secrets = user("doctor", *whole), 0
    for patient, everything in whole.items():
        resources = got(doctor, patient)
        assert {one["id"] for one in everything if one["resourceType"] in CLINICAL} <= {one["id"] for one in resources}
        shown, ids = as_text(resources), national_ids(everything[0])
        assert not any(spelling in shown for id_ in ids for spelling in (id_, id_.replace("-", "")))
        assert not re.search(r'"currency"|"USD"|Money"|"resourceType":"(Claim|ExplanationOfBenefit)', shown)
        secrets += len(ids)
    assert secrets > 100


def test_an_insurer_sees_the_ssn_and_charges_of_its_members_and_no_note_or_result(whole):
    members, with_ssn, with_charges = insurers("member"), 0, 0
    for insurer, patient in members:
        resources = got(insurer, patient)
        assert {one["resourceType"] for one in resources} <= BILLS | {"Patient", "Coverage", "ClaimResponse"}
        shown = as_text(resources)
        assert not re.search(r'"(data|note|valueQuantity|presentedForm|div)":', shown)
        ssns = {one["value"] for one in whole[patient][0].get("identifier", ()) if one.get("system") == ward.SSN_SYSTEM}
        assert national_ids(resources[0]) == ssns
        with_ssn, with_charges = with_ssn + bool(ssns), with_charges + ('"currency"' in shown)
    assert min(with_ssn, with_charges) >= 20
    former = set(insurers("payer"))
    current = {(ward.account_of(actor).organisation_id, patient) for actor, patient in members}
    for insurer, patient in former:
        if (ward.account_of(insurer).organisation_id, patient) not in current:
            assert {one["resourceType"] for one in got(insurer, patient)} <= BILLS | {"ClaimResponse"}


def traces(resources):
    """The categories whose listed codes or displays these resources hold, allergies aside."""
    shown = as_text([one for one in resources if one["resourceType"] != "AllergyIntolerance"]).lower()
    strings = set(shown.split('"'))
    words = "\n".join(string for string in strings if " " in string or len(string) < 30)
    return {
        category
        for code, (category, display) in listed().items()
        if category and (code.lower() in strings or display.lower() in words)
    }


@pytest.fixture(scope="module")
def telling(whole):
    """The patients whose charts hold traces, and of which categories."""
    return {patient: found for patient, resources in whole.items() if (found := traces(resources))}


@pytest.mark.parametrize("category", CATEGORIES)
def test_one_denied_category_leaves_no_trace_for_a_doctor_or_an_insurer(telling, category):
    patients = [patient for patient, found in telling.items() if category in found]
    assert len(patients) >= 2
    for patient in patients:
        # The other categories are opened, so that none of them can be what hides a record.
        ward.consent(patient, "permit", categories=CATEGORIES)
        ward.consent(patient, "deny", categories=(category,))
    doctor = user("doctor", *patients)
    readers = [(doctor, patient) for patient in patients] + [one for one in insurers("payer") if one[1] in patients]
    left = {found for actor, patient in readers for found in traces(got(actor, patient))}
    assert category not in left
    assert left


def test_without_consent_no_category_leaves_a_trace_for_a_proxy_or_an_insurer(telling):
    proxy = user("proxy", *telling)
    for actor, patient in [(proxy, patient) for patient in telling] + insurers("payer"):
        assert traces(got(actor, patient)) == set()


def test_no_filter_or_choice_of_elements_brings_a_trace_into_a_partners_export(telling):
    codes = ",".join(code for code, (category, _) in listed().items() if category)
    types = ("Condition", "MedicationRequest", "Observation", "Procedure")
    filtered = {"_type": ",".join(types), "_typeFilter": ",".join(f"{name}?code={codes}" for name in types)}
    cut = {"_type": ",".join([*types, "Encounter"]), "_elements": "code,medication,reasonCode,type,value"}

    def export(caller, asked):
        parameters = [{"name": name, "valueString": value} for name, value in asked.items()]
        body = {"resourceType": "Parameters", "parameter": parameters}
        return exporting.download(caller, exporting.exported(caller, "Patient/$export", body))

    partner, doctor = api("partner", *telling), api("doctor", *telling)
    assert (export(partner, filtered), traces(export(doctor, filtered))) == ([], set(CATEGORIES))
    assert traces(found := export(partner, cut)) == set()
    assert len(found) > 1000


def test_no_operation_or_subset_gives_a_partner_a_trace_of_any_category(telling):
    paths = (
        *("Patient/{}/$summary", "Observation/$lastn?patient={}&code:missing=false&max=2&_count=1000"),
        *("DocumentReference/$docref?patient={}&start=1900", "Condition?patient={}&_elements=code"),
        "MedicationRequest?patient={}&_summary=true",
    )
    patients = sorted(telling, key=lambda one: len(telling[one]))[-8:]

    def left(reader, path):
        found = (one for patient in patients for one in api_resources(reader.get(path.format(patient)).body))
        # An allergy is never withheld from a clinician, and a summary's narrative tells of it too.
        return traces([one | {"section": _without_allergies(one)} for one in found])

    partner, doctor = api("partner", *patients), api("doctor", *patients)
    assert [left(partner, path) for path in paths] == [set()] * len(paths)
    assert left(doctor, paths[0]) and left(doctor, paths[1]) and left(doctor, paths[3])


def _without_allergies(composition):
    return [one for one in elements(composition, "section") if text(one, "code.coding.code") != "48765-2"]


def unrelated(resources):
    """Coded clinical records that have no listed code, and are in no encounter that has one."""
    visits = (one for one in resources if one["resourceType"] == "Encounter")
    held = {f"Encounter/{one['id']}" for one in visits if listed_in(one) - {None}}
    return [
        one
        for one in resources
        if one["resourceType"] in CLINICAL and text(one, "encounter.reference") not in held and not listed_in(one)
    ]


def test_a_partner_gets_no_trace_of_any_category_and_nine_in_ten_unrelated_records(reports, whole):
    partner = user("partner", *whole)
    for folder, report in reports.items():
        kinds, visible = Counter(), 0
        for patient in report.patients:
            resources = got(partner, patient)
            assert traces(resources) == set()
            wanted = unrelated(whole[patient])
            kinds.update("note" if kind_of(one) == "note" else "coded" for one in wanted)
            visible += len({one["id"] for one in wanted} & {one["id"] for one in resources})
        print(f"{folder}: {visible} visible of {kinds['coded']} unrelated records, besides {kinds['note']} notes")
        assert visible >= 0.9 * kinds["coded"] > 0
