import pytest

from tests import ward
from tests.ward import admit, attachment, note, ref
from tests.wardkey.api.calling import api, issue

pytestmark = pytest.mark.django_db


def content(size, media_type="text/plain"):
    return {"content": [{"attachment": attachment("x" * size) | {"contentType": media_type}}]}


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (lambda: content(200_001), "200,000 characters"),
        (lambda: content(20 * 2**20 + 1, "application/pdf"), "20 MB"),
        (lambda: {"description": "x" * (2**20 + 1)}, "1,048,576 characters"),
    ],
    ids=["note", "file", "text"],
)
def test_the_portals_limits_on_length_hold_in_the_api(part, words):
    chart = admit()
    doctor = api("doctor", chart)
    answer = doctor.post("DocumentReference", note("n", subject=ref(f"Patient/{chart.id}")) | part())
    assert words in issue(answer, 422)["diagnostics"]
    assert ward.seen(doctor.actor, chart) == {"p"}


def test_a_longer_note_can_be_imported_and_then_corrected():
    chart = admit(note("n") | content(200_001))
    doctor = api("doctor", chart)
    assert doctor.put(doctor.read("DocumentReference", chart["n"]) | {"status": "superseded"}).status_code == 200
