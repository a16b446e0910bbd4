"""Only someone who knew which care is withheld can say that a note does not retell it."""

import pytest

from ehr import gate
from ehr.consent.drafting import Named
from ehr.gate.merges.merging import BY_AN_OFFICER, merge
from ehr.gate.notes.confirming import Decision, NoteChanged
from ehr.gate.notes.reading import WaitingNotes
from ehr.metadata.submissions import Submission
from ehr.notes import reviewing
from tests.hospital import signed_in
from tests.notes import review, scan, words_of
from tests.ward import account_of, admit, attachment, consent, encounter, note, read, record, ref, seen, user, withdraw

pytestmark = pytest.mark.usefixtures("db")

RETOLD, LAKESIDE = "She was in on the 17th.", "Goes to Lakeside."
TEXT = f"Cough. {RETOLD} {LAKESIDE}"
LATER = "2024-01-01T10:00:00Z"
NOTES = ["DocumentReference", "DiagnosticReport"]


def withhold(chart, reader, key="visit"):
    return consent(chart, "deny", reader, encounters=(Named(f"Encounter/{chart[key]}"),))


def write_labelled(author, chart, key):
    own = Submission(note(key, TEXT, subject=ref(f"Patient/{chart.id}"), date=LATER), key, labels=frozenset())
    [chart.ids[key]] = gate.write(author, [gate.ChartChanges(chart.id, [own])]).records


def waiting(actor, chart):
    found = gate.read(actor, WaitingNotes(chart.id))
    return [chart.keys_of(one.resource for one in notes) for notes in (found.clear, found.others)]


def test_a_review_from_before_a_visit_was_withheld_is_asked_for_again_and_keeps_its_marks():
    twin = record("DiagnosticReport", "twin", presentedForm=[attachment(TEXT)], effectiveDateTime=LATER)
    chart = admit(encounter("visit"), note("n", TEXT, date=LATER), twin, note("old", date="2020-01-01T10:00:00Z"))
    doctor, partner = user("doctor", chart), user("partner", chart)
    scan(chart)
    review(doctor, chart, "n", ETH=LAKESIDE)
    review(doctor, chart, "old")
    assert seen(partner, chart, NOTES) == {"n", "twin", "old"}
    refusal = withhold(chart, partner)
    assert seen(partner, chart, NOTES) == {"old"}
    assert waiting(doctor, chart) == [set(), {"n"}]  # not among the clear ones, where Enter would wipe its marks
    withdraw(refusal)
    assert (seen(partner, chart, NOTES), waiting(doctor, chart)) == ({"n", "twin", "old"}, [set(), set()])
    withhold(chart, partner)
    [text] = reviewing.open_note(by=doctor, note=chart["n"]).note.texts
    assert [text.words[one.start : one.end] for one in text.passages] == [LAKESIDE]
    review(doctor, chart, "n", ETH=LAKESIDE, RETELLS=RETOLD)
    assert words_of(read(partner, chart, "DiagnosticReport", "twin")) == "Cough."
    assert waiting(doctor, chart) == [set(), set()]


def test_a_review_covers_only_what_was_withheld_when_the_note_was_opened():
    chart = admit(encounter("visit"), encounter("second"), note("n", TEXT, date=LATER))
    doctor, partner = user("doctor", chart), user("partner", chart)
    withhold(chart, partner)
    review(doctor, chart, "n")
    opened = reviewing.open_note(by=doctor, note=chart["n"]).note
    withhold(chart, partner, "second")
    assert seen(partner, chart, NOTES) == set()
    with pytest.raises(NoteChanged):
        reviewing.confirm(by=doctor, patient=chart.id, decisions=[Decision(opened.id, opened.token)])


def test_a_note_that_was_reviewed_in_another_chart_waits_once_the_two_are_merged():
    survivor, retired = admit(encounter("visit")), admit(note("n", TEXT, date=LATER))
    withhold(survivor, partner := user("partner", survivor))
    review(user("doctor", retired), retired, "n")
    merge(user("privacy-officer"), retired.id, survivor.id, act=BY_AN_OFFICER, details={})
    assert seen(partner, survivor, NOTES) == set()


def test_a_label_says_nothing_of_retelling_unless_its_writer_could_not_see_the_visit():
    chart = admit(encounter("visit"))
    doctor, barred = user("doctor", chart), user("doctor", chart)
    write_labelled(doctor, chart, "before")
    withhold(chart, barred)
    write_labelled(doctor, chart, "after")
    write_labelled(barred, chart, "own")
    gate.write(barred, [gate.CorrectLabels("DocumentReference", chart["own"], ["PSY"])])
    assert seen(barred, chart, NOTES) == {"own"}
    assert waiting(doctor, chart) == [set(), {"before", "after"}]


def test_the_reviewer_is_told_the_date_of_what_is_withheld():
    chart = admit(encounter("visit"), note("n", TEXT, date=LATER))
    client = signed_in(account_of(user("doctor", chart)).username)
    pages = f"/patients/{chart.id}/notes/review/", f"/patients/{chart.id}/notes/review/{chart['n']}/"
    scan(chart)
    assert not any("17 May 2023" in client.get(url).text for url in pages)
    withhold(chart, user("partner", chart))
    assert all("17 May 2023" in client.get(url).text for url in pages)
