"""Federated training on public tables, as means of five splits, with the leakage of each model.

    python -m benchmarks.training FOLDER [--only PART] [--splits N]

FOLDER holds insurance.csv and covid.csv with their schemas, heart/, and what `benchmarks.r_tables` writes. Every model
is trained by the protocol that hospitals run, masks and noise included, with default settings. Noise and sampling have
no seed, so figures vary.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.inputs.tables import HOSPITALS, Split, fifths, part, read, split
from benchmarks.r_tables import HEAVY_TAILED, WITH_GAPS
from mlops.learning import cautions
from mlops.learning.baselines import leaderboard
from mlops.learning.evaluation import examine, score
from mlops.learning.leakage import attackers
from mlops.modelling.features import Rows
from mlops.modelling.recipe import make_recipe
from mlops.modelling.results import Leak
from mlops.registry.cards import why_unfit
from mlops.training.rehearsal import Rehearsal, rehearse

TARGETS = {"insurance": "charges", "heart": "disease", "covid": "covid"}
TARGETS |= {name: source.target for name, source in (WITH_GAPS | HEAVY_TAILED).items()}
HIDDEN = ("age", "sex")
EXACT: dict[str, Any] = {"epsilon": None, "folds": 0}  # folds choose a threshold, and do not change the model


class Figure(NamedTuple):
    name: str
    values: list[float]
    least: float = -np.inf
    most: float = np.inf

    @property
    def met(self) -> bool:
        return bool(self.least <= np.mean(self.values) <= self.most)

    def __str__(self) -> str:
        bounds = [f"{sign} {one}" for sign, one in ((">=", self.least), ("<=", self.most)) if np.isfinite(one)]
        spread = f"{min(self.values):.3f} to {max(self.values):.3f}" if len(self.values) > 1 else ""
        verdict = f"{' and '.join(bounds)}: {'met' if self.met else 'MISSED'}" if bounds else ""
        return f"  {self.name:58} {np.mean(self.values):9.3f}  {spread:16} {verdict}".rstrip()


class Trial(NamedTuple):
    run: Rehearsal
    test: Rows

    def metric(self, name: str) -> float:
        value = score(self.run.model, self.test, self.run.state.threshold).metrics[name]
        return np.nan if value is None else value

    def reported_biased(self) -> bool:
        return any(cautions.of_bias(self.run.model, np.concatenate([self.run.trained, self.test])))

    def leaks(self) -> dict[str, Leak]:
        findings = examine(self.run.model, None, self.run.trained, self.test, baselines=False)
        return {leak.column: leak for leak in findings.leaks}


def trials(table: str, splits: list[Split], first_seed: int = 0, **settings: Any) -> list[Trial]:
    found = []
    for seed, (sites, test) in enumerate(splits, first_seed):
        given = {"target": TARGETS[table], "reserve": 0, "seed": seed} | settings
        found.append(Trial(rehearse(make_recipe(next(iter(sites.values())).schema, given), sites), test))
    return found


def each(metric: str, tried: list[Trial]) -> list[float]:
    return [one.metric(metric) for one in tried]


def insurance(folder: Path, count: int) -> Iterator[Figure]:
    yield from _ganadily(folder)
    splits = fifths(folder, "insurance")[:count]
    pooled = trials("insurance", [one.pooled() for one in splits], **EXACT)
    boards = [leaderboard(one.run.model, one.run.trained, one.test) for one in pooled]
    for name in ("Linear", "Gradient boosting"):
        found = [one.metrics["r2"] or np.nan for board in boards for one in board if one.name == name]
        yield Figure(f"R2, pooled, {name.lower()}", found)
    yield Figure("R2, pooled", each("r2", pooled))
    yield Figure("R2, three sites", each("r2", trials("insurance", splits, **EXACT)), 0.83)
    for epsilon, least in ((8, 0.80), (3, 0.75), (1, 0.78)):
        tried = trials("insurance", splits, epsilon=epsilon)
        yield Figure(f"R2, three sites, epsilon {epsilon}", each("r2", tried), least)
    for epsilon in (8, 3, 1):
        tried = trials("insurance", splits, epsilon=epsilon, protect=["sex"])
        yield Figure(f"R2, three sites, sex protected, epsilon {epsilon}", each("r2", tried))
    ten = fifths(folder, "insurance", 10)[:count]
    yield Figure("R2, ten sites, epsilon 1", each("r2", trials("insurance", ten, epsilon=1)))
    yield Figure("  with shared noise", each("r2", trials("insurance", ten, epsilon=1, shared_noise=True)), 0.76)


def gaps(folder: Path, count: int) -> Iterator[Figure]:
    for table in WITH_GAPS:
        splits = fifths(folder, table)[:count]
        boosted, private = [_boosted(table, one) for one in splits], trials(table, splits, epsilon=1)
        yield Figure(f"{table}: AUC, pooled boosting", boosted)
        yield Figure("  three sites, epsilon 1", each("auc", private))
        yield Figure("  less boosting", list(np.subtract(each("auc", private), boosted)), -0.03)
        yield Figure("  calibration error", each("calibration_error", private))


def heavy_tails(folder: Path, count: int) -> Iterator[Figure]:
    for table in HEAVY_TAILED:
        splits = fifths(folder, table)[:count]
        truth = float(np.mean([one.test[TARGETS[table]].mean() for one in splits]))
        yield Figure(f"{table}: R2, pooled boosting", [_boosted(table, one) for one in splits])
        for epsilon in (3, 1):
            tried = trials(table, splits, epsilon=epsilon)
            yield Figure(f"  three sites, epsilon {epsilon}", each("r2", tried))
            yield Figure("    bias, as a share of the mean", [one / truth for one in each("bias", tried)], -0.05, 0.05)
            yield Figure("    share of models reported as biased", [one.reported_biased() for one in tried])
            unfit = [bool(why_unfit(one.run.plan.recipe, one.run.state.score)) for one in tried]
            yield Figure("    share of models kept off charts", list(map(float, unfit)))


def _boosted(table: str, split: Split) -> float:
    """The AUC or R2 of shallow boosted trees on the pooled rows, without privacy. They learn from gaps too."""
    (pooled,), target = split.pooled().sites.values(), TARGETS[table]
    inputs = [one for one in pooled.schema.columns if one.name != target]
    seen, fresh = (np.column_stack([rows[one.name] for one in inputs]) for rows in (pooled.rows, split.test))
    options = {"max_depth": 3, "categorical_features": [not one.numeric for one in inputs]}
    if pooled.schema.column(target).numeric:
        return float(
            HistGradientBoostingRegressor(**options).fit(seen, pooled[target]).score(fresh, split.test[target])
        )
    fitted = HistGradientBoostingClassifier(**options).fit(seen, pooled[target])
    return float(roc_auc_score(split.test[target], fitted.predict_proba(fresh)[:, 1]))


def _ganadily(folder: Path) -> Iterator[Figure]:
    """The paper's own rows and split, on Wardkey's leaderboard."""
    table = read(folder / "insurance.schema.json", folder / "insurance.csv")
    sample = table.rows[np.random.RandomState(42).permutation(len(table))[:1171]]  # as pandas's `sample` draws it
    train, test = train_test_split(sample, test_size=0.2, random_state=42)
    (trial,) = trials("insurance", [Split({"pooled": part(table, train)}, test)], network="linear", rounds=1, **EXACT)
    board = {one.name: one.metrics for one in leaderboard(trial.run.model, train, test)}
    yield Figure("The paper's split: linear RMSE", [board["Linear"]["rmse"] or np.nan], 5620.575, 5620.585)
    yield Figure("The paper's split: boosting R2", [board["Gradient boosting"]["r2"] or np.nan], 0.855, 0.865)


def heart(folder: Path, count: int) -> Iterator[Figure]:
    splits = [split(folder, "heart", seed) for seed in range(count)]
    pooled = each("auc", trials("heart", [one.pooled() for one in splits], **EXACT))
    federated = trials("heart", splits, epsilon=None)
    yield Figure("AUC, pooled", pooled)
    yield Figure("AUC, four hospitals", each("auc", federated), 0.85)
    yield Figure("  less pooled", list(np.subtract(each("auc", federated), pooled)), -0.01, 0.01)
    yield Figure("  recall, for 0.8 by cross-validation", each("recall", federated))
    private = trials("heart", splits)
    yield Figure("AUC, four hospitals, epsilon 3", each("auc", private), 0.85)
    yield Figure("  less pooled", list(np.subtract(each("auc", private), pooled)))
    yield Figure("  recall, for 0.8 from the noisy tally", each("recall", private))
    yield Figure("  calibration error", each("calibration_error", private))
    for name in HOSPITALS:
        # Nearly all of one hospital's patients are ill, and a rehearsal refuses rows of a single class.
        alone = [Split({name: one.sites[name]}, one.test) for one in splits if np.ptp(one.sites[name]["disease"])]
        if alone:
            yield Figure(f"AUC on everyone, {name} alone", each("auc", trials("heart", alone, **EXACT)))


def covid(folder: Path, count: int) -> Iterator[Figure]:
    splits = [split(folder, "covid", seed) for seed in range(count)]
    for name, settings in (("Protected, no noise", EXACT), ("Protected, epsilon 3", {})):
        tried = trials("covid", splits, protect=HIDDEN, **settings)
        leaks = [one.leaks() for one in tried]
        yield Figure(f"{name}: AUC", each("auc", tried), 0.83)
        yield Figure("  calibration error", each("calibration_error", tried))
        for column in HIDDEN:
            own = [one[column] for one in leaks]
            yield Figure(f"  {column}, raw inputs", [one.inputs.auc for one in own])
            yield Figure(f"  {column}, worst layer", [one.worst for one in own], most=0.70)
            yield Figure(f"  {column}, last hidden layer", [one.layers[-1].auc for one in own], most=0.60)
            yield Figure(f"  {column}, prediction", [one.prediction.auc for one in own])


def paper(folder: Path, count: int) -> Iterator[Figure]:
    """Rohanian et al. attack one network with what was learnt on another. The control has no defence, only a seed."""
    splits = [split(folder, "covid", seed).pooled() for seed in range(count)]
    settings: dict[str, Any] = EXACT | {"without": HIDDEN, "audit": HIDDEN, "flags": False}
    bases = trials("covid", splits, network="base", **settings)
    on_base = [{column: _attacker(one, column) for column in HIDDEN} for one in bases]
    others = {"Base, another seed": "base", "ADV": "adv", "ADV_per": "adv-per"}
    for name, network in ({"Base": ""} | others).items():
        tried = trials("covid", splits, 100, network=network, **settings) if network else bases
        leaks, undefended = [one.leaks() for one in tried], name.startswith("Base")
        yield Figure(f"{name}: AUC", each("auc", tried), 0.85 if undefended else -np.inf)
        for column in HIDDEN:
            guessed = [_transferred(trained[column], one, column) for trained, one in zip(on_base, tried, strict=True)]
            fresh = [one[column].worst for one in leaks]
            yield Figure(f"  {column}, the paper's attacker", guessed)
            yield Figure(f"  {column}, fresh attackers", fresh)
            if undefended and column == "age":
                yield Figure("  age, fresh attackers, the lowest of any seed", [min(fresh)], 0.75)


def _view(trial: Trial, column: str, rows: Rows) -> tuple[Any, Any]:
    """The last hidden layer and the group of each row that has one."""
    model = trial.run.model
    groups = model.scale.groups(model.recipe.schema.column(column), rows)
    return model.layers(rows[groups >= 0])[-2], groups[groups >= 0]


def _attacker(trial: Trial, column: str) -> Any:
    return attackers()["MLP"].fit(*_view(trial, column, trial.run.trained))


def _transferred(attacker: Any, trial: Trial, column: str) -> float:
    hidden, truth = _view(trial, column, trial.test)
    return float(roc_auc_score(truth, attacker.predict_proba(hidden)[:, 1]))


def main() -> None:
    parts = {one.__name__: one for one in (insurance, gaps, heavy_tails, heart, covid, paper)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--splits", type=int, default=5)
    options, met = parser.parse_args(), True
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for name in options.only or parts:
            print(name)
            for figure in parts[name](options.folder, options.splits):
                print(figure, flush=True)
                met &= figure.met
    print(f"{time.process_time():.0f} s of CPU.")
    if not met:
        raise SystemExit("A target was missed.")


if __name__ == "__main__":
    main()
