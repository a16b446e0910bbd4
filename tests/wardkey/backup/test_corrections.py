"""A restore does not bring back a record that was moved, deleted, retracted or labelled after the backup."""

import shutil
from pathlib import Path

import pytest

from ehr import gate
from ehr.fhir.systems import ACT_CODE, CONFIDENTIALITY
from ehr.gate.merges.merging import Refile
from ehr.gate.notes.confirming import TrustScanner
from ehr.gate.stays.staff_numbers import Clinician, resolve
from ehr.importers.hl7v2.mapping.part import SOURCE
from ehr.metadata.notes import choice_of
from ehr.metadata.submissions import Submission
from policies.actors import Actor, operator
from tests import ward
from tests.ehr.importers.hl7v2.feeding import Interface, chart_of, values, words
from tests.ehr.importers.hl7v2.messages import message, obr, obx, oru, pid, segment
from tests.ehr.importers.test_merges import undo
from tests.ehr.oversight.erasure.test_moved_history import TELLTALE, erased, holding
from tests.installation import Installation
from tests.notes import review
from tests.wardkey.backup.operating import problems_in_the_log, wardkey
from tests.wardkey.backup.test_merges_and_feeds import merge

HADDAD, LUND = Clinician.of("main", name="Lina Haddad"), Clinician.of("clinic", name="Bo Lund")


def result(patient, order, hour=7):
    """The result of this order, filed under this patient. Its value is the order's number."""
    return oru(hour, obr(f"F{order}"), obx(order, code=f"1^{TELLTALE}"), number=patient)


def overrule(holder, other):
    """An officer's ruling that a moved result belongs to the chart that it left."""
    names = [(one.type, one.key) for one in ward.stored(chart_of(holder)).values() if one.withdrawn]
    rulings = [Refile(chart_of(one), SOURCE, names, one == holder, chart_of(holder)) for one in (holder, other)]
    gate.write(ward.user("privacy-officer"), rulings)


def reverse(retired, survivor):
    return message("ADT^A40", 11, pid(survivor), segment("MRG", _1=f"{retired}^^^GENERAL^MR"))


def deleted(patient, order):
    return oru(10, obr(f"F{order}"), obx(order, "D", code=f"1^{TELLTALE}"), number=patient)


def amend(actor, chart, name, key, **elements):
    copy = ward.read(actor, chart, name, key) | elements
    ward.amend(actor, {name: value for name, value in copy.items() if value}, int(copy["meta"]["versionId"]))


def before_edits():
    phones = [{"system": "phone", "value": one} for one in ("555-0142", "555-0199")]
    said = [{"text": "Fasting."}, {"text": "Her neighbour watches."}]
    return ward.admit(
        ward.note("note", "Breathing well. Her brother Tom is in prison."),
        ward.observation("commented", note=said),
        *map(ward.observation, ("unreleased", "restricted", "misfiled")),
        telecom=phones,
    )


def edit(chart, other):
    doctor = ward.user("doctor", chart, other)
    for said in ("Breathing well. Her brother Tom is in prison. Walks daily.", "Breathing well. Walks daily."):
        amend(doctor, chart, "DocumentReference", "note", content=[{"attachment": ward.attachment(said)}])
    amend(doctor, chart, "Observation", "commented", note=[{"text": "Fasting."}])
    amend(
        doctor,
        chart,
        "Observation",
        "unreleased",
        meta={"versionId": "1", "security": [{"system": ACT_CODE, "code": "NOPAT"}]},
    )
    amend(
        doctor,
        chart,
        "Observation",
        "restricted",
        meta={"versionId": "1", "security": [{"system": CONFIDENTIALITY, "code": "R"}]},
    )
    amend(ward.user("reception"), chart, "Patient", "p", telecom=[{"system": "phone", "value": "555-0142"}])
    moved = ward.read(doctor, chart, "Observation", "misfiled") | {"subject": {"reference": f"Patient/{other.id}"}}
    gate.write(doctor, [gate.MoveRecords(chart.id, other.id, [Submission(moved, "", record=moved["id"])])])


def after_edits(chart):
    doctor = ward.user("doctor", chart)
    return {
        "note": words(ward.read(doctor, chart, "DocumentReference", "note")["content"][0]["attachment"]),
        "comments": [one["text"] for one in ward.read(doctor, chart, "Observation", "commented")["note"]],
        "phones": ward.read(doctor, chart, "Patient", "p")["telecom"],
        "seen": [
            sorted(ward.seen(one, chart, ["Observation"]))
            for one in (doctor, ward.user("patient", chart), ward.user("partner", chart))
        ],
    }


def correct_after_a_backup(folder):
    feed, folder = Interface(), Path(folder)
    feed.send(*(result(number, number) for number in range(1, 26)), result(17, 16, 8), merge(20, 21))
    edited = before_edits()
    chart = ward.admit(ward.condition("labelled"), *map(ward.observation, ("kept", "deleted", "retracted")))
    noted = ward.admit(ward.note("cleared", "Breathing well."), ward.note("marked", "He takes the blue pills."))
    doctor, partner, patient = (
        ward.user("doctor", chart, noted),
        ward.user("partner", noted),
        ward.user("patient", noted),
    )
    for key in ("cleared", "marked"):
        review(doctor, noted, key)
    gate.write(patient, [TrustScanner(noted.id, trusted=True)])
    wardkey("backup", folder / "backup")

    moves = [result(2, 1, 8), result(4, 3, 8), result(3, 3, 9), result(6, 5, 8), result(99, 7, 8)]
    feed.send(*moves, result(9, 8, 8), merge(8, 10), merge(11, 12), result(13, 11, 9), result(15, 14, 8))
    feed.send(merge(18, 19), reverse(19, 18), reverse(21, 20))
    feed.send(merge(22, 23), deleted(23, 22), reverse(23, 22), merge(24, 25), deleted(25, 24))
    undo(chart_of(24))
    edit(edited, ward.admit())
    erased(chart_of(6))
    overrule(16, 17)
    gate.write(doctor, [gate.CorrectLabels("Condition", chart["labelled"], ["HIV"])])
    chart.add(ward.observation("retracted", status="entered-in-error"), ward.observation("kept", 80))
    deletion = Submission({"resourceType": "Observation", "id": "deleted"}, "deleted", chart.source, withdrawn=True)
    gate.write(operator(), [gate.ChartChanges(chart.id, [deletion])])
    review(doctor, noted, "marked", HIV="the blue pills")
    gate.write(patient, [TrustScanner(noted.id, trusted=False)])
    for clinician in (HADDAD, LUND):
        resolve("77", clinician, remember=True)
    wardkey("audit", "export", folder / "export")
    return {
        "chart": chart.id,
        "ids": chart.ids,
        "noted": [noted.id, "", noted.ids],
        "edited": [edited.id, "", edited.ids],
        "partner": partner.id,
        "resend": moves[0],
    }


def restore(folder, made):
    def results(*numbers):
        return {number: [int(value) for value, _ in values(number)] for number in numbers}

    wardkey("restore", f"{folder}/backup", "--log", f"{folder}/export")
    stored, noted = ward.stored(made["chart"]), ward.Chart(*made["noted"])
    found = {
        "results": results(1, 2, 3, 4, 5, 7, 10, 12, 14, *range(16, 26)),
        "edited": after_edits(ward.Chart(*made["edited"])),
        "shown": {key: sorted(stored[id_].categories) for key, id_ in made["ids"].items() if not stored[id_].shadowed},
        "shared notes": sorted(ward.seen(Actor(made["partner"], "test"), noted, ["DocumentReference"])),
        "trusts the scanner": choice_of(ward.stored(noted.id)[noted.id]),
        "numbers": [resolve("77", clinician, remember=True).code for clinician in (LUND, HADDAD)],
        "history": holding(*map(chart_of, (5, 7, 14))),
    }
    erased(chart_of(15))
    Interface().send(made["resend"])
    found |= {"history later": holding(chart_of(14)), "resent": results(1, 2)}
    return found | {"problems": problems_in_the_log(folder), "compared": wardkey("audit", "compare")}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrections")
    source, spare = Installation(folder / "home"), Installation(folder / "spare")
    try:
        source.run("init")
        made = source.call(correct_after_a_backup, str(folder))
        shutil.copytree(source.home / "keys", spare.home / "keys")
        return spare.call(restore, str(folder), made)
    finally:
        source.remove()
        spare.remove()


def test_a_moved_record_is_not_back_in_the_chart_that_it_left(found):
    assert [found["results"][number] for number in ("1", "5", "7", "14")] == [[], [], [], []]
    assert found["results"]["2"] == [2] and found["resent"] == {"1": [], "2": [1, 2]}


def test_a_record_that_came_back_stays_and_an_officers_ruling_holds(found):
    assert [found["results"][number] for number in ("3", "4", "16", "17")] == [[3], [4], [16], [17]]


def test_a_merge_before_or_after_the_move_does_not_carry_the_record_along(found):
    assert (found["results"]["10"], found["results"]["12"]) == ([10], [12])


def test_the_rightful_patients_erasure_reaches_the_history_whenever_it_comes(found):
    assert (found["history"], found["history later"]) == ([False, False, True], [False])


def test_deletions_retractions_and_labels_hold_and_an_edited_record_stays(found):
    assert found["shown"] == {"p": [], "kept": [], "labelled": ["HIV"]}


def test_a_note_that_was_reviewed_again_is_withheld_and_the_patients_last_choice_holds(found):
    assert (found["shared notes"], found["trusts the scanner"]) == (["cleared"], False)


def test_a_reversed_merge_leaves_the_records_with_its_survivor(found):
    assert [found["results"][str(number)] for number in range(18, 22)] == [[18, 19], [], [20, 21], []]


def test_what_was_deleted_during_a_merge_stays_out_when_the_merge_is_reversed_or_undone(found):
    assert [found["results"][str(number)] for number in range(22, 26)] == [[23], [], [], [25]]


def test_what_an_edit_took_out_stays_out(found):
    assert found["edited"]["note"] == f"Breathing well. {' '.join(['[removed]'] * 6)}."
    assert found["edited"]["comments"] == ["Fasting.", "[removed] [removed] [removed]."]
    assert found["edited"]["phones"] == [{"system": "phone", "value": "555-0142"}]


def test_added_security_labels_and_a_users_move_hold(found):
    doctor, patient, partner = found["edited"]["seen"]
    assert doctor == ["commented", "restricted", "unreleased"]
    assert (patient, partner) == (["commented", "restricted"], ["commented", "unreleased"])


def test_a_staff_number_stands_for_the_same_clinician(found):
    assert found["numbers"] == ["clinic|77", "77"]


def test_the_log_replays_and_agrees_with_the_tables(found):
    assert found["problems"] == [] and "agree with the log" in found["compared"]
