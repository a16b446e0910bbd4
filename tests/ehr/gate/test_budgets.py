"""How many records a request decrypts, which must not depend on the length of the chart."""

import re
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ehr import gate
from ehr.metadata.submissions import Submission
from policies.actors import operator
from privacy.keys.cipher import Sealer
from tests import ward
from tests.ward import admit, encounter, observation, ref
from tests.wardkey.api.calling import api

pytestmark = pytest.mark.django_db
SIZES = [60, 900]


@contextmanager
def opened():
    """Counts the ciphertexts that are opened: the `metadata` of records, and their `bodies`."""
    counts, open_ = Counter(), Sealer.open

    def counting(sealer, sealed, place):
        if re.fullmatch(r"[\w-]+/\d+(/facts)?", place) and not place.startswith("event/"):
            counts["metadata" if place.endswith("facts") else "bodies"] += 1
        return open_(sealer, sealed, place)

    with patch.object(Sealer, "open", counting):
        yield counts


def chart_of(size):
    visits = [encounter(f"visit-{n}") for n in range(size // 10)]
    return admit(*visits, *(observation(f"o{n}", n, encounter=ref(f"Encounter/visit-{n // 10}")) for n in range(size)))


def weighing(chart):
    made = observation("new", subject=ref(f"Patient/{chart.id}"), encounter=ref(f"Encounter/{chart['visit-0']}"))
    return made | {"effectiveDateTime": "2024-01-01T09:00:00Z"}


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("role", ["doctor", "partner"])
def test_a_repeated_search_opens_no_record_and_a_read_opens_one(role, size):
    chart = chart_of(size)
    caller, results = api(role, chart), f"Observation?patient={chart.id}"
    for path in (f"Patient/{chart.id}/$everything", results, f"{results}&code=29463-7&_sort=-date&_count=5"):
        assert caller.get(path).status_code == 200
        with opened() as counts, CaptureQueriesContext(connection) as statements:
            assert caller.get(path).body["total"] >= size
        assert (counts, len(statements) <= 6) == ({}, True), path
    with opened() as counts:
        caller.read("Observation", chart["o0"])
    assert counts["bodies"] == 1
    assert counts["metadata"] <= 3  # its own, the Patient's and the visit's


@pytest.mark.parametrize("size", SIZES)
def test_a_write_and_the_search_after_it_open_only_what_they_touch(size):
    chart = chart_of(size)
    doctor, latest = api("doctor", chart), f"Observation?patient={chart.id}&code=29463-7&_sort=-date&_count=1"
    assert (doctor.post("Observation", weighing(chart)).status_code, doctor.get(latest).status_code) == (201, 200)
    with opened() as counts:
        written = doctor.post("Observation", weighing(chart) | {"effectiveDateTime": "2025-01-01"}).body
        assert doctor.put(written | {"status": "amended"}).status_code == 200
    assert counts["bodies"] <= 4
    assert counts["metadata"] <= 16
    with opened() as counts:
        assert doctor.get(latest).body["entry"][0]["resource"]["status"] == "amended"
    assert counts == {"metadata": 2, "bodies": 1}


@pytest.mark.parametrize("size", SIZES)
def test_a_label_on_one_visit_opens_that_visit_and_no_other(size):
    chart = chart_of(size).add(observation("first write"))
    partner = ward.user("partner", chart)
    before = gate.read(partner, gate.Search(chart.id)).total
    with opened() as counts:
        chart.add(encounter("visit-1", reasonCode=[ward.HIV]))
        assert gate.read(partner, gate.Search(chart.id)).total == before - 11
    assert counts["metadata"] <= 30


@pytest.mark.parametrize("size", SIZES)
def test_a_practitioner_is_found_by_identifier_without_opening_the_others(size):
    staff = (
        ward.resource("Practitioner", f"d{n}", identifier=[{"system": "urn:npi", "value": f"N{n}"}])
        for n in range(size)
    )
    gate.write(operator(), [gate.ChartChanges("org", [Submission(one, one["id"], "staff") for one in staff])])
    doctor = api("doctor")
    assert doctor.get("Practitioner?identifier=N3").body["total"] == 1
    with opened() as counts:
        assert doctor.get("Practitioner?identifier=urn:npi|N7").body["total"] == 1
        assert doctor.get("Practitioner?identifier=urn:other|N7").body["total"] == 0
    assert counts["bodies"] <= 3
    assert counts["metadata"] <= 6


@pytest.mark.parametrize("size", SIZES)
def test_a_conditional_reference_opens_only_the_record_that_it_means(size):
    chart = admit(
        *(encounter(f"visit-{n}", identifier=[{"system": "urn:visit", "value": f"V{n}"}]) for n in range(size))
    )
    doctor, result = api("doctor", chart), weighing(chart) | {"encounter": ref("Encounter?identifier=urn:visit|V7")}
    assert doctor.post("Observation", result).status_code == 201
    with opened() as counts:
        assert doctor.post("Observation", result).body["encounter"] == ref(f"Encounter/{chart['visit-7']}")
    assert counts["bodies"] == 2
    assert counts["metadata"] <= 10
