"""A save changes what its author changed, and keeps what they were not shown."""

from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ehr import gate
from ehr.consent.drafting import Draft, Named, build
from ehr.fhir.references import REPLACED_REFERENCE
from ehr.metadata.submissions import Conflict, InvalidRecord
from ehr.redaction.stamp import ACT_CODE, CONFIDENTIALITY
from tests import ward
from tests.ward import (
    CHARGE,
    HIV,
    PASSPORT,
    SSN,
    SSN_SYSTEM,
    admit,
    as_text,
    attachment,
    concept,
    condition,
    consent,
    encounter,
    note,
    observation,
    read,
    ref,
    user,
)

pytestmark = pytest.mark.django_db
INCOME = concept("http://loinc.org", "63586-2", "Household income")


class Desk:
    """A doctor from whom HIV is withheld, and the patient, who sees everything."""

    def __init__(self, *records):
        self.chart = admit(condition("hiv", HIV), condition("asthma"), *records)
        self.doctor, self.patient = user("doctor", self.chart), user("patient", self.chart)
        consent(self.chart, "deny", self.doctor, categories=("HIV",))

    def copy(self, name, key):
        return read(self.doctor, self.chart, name, key)

    def whole(self, name, key):
        return read(self.patient, self.chart, name, key)

    def save(self, copy):
        return ward.amend(self.doctor, copy, after=int(copy["meta"]["versionId"]))


def entry(name, hides):
    """An entry of Encounter.diagnosis, which is hidden whole, in part or not at all."""
    use = {"text": f"{name} for {SSN}" if hides == "text" else name, "coding": [{"code": name}]}
    hidden = {
        "money": {"url": "urn:fee", "valueMoney": {"value": CHARGE}},
        "identifier": {"url": "urn:id", "valueIdentifier": {"system": SSN_SYSTEM, "value": "999-00-2222"}},
    }
    own = {"condition": ref("Condition/hiv" if hides == "all" else "Condition/asthma"), "use": use}
    return own | ({"extension": [hidden[hides]]} if hides in hidden else {})


def refusal(reader, data):
    """A Consent that withholds this data from the reader."""
    drafted = build(Draft(effect="deny", signed=ward.SIGNED, recipients=(Named(f"user:{reader.id}"),)), "p")
    return drafted | {"id": "refusal", "provision": drafted["provision"] | {"data": [data]}}


def name_of(one):
    return one["use"]["coding"][0]["code"]


def test_any_edit_of_a_list_keeps_each_hidden_part_where_it_was():
    desk = Desk()
    hidden, fates = ("nothing", "text", "money", "identifier", "all"), ("keep", "rank", "reword", "delete")

    @settings(max_examples=40)
    @given(
        st.lists(st.tuples(st.sampled_from(hidden), st.sampled_from(fates)), max_size=6), st.booleans(), st.randoms()
    )
    def check(plan, adds, random):
        key, fate_of = f"visit{len(desk.chart.ids)}", {f"n{number}": fate for number, (_, fate) in enumerate(plan)}
        entries = [entry(f"n{number}", hides) for number, (hides, _) in enumerate(plan)]
        desk.chart.add(encounter(key, diagnosis=entries or None))
        copy, before = desk.copy("Encounter", key), desk.whole("Encounter", key)
        shown = {name_of(one) for one in copy.get("diagnosis", ())}

        def edited(entries):
            result = [{"condition": ref(f"Condition/{desk.chart['asthma']}"), "use": entry("new", "")["use"]}] * adds
            for one in deepcopy(entries):
                fate = fate_of[name_of(one)] if name_of(one) in shown else "keep"
                one |= {"rank": 1} if fate == "rank" else {}
                one["use"]["text"] += ", revised" * (fate == "reword")
                result += [one] * (fate != "delete")
            return result

        submitted = edited(copy.pop("diagnosis", []))
        random.shuffle(submitted)
        desk.save(copy | {"status": "cancelled"} | ({"diagnosis": submitted} if submitted else {}))
        assert desk.copy("Encounter", key).get("diagnosis", []) == submitted
        after = desk.whole("Encounter", key).get("diagnosis", [])
        assert sorted(after, key=name_of) == sorted(edited(before.get("diagnosis", [])), key=name_of)

    check()


def test_a_note_is_edited_around_its_masks():
    chart = admit(note("note", f"SSN {SSN}, passport {PASSPORT}."))
    doctor = user("doctor", chart)
    copy = read(doctor, chart, "DocumentReference", "note")
    with pytest.raises(InvalidRecord, match="may not see"):
        ward.amend(doctor, copy | {"content": [{"attachment": attachment("Which is [masked]?")}]}, after=1)
    ward.amend(doctor, copy | {"content": [{"attachment": attachment("Checked: [masked] and [masked].")}]}, after=1)
    whole = read(user("patient", chart), chart, "DocumentReference", "note")
    assert f"Checked: {SSN} and {PASSPORT}." in as_text(whole)


def test_no_edit_uncovers_what_is_hidden():
    chart = admit(
        note("note", f"SSN {SSN}"), observation("pay", 81234, code=INCOME), condition("c", note=[{"text": SSN}])
    )
    doctor = user("doctor", chart)
    letter = read(doctor, chart, "DocumentReference", "note")
    letter["content"][0]["attachment"]["contentType"] = "application/pdf"
    pay = read(doctor, chart, "Observation", "pay") | {"code": {"text": "Weight"}}
    remark = read(doctor, chart, "Condition", "c") | {"note": [{"text": "1[masked]"}]}
    for copy in (letter, pay, remark):
        with pytest.raises(InvalidRecord, match="may not see"):
            ward.amend(doctor, copy, after=1)


def test_a_save_over_a_hidden_link_neither_tells_of_it_nor_erases_it():
    visits = encounter("clinic", reasonCode=[HIV]), encounter("visit"), encounter("other"), encounter("plain")
    desk = Desk(*visits, encounter("hiding", partOf=ref("Encounter/clinic")))
    gate.write(user("doctor", desk.chart), [gate.CorrectLabels("Encounter", desk.chart["hiding"], [])])
    clinic, visit, other = (ref(f"Encounter/{desk.chart[key]}") for key in ("clinic", "visit", "other"))
    for link in (visit, other, {"display": "Ward"}, visit, None, other):
        for key in ("hiding", "plain"):
            copy = {name: value for name, value in desk.copy("Encounter", key).items() if name != "partOf"}
            desk.save(copy | ({"partOf": link} if link else {}))
            assert desk.copy("Encounter", key).get("partOf") == link
        kept = {"extension": [{"url": REPLACED_REFERENCE, "valueReference": clinic}]}
        assert desk.whole("Encounter", "hiding")["partOf"] == (link or {}) | kept


def test_a_record_whose_hidden_encounter_was_replaced_keeps_its_label_and_is_no_longer_in_that_encounter():
    therapy = encounter("therapy", reasonCode=[ward.snomed("370143000", "Major depressive disorder")])
    desk = Desk(therapy, encounter("visit"), observation("weight", encounter=ref("Encounter/therapy")))
    chart, colleague = desk.chart, user("doctor", desk.chart)
    only_the_visit = {"meaning": "instance", "reference": ref("Encounter/therapy")}
    chart.add(refusal(desk.doctor, only_the_visit))
    desk.save(desk.copy("Observation", "weight") | {"encounter": ref(f"Encounter/{chart['visit']}")})
    ward.amend(colleague, read(colleague, chart, "Encounter", "therapy") | {"status": "entered-in-error"}, after=1)
    weight = desk.whole("Observation", "weight")
    assert (weight["status"], "PSY" in as_text(weight["meta"])) == ("final", True)


@pytest.mark.parametrize("contained", [[ward.resource("Specimen", "x")], []])
def test_a_save_that_uses_the_id_of_a_hidden_contained_resource_neither_tells_of_it_nor_replaces_it(contained):
    bill = ward.resource("Claim", "x")
    desk = Desk(observation("hiding", contained=[bill], focus=[ref("#x")]), observation("plain"))
    added = {"specimen": ref("#x")} | ({"contained": contained} if contained else {})
    for key in ("hiding", "plain"):
        desk.save(desk.copy("Observation", key) | added)
        copy = desk.copy("Observation", key)
        assert {name: copy[name] for name in copy.keys() & {"specimen", "contained", "focus"}} == added
    whole = desk.whole("Observation", "hiding")
    *own, hidden = whole["contained"]
    assert (own, hidden | {"id": "x"}, whole["focus"]) == (contained, bill, [ref(f"#{hidden['id']}")])
    assert hidden["id"] != "x"


def test_a_save_adds_labels_and_takes_none_away():
    chart = admit(observation("weight", meta={"security": [{"system": ACT_CODE, "code": "SDV"}]}))
    doctor = user("doctor", chart)
    copy = read(doctor, chart, "Observation", "weight")
    ward.amend(doctor, copy | {"meta": {"security": [{"system": CONFIDENTIALITY, "code": "V"}]}}, after=1)
    meta = read(user("patient", chart), chart, "Observation", "weight")["meta"]
    assert {label["code"] for label in meta["security"]} == {"SDV", "V"}
    assert meta["source"] == f"urn:wardkey:account:{doctor.id}"


def test_a_save_of_an_older_version_is_a_conflict():
    desk = Desk(observation("weight"))
    copy = desk.copy("Observation", "weight")
    desk.save(copy | {"status": "amended"})
    with pytest.raises(Conflict):
        desk.save(copy | {"status": "cancelled"})
