"""A source merges two charts or changes a patient's id, and an officer undoes a merge."""

import pytest

from ehr import gate
from ehr.gate.store.comparing import compare_with_log
from ehr.importers.operations import Delete, Merge, Put
from ehr.importers.source import Rejected
from ehr.metadata.submissions import InvalidRecord, Submission
from ehr.models import Review
from ehr.oversight.erasure.requests import ask_erasure, erase
from ehr.workflows import duplicates
from ehr.workflows.saving import CareError
from policies.actors import operator
from policies.wards.relationships import unrelate
from tests import ward
from tests.ehr.importers.importing import load, reasons, records_of
from tests.ehr.importers.test_sources import OTHER, THEIRS, feed, keys, notices, refusal, reviews
from tests.ward import allergy, condition, encounter, observation, patient, ref, user

pytestmark = pytest.mark.django_db


@pytest.fixture
def charts():
    """The chart that will be retired, whose key is p, and the survivor."""
    old = [encounter("visit"), observation("weight", encounter=ref("Encounter/visit")), condition("hiv", ward.HIV)]
    return list(load(patient(), OTHER, allergy("penicillin"), *old, observation("own", **THEIRS)).patients)


ALL = ["hiv", "own", "penicillin", "visit", "weight"]


def merge(old="p", survivor="q"):
    return feed().deliver([Merge(old, survivor)])


def undo(chart):
    duplicates.unlink(by=user("privacy-officer"), patient=chart, reason="Two people")


def shown(actor, chart):
    stored = ward.stored(chart)
    return sorted(stored[one.id].key for one in gate.read(actor, gate.Search(chart)).records if one.type != "Patient")


def linked(sort, other):
    return {"link": [{"type": sort, "other": ref(f"Patient/{other}")}]}


@pytest.mark.parametrize(
    "say",
    [merge, lambda: load(patient(**linked("replaced-by", "q"))), lambda: load(OTHER | linked("replaces", "p"))],
    ids=["a message", "replaced-by", "replaces"],
)
def test_the_survivor_shows_both_and_later_records_for_the_old_id_reach_it(charts, say):
    old, survivor = charts
    assert [say().outcomes["merged"] for _ in range(2)] == [1, 0]
    assert (keys(old), keys(survivor), reviews()) == ([], ALL, ["merge"])
    load(observation("later", encounter=ref("Encounter/visit")), observation("weight", 80), patient(gender="other"))
    visit, *results = records_of(survivor, "Encounter", "Observation")
    assert {one["subject"]["reference"] for one in results} == {f"Patient/{survivor}"}
    assert [one["encounter"] for one in results if "encounter" in one] == [ref(f"Encounter/{visit['id']}")]
    assert len(results) == 3 and records_of(survivor, "Patient")[0]["gender"] == "female"
    assert not list(compare_with_log(operator(), lambda *_: None))


def test_a_retired_chart_points_to_its_survivor_and_takes_no_more_records(charts):
    old, survivor = charts
    doctor = user("doctor", old)
    merge()
    [identity] = records_of(old, "Patient")
    assert (identity["active"], identity["link"]) == (False, linked("replaced-by", survivor)["link"])
    with pytest.raises(InvalidRecord, match="has been merged"):
        gate.write(doctor, [gate.ChartChanges(old, [Submission(observation("x", subject=ref(f"Patient/{old}")), "x")])])


def test_the_care_team_follows_and_goes_back(charts):
    old, survivor = charts
    follower, of_both = user("doctor", old), user("doctor", old, survivor)
    merge()
    assert shown(follower, survivor) == ALL
    undo(old)
    assert [gate.permissions(one, survivor).can("read", "clinical") for one in (follower, of_both)] == [False, True]


@pytest.mark.parametrize("were_linked", [True, False])
def test_what_either_chart_withheld_is_withheld_in_the_survivor(charts, were_linked):
    old, survivor = charts
    doctor, [visit] = user("doctor", survivor), records_of(old, "Encounter")
    ward.consent(survivor, "deny", categories=("HIV",))
    data = [{"meaning": "dependents", "reference": ref(f"Encounter/{visit['id']}")}]
    assert not reasons(load(refusal(data=data)))
    if were_linked:
        duplicates.ask_to_link(by=user("reception"), patient=old, other=survivor, reason="Same")
        duplicates.decide(by=user("privacy-officer"), review=Review.objects.get(kind="link").id, same=True)
    merge()
    load(observation("later", encounter=ref("Encounter/visit")))
    assert shown(doctor, survivor) == ["own", "penicillin"]
    feed().deliver([Delete("Consent/c")])
    assert shown(doctor, survivor) == ["later", "own", "penicillin", "visit", "weight"]


def test_the_retired_charts_national_id_stays_masked(charts):
    load(ward.note("letter", f"Her number is {ward.SSN}."))
    merge()
    assert ward.SSN not in ward.as_text(gate.read(user("doctor", charts[1]), gate.Search(charts[1])).resources)


def test_undoing_gives_back_the_same_records_as_they_now_are_and_the_source_cannot_merge_again(charts):
    old, survivor = charts
    ids = {one["id"] for one in records_of(old, "Observation", "Encounter")}
    merge()
    feed().deliver([Put(observation("weight", 80)), Put(allergy("latex")), Delete("Condition/hiv")])
    load(observation("new", **THEIRS))
    undo(old)
    assert (keys(old), keys(survivor), reviews()) == (["latex", "penicillin", "visit", "weight"], ["new", "own"], [])
    identity, visit, weight = records_of(old, "Patient", "Encounter", "Observation")
    assert {visit["id"], weight["id"]} == ids and weight["valueQuantity"]["value"] == 80 and "link" not in identity
    assert not duplicates.linked_to(gate.permissions(operator(), old))
    assert "has undone" in notices(merge()) and "has undone" in notices(merge("q", "p")) and len(keys(old)) == 4
    review = Review.objects.get(kind="link", owner=old).id
    duplicates.decide(by=user("privacy-officer"), review=review, same=True, survivor=survivor)
    assert (keys(old), len(keys(survivor))) == ([], 6)
    assert not list(compare_with_log(operator(), lambda *_: None))


def test_only_an_officer_undoes_a_merge(charts):
    merge()
    for role in ("doctor", "reception", "admin"):
        with pytest.raises(gate.Refused):
            duplicates.unlink(by=user(role), patient=charts[0], reason="No")


def test_merges_in_a_row_are_followed_and_undone_last_first(charts):
    old, middle = charts
    [last] = load(patient("r")).patients
    merge()
    merge("q", "r")
    load(observation("later"))
    assert keys(last) == sorted([*ALL, "later"])
    for too_early in (old, last):
        with pytest.raises(CareError, match="first"):
            undo(too_early)
    undo(middle)
    undo(old)
    assert (len(keys(old)), keys(middle), keys(last)) == (5, ["own"], [])


def test_a_link_reverses_a_merge_unless_it_is_older_and_no_refusal_or_ended_care_is_lost(charts):
    old, survivor = charts
    stays_on, leaves = user("doctor", old), user("doctor", old)
    first = patient(meta={"lastUpdated": "2024-01-01T00:00:00Z"}, **linked("replaced-by", "q"))
    load(first)
    unrelate(by=operator(), account=ward.account_of(leaves), patients=[survivor])
    ward.consent(survivor, "deny", categories=("HIV",))
    second = patient(meta={"lastUpdated": "2024-02-01T00:00:00Z"}, **linked("replaces", "q"))
    assert [load(one).outcomes["merged"] for one in (second, second, first)] == [1, 0, 0]
    assert (keys(old), keys(survivor, "Observation")) == (ALL, [])
    assert shown(stays_on, old) == ["own", "penicillin", "visit", "weight"]
    assert not gate.permissions(leaves, old).can("read", "clinical")


def test_two_records_with_one_id_both_survive_a_merge_and_its_undoing(charts):
    old, survivor = charts
    load(allergy("penicillin", patient=ref("Patient/q"), code={"text": "Latex"}))
    merge()
    assert len({str(one["code"]) for one in records_of(survivor, "AllergyIntolerance")}) == 2
    undo(old)
    assert [keys(chart, "AllergyIntolerance") for chart in charts] == [["penicillin"]] * 2


@pytest.mark.parametrize("first", ["retired", "survivor"])
def test_a_merge_waits_for_the_patient_that_has_not_come(first):
    retired = [patient(**linked("replaced-by", "q") if first == "retired" else {}), allergy("a")]
    survivor = [OTHER | (linked("replaces", "p") if first == "survivor" else {})]
    reports = [load(*some) for some in ((retired, survivor) if first == "retired" else (survivor, retired))]
    assert "will be merged" in notices(reports[0]) and reports[1].outcomes["merged"] == 1
    assert keys(next(id_ for report in reports for id_, key in report.patients.items() if key == "q")) == ["a"]


def test_with_no_source_named_a_plain_id_merges_nobody(charts):
    assert "nothing was merged" in notices(load(patient(**linked("replaced-by", "q")), source=None))
    assert keys(charts[1]) == ["own"]


def test_a_sixth_chart_is_refused_and_nothing_of_its_message_is_stored():
    load(*map(patient, "abcdef"))
    for key in "bcde":
        merge(key, "a")
    with pytest.raises(Rejected, match="5 linked charts"):
        feed().deliver([Put(patient("g")), Merge("f", "a")])
    assert load(patient("g")).outcomes == {"created": 1}


def test_a_new_id_keeps_the_chart_and_an_erasure_holds_for_both_ids():
    [chart] = load(patient(), allergy("a")).patients
    renumbering = [Put(patient("n", gender="other")), Merge("p", "n")]
    assert [list(feed().deliver(renumbering).patients) for _ in range(2)] == [[chart]] * 2
    feed().deliver([Put(patient()), Put(observation("old")), Put(observation("new", subject=ref("Patient/n")))])
    assert keys(chart) == ["a", "new", "old"] and records_of(chart, "Patient")[0]["gender"] == "other"
    ask_erasure(by=user("patient", chart), patient=chart)
    erase(by=user("privacy-officer"), patient=chart)
    assert ["has been erased" in reason for reason in reasons(load(patient(), patient("n")))] == [True, True]
