"""A table reads the same however it was saved, and a refusal names its place and cause but no patient data."""

import csv
import io
from contextlib import suppress
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ehr.importers.report import Remark
from ehr.importers.synthea import NotATable, Row
from ehr.importers.synthea.reader import MAX_COLUMNS
from ehr.sheets.delimited import LONGEST_ROW
from tests.ehr.importers.synthea.exports import convert, read

COLUMNS = ["DATE", "PATIENT", "ENCOUNTER", "CODE", "DESCRIPTION", "BASE_COST"]
HEADER = ",".join(COLUMNS) + "\n"
GOOD = "2020-03-25,p1,e1,140,Influenza,136.00\n"
FILE = "immunizations.csv"

doses = st.tuples(
    st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    st.uuids().map(str),
    st.from_regex(r"""[a-zé][a-zé,;|"'=]{0,3}( [a-z]{1,5})?x""", fullmatch=True),
    st.decimals(0, 99_999, places=2),
)


@given(
    doses=st.lists(doses, max_size=5),
    order=st.permutations(range(len(COLUMNS))),
    delimiter=st.sampled_from(",;\t|"),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    case=st.sampled_from([str.upper, str.lower, str.title]),
    above=st.sampled_from([[], [["Vaccines given"], []]]),
    spelling=st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%d 00:00:00"]),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_how_a_table_is_saved_changes_no_value(
    doses, order, delimiter, newline, quoting, case, above, spelling, mark, encoding
):
    table = [list(map(case, COLUMNS))] + [
        [day.strftime(spelling), case(patient), "e1", "8", name, str(cost).replace(".", mark)]
        for day, patient, name, cost in doses
    ]
    saved = io.StringIO()
    writer = csv.writer(saved, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows([*above, *([row[place] for place in order] for row in table), [""] * len(COLUMNS)])

    expected = [[day.isoformat(), patient, "e1", "08", name, str(cost)] for day, patient, name, cost in doses]
    assert read(saved.getvalue().encode(encoding), FILE) == [
        Row("immunizations", FILE, line, dict(zip(COLUMNS, values, strict=True)))
        for line, values in enumerate(expected, len(above) + 2)
    ]


@given(st.integers(0, len(HEADER + GOOD * 3)), st.binary(max_size=12) | st.text('",;\n\r\0 -.e9').map(str.encode))
def test_damage_anywhere_gives_records_or_faults_and_never_a_crash(place, damage):
    whole = (HEADER + GOOD * 3).encode()
    with suppress(NotATable):
        charts, faults = convert({FILE: whole[:place] + damage + whole[place:]})
        assert charts or faults
        assert not any("Influenza" in fault.reason for fault in faults)


@pytest.mark.parametrize(
    ("column", "value", "cause"),
    [
        ("DATE", "Marker", "is not a date"),
        ("DATE", "2021-02-30", "doesn't exist"),
        ("DATE", "01/02/2020", "day first or month first"),
        ("DATE", "43915", "day count"),
        ("PATIENT", "Marker Smith", "is not an id"),
        ("PATIENT", "", "is empty"),
        ("CODE", "4.42571E+14", "scientific notation"),
        ("CODE", "86.406.008", "thousands separators"),
        ("CODE", "Feb-02", "turned into a date"),
        ("BASE_COST", "Marker", "is not a number"),
        ("BASE_COST", "1e99", "more than 15 whole digits"),
    ],
)
def test_a_bad_cell_costs_its_own_row_and_is_not_quoted(column, value, cause):
    bad = dict(zip(COLUMNS, GOOD.strip().split(","), strict=True)) | {column: value}
    before, fault, after = read(HEADER + GOOD + ",".join(bad.values()) + "\n" + GOOD, FILE)
    assert (before.line, fault.file, fault.line, after.line) == (2, FILE, 3, 4)
    assert before.cells == after.cells
    assert fault.reason.startswith(column)
    assert cause in fault.reason
    assert not value or value not in fault.reason


@pytest.mark.parametrize(("telling", "meant"), [("25/03/2020", "2020-02-01"), ("03/25/2020", "2020-01-02")])
def test_a_later_row_settles_the_order_of_day_and_month(telling, meant):
    first, _ = read(HEADER + GOOD.replace("2020-03-25", "01/02/2020") + GOOD.replace("2020-03-25", telling), FILE)
    assert first.cells["DATE"] == meant


def test_a_mark_that_could_be_decimal_or_thousands_is_not_guessed():
    (fault,) = read((HEADER + GOOD).replace(",", ";").replace("136.00", "1.234"), FILE)
    assert "decimal or thousands" in fault.reason


def test_stray_quotes_never_put_one_patients_row_in_anothers_text():
    (fault,) = read(HEADER + '2020-03-25,p1,e1,140,"Flu,1.00\n2020-03-25,p2,e2,140,Flu",1.00\n', FILE)
    assert fault.reason.endswith("a quote is misplaced (lines 2 to 3 were not read)")


def test_reading_stops_after_too_many_empty_rows(monkeypatch):
    monkeypatch.setattr("ehr.sheets.sheet.MOST_EMPTY_ROWS", 5)
    *rows, fault = read(HEADER + (GOOD + ",,,,,\n" * 5) * 2 + "\n" + GOOD, FILE)
    assert ([row.line for row in rows], fault.line) == ([2, 8], 9)
    assert "over 5 empty rows" in fault.reason


def test_a_row_of_totals_is_no_patient():
    patient, fault = read("Id,BIRTHDATE,FIRST,LAST,INCOME\np1,1980-01-02,Ada,Quill,10\nTotal,,,,10\n", "patients.csv")
    assert patient.patient == "p1"
    assert fault == Remark("patients.csv", 3, "FIRST, LAST and BIRTHDATE are all empty, as in a row of totals")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER.replace("PATIENT,", ""), "has no column PATIENT"),
        (HEADER.replace("DATE", "DATE,Date"), "more than one column for DATE"),
        (HEADER.strip() + ",x" * MAX_COLUMNS, "more than 256 columns"),
        (HEADER + "x" * (LONGEST_ROW + 1) + "\n" + GOOD, "the rest of the file was not read"),
        ((HEADER + GOOD.replace("Influenza", "Błonica")).encode("utf-16"), "not UTF-8"),
        ((HEADER + GOOD.replace("Influenza", "Röteln")).encode("cp1252"), "not UTF-8"),
        ("", "no header"),
    ],
    ids=["missing", "repeated", "wide", "long", "utf-16", "cp1252", "empty"],
)
def test_an_unreadable_table_gives_one_fault_with_the_cause(content, cause):
    (fault,) = read(content, FILE)
    assert cause in fault.reason


def test_a_renamed_table_is_known_by_its_columns_and_another_file_is_no_table():
    (row,) = read(HEADER + GOOD, "export (2).csv")
    assert row.table == "immunizations"
    with pytest.raises(NotATable):
        read("item,price\ntea,2\n", "shopping.csv")
