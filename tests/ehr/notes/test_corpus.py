"""What a partner gets of Synthea's notes, when the hospital trusts the scanner."""

import pytest

from ehr import gate
from ehr.fhir.elements import texts
from ehr.jobs.queue import run_now
from ehr.metadata.labels import CATEGORIES
from ehr.notes.scanning import scan_notes
from policies.actors import operator
from tests.corpus import FHIR, needs_corpus
from tests.ehr.importers.importing import load, records_of
from tests.ehr.metadata.labels.test_corpus import listed
from tests.notes import change_policy, require_model, words_of
from tests.ward import user

pytestmark = [needs_corpus, pytest.mark.django_db]


def notes_in(resources):
    return [one for one in resources if one["resourceType"] == "DocumentReference" or "presentedForm" in one]


def size(notes):
    return sum(len(words_of(one)) for one in notes if one["resourceType"] == "DocumentReference")


def test_a_partner_gets_no_listed_sensitive_display_and_four_fifths_of_the_text(settings):
    settings.WARDKEY_NOTE_MODEL = require_model()
    folders = ("synthea-bundles-2024", "synthea-bundles-2021-hiv", "bulk-ndjson-smart-10")
    patients = [patient for folder in folders for patient in load(FHIR / folder, source=folder).patients]
    run_now(scan_notes, operator(), lambda *_: None, seconds=3600)
    change_policy(notes="scanned")
    partner = user("partner", *patients)
    whole = [one for patient in patients for one in notes_in(records_of(patient))]
    shown = [one for patient in patients for one in notes_in(gate.read(partner, gate.Search(patient)).resources)]
    # A note of a visit that was held for a sensitive reason has the visit's label, and goes with it.
    outside = [one for one in whole if set(CATEGORIES).isdisjoint(texts(one, "meta.security.code"))]
    print(
        f"{size(shown) / size(whole):.1%} of the text is kept; {1 - size(outside) / size(whole):.1%} is in such visits"
    )

    displays = {display.lower() for category, display in listed().values() if category}
    telling = [sum(any(map(words_of(one).lower().__contains__, displays)) for one in some) for some in (whole, shown)]
    assert telling[0] > 1000
    assert telling[1] == 0
    # This guards against a fall. The target is 85%, and docs/reference/labels.md says why it is missed.
    assert size(shown) >= 0.80 * size(whole)
