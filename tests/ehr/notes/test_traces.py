"""A restricted reader gets no trace of a cut passage, or of text that nobody has vouched for, by any route."""

import base64
import hashlib

import pytest

from ehr import gate
from ehr.gate.merges.linking import join
from ehr.gate.merges.merging import BY_AN_OFFICER, merge, unmerge
from ehr.gate.notes.confirming import ChartRetired
from ehr.metadata.submissions import Submission
from ehr.notes import reviewing
from ehr.workflows.duplicates import unlink
from policies import ledger
from tests.ehr.importers.hl7v2 import feeding
from tests.ehr.importers.hl7v2.messages import mdm
from tests.hospital import signed_in
from tests.notes import change_policy, file, pdf, review, scan, words_of
from tests.ward import (
    SSN,
    Chart,
    account_of,
    admit,
    as_text,
    attachment,
    consent,
    encounter,
    note,
    observation,
    read,
    record,
    ref,
    resource,
    seen,
    user,
)
from tests.wardkey.api.calling import FHIR, Api
from tests.wardkey.api.exporting import download, exported
from tests.wardkey.portal.pages import crawl

pytestmark = pytest.mark.usefixtures("db")

SECRET = "He goes to Lakeside on Mondays."  # which only a person would mark
TEXT = f"The ankle is swollen. {SECRET} Rest and ice."
CUT = "The ankle is swollen. Rest and ice."
NOTES = ["DocumentReference", "DiagnosticReport", "Binary"]


def digest(words):
    return {"size": len(words), "hash": base64.b64encode(hashlib.sha1(words.encode()).digest()).decode()}


def in_a_binary(key, words):
    named = {"url": f"Binary/{key}-file", "contentType": "text/plain"} | digest(words)
    return note(key, content=[{"attachment": named}]), resource("Binary", f"{key}-file", **attachment(words))


def restricted_doctor(chart):
    doctor = user("doctor", chart)
    consent(chart, "deny", doctor, categories=("ETH",))
    return doctor


def merged(retired, survivor):
    merge(user("privacy-officer"), retired.id, survivor.id, act=BY_AN_OFFICER, details={})


def texts_for(reader, patient):
    return sorted(words_of(one) for one in gate.read(reader, gate.Search(patient, ["DocumentReference"])).resources)


def all_that_the_api_gives(reader):
    caller = Api(reader)
    [patient] = caller.found("Patient")
    given = caller.found(f"Patient/{patient['id']}/$everything")
    for one in [one for one in given if one["resourceType"] in NOTES]:
        path = f"{one['resourceType']}/{one['id']}"
        rests = ("", "/_history", "/_history/1", "?_summary=text")
        given += [caller.get(path + rest, Accept=FHIR).body for rest in rests]
        if one["resourceType"] == "Binary":
            given.append(caller.client.get(f"/fhir/{path}", headers={"Accept": "text/plain"}).content.decode())
    given += caller.found(f"Encounter?patient={patient['id']}&_revinclude=DocumentReference:encounter", "include")
    assert not caller.found(f"DocumentReference?patient={patient['id']}&description:contains=Lakeside")
    return given


@pytest.mark.parametrize("is_merged", [False, True])
def test_no_interface_gives_a_cut_passage_or_the_size_or_hash_of_its_file(is_merged):
    visit = {"encounter": [ref("Encounter/visit")]}
    elsewhere = {"url": "https://example.org/copy"} | digest(TEXT)
    chart = admit(
        encounter("visit"),
        note("plain", TEXT, description=f"Ankle. {SECRET}", context=visit),
        note("html", content=[{"attachment": file(f"<p>Ankle.</p><p>{SECRET}</p>", "text/html")}]),
        note("pdf", content=[{"attachment": file(pdf(["Knee.", SECRET]), "application/pdf")}]),
        note("both", content=[{"attachment": attachment(TEXT)}, {"attachment": elsewhere}]),
        *in_a_binary("apart", TEXT),
        record("DiagnosticReport", "twin", presentedForm=[attachment(TEXT) | digest(TEXT)]),
    )
    review(user("doctor", chart), chart, "plain")  # by someone who missed it
    scan(chart.add(note("plain", f"{TEXT} Seen again.", description=f"Ankle. {SECRET}", context=visit)))
    for key in ("plain", "html", "pdf", "both", "apart"):
        review(user("doctor", chart), chart, key, ETH=SECRET)
    if is_merged:
        merged(chart, chart := admit())
    partner, doctor = user("partner", chart), restricted_doctor(chart)
    exporter = Api(partner)
    routes = [
        as_text(all_that_the_api_gives(partner)),
        as_text(all_that_the_api_gives(doctor)),
        as_text(download(exporter, exported(exporter))),
        "".join(crawl(signed_in(account_of(doctor).username), chart.id).values()),
    ]
    for given in routes:
        assert CUT in given
        assert not [trace for trace in ("Lakeside", digest(TEXT)["hash"], '"size"') if trace in given]


def test_the_hash_of_a_binary_is_no_way_to_guess_an_id_that_is_masked_in_it():
    words = f"SSN {SSN}."
    chart = admit(*in_a_binary("n", words))
    for role, kept in (("doctor", set()), ("patient", {"size", "hash"})):
        [content] = read(user(role, chart), chart, "DocumentReference", "n")["content"]
        assert content["attachment"].keys() & digest(words).keys() == kept


@pytest.mark.parametrize("reviewed", ["D1", "D2"])
def test_what_a_person_marks_in_an_hl7_document_is_cut_from_the_one_that_replaces_it_and_the_other_way(reviewed):
    change_policy(notes="scanned")
    feed = feeding.Interface()
    feed.send(mdm("T02", 7, TEXT))
    chart = Chart(feeding.chart_of(), "")
    rewrapped = mdm("T10", 8, TEXT.replace("to Lakeside", "to\nLakeside").replace("ankle", "knee"), "D2", _13="D1")
    for step in ("review", "replace") if reviewed == "D1" else ("replace", "review"):
        if step == "replace":
            feed.send(rewrapped)
        scan(chart)
        if step == "review":
            chart.ids = {one["masterIdentifier"]["value"]: one["id"] for one in feeding.stored("DocumentReference")}
            words = SECRET if reviewed == "D1" else SECRET.replace("to Lakeside", "to\nLakeside")
            review(user("doctor", chart), chart, reviewed, ETH=words)
    assert texts_for(user("partner", chart), chart.id) == [CUT, CUT.replace("ankle", "knee")]


@pytest.mark.parametrize("by", ["correcting", "saving"])
def test_labels_from_someone_who_was_not_shown_a_comment_or_a_report_do_not_uncover_it(by):
    report = record("DiagnosticReport", "r", result=[ref("Observation/o")], presentedForm=[attachment(TEXT)])
    chart = admit(observation("o", note=[{"text": SECRET}]), report)
    restricted, partner = restricted_doctor(chart), user("partner", chart)
    for name, key in [("Observation", "o"), ("DiagnosticReport", "r")] * 2:
        copy = read(restricted, chart, name, key)
        edited = copy | {"issued": f"2024-01-0{copy['meta']['versionId']}T00:00:00Z"}
        saved = gate.ChartChanges(chart.id, [Submission(edited, "", record=copy["id"], labels=frozenset())])
        gate.write(restricted, [saved if by == "saving" else gate.CorrectLabels(name, copy["id"], [])])
    for reader in (restricted, partner):
        assert "Lakeside" not in as_text(gate.read(reader, gate.Search(chart.id)).resources)
    gate.write(user("doctor", chart), [gate.CorrectLabels("Observation", chart["o"], [])])
    assert read(partner, chart, "Observation", "o")["note"] == [{"text": SECRET}]


@pytest.mark.parametrize("choices", [(False, None), (False, True), (True, False), (None, False)])
def test_a_refusal_of_the_scanners_word_in_either_chart_holds_after_a_merge(choices):
    change_policy(notes="scanned")
    retired, survivor = charts = admit(note("a", TEXT)), admit(note("b", TEXT))
    for chart, trusted in zip(charts, choices, strict=True):
        scan(chart)
        if trusted is not None:
            reviewing.trust_scanner(by=user("patient", chart), patient=chart.id, trusted=trusted)
    partner = user("partner", survivor)
    seen(partner, survivor, NOTES)  # which stores a view
    merged(retired, survivor)
    assert texts_for(partner, survivor.id) == []
    reviewing.trust_scanner(by=user("patient", survivor), patient=survivor.id, trusted=True)
    assert len(texts_for(partner, survivor.id)) == 2


def test_a_merged_away_chart_takes_no_choice_that_would_hold_for_none_of_its_notes():
    retired = admit(note("n"))
    patient = user("patient", retired)
    merged(retired, admit())
    with pytest.raises(ChartRetired):
        reviewing.trust_scanner(by=patient, patient=retired.id, trusted=False)
    unmerge(user("privacy-officer"), retired.id, details={})
    reviewing.trust_scanner(by=patient, patient=retired.id, trusted=False)


@pytest.mark.parametrize("refused_first", [True, False])
def test_a_refusal_of_the_scanner_holds_in_a_linked_chart_until_the_two_are_parted(refused_first):
    change_policy(notes="scanned")
    own, other = admit(), admit(note("n", TEXT))
    scan(other)
    patient, partner, officer = user("patient", own), user("partner", other), user("privacy-officer")

    def refuse():
        reviewing.trust_scanner(by=patient, patient=own.id, trusted=False)

    def link():
        with ledger.transaction(officer, own.id, other.id) as chains:
            join(chains, own.id, other.id, {})

    for step in (refuse, link) if refused_first else (link, refuse):
        assert texts_for(partner, other.id) == [TEXT]
        step()
    assert texts_for(partner, other.id) == []
    unlink(by=officer, patient=own.id, reason="Two people")
    assert texts_for(partner, other.id) == [TEXT]
