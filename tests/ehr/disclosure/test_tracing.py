"""A copy names its recipient after what people do to files, and nothing else names anybody."""

import base64
import csv
import io
import json
import random
import uuid
from urllib.parse import quote

import pytest

from ehr import gate
from ehr.disclosure import copies
from ehr.disclosure.tracing import trace, trace_own
from ehr.fhir.codec import encode
from ehr.marks import Disclosure
from ehr.oversight.erasure.requests import ask_erasure, erase
from policies import clock
from policies.accounts.users import change_account
from policies.actors import operator
from tests.corpus import FHIR, needs_corpus
from tests.ehr.importers.importing import load
from tests.marks import REFERENCE
from tests.ward import account_of, admit, condition, events, observation, user
from tests.wardkey.api.calling import api, resources

pytestmark = pytest.mark.django_db


def traced(text):
    return trace(by=operator(), copy=io.BytesIO(text if type(text) is bytes else text.encode()))


def named(text):
    return {match.recipient for match in traced(text)}


def copy_for(caller, patient):
    return resources(json.loads(caller.get(f"Patient/{patient}/$everything?_count=300").content))


def as_csv(copy):
    """As an analyst would flatten it: no `meta`, and so no disclosure reference."""
    out = io.StringIO()
    rows = ([one["id"].upper(), one["resourceType"], one.get("code", {}).get("text")] for one in copy)
    csv.writer(out, delimiter=";").writerows(rows)
    return out.getvalue()


def synthea():
    return list(load(FHIR / "synthea-bundles-2024").patients)


def made_here():
    return [admit(*(observation(f"o{number}", number) for number in range(20))).id for _ in range(2)]


@pytest.mark.parametrize("patients", [made_here, pytest.param(synthea, marks=needs_corpus)])
def test_each_of_twenty_recipients_is_named_after_its_copy_is_reworked(patients):
    chance, ids, given = random.Random(6), patients(), {}
    for number in range(20):
        patient, name = ids[number % len(ids)], f"Clinic {number}"
        given[name] = copy_for(api("partner", patient, org=name), patient)
    for name, copy in given.items():
        assert named(json.dumps(copy, indent=1, sort_keys=True)) == {name}
        assert named("\n".join(sorted(map(json.dumps, copy)))) == {name}
        assert named(as_csv(copy)) == {name}
        assert named(as_csv(chance.sample(copy, len(copy) // 10))) == {name}
        three = {name, *chance.sample(sorted(given.keys() - {name}), 2)}
        mixed = [one for other in three for one in chance.sample(given[other], len(given[other]) // 3)]
        assert named(json.dumps(chance.sample(mixed, len(mixed)))) == three


def test_a_thousand_unmarked_or_made_up_files_name_nobody():
    chance, chart = random.Random(6), admit(condition("asthma"), observation("weight"))
    partner = api("partner", chart)
    unmarked = encode(gate.read(partner.actor, gate.Search(chart.id)).resources).decode()
    real = copy_for(partner, chart.id)[1]
    [reference] = REFERENCE.findall(str(real))

    def word(length):
        return base64.b32encode(chance.randbytes(40)).decode()[:length]

    def altered(mark, first):
        at = chance.choice([at for at in range(first, len(mark) - 1) if mark[at] != "-"])
        return mark[:at] + chance.choice([one for one in "234567" if one != mark[at]]) + mark[at + 1 :]

    makers = [
        lambda: unmarked.replace(chart.id, chance.choice([chart.id, chance.randbytes(8).hex()])),
        lambda: json.dumps([{"id": word(64).lower(), "subject": f"Patient/{word(52).lower()}"} for _ in range(5)]),
        lambda: f"WK1{word(52)} wkt1-{chance.randbytes(8).hex()}-7-{chance.randbytes(12).hex()}",
        lambda: f"{altered(real['id'], 0)} {altered(reference, 3)}",
        lambda: f"{uuid.UUID(int=chance.getrandbits(128))},Riverside Clinic\n".encode() + chance.randbytes(500),
    ]
    assert [number for number in range(1000) if named(makers[number % len(makers)]())] == []
    assert named(real["id"]) == named(reference) == {"Riverside Clinic"}


def test_a_reference_names_the_very_event_and_its_terms():
    chart = admit(condition("asthma"))
    doctor = api("doctor", chart, username="osei")
    _, leaked, _ = (doctor.get(f"Condition/{chart['asthma']}").content for _ in range(3))
    [match] = traced(leaked)
    [one] = match.disclosures
    assert (match.recipient, match.marks, match.strength) == ("osei", 1, "lead")
    assert (one.chain, one.seq, one.purpose) == (chart.id, events(chart)[-2].seq, "TREAT")
    assert "ssn" not in one.fields


def test_marks_are_found_however_the_text_was_saved_or_typed(monkeypatch):
    chart = admit()
    [patient] = copy_for(api("partner", chart), chart.id)
    [reference] = REFERENCE.findall(str(patient))
    typed = reference.lower().replace("-", " \r\n").replace("o", "0").replace("i", "1")
    monkeypatch.setattr(copies, "_STEP", 2048)
    texts = [typed, reference.replace("-", ""), quote(f"Patient/{patient['id']}", safe=""), " " * 2030 + patient["id"]]
    for text in (*texts, f"\x1b[01;31m\x1b[K{patient['id']}\x1b[m"):
        for encoding in ("utf-8-sig", "utf-16", "cp1252"):
            assert named(f"é {text} é".encode(encoding)) == {"Riverside Clinic"}
    with pytest.raises(copies.NotText, match="PDF"):
        traced(b"%PDF-1.7")


@pytest.mark.parametrize("skew", [-2000, 0, 2000])
def test_a_copy_stays_that_of_the_organisation_that_got_it_whatever_the_clocks_say(skew, monkeypatch):
    chart = admit()
    partner = api("partner", chart, org="North")
    user("partner", chart, org="South")  # so that both are referred the patient
    now = clock.now() + 3000

    def read():
        monkeypatch.setattr(clock, "now", lambda: now)
        [reference] = REFERENCE.findall(partner.get(f"Patient/{chart.id}").text)
        return reference

    before = read()
    monkeypatch.setattr(clock, "now", lambda: now + skew)
    change_account(by=operator(), account=account_of(partner.actor), role="partner", organisation="South")
    after = read()
    assert (named(before), named(after)) == ({"North"}, {"South"})


def test_a_reference_whose_event_a_restore_lost_names_nobody_who_came_later(monkeypatch):
    chart = admit()
    doctor = user("doctor", chart)
    lost = Disclosure(chart.id, len(events(chart))).reference
    later = clock.now() + 60_000
    monkeypatch.setattr(clock, "now", lambda: later)
    gate.read(doctor, gate.Search(chart.id))
    assert (named(lost), len(named(Disclosure(chart.id, events(chart)[-1].seq).reference))) == (set(), 1)


def test_a_patient_traces_their_own_records_only_and_an_erased_ones_name_nobody():
    own, other = admit(), admit()
    mine, theirs = (copy_for(api("partner", one, org=name), one.id) for one, name in ((own, "A"), (other, "B")))
    leak, patient = json.dumps(mine + theirs).encode(), user("patient", own)
    assert [match.recipient for match in trace_own(by=patient, patient=own.id, copy=io.BytesIO(leak))] == ["A"]
    for by, whose in ((patient, other), (user("proxy", own), own), (user("doctor", own), own)):
        with pytest.raises(gate.Refused):
            trace_own(by=by, patient=whose.id, copy=io.BytesIO(leak))
    with pytest.raises(gate.Refused):
        trace(by=user("verifier"), copy=io.BytesIO(leak))
    assert named(leak) == {"A", "B"}
    ask_erasure(by=operator(), patient=other.id)
    erase(by=user("privacy-officer"), patient=other.id)
    assert named(leak) == {"A"}
