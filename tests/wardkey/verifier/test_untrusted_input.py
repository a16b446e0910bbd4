import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.receipts import receipt
from tests.wardkey.verifier.logs import check, events_of, exported, forged, history, messages, signed
from wardkey.verifier import report as reports
from wardkey.verifier import verify
from wardkey.verifier.page import page

PIECES = st.binary(max_size=3) | st.sampled_from([b"\n", b'"', b"{", b"}", b"[", b",", b"9" * 30, b"null", b"\\ud800"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**30), 10**30)
    | st.text(max_size=5)
    | st.sampled_from(["org", "operator", "permit", "deny", "read", "write", "erase", "found", "note", "care", "R"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@st.composite
def mutants(draw, lines):
    lines = list(lines)
    for _ in range(draw(st.integers(1, 3))):
        one, other = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
        match draw(st.sampled_from(["splice", "splice", "splice", "drop", "copy", "swap"])):
            case "splice":
                at = draw(st.integers(0, len(lines[one])))
                lines[one] = lines[one][:at] + draw(PIECES) + lines[one][at + draw(st.integers(0, 3)) :]
            case "drop":
                del lines[one]
            case "copy":
                lines.insert(one, lines[other])
            case "swap":
                lines[one], lines[other] = lines[other], lines[one]
    return b"".join(lines)


def render(report):
    """Every way of showing a report must cope with whatever was in the file."""
    return json.dumps(report.as_json()), page(report, "log", "now").encode(), messages(report).encode()


def test_no_mutation_of_an_export_passes_with_other_events_or_crashes(db):
    history()
    lines = exported()

    @settings(max_examples=400)
    @given(mutants(lines))
    def holds(data):
        render(report := check([data]))
        events = [line for line in data.splitlines()[1:] if line.strip()]
        assert not report.ok or events == [line[:-1] for line in lines[1:]]

    holds()


def test_no_mutation_of_a_receipt_passes_with_other_events_or_crashes(db):
    lines = list(receipt(history()[1]))

    @settings(max_examples=200)
    @given(mutants(lines))
    def holds(data):
        render(report := check([data]))
        assert not report.ok or all(line.partition(b'"event":')[2][:-2] in data for line in lines)

    holds()


def test_no_value_in_a_properly_signed_log_crashes_the_replay(db):
    history()
    lines = exported()

    @settings(max_examples=300)
    @given(st.data())
    def holds(data):
        events = events_of(lines)
        holder = data.draw(st.sampled_from(events))
        while True:
            key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
            if not (isinstance(holder[key], dict | list) and holder[key]):
                break
            holder = holder[key]
        holder[key] = data.draw(VALUES.filter(lambda value: key != "chain" or isinstance(value, str)))
        render(report := check(forged(events)))
        assert report.events == len(events)

    holds()


def with_consent(provision):
    events = events_of(exported())
    next(one for event in events for one in event.get("changes", ()) if one["is"] == "consent")["provision"] = provision
    return events


@pytest.mark.parametrize(("depth", "reason"), [(40, "nested over 32 deep"), (100_000, "nested too deeply")])
def test_deep_nesting_is_refused(db, depth, reason):
    history()
    nested = b'{"effect":"deny","exceptions":[' * depth + b"]}" * depth
    lines = [line.replace(b'"HERE"', nested) for line in forged(with_consent("HERE"))[1:]]
    assert reason in messages(check(signed(lines)))


def test_a_consent_that_is_far_past_what_any_version_logged_is_refused(db):
    history()
    huge = {"effect": "permit", "exceptions": [{"effect": "deny", "selector": f"s{n}"} for n in range(50_000)]}
    assert "steps that this verifier replays" in messages(check(forged(with_consent(huge))))


def test_reading_stops_at_a_line_past_the_limit(db, monkeypatch):
    monkeypatch.setattr(verify, "LONGEST_LINE", 2**20)
    header, *events = exported()
    report = check([header, b"x" * 2**21, *events])
    assert "line 2: the line is over 1 MiB" in messages(report)
    assert report.events == 0


def test_a_flood_of_one_problem_is_counted_and_hides_no_other(db):
    report = check([*exported(), *[b"x\n"] * 1000])
    assert (len(report.problems), len(report.problems.listed)) == (1001, reports.MOST_LISTED + 1)
    assert "goes on past them" in messages(report)


def test_text_from_the_file_stays_text_in_every_report(db):
    history()
    events = events_of(exported())
    events[-1] |= {"role": "<script>\x1b[2J\nOK", "chain": "<img src=x>"}
    report = check(forged(events))
    assert "<script>\\x1b[2J\\nOK" in messages(report)
    html = page(report, "<b>.log", "now")
    assert "&lt;script&gt;" in html
    assert not any(tag in html for tag in ("<script", "<img", "<b>", "\x1b"))


def test_an_export_survives_windows_line_ends_a_byte_order_mark_and_empty_lines(db):
    history()
    data = b"".join(lines := exported())
    for variant in (data.replace(b"\n", b"\r\n"), b"\xef\xbb\xbf" + data, data + b"\n \t\n", data[:-1]):
        report = check([variant])
        assert (report.ok, report.events) == (True, len(lines) - 1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (gzip.compress, "unpack it first"),
        (lambda data: data.decode().encode("utf-16"), "UTF-16"),
        (lambda data: b"", "it is empty"),
        (lambda data: data.partition(b"\n")[2], "does not begin as a Wardkey export"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "of format 1"),
    ],
)
def test_a_file_that_is_no_export_is_named_for_what_it_is(db, change, reason):
    assert reason in messages(check([change(b"".join(exported()))]))
