"""No CSV that Wardkey writes holds text that a spreadsheet would run."""

import csv
from pathlib import Path

import pytest
from django.test import RequestFactory

import ehr
from mlops.releases.answers import Answer, Cell
from wardkey.portal.downloads import csv_download
from wardkey.web import disclosing

SIGNS = "=+-@\uff1d\uff0b\uff0d\uff20"
FORMULAS = [*(f"{sign}SUM(A1)" for sign in SIGNS), " =1+1", "\t=1+1", "\u3000@A1"]


@pytest.fixture(params=["statistic", "extract", "report"])
def written(request, monkeypatch):
    """The file in which this text is a column's name and a value."""
    monkeypatch.setattr(disclosing, "reference", lambda request: "R")

    def report(text):
        return b"".join(csv_download(RequestFactory().get("/"), "report", [text], [[text]])).decode("utf-8-sig")

    return {
        "statistic": lambda text: Answer([Cell({text: text}, 2, 1, 3)]).csv(),
        "extract": lambda text: Answer(rows=[{"n": 1, text: text}]).csv(),
        "report": report,
    }[request.param]


@pytest.mark.parametrize("text", FORMULAS)
def test_text_that_looks_like_a_formula_gets_an_apostrophe(written, text):
    header, row = csv.reader(written(text).splitlines())
    assert f"'{text}" in header and f"'{text}" in row


@pytest.mark.parametrize("text", ["a;=1+1", "a\t=1+1"])
def test_text_that_holds_another_separator_is_in_quotes(written, text):
    assert written(text).count(f'"{text}"') == 2


def test_a_release_keeps_negative_numbers_and_years_as_a_program_reads_them():
    assert Answer([Cell({"year": "2021"}, -2, -3.5, None)]).csv() == "year,value,low,high\n2021,-2,-3.5,\n"


def test_one_module_writes_all_csv():
    root = Path(ehr.__file__).parent.parent
    sources = (
        path for package in ("audit", "ehr", "mlops", "policies", "wardkey") for path in root.glob(f"{package}/**/*.py")
    )
    writers = [path for path in sources if any(call in path.read_text() for call in ("csv.writer", "DictWriter"))]
    assert writers == [root / "ehr" / "spreadsheets.py"]
