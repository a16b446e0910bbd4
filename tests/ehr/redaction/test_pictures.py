"""A file that can't be masked leaves the hospital only after a review, and markup hides no id from the mask."""

import io

import pypdfium2
import pytest

from ehr import gate
from ehr.metadata.labels import CATEGORIES
from ehr.metadata.reviews import SHOWS_NATIONAL_ID
from ehr.metadata.submissions import InvalidRecord
from ehr.notes.reviewing import may_ask
from ehr.redaction.notes.texts import IMAGES_LEFT_OUT
from tests.notes import change_policy, content_of, file, pdf, review, scan, words_of
from tests.ward import SSN, admit, amend, as_text, consent, note, observation, read, record, resource, seen, user

pytestmark = pytest.mark.usefixtures("db")

PNG = b"\x89PNG\r\n\x1a\n\0 a passport"
UNMASKABLE = {
    "image": file(PNG, "image/png"),
    "scanned pdf": file(pdf(None), "application/pdf"),
    "damaged pdf": file(b"%PDF-1.4 damaged", "application/pdf"),
    "utf-16": file(f"SSN {SSN}".encode("utf-16"), "text/plain"),
}
AREA, GROUP, SERIAL = SSN.split("-")


def denied_no_category(role, chart):
    reader = user(role, chart)
    consent(chart, "permit", reader, categories=CATEGORIES)
    return reader


def attachment_for(reader, chart, key="n"):
    return read(reader, chart, "DocumentReference", key)["content"][0]["attachment"]


def fax():
    """A page with a line of text above an image."""
    document = pypdfium2.PdfDocument(pdf(["Fax, page 1."]))
    image, page = pypdfium2.PdfImage.new(document), document[0]
    image.set_bitmap(page.render(0.05))
    page.insert_obj(image)
    page.gen_content()
    document.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize("role", ["partner", "proxy"])
def test_an_outside_reader_gets_a_file_that_cannot_be_masked_only_after_a_review(role):
    chart = admit(*(note(f"n{at}", content=[{"attachment": one}]) for at, one in enumerate(UNMASKABLE.values())))
    reader, doctor, patient = denied_no_category(role, chart), user("doctor", chart), user("patient", chart)
    assert [may_ask(gate.permissions(one, chart.id)) for one in (reader, doctor, patient)] == [True, False, False]
    for at, original in enumerate(UNMASKABLE.values()):
        assert attachment_for(reader, chart, f"n{at}") == {"contentType": original["contentType"]}
        assert attachment_for(doctor, chart, f"n{at}") == attachment_for(patient, chart, f"n{at}") == original
        review(doctor, chart, f"n{at}")
        assert attachment_for(reader, chart, f"n{at}") == original


def test_a_scan_that_shows_a_national_id_stays_in_the_hospital_also_as_a_binary():
    named = {"url": "Binary/file", "contentType": "image/png"}
    chart = admit(note("n", content=[{"attachment": named}]), resource("Binary", "file", **UNMASKABLE["image"]))
    doctor, readers = user("doctor", chart), (user("partner", chart), denied_no_category("partner", chart))
    review(doctor, chart, "n")
    assert [content_of(read(one, chart, "Binary", "file")) for one in readers] == [PNG, PNG]
    review(doctor, chart, "n", SHOWS_NATIONAL_ID)
    assert not any("data" in read(one, chart, "Binary", "file") for one in readers)
    assert content_of(read(doctor, chart, "Binary", "file")) == PNG


def test_a_picture_in_another_record_is_withheld_too():
    picture = UNMASKABLE["image"]
    extensions = [{"url": "urn:a", "valueAttachment": picture}, {"url": "urn:b", "valueBase64Binary": picture["data"]}]
    chart = admit(observation("o", extension=extensions))
    assert picture["data"] not in str(read(denied_no_category("partner", chart), chart, "Observation", "o"))
    assert read(user("doctor", chart), chart, "Observation", "o")["extension"] == extensions


def test_trusting_the_scanner_releases_no_scan_to_a_reader_who_is_denied_a_category():
    change_policy(notes="scanned")
    chart = admit(note("text"), note("n", content=[{"attachment": UNMASKABLE["image"]}]))
    scan(chart)
    assert seen(user("partner", chart), chart) == {"p", "text"}


@pytest.mark.parametrize("media_type", ["application/pdf", "text/html", "text/rtf"])
def test_a_document_with_words_and_a_picture_leaves_the_hospital_as_its_words(media_type):
    content = {
        "application/pdf": fax(),
        "text/html": '<p>Fax, page 1.</p><img src="data:image/png;base64,AAAA">',
        "text/rtf": r"{\rtf1 Fax, page 1.{\pict\pngblip 89504e47}}",
    }[media_type]
    letter = file(pdf(["A letter."]), "application/pdf")
    chart = admit(note("n", content=[{"attachment": file(content, media_type)}, {"attachment": letter}]))
    copy = read(denied_no_category("partner", chart), chart, "DocumentReference", "n")
    assert (words_of(copy), copy["content"][1]["attachment"]) == (f"Fax, page 1.\n\n{IMAGES_LEFT_OUT}", letter)
    review(user("doctor", chart), chart, "n")
    reviewed = read(user("partner", chart), chart, "DocumentReference", "n")
    assert [content_of(one["attachment"]).decode() for one in reviewed["content"]] == [words_of(copy), "A letter."]
    assert attachment_for(user("doctor", chart), chart) == file(content, media_type)


@pytest.mark.parametrize(
    ("content", "media_type"),
    [
        (f"<p>SSN {AREA}-<b>{GROUP}</b>-{SERIAL}</p>", "text/html"),
        (f"<p>SSN {AREA}&#45;{GROUP}&#45;{SERIAL}</p>", "text/html"),
        (rf"{{\rtf1 SSN {{\insrsid1 {AREA}-}}{{\insrsid2 {GROUP}-{SERIAL}}}}}", "text/rtf"),
    ],
)
def test_an_id_that_markup_splits_is_masked_and_survives_a_save(content, media_type):
    chart = admit(note("n", content=[{"attachment": file(content, media_type)}]))
    doctor = user("doctor", chart)
    copy = read(doctor, chart, "DocumentReference", "n")
    assert words_of(copy) == "SSN [masked]"
    with pytest.raises(InvalidRecord):
        amend(doctor, copy | {"content": [{"attachment": file("Number [masked]", "text/plain")}]}, 1)
    amend(doctor, copy | {"description": "Letter"}, 1)
    assert attachment_for(user("patient", chart), chart) == file(content, media_type)


def test_a_narrative_says_that_its_picture_was_left_out():
    markup = '<div xmlns="http://www.w3.org/1999/xhtml"><p>ECG:</p><img src="data:image/png;base64,AAAA"/></div>'
    chart = admit(record("Composition", "c", section=[{"text": {"status": "additional", "div": markup}}]))
    readers = denied_no_category("partner", chart), user("partner", chart)
    review(user("doctor", chart), chart, "c")
    for reader in readers:
        [section] = read(reader, chart, "Composition", "c")["section"]
        assert section["text"]["div"].endswith(f"<p>ECG:</p><p>{IMAGES_LEFT_OUT}</p></div>")


def test_a_narrative_is_masked_across_its_markup_and_cannot_be_overwritten_unseen():
    def section(markup):
        return [{"text": {"status": "additional", "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{markup}</div>'}}]

    chart = admit(record("Composition", "c", section=section(f"SSN {AREA}-<b>{GROUP}</b>-{SERIAL}")))
    doctor = user("doctor", chart)
    copy = read(doctor, chart, "Composition", "c")
    assert copy["section"] == section("<p>SSN [masked]</p>")
    with pytest.raises(InvalidRecord):
        amend(doctor, copy | {"section": section("<p>Number [masked]</p>")}, 1)
    assert f"<b>{GROUP}</b>" in as_text(read(user("patient", chart), chart, "Composition", "c"))
