"""The pages of note review, without a browser or its scripts."""

import re

import pytest

from ehr.metadata.reviews import SHOWS_NATIONAL_ID
from ehr.notifications import read_notifications
from policies.editing import versions
from tests.hospital import signed_in
from tests.notes import file, scan, words_of
from tests.ward import account_of, admit, events, note, read, seen, user

pytestmark = pytest.mark.usefixtures("db")

TEXT = "The ankle is swollen <b>today</b>. Takes methadone. He goes to Lakeside. X-rays show no fracture at all."


def client_of(actor):
    return signed_in(account_of(actor).username)


def form_of(response):
    return dict(re.findall(r'name="(token|marks)" value="([^"]*)"', response.text))


def test_a_note_is_marked_by_typed_words_and_confirmed_without_scripts():
    chart = admit(note("n", TEXT))
    client, url = client_of(user("nurse", chart)), f"/patients/{chart.id}/notes/review/{chart['n']}/"
    page = client.get(url)
    assert "The scanner has not read this note" in page.text and "&lt;b&gt;today" in page.text
    assert (
        "The note does not have those words" in client.post(url, form_of(page) | {"mark": "ETH", "words": "zzz"}).text
    )
    page = client.post(url, form_of(page) | {"mark": "PSY", "words": "swollen <b>today</b>"})
    page = client.post(url, form_of(page) | {"mark": "none", "words": "SWOLLEN"})
    page = client.post(url, form_of(page) | {"mark": "ETH", "words": "he goes to  lakeside."})
    assert seen(partner := user("partner", chart), chart) == {"p"}
    assert client.post(url, form_of(page) | {"confirm": ""}).status_code == 302
    assert (
        words_of(read(partner, chart, "DocumentReference", "n"))
        == "The ankle is swollen. X-rays show no fracture at all."
    )
    assert "since you opened it" in client.post(url, form_of(page) | {"marks": "", "confirm": ""}).text
    assert "methadone" not in words_of(read(partner, chart, "DocumentReference", "n"))


def test_a_picture_is_released_only_by_someone_who_says_that_they_have_looked():
    chart = admit(note("n", content=[{"attachment": file("x", "image/png")}]))
    client, url = client_of(user("doctor", chart)), f"/patients/{chart.id}/notes/review/{chart['n']}/"
    form, partner = form_of(client.get(url)) | {"confirm": ""}, user("partner", chart)
    assert "tick that you have looked" in client.post(url, form).text
    assert seen(partner, chart) == {"p"}
    client.post(url, form | {"looked": "on"})
    assert seen(partner, chart) == {"p", "n"}
    assert words_of(read(partner, chart, "DocumentReference", "n")) == "x"
    client.post(url, form_of(client.get(url)) | {"confirm": "", "looked": "on", "whole": SHOWS_NATIONAL_ID})
    assert f'value="{SHOWS_NATIONAL_ID}" checked' in client.get(url).text
    assert "data" not in read(partner, chart, "DocumentReference", "n")["content"][0]["attachment"]


def test_a_page_past_the_end_of_the_queue_shows_the_notes_that_still_wait():
    chart = admit(note("n", TEXT))
    assert chart["n"] in client_of(user("doctor", chart)).get(f"/patients/{chart.id}/notes/review/?page=2").text


def test_a_restricted_reader_asks_alike_with_or_without_notes_and_medical_records_answers():
    chart, empty = admit(note("n")), admit(family="Nonote")
    partner, clerk, doctor = user("partner", chart, empty), user("medical-records"), user("doctor", chart)
    asker, desk = client_of(partner), client_of(clerk)
    for one in (chart, empty, chart):
        assert "You have asked" in asker.post(f"/patients/{one.id}/notes/ask/", follow=True).text
    assert [len(read_notifications(by=one)) for one in (clerk, doctor)] == [2, 1]
    queue = desk.get("/", follow=True).text
    assert all(words in queue for words in ("Quennell", "Nonote", "Riverside Clinic"))

    scan(chart)
    url = f"/patients/{chart.id}/notes/review/"
    desk.post(url, {"clear": re.findall(r'name="clear" value="([^"]*)"', desk.get(url).text)})
    desk.post(f"/patients/{chart.id}/notes/answer/")
    assert "Quennell" not in desk.get("/note-requests/").text
    assert "has been answered" in read_notifications(by=partner)[0].text
    assert "Breathing well." in asker.get(f"/patients/{chart.id}/notes/").text


def test_a_patient_is_warned_before_they_trust_the_scanner():
    chart = admit(note("n"))
    scan(chart)
    client, url = client_of(user("patient", chart)), f"/patients/{chart.id}/privacy/notes/"
    assert "can miss something" in client.get(url).text
    client.post(url, {"notes": "scanned"})
    assert seen(user("partner", chart), chart) == {"p", "n"}
    assert "trust-scanner" in [one.act for one in events(chart)]


def test_both_officers_are_shown_the_scanners_record_before_the_hospital_trusts_it():
    first, second = (client_of(user("privacy-officer")) for _ in range(2))
    assert "There are no figures yet" in first.get("/policy/notes/").text
    draft = first.post("/policy/notes/", {"notes": "scanned", "sources": " epic \r\n\r\nlab"}, follow=True).text
    code = re.search(r'name="code" value="(\w+)"', draft)[1]
    first.post("/policy/changes/", {"do": "propose", "code": code})
    assert "How the scanner has done" in second.get("/policy/changes/").text
    second.post("/policy/changes/", {"do": "approve", "code": code})
    policy = versions.current_policy(by=user("privacy-officer")).policy
    assert (policy.notes, policy.trusted_sources) == ("scanned", {"epic", "lab"})
