import io
import json
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from mlops.models import StoredDataset
from tests.mlops.tables import CSV, DOCUMENT
from tests.wardkey.verifier.logs import check


def run(*arguments):
    call_command(*map(str, arguments), stdout=(out := io.StringIO()), stderr=io.StringIO())
    return json.loads(out.getvalue()) if "--json" in arguments else out.getvalue()


@pytest.fixture
def add(db, tmp_path):
    (schema := tmp_path / "schema.json").write_bytes(DOCUMENT)
    (table := tmp_path / "tests.csv").write_text(CSV)
    return lambda *more: run("dataset", "add", "tests", "--schema", schema, "--csv", table, *more)


def test_a_table_is_added_and_asked_about(add, tmp_path):
    add("--unit", "patient", "--basis", "Law 1", "--budget", "2500")
    asking = ("release", "tests", "count", "--by", "sex", "--where", "age>=35", "--epsilon", "1000")
    assert run(*asking, "--dry-run", "--json")["remaining"] == 2500
    answer = run(*asking, "--json", "--signed", signed := tmp_path / "release.txt")
    assert (answer["epsilon"], answer["remaining"]) == (1000, 1500)
    assert answer["cells"] == [{"key": {"sex": sex}, "value": 1, "low": 1, "high": 1} for sex in ("female", "male")]
    assert run(*asking) == "sex,value,low,high\nfemale,1,1,1\nmale,1,1,1\n"
    assert check([signed.read_bytes()]).ok
    assert not check([signed.read_bytes().replace(b"female,1", b"female,2")]).ok
    top = run("release", "tests", "top", "--column", "has", "--k", "1", "--epsilon", "1000", "--json")
    assert ([cell["key"] for cell in top["cells"]], top["remaining"]) == ([{"has": "renal"}], 500)
    with pytest.raises(CommandError, match="has 500 left"):
        run("release", "tests", "mean", "--column", "age", "--epsilon", "501")
    with pytest.raises(CommandError, match="waits for a privacy officer"):
        run("release", "tests", "extract", "--size", "3", "--epsilon", "1")
    assert len(run("dataset", "requests", "--json")["requests"]) == 1
    assert run("dataset", "budget", "tests", "--epsilon", "3000", "--json")["remaining"] == 1000


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--budget", "1"), "name it as the unit"),
        (("--unit", "patient", "--budget", "nan"), "--budget must be a number"),
    ],
)
def test_a_refused_table_leaves_nothing(add, more, cause):
    with pytest.raises(CommandError, match=cause):
        add(*more)
    assert not StoredDataset.objects.exists()
    with pytest.raises(CommandError, match="no dataset 'tests'"):
        run("release", "tests", "count", "--epsilon", "1")


def test_pages_and_commands_start_without_the_heavy_libraries():
    script = """
import sys, django; django.setup()
import wardkey.api.research, wardkey.portal.research.urls, wardkey.management.commands.dataset
import wardkey.management.commands.release
print({"numpy", "opendp", "openpyxl", "pandas"} & sys.modules.keys())"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
