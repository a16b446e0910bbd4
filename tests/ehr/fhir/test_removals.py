"""What an edit took out of a resource can be taken out of an earlier version, and nothing else goes with it."""

import random
from base64 import b64decode

import pytest

from ehr.fhir.removals import MOST_REMOVALS, REMOVED, removals, without
from tests import ward


def replayed(before, after):
    return without(before, set(removals(before, after)))


def text_of(note):
    return b64decode(note["content"][0]["attachment"]["data"]).decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (ward.observation("o", 72), ward.observation("o", 80, status="amended")),
        (ward.note("n", "Breathing well."), ward.note("n", "Breathing very well. Walks daily.")),
        (ward.patient(), ward.patient(telecom=[{"system": "phone", "value": "555-0199"}])),
        (ward.observation("o", meta={"security": [{"code": "NOPAT"}]}), ward.observation("o")),
    ],
)
def test_a_changed_value_an_added_word_and_a_lifted_label_are_no_removals(before, after):
    assert removals(before, after) == []


def test_an_element_or_an_item_that_went_goes_again():
    codings = [{"system": "urn:s", "code": "1"}, {"system": "urn:s", "code": "2", "display": "Two"}]
    after = ward.condition("c", {"coding": codings[:1]})
    assert replayed(ward.condition("c", {"coding": codings}, recorder={"display": "Dr Lund"}), after) == after


def test_a_word_that_stands_twice_goes_only_where_it_was_cut():
    before, after = ward.note("n", "Her mother has HIV. Tested for HIV today."), ward.note("n", "Tested for HIV today.")
    assert text_of(replayed(before, after)) == f"{' '.join([REMOVED] * 4)}. Tested for HIV today."


def test_a_replaced_file_and_a_changed_narrative_go_whole():
    def scan(data, said):
        content = [{"attachment": {"contentType": "application/pdf", "data": data, "size": 3}}]
        return ward.note("n", content=content, text={"status": "generated", "div": f"<div>{said}</div>"})

    left = replayed(scan("QUFB", "Old scan"), scan("QkJC", "New scan"))
    assert left["content"] == [{"attachment": {"contentType": "application/pdf"}}] and "text" not in left


def test_a_long_cut_takes_few_hashes_and_leaves_no_word():
    before = ward.note("n", " ".join(f"w{number}" for number in range(2 * MOST_REMOVALS)))
    assert len(removals(before, after := ward.note("n", "Gone."))) == 1
    assert set(text_of(replayed(before, after)).split()) == {REMOVED}


def test_no_word_that_a_series_of_edits_cut_is_left_and_repeating_it_changes_nothing():
    chance = random.Random(1)
    for _ in range(100):
        first = words = [f"w{number}" for number in range(12)]
        cut = set()
        for step in range(3):
            later = [word for word in words if chance.random() < 0.8]
            later.insert(chance.randint(0, len(later)), f"new{step}")
            cut.update(removals(ward.note("n", " ".join(words)), ward.note("n", " ".join(later))))
            words = later
        left = without(ward.note("n", " ".join(first)), cut)
        assert text_of(left).split() == [word if word in words else REMOVED for word in first]
        assert without(left, cut) == left
