import io
import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command

from mlops.models import StoredDataset
from tests.mlops.tables import CSV, DOCUMENT
from tests.wardkey.verifier.logs import check, exported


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


def test_json_says_what_the_interval_does_not_cover(add):
    add("--unit", "patient", "--budget", "1")
    rows, bounds = run("release", "tests", "sum", "--column", "charges", "--epsilon", "1", "--json")["notes"]
    assert "Each person counts with one row" in rows and "outside 0 to 5,000" in bounds


def test_the_benchmarks_of_tables_start_without_django_settings(monkeypatch):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    script = "import sys, mlops.datasets.reader, mlops.releases.statistics; print('ehr.gate' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (("--budget", "1"), "one of the arguments --unit --one-row-each is required"),
        (("--unit", " ", "--budget", "1"), "say either which column names the person"),
        (("--one-row-each", "--budget", "1"), "name it as the unit"),
        (("--unit", "patient", "--budget", "nan"), "--budget must be a number"),
    ],
)
def test_a_refused_table_leaves_nothing(add, more, cause):
    with pytest.raises(CommandError, match=cause):
        add(*more)
    assert not StoredDataset.objects.exists()
    with pytest.raises(CommandError, match="no dataset 'tests'"):
        run("release", "tests", "count", "--epsilon", "1")


def test_a_drafted_schema_leads_to_a_death_rate_and_a_survival_curve(db, tmp_path):
    stays = "".join(f"{n},{'AB'[n % 2]},{1 + n // 2},{int(n % 2 and n < 10)}\n" for n in range(20))
    (table := tmp_path / "icu.csv").write_text(f"id,ward,days,died\n{stays}")
    (schema := tmp_path / "icu.json").write_text(drafted := run("dataset", "draft", table, "--unit", "id"))
    adding = ("dataset", "add", "icu", "--schema", schema, "--csv", table, "--unit", "id", "--budget", "1000000")
    with pytest.raises(CommandError, match="the fields ward, days need their constraints"):
        run(*adding)
    schema.write_text(drafted.replace("[]", '["A", "B"]').replace('null, "maximum": null', '0, "maximum": 30'))
    run(*adding)
    asking = ("--by", "ward", "--epsilon", "100000", "--json", "--plot", plot := tmp_path / "plot.svg")
    rates = run("release", "icu", "proportion", "--column", "died", *asking)["cells"]
    assert [(cell["key"], cell["value"]) for cell in rates] == [
        ({"ward": "A", "died": "true"}, 0),
        ({"ward": "B", "died": "true"}, 0.5),
    ]
    curve = run("release", "icu", "survival", "--time", "days", "--event", "died", "--at", "2,5", *asking)["cells"]
    assert [(*cell["key"].values(), round(cell["value"], 2)) for cell in curve] == [
        ("A", "2", 1), ("B", "2", 0.8), ("A", "5", 1), ("B", "5", 0.5),
    ]  # fmt: skip
    words = set(ElementTree.fromstring(plot.read_bytes()).itertext())
    assert {"A", "B", "Survival over days until died = true by ward"} <= words


def test_a_hundred_counts_fit_in_a_budget_with_a_third_of_the_error(add):
    add("--unit", "patient", "--budget", "3")

    def count(number, *cost):
        return run("release", "tests", "count", "--where", f"charges>{number}", *cost, "--json")

    assert count(0, "--epsilon", "0.03", "--dry-run")["error"] == 100
    answers = [count(number, "--one-of", "100") for number in range(100)]
    assert {one["cells"][0]["high"] - one["cells"][0]["value"] for one in answers} == {32}
    assert answers[0]["remaining"] == pytest.approx(3 - answers[0]["epsilon"])
    assert answers[-1]["remaining"] < 0.001
    with pytest.raises(CommandError, match="refused"):
        count(100, "--one-of", "100")
    assert check(exported()).ok


@pytest.mark.parametrize(
    ("asked", "gaussian"),
    [(("--one-of", "5"), False), (("--epsilon", "1"), False), (("--epsilon", "1", "--noise", "gaussian"), True),
     (("--epsilon", "1", "--by", "age:100", "--max-groups", "50"), True), (("--error", "30"), False)],
)  # fmt: skip
def test_gaussian_noise_is_used_where_it_helps_and_the_budget_has_delta(add, asked, gaussian):
    add("--unit", "patient", "--budget", "3")
    assert ("rho" in run("release", "tests", "count", *asked, "--dry-run", "--json")) == gaussian
    run("dataset", "budget", "tests", "--delta", "0")
    quote = run("release", "tests", "count", *asked, "--dry-run", "--json")
    assert ("rho" in quote, quote["affordable"]) == ("--noise" in asked, "--noise" not in asked)


def test_pages_and_commands_start_without_the_heavy_libraries():
    script = """
import sys, django; django.setup()
import wardkey.api.research.urls, wardkey.portal.research.urls, wardkey.management.commands.dataset
import wardkey.management.commands.release
print({"numpy", "opendp", "openpyxl", "pandas"} & sys.modules.keys())"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
