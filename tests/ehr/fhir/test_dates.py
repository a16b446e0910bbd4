"""A FHIR date stands for the whole of its last unit."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from ehr.fhir.dates import period, span

HOUR = 3_600_000


def at(text):
    return round(datetime.fromisoformat(f"{text}Z").timestamp() * 1000)


@pytest.mark.parametrize(
    ("text", "start", "length"),
    [
        ("2024", "2024-01-01T00:00", 366 * 24 * HOUR),
        ("2023-02", "2023-02-01T00:00", 28 * 24 * HOUR),
        ("1931-12-31", "1931-12-31T00:00", 24 * HOUR),
        ("9999-12-31", "9999-12-31T00:00", 24 * HOUR),
        ("2024-05-17T09:30Z", "2024-05-17T09:30", 60_000),
        ("2024-05-17T09:30:15-04:00", "2024-05-17T13:30:15", 1000),
        ("2024-05-17T09:30:15.2Z", "2024-05-17T09:30:15.2", 100),
        ("2024-05-17T09:30:15.123999Z", "2024-05-17T09:30:15.123", 1),
        ("2016-12-31T23:59:60Z", "2017-01-01T00:00", 1000),
    ],
)
def test_a_value_spans_its_own_precision(text, start, length):
    assert span(text) == (at(start), at(start) + length)


def test_the_zone_applies_only_where_there_is_no_offset():
    zone = ZoneInfo("America/New_York")
    assert span("2024-03-10", zone) == (at("2024-03-10T05:00"), at("2024-03-11T04:00"))  # the clocks go forward
    assert span("2024-07-01T12:00:00", zone)[0] == at("2024-07-01T16:00")
    assert span("2024-07-01T12:00:00Z", zone)[0] == at("2024-07-01T12:00")


@pytest.mark.parametrize(
    "text",
    ["", "0000", "2024-00", "2024-13", "2023-02-29", "2024-01-00", "17/05/2024", "2024-05-17T25:00:00Z", "2024\n"],
)
def test_a_malformed_value_is_refused(text):
    with pytest.raises(ValueError, match=r"^not a FHIR date"):
        span(text)


def test_a_period_includes_its_last_day_and_may_be_open():
    assert period({"start": "2022", "end": "2022-12-31"}) == span("2022")
    assert period({"end": "2022-12"}) == (None, at("2023-01-01T00:00"))
    assert period({}) == (None, None)


@pytest.mark.parametrize("element", [{"start": "2023", "end": "2022"}, {"start": 2022}])
def test_a_backward_or_malformed_period_is_refused(element):
    with pytest.raises(ValueError, match=r"ends before it starts|not a FHIR date"):
        period(element)
