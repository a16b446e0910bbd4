"""What is reported of a model. Plain values, which pages read without NumPy."""

from msgspec import Struct

Metrics = dict[str, float | None]  # None where the rows do not define it, such as AUC with one class


class Band(Struct, frozen=True):
    """A point of the calibration curve."""

    predicted: float
    observed: float
    rows: int


class Score(Struct, frozen=True):
    rows: int
    metrics: Metrics
    calibration: tuple[Band, ...] = ()
    margin: float = 0  # roughly how far noise may have moved `main`, 19 times in 20

    @property
    def main(self) -> float | None:
        return self.metrics["auc" if "auc" in self.metrics else "r2"]


class Subgroup(Struct, frozen=True):
    column: str
    group: str
    score: Score


class Attack(Struct, frozen=True):
    auc: float
    accuracy: float
    attacker: str


class Leak(Struct, frozen=True):
    """How well fresh attackers tell one group of a column from the rest: the strongest on each view of the rows."""

    column: str
    group: str
    majority: float  # the accuracy of always guessing the larger side
    inputs: Attack
    layers: tuple[Attack, ...]
    prediction: Attack
    margin: float  # within which chance alone keeps one attacker's AUC from 0.5, 19 times in 20

    @property
    def worst(self) -> float:
        return max(attack.auc for attack in (*self.layers, self.prediction))


class Membership(Struct, frozen=True):
    """How well a row's loss tells whether the model was trained on it."""

    auc: float
    margin: float  # within which chance alone keeps the AUC from 0.5, 19 times in 20
    caught: float  # the share of members found, for 1% of others wrongly taken


class Baseline(Struct, frozen=True):
    name: str
    metrics: Metrics


class Findings(Struct, frozen=True):
    """Exact figures from rows at hand. They are outside epsilon, so they stay with whoever holds the rows."""

    score: Score | None  # on rows that the model never saw
    subgroups: tuple[Subgroup, ...]
    leaks: tuple[Leak, ...]
    membership: Membership | None
    baselines: tuple[Baseline, ...]
    gaps: tuple[str, ...]  # what could not be measured, and why
