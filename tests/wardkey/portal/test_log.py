import json
import re
from collections import Counter

import pytest

from audit import highwater, sequencer, signing, tallies
from audit.models import Event, Witness
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Signer, Use
from ehr import gate
from policies import clock
from tests.wardkey.verifier.logs import check, messages

NAMES = re.compile("Márquez|Osei")


@pytest.fixture
def patient(hospital):
    patient = hospital.patients["showcase"]
    gate.read(hospital.actor("doctor"), gate.Search(patient, ["Condition"]))
    with pytest.raises(gate.Refused):
        gate.read(hospital.actor("stranger"), gate.Search(patient))
    sequencer.sequence()
    return patient


def saved(response):
    assert response.streaming and "attachment" in response["Content-Disposition"]
    return b"".join(response.streaming_content)


def test_the_signed_report_verifies_and_agrees_with_a_count_of_the_export(patient, client_of):
    verifier = client_of("verifier")
    tallies.advance()
    report, lines = saved(verifier.post("/log/report/")), saved(verifier.post("/log/export/")).splitlines(True)
    assert (checked := check(lines)).ok, messages(checked)
    statement = check([report]).statement
    assert statement["kind"] == "log-report" and "No witness has cosigned" in statement["body"]
    size = int(re.search(rf"\n{signing.signer().key.name}\n(\d+)\n", statement["body"])[1])
    counted = Counter((event["role"], event["outcome"]) for event in map(json.loads, lines[1 : size + 1]))
    assert f"Events: {size}\n" in statement["body"]
    for role, _ in counted:
        assert f"  {role}: {counted[role, 'permit']} permitted, {counted[role, 'deny']} refused\n" in statement["body"]
    assert not check([report.replace(b"1 refused", b"0 refused")]).ok


def test_a_witness_counts_for_what_it_has_signed_and_not_for_what_it_claims(patient, client_of, monkeypatch):
    verifier, witness, checkpoint = client_of("verifier"), Signer("w", Use.WITNESS, bytes(32)), sequencer.sequence()
    Witness.objects.create(name="w", key=str(witness.key), size=10**6, trouble="it gave no answer")
    assert "Not proved: that the log was never rewritten" in verifier.get("/log/").text
    Witness.objects.update(cosigned=str(checkpoint.with_signatures(witness.cosign(checkpoint.note, 2**60))))
    sequencer.sequence()
    page = verifier.get("/log/").text
    assert "Not proved: that the log" not in page
    assert "rewritten without a trace: 1 now" in page and "It gave no answer" in page
    monkeypatch.setattr(sequencer, "sequence_and_witness", sequencer.sequence)  # this witness has no address to ask
    assert f"what follows the first {checkpoint.size} events".encode() in saved(verifier.post("/log/report/"))


def test_a_sequencer_that_has_stopped_is_pointed_out(patient, client_of, monkeypatch):
    verifier = client_of("verifier")
    assert "not being sequenced" not in verifier.get("/log/").text
    later = clock.now() + 120_000
    monkeypatch.setattr(clock, "now", lambda: later)
    assert "not being sequenced" in verifier.get("/log/").text


@pytest.mark.parametrize("url", ["/log/export/", "/log/report/", "/log/checkpoint/"])
def test_a_database_that_is_behind_its_key_gives_the_reason_and_no_file(patient, client_of, monkeypatch, url):
    verifier = client_of("verifier")
    monkeypatch.setattr(highwater, "read", lambda: Checkpoint.sign(signing.signer(), 10**6, bytes(32)))
    response = verifier.post(url)
    assert response.status_code == 503 and "does not hold the log that was last signed" in response.text


def test_the_officer_is_shown_names_where_the_verifier_is_shown_ids(patient, hospital, client_of):
    event = Event.objects.get(chain=patient, actor=hospital.accounts["doctor"]).id
    for url in ("/log/events/?role=doctor", f"/log/events/?patient={patient.upper()}", f"/log/events/{event}/"):
        assert set(NAMES.findall(client_of("privacy-officer").get(url).text)) == {"Márquez", "Osei"}
        page = client_of("verifier").get(url).text
        assert patient in page and not NAMES.search(page)


def test_an_admin_is_shown_what_was_done_to_whom(hospital, client_of):
    admin = client_of("admin")
    rows = admin.get("/log/events/").context["rows"]
    assert {row["line"].act for row in rows} <= {"found", "administer"}
    assert any("Amara Osei is an active doctor" in admin.get(f"/log/events/{row['line'].id}/").text for row in rows)


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("/log/?first=3/4/2025", "Write the month as a word"),
        ("/log/?first=2025-05-02&last=2025-05-01", "before the first day"),
        ("/log/?first=1800-01-01&last=2199-12-31", "days, by outcome"),
        ("/log/?first=2001-01-01&last=2001-01-01", "No sequenced event"),
        ("/log/events/?patient=Elena", "not a name"),
        ("/log/events/?account=0123456789abcdef-7", "No event matches"),
        ("/log/events/?role=%00", "There is a problem"),
        ("/log/events/?purpose=GONE&before=999999999", "No event matches"),
    ],
)
def test_odd_input_gets_an_answer_that_says_what_is_wrong(patient, client_of, url, says):
    page = client_of("verifier").get(url).text
    assert says in page and ("not a name" in page) == (says == "not a name")
