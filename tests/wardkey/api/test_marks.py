"""Each recipient's copy is its own, and says the same."""

import re

import pytest

from ehr.fhir.codec import decode, encode
from tests import ward
from tests.marks import REFERENCE, unmarked
from tests.ward import admit, condition, encounter, observation, record, ref, resource
from tests.wardkey.api.calling import all_of, api, resources

pytestmark = pytest.mark.django_db


@pytest.fixture
def chart():
    visit = {"encounter": ref("Encounter/visit")}
    scan = resource("Binary", "scan", securityContext=ref("Patient/p"), **ward.attachment("Clear."))
    letter = record("DocumentReference", "letter", status="current", content=[{"attachment": {"url": "Binary/scan"}}])
    weight = observation("weight", ward.CHARGE, **visit)
    chart = admit(encounter("visit"), condition("asthma", **visit), weight, scan, letter)
    ward.consent(chart, "permit", categories=tuple(ward.SENSITIVE), purposes=("TREAT",))
    return chart


def everything(caller, chart):
    return caller.get(f"Patient/{chart.id}/$everything")


def test_two_copies_share_no_id_and_every_value_and_their_references_resolve(chart):
    north, south = (everything(api("partner", chart, org=name), chart) for name in ("North", "South"))
    ids = [{f"{one['resourceType']}/{one['id']}" for one in resources(copy.body)} for copy in (north, south)]
    assert ids[0].isdisjoint(ids[1])
    for copy, own in zip((north, south), ids, strict=True):
        assert {*re.findall(r'"(?:reference|url)":"([A-Z]\w+/[^"]+)"', copy.text)} <= own
        assert (chart.id in str(copy.body["entry"]), b"431.40" in copy.content) == (False, True)
        assert all(re.fullmatch(r"[a-z2-7]{52,64}", one.partition("/")[2]) for one in own)
    assert unmarked(north.body)["entry"] == unmarked(south.body)["entry"]
    assert chart.keys_of(resources(north.body)) >= {"p", "visit", "asthma", "weight"}


def test_an_id_is_the_same_for_colleagues_and_names_nothing_for_anyone_else(chart):
    north, colleague, south = (api("partner", chart, org=name) for name in ("North", "North", "South"))
    [asthma] = north.found(f"Condition?patient={chart.id}")
    patient, visit = (asthma[name]["reference"] for name in ("subject", "encounter"))
    paths = [f"Condition/{asthma['id']}", f"Condition/{asthma['id']}/_history", patient, f"{patient}/$everything"]
    paths += [f"Condition?patient={patient}", f"Condition?encounter={visit}", f"Condition?_id={asthma['id']}"]
    for path in paths:
        assert asthma["id"] in colleague.get(path).text or path == patient
        for other in (south, api("doctor", chart)):
            assert all_of(other.get(path)) == all_of(other.get(re.sub(r"[a-z2-7]{52}", "a" * 52, path)))
    assert colleague.get(patient).status_code == 200


def test_what_someone_wrote_is_never_taken_for_a_reference():
    chart = admit()
    words = f'Patient/{chart.id} "reference":"Patient/{chart.id}"'
    chart.add(observation("said", valueQuantity=None, valueString=f"Patient/{chart.id}", method={"text": words}))
    said = api("partner", chart).read("Observation", chart["said"])
    assert (said["valueString"], said["method"]["text"]) == (f"Patient/{chart.id}", words)


def test_a_copy_has_one_reference_of_its_own_and_none_is_stored(chart):
    doctor, path = api("doctor", chart), f"Observation/{chart['weight']}"
    first = doctor.get(path)
    saved = doctor.put(decode(first.content) | {"status": "amended"})
    assert saved.status_code == 200
    assert not REFERENCE.search(encode(ward.read(doctor.actor, chart, "Observation", "weight")).decode())
    chart.add(observation("imported", meta=decode(first.content)["meta"]))
    copies = [first, saved, doctor.get(path), doctor.get(f"Observation/{chart['imported']}")]
    found = [reference for copy in copies for reference in REFERENCE.findall(copy.text)]
    assert len(found) == len(set(found)) == len(copies)
