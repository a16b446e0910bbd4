"""What a hospital's registration and laboratory systems send: protected patients, cultures, and enhanced mode."""

import pytest

from ehr import gate
from ehr.gate.store.link_index import LinkIndex
from ehr.gate.store.reindexing import build_link_indexes
from ehr.importers.hl7v2.receiving import Receiver
from ehr.models import Review
from ehr.oversight.alerts import flags, rules
from ehr.workflows.wards import admissions
from policies.actors import operator
from policies.ledger import history
from policies.wards.wards import add_wards, ward_names
from tests import ward
from tests.ehr.importers.hl7v2.feeding import Answer, Interface, chart_of, labels_of, stored, the
from tests.ehr.importers.hl7v2.messages import adt, message, obr, obx, oru, pid, segment
from tests.ehr.importers.importing import load

pytestmark = pytest.mark.django_db

CULTURE, AMPICILLIN = "600-7^Blood culture^LN", "28-1^Ampicillin^LN"


def merge(hour, survivor, retired):
    return message("ADT^A40", hour, pid(survivor), segment("MRG", _1=f"{retired}^^^GENERAL^MR"))


def is_flagged(number="1001"):
    return flags.read_flag(by=ward.user("privacy-officer"), patient=chart_of(number)) is not None


def test_reception_opens_admits_and_discharges_a_vip_whose_chart_is_flagged():
    add_wards(by=operator(), codes=["ICU"])
    Interface().send(adt("A04", 7, segment("IN1", _1=1, _3="60054", _4="Acme"), _2="O", _16="Y"))
    Interface("lab").send(oru(8, obr(), obx()))
    reception, chart, [icu] = ward.user("reception"), chart_of(), ward_names()
    assert len(gate.read(reception, gate.Search(chart, ["Patient", "Coverage"])).resources) == 2
    admissions.admit(by=reception, patient=chart, ward=icu)
    [stay] = admissions.stays_of(by=reception, patient=chart)
    admissions.discharge(by=reception, patient=chart, stay=stay.record)
    assert is_flagged() and "R" in labels_of(the("Observation"))
    alerts = rules.flagged_patients(list(history.logged(chart, ["write", "search"])))
    assert {one.account for one in alerts} == {reception.id}


def test_an_officers_lifting_of_a_flag_lasts_until_the_source_protects_the_patient_anew():
    def protect(hour, value):
        feed.send(message("ADT^A31", hour, pid(), segment("PD1", _12=value)))
        return is_flagged()

    feed = Interface()
    assert [protect(6, "N"), protect(7, "Y"), protect(8, "N"), protect(9, "Y")] == [False, True, True, True]
    flags.unflag(by=ward.user("privacy-officer"), patient=chart_of())
    assert [protect(10, "Y"), protect(11, "N"), protect(12, "Y")] == [False, False, True]


def test_a_merge_keeps_a_vips_labels_and_an_officers_flag():
    feed = Interface()
    feed.send(adt("A04", 7, number="1", _16="Y"), *(adt("A04", 7, number=n, visit=n) for n in "234"))
    flags.flag(by=ward.user("privacy-officer"), patient=chart_of("3"), reason="A colleague")
    feed.send(merge(8, "2", "1"), merge(8, "4", "3"), oru(9, obr(), obx(), number="2"))
    assert is_flagged("2") and is_flagged("4") and "R" in labels_of(the("Observation", "2"))


@pytest.mark.parametrize(
    ("number", "born", "reported"), [("1001", "19710304", 1), ("1001^^^LAB^MR", "19710304", 1), ("1001", "19800101", 0)]
)
def test_a_laboratory_that_opens_a_second_chart_under_its_own_authority_is_noticed(number, born, reported):
    Interface().send(adt("A04", 7))
    notice = Interface("lab").send(message("ORU^R01", 8, pid(_3=number, _7=born), obr(), obx(), _4="LAB"))
    assert ("--authority" in notice) == Review.objects.filter(kind="link").count() == reported


def susceptibility(flag, **fields):
    return obx("^8", code=AMPICILLIN, type_="SN", _8=flag, **fields)


def organism(name, number):
    return obx(f"^{name}", code=CULTURE, type_="CE", _4=number)


@pytest.mark.parametrize("style", ["child orders", "one order"])
def test_each_susceptibility_names_its_organism(style):
    culture = obr(_4=CULTURE, _24="MB"), organism("E. coli", 1), organism("S. aureus", 2)
    first, second = (obr(_4="50545-3^MIC^LN", _26=f"600-7&Blood culture&LN^{n}") for n in (1, 2))
    if style == "child orders":
        Interface().send(oru(8, *culture, first, susceptibility("R"), second, susceptibility("S")))
    else:
        Interface().send(oru(8, *culture, susceptibility("R", _4="1.1"), susceptibility("S", _4="2.1")))
    flagged = (one for one in stored("Observation") if "interpretation" in one)
    found = {one["code"]["text"]: one["interpretation"][0]["coding"][0]["code"] for one in flagged}
    assert found == {"Ampicillin (E. coli)": "R", "Ampicillin (S. aureus)": "S"}


def test_an_order_that_moves_leaves_no_specimen_behind():
    order = obr(), obx(), segment("SPM", _1=1, _2="^S9", _4="119364003^Serum^SCT")
    Interface().send(oru(8, *order), oru(9, *order, number="1002"))
    assert [len(stored("Specimen", number)) for number in ("1001", "1002")] == [0, 1]


def test_a_final_text_leaves_no_line_of_a_longer_draft():
    def report(hour, status, *lines):
        return oru(hour, obr(status=status), *(obx(one, status, CULTURE, "ST", _4=n) for n, one in enumerate(lines, 1)))

    Interface().send(report(8, "P", "Incubating", "No growth so far", "Final to follow"), report(9, "F", "E. coli"))
    assert [one["valueString"] for one in stored("Observation")] == ["E. coli"]


@pytest.mark.parametrize(
    ("modes", "answers"),
    [
        (("", ""), ("AA", "AE")),
        (("AL", "NE"), ("CA", "CE")),
        (("NE", "AL"), ("AA", "AE")),
        (("NE", "NE"), (None, None)),
        (("ER", "NE"), (None, "CE")),
        (("SU", "ER"), ("CA", "AE")),
    ],
)
def test_a_feed_in_enhanced_mode_answers_as_each_message_asks(modes, answers):
    def answer(receiver: Receiver, person):
        said = receiver.receive(message("ADT^A31", 7, person, _15=modes[0], _16=modes[1]).encode())
        return Answer.of(said).code if said else None

    enhanced, original = Interface(enhanced=True).receiver, Interface("plain").receiver
    assert (answer(enhanced, pid()), answer(enhanced, pid(_7="19711341"))) == answers
    assert chart_of() and answer(original, pid()) == "AA"


def test_the_first_message_for_a_long_backload_neither_builds_its_index_nor_opens_it_whole(monkeypatch):
    number = {"system": "urn:oid:2.999.1", "value": "1001"}
    results = (ward.observation(f"o{n}") for n in range(2000))
    entries = [{"fullUrl": f"urn:uuid:{one['id']}", "resource": one} for one in results]
    entries.append({"fullUrl": "urn:uuid:p", "resource": ward.patient(identifier=[number])})
    [chart] = load({"resourceType": "Bundle", "type": "collection", "entry": entries}).patients
    build_link_indexes()
    build = LinkIndex._build
    monkeypatch.setattr(LinkIndex, "_build", lambda index: build(index) if index._store.owner != chart else 1 / 0)
    monkeypatch.setattr("ehr.gate.store.link_index.resolve_chart", None)
    Interface().send(message("ADT^A31", 7, pid(_3="1001^^^GENERAL&2.999.1&ISO^MR")))
    assert stored("Patient", chart=chart)[0]["name"][0]["family"] == "Okafor"
