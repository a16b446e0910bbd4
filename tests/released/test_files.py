"""The log and the model that 0.1.0 wrote open with no installation."""

import pytest

from mlops.datasets.reader import read_table
from mlops.datasets.schema import read_schema
from mlops.modelling.model import Model
from mlops.registry.cards import Package, card_of
from tests.released.frozen import V0_1_0, verified

FROZEN, MANIFEST = V0_1_0, V0_1_0.manifest


def test_the_log_verifies_under_the_rules_of_its_time(tmp_path):
    report = verified(
        FROZEN.unpacked("export.log", tmp_path), MANIFEST["log_key"], since=FROZEN.folder / "checkpoint.txt"
    )
    assert (report.problems.listed, report.events, report.since) == ([], 164, 164)
    assert {act for _, act, _ in report.tallies} >= {
        "write", "name-proxy", "break-glass", "link", "follow-link", "erase", "change-master-key", "publish-policy",
        "publish-release", "answer-round", "sign-transfer",
    }  # fmt: skip
    assert {("admin", "administer", "permit"), ("doctor", "search", "deny")} <= report.tallies.keys()


def test_the_model_predicts_what_it_did():
    folder = FROZEN.folder / "model"
    package = Package(
        *((folder / name).read_bytes() for name in ("card.json", "card.signature", "weights.safetensors"))
    )
    model = Model.load(card_of(package, MANIFEST["model"]["run"]).plan.recipe, package.weights)
    with (folder / "rows.csv").open("rb") as file:
        table, _ = read_table(file, read_schema((folder / "schema.json").read_bytes()))
    assert model.predict(table.rows).tolist() == pytest.approx(MANIFEST["model"]["predictions"], abs=1e-5)
