"""What is reported of a model. Plain values, which pages read without NumPy."""

from msgspec import Struct

Metrics = dict[str, float | None]  # None where the rows do not define it, such as AUC with one class

_WIDEST_MARGIN = 0.25


class Band(Struct, frozen=True):
    """A point of the calibration curve."""

    predicted: float
    observed: float
    rows: int


class Score(Struct, frozen=True):
    rows: int
    metrics: Metrics
    calibration: tuple[Band, ...] = ()
    margin: float = 0  # roughly how far noise may have moved the AUC, or an error's rank, 19 times in 20
    ranges: dict[str, tuple[float, float]] = {}  # likewise, for a regression's metrics

    @property
    def main_name(self) -> str:
        return next((name for name in ("auc", "r2") if name in self.metrics), "median_error")

    @property
    def main(self) -> float | None:
        return self.metrics[self.main_name]

    @property
    def informative(self) -> bool:
        """Otherwise the score would only mislead, and so would a calibration from sums with as much noise."""
        return self.main is not None and self.margin <= _WIDEST_MARGIN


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


class Effect(Struct, frozen=True):
    value: float | str
    effect: float
    share: float  # of the rows trained on, by the noisy survey


class Shape(Struct, frozen=True):
    """What one input of an additive model adds to a prediction, at each of its values."""

    column: str
    label: str
    importance: float  # the mean size of its effect
    points: tuple[Effect, ...]
    missing: Effect | None  # None if the survey found no gaps, and a missing value then adds nothing


class JointEffect(Struct, frozen=True):
    """What two inputs add together, beyond their own shapes, at a few of their values."""

    labels: tuple[str, str]
    importance: float
    down: tuple[float | str, ...]
    across: tuple[float | str, ...]
    effects: tuple[tuple[float, ...], ...]


class Shapes(Struct, frozen=True):
    baseline: float
    inputs: tuple[Shape, ...]
    joint: tuple[JointEffect, ...]


class Findings(Struct, frozen=True):
    """Exact figures from rows at hand. They are outside epsilon, so they stay with whoever holds the rows."""

    score: Score | None  # on rows that the model never saw
    subgroups: tuple[Subgroup, ...]
    leaks: tuple[Leak, ...]
    membership: Membership | None
    baselines: tuple[Baseline, ...]
    gaps: tuple[str, ...]  # what could not be measured, and why
    cautions: tuple[str, ...] = ()  # where the model is biased, and what its eraser cost
