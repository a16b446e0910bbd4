import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from ehr.sheets import finding, workbooks
from mlops.datasets import reader
from mlops.datasets.reader import read_table
from mlops.datasets.schema import DatasetError, read_schema
from tests.corpus import CORPUS, needs_corpus
from tests.mlops.tables import CSV, HEADER, SCHEMA


def read(text, schema=SCHEMA):
    return read_table(io.BytesIO(text if isinstance(text, bytes) else text.encode()), schema)


def same(one, other):
    return (one.rows.tobytes(), one.person.tolist()) == (other.rows.tobytes(), other.person.tolist())


def schema_of(*fields, **more):
    return read_schema(json.dumps({"fields": fields, **more}).encode())


def test_a_table_is_read_by_its_schema():
    table, notices = read(CSV)
    assert table.person.tolist() == [0, 1, 2, 0]
    assert table["sex"].tolist() == [0, 1, 0, 0]
    np.testing.assert_equal(table["charges"], [1200.5, 310.25, np.nan, 80])
    assert table["has"][0].tolist() == [True, False, True]
    assert notices == []


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.upper(),
        CSV.replace(",", " , "),
        "Tests, by patient\n\n" + CSV.replace("\nb", "\n,,,,\n\nb"),
        CSV.replace("1200.50", '"1,200.50"').replace(",,renal", ",NA,renal").replace("34", "34.0"),
        CSV.replace("\nc", "\n" + HEADER + "c"),
        CSV.replace("\n", ",\n"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_table(saved):
    assert same(read(saved).table, read(CSV).table)


def test_a_note_of_several_lines_in_another_column_is_no_fault():
    assert len(read("note," + HEADER + '"a, b, c, d,\ne, f, g",a,male,1,1,\n').table) == 1


def test_a_workbook_gives_the_same_table_whichever_sheet_holds_it():
    book = Workbook()
    book.active.append(["About this file"])
    sheet = book.create_sheet()
    for row in [
        ["Tests"], [], HEADER.strip().split(","), ["a", "female", 34, 1200.5, "asthma+renal"],
        ["b", "male", 71, 310.25], ["c", "Female", "58", None, "renal"], ["a", "female", 34, 80, "asthma"],
    ]:  # fmt: skip
        sheet.append(row)
    book.save(file := io.BytesIO())
    assert same(read(file.getvalue()).table, read(CSV).table)


def test_a_mark_that_could_be_either_follows_the_other_numbers_or_is_refused():
    start = HEADER.replace(",", ";") + "a;male;1;1.234;\n"
    assert read(start + "b;male;1;2,5;").table["charges"].tolist() == [1234, 2.5]
    assert read(start + "b;male;1;2.5;").table["charges"].tolist() == [1.234, 2.5]
    with pytest.raises(DatasetError, match="line 2: charges has a mark that could be decimal or thousands"):
        read(start)


def test_values_are_moved_within_the_bounds_and_other_columns_are_not_kept():
    table, notices = read("ssn," + HEADER + "999-00-1234,a,male,140,-3,\n")
    assert (table["age"][0], table["charges"][0]) == (100, 0)
    assert [notice.split(": ")[1] for notice in notices] == ["1 of age, 1 of charges", "ssn"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER + "a,SECRET,1,1,\n", "line 2: sex is none of the schema's categories"),
        (HEADER + "a,male,1,1,\n\nb,male,SECRET,1,\n", "line 4: age is not a number"),
        (HEADER + "a,male,1,inf,\n", "charges is not a number"),
        (HEADER + "a,male,1.5,1,\n", "age is not a whole number"),
        (HEADER + ",male,1,1,\n", "line 2: patient is empty"),
        (HEADER + "a,male,1\n", "line 2: the row has 3 cells"),
        (HEADER + 'a,male,1,1,"SECRET\n', "line 2: a quote"),
        (HEADER, "no rows"),
        ("patient,sex,age,has\n", "has the column charges$"),
        (HEADER.strip() + ",AGE\n", "more than one column named age"),
        (CSV.encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04 and no more", "not an xlsx workbook"),
        ("x" * 70_000, "line 1 has over"),
    ],
    ids=range(13),
)
def test_a_bad_table_is_refused_with_cause_and_place_and_no_cell(text, cause):
    with pytest.raises(DatasetError, match=cause) as refusal:
        read(text)
    assert "SECRET" not in str(refusal.value)


def test_sizes_past_the_limits_are_refused(monkeypatch):
    monkeypatch.setattr(reader, "MOST_ROWS", 3)
    with pytest.raises(DatasetError, match="at most 3 rows"):
        read(CSV)
    monkeypatch.setattr(finding, "LARGEST_FILE", 2**20)
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", b" " * 2**21)
    with pytest.raises(DatasetError, match="when unpacked"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"<row>" + b"<c/>" * 2**19 + b"</row>", "100 times its packed size"),
        (b'<row r="90000000000"><c><v>1</v></c></row>', "at most 100 rows"),
        (b'<row><c t="s"><v>99</v></c></row>', "damaged"),
        (b"<row><c><v>" + b"9" * 400 + b"</v></c></row>", "damaged"),
    ],
    ids=["bomb", "far row", "missing text", "huge number"],
)
def test_a_hostile_workbook_is_refused_with_the_cause(monkeypatch, row, cause):
    monkeypatch.setattr(workbooks, "LAST_ROW", 100)
    book = Workbook()
    book.active.append(HEADER.strip().split(","))
    book.save(sound := io.BytesIO())
    with zipfile.ZipFile(sound) as parts, zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in parts.namelist():
            archive.writestr(name, parts.read(name).replace(b"</sheetData>", row + b"</sheetData>"))
    with pytest.raises(DatasetError, match=cause):
        read(file.getvalue())


@settings(max_examples=150)
@given(st.text('ab,;."\n\r 01-+emal', max_size=40))
def test_any_text_is_read_within_bounds_or_refused(text):
    try:
        table = read(CSV + text).table
    except DatasetError:
        return
    assert len(table) >= 4
    assert 0 <= np.nanmin(table["charges"]) <= np.nanmax(table["charges"]) <= 5000


def test_booleans_codes_and_missing_values_follow_the_schema():
    schema = schema_of(
        {"name": "died", "type": "boolean", "trueValues": ["S"], "falseValues": ["N"]},
        {"name": "grade", "type": "integer", "categories": [{"value": 1, "label": "mild"}, {"value": 2}]},
        {"name": "dose", "type": "number", "constraints": {"minimum": 0, "maximum": 9}},
        missingValues=["-99"],
    )
    table = read("died,grade,dose\nS,2.0,-99\nn,-99,3\n", schema).table
    assert (table["died"].tolist(), table["grade"].tolist()) == ([1, 0], [1, -1])
    np.testing.assert_equal(table["dose"], [np.nan, 3])


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        ({"type": "number"}, "needs constraints.minimum and maximum"),
        ({"type": "number", "constraints": {"minimum": 5, "maximum": 5}}, "must be below its maximum"),
        ({"type": "number", "constraints": {"minimum": "NaN", "maximum": 5}}, "must be below its maximum"),
        ({"type": "number", "constraints": {"minimum": 0, "maximum": "inf"}}, "must be below its maximum"),
        ({"type": "number", "constraints": {"minimum": "low", "maximum": 5}}, r"fields\[0\].constraints.minimum"),
        ({"type": "integer", "constraints": {"minimum": 0.5, "maximum": 5}}, "whole numbers"),
        ({"type": "string"}, "lists no categories"),
        ({"constraints": {"enum": ["a", "A"]}}, "twice"),
        ({"constraints": {"enum": ["a\nb"]}}, "printable"),
        ({"name": "a=b"}, "a name without"),
    ],
)
def test_a_bad_schema_is_refused_with_the_cause(field, cause):
    with pytest.raises(DatasetError, match=cause):
        schema_of({"name": "x"} | field)


@needs_corpus
@pytest.mark.parametrize(
    ("name", "schema", "rows"),
    [("insurance.csv", "insurance.schema.json", 1338), ("covid.csv", "covid.schema.json", 1682),
     ("heart/cleveland.csv", "heart/schema.json", 303)],
)  # fmt: skip
def test_published_tables_are_read(name, schema, rows):
    folder = CORPUS / "tables"
    assert len(read((folder / name).read_bytes(), read_schema((folder / schema).read_bytes())).table) == rows
