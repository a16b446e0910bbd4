"""An entry that the rest of the chart shows to be untrue is refused, with its cause, and nothing is stored."""

import json
from dataclasses import replace
from datetime import date, timedelta

import pytest
from django.utils.timezone import localdate

from ehr import gate
from ehr.importers.importer import import_records
from ehr.workflows import charting, reception, saving
from ehr.workflows.entries.clinical import Allergy, Diagnosis, Result
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.saving import CareError
from policies.actors import operator
from tests import desks, ward

NONE_KNOWN = Allergy(substance="No known allergy")


def stored(at, name):
    return gate.read(at.doctor, gate.Search(at.patient, [name])).resources


def record(at, entry):
    return charting.record(by=at.doctor, patient=at.patient, entry=entry)


@pytest.mark.parametrize(
    ("entry", "field", "cause"),
    [
        (Result(test="Sodium", value="140", day=date(1980, 2, 28)), "day", "before the patient was born"),
        (Diagnosis(diagnosis="Asthma", onset="1979"), "onset", "before the patient was born"),
        (Diagnosis(diagnosis="Asthma", onset="1980-01"), "onset", "before the patient was born"),
        (Diagnosis(diagnosis="Asthma", onset="2024-06"), "onset", "after the patient died"),
        (Diagnosis(diagnosis="Asthma", onset="2199"), "onset", "in the future"),
    ],
)
def test_a_date_outside_the_patients_life_is_refused(db, entry, field, cause):
    chart = ward.admit(deceasedDateTime="2024-05-01T10:00:00Z")
    doctor = ward.user("doctor", chart)
    with pytest.raises(CareError, match=cause) as refused:
        charting.record(by=doctor, patient=chart.id, entry=entry)
    assert (refused.value.field, ward.seen(doctor, chart, [entry.TYPE])) == (field, set())


def test_the_year_of_birth_is_an_onset_and_a_correction_is_checked_too(at):
    entry = Diagnosis(diagnosis="Asthma", onset="1980")
    id_ = record(at, entry)
    with pytest.raises(CareError, match="before the patient was born"):
        saving.correct(by=at.doctor, record=id_, after=1, entry=replace(entry, onset="1908"))
    assert [one["onsetDateTime"] for one in stored(at, "Condition")] == ["1980"]


def test_an_imported_date_before_birth_does_not_block_another_correction(db):
    at = desks.staffed(ward.condition("c", onsetDateTime="1975", abatementDateTime="1999-01-01"))
    [old] = stored(at, "Condition")
    with pytest.raises(CareError, match="on which it ended"):
        saving.correct(by=at.doctor, record=old["id"], after=1, entry=replace(Diagnosis.of(old), onset="2001"))
    saving.correct(by=at.doctor, record=old["id"], after=1, entry=replace(Diagnosis.of(old), state="resolved"))


@pytest.mark.parametrize(("born", "cause"), [(date(1867, 3, 1), "over 130 years"), (date(2025, 1, 1), "died")])
def test_a_birth_date_fits_a_life(born, cause):
    with pytest.raises(CareError, match=cause):
        Demographics(given="A", family="B", born=born, sex="other").into({"deceasedDateTime": "2024"})


def test_no_known_allergy_waits_until_the_real_one_is_resolved(at):
    latex = Allergy(substance="Latex")
    id_ = record(at, latex)
    for entry in (NONE_KNOWN, Allergy(substance="NKDA")):
        with pytest.raises(CareError, match="recorded allergy: Latex"):
            record(at, entry)
    saving.correct(by=at.doctor, record=id_, after=1, entry=replace(latex, state="resolved"))
    record(at, NONE_KNOWN)
    assert len(stored(at, "AllergyIntolerance")) == 2


@pytest.mark.parametrize("flag", [{"coding": [{"code": "166717003"}, {"code": "HH"}]}, {"text": "Panic value"}])
def test_a_flag_outlives_a_corrected_value_only_on_its_authors_word(db, flag):
    limits = [{"high": {"value": 90, "unit": "kg"}}]
    at = desks.staffed(ward.observation("w", 270, interpretation=[flag], referenceRange=limits))
    [old] = stored(at, "Observation")
    entry, correct = Result.of(old), {"by": at.doctor, "record": old["id"]}
    with pytest.raises(CareError, match="was said of the earlier result"):
        saving.correct(**correct, after=1, entry=replace(entry, value="72"))
    saving.correct(**correct, after=1, entry=replace(entry, value="272", flag_holds=True))
    assert stored(at, "Observation")[0]["interpretation"] == [flag]
    saving.correct(**correct, after=2, entry=replace(entry, value="72", flag=""))
    [new] = stored(at, "Observation")
    assert (new.get("interpretation"), new["referenceRange"]) == (None, limits)


def test_nothing_was_disclosed_of_a_child_before_its_birth(db, client):
    chart = ward.admit(birthDate=str(born := localdate()))
    client.force_login(ward.account_of(ward.user("privacy-officer")))
    entry = {"day": born - timedelta(1), "recipient": "Court", "description": "Visits", "purpose": "Subpoena"}
    assert "before the patient was born" in client.post(f"/patients/{chart.id}/reports/disclosures/new/", entry).text


def cover(at, number, start, end=None, **more):
    insurer = ward.account_of(at.insurer).organisation_id
    terms = {"insurer": insurer, "member_number": number, "start": start, "end": end}
    return reception.record_coverage(by=at.reception, patient=at.patient, **terms, **more)


def test_cover_is_not_doubled_nor_older_than_the_patient(db):
    at = desks.staffed(covered=False)
    first = cover(at, "M-1", date(2020, 1, 1), date(2020, 12, 31))
    for number, start, more, cause in (
        ("m 1", date(2020, 12, 31), {"second_policy": True}, "recorded already"),
        ("M-2", date(2019, 1, 1), {}, "second policy"),
        ("M-1", date(1979, 1, 1), {"end": date(1990, 1, 1)}, "before the patient was born"),
    ):
        with pytest.raises(CareError, match=cause):
            cover(at, number, start, **more)
    renewal = cover(at, "M-1", date(2021, 1, 1))
    cover(at, "M-2", date(2019, 1, 1), second_policy=True)
    with pytest.raises(CareError, match="recorded already"):
        reception.end_coverage(by=at.reception, coverage=first, after=1, end=date(2021, 1, 1))
    reception.cancel_coverage(by=at.reception, coverage=renewal, after=1)
    reception.end_coverage(by=at.reception, coverage=first, after=1, end=date(2021, 1, 1))


def test_imported_cover_that_only_points_to_its_insurer_is_not_doubled(db, tmp_path):
    payer = ward.resource("Organization", "payer", name=ward.INSURER)
    imported = ward.coverage("c", payor=[ward.ref("Organization/payer")], subscriberId="M-1")
    (tmp_path / "cover.ndjson").write_text("\n".join(map(json.dumps, (payer, ward.patient(), imported))))
    [patient] = import_records(operator(), [tmp_path / "cover.ndjson"]).patients
    at = replace(desks.staffed(covered=False), patient=patient)
    with pytest.raises(CareError, match="recorded already"):
        cover(at, "M-1", date(2024, 1, 1))
