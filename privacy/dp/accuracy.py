"""How large the noise is. It follows from epsilon and the bounds alone, so it can be shown before anything is spent."""

import math
from typing import NamedTuple

from privacy.dp.cost import EPSILON

MISS = 0.05  # the chance that an interval leaves out the exact answer


class Laplace(NamedTuple):
    """Discrete Laplace noise for whole numbers that one person can move by `sensitivity` in all."""

    sensitivity: int
    epsilon: float  # in the ledger's units; a share of a charge need not be whole

    @property
    def scale(self) -> float:
        return self.sensitivity * EPSILON / self.epsilon

    @property
    def variance(self) -> float:
        return 2 * math.exp(-1 / self.scale) / math.expm1(-1 / self.scale) ** 2

    def half_width(self, miss: float = MISS) -> int:
        """The least w for which the noise is outside [-w, w] with a chance of at most `miss`."""
        return max(0, math.ceil(self.scale * math.log(2 / (miss * (1 + math.exp(-1 / self.scale)))) - 1))

    def weighted_half_width(self, squares: float) -> float:
        """For a sum of draws with weights up to 1, whose squares add up to `squares`.

        One draw passes 2.12 standard deviations on one side 2.5% of the time, and sums tend to the normal's 1.96. The
        last term makes room for draws being whole numbers.
        """
        return 2.15 * math.sqrt(2 * squares) * self.scale + min(1, 4 * self.scale)


def selection_margin(k: int, candidates: int, epsilon: float) -> float:
    """With 95% confidence, none of the k chosen has this many people fewer than a candidate that was passed over."""
    return k * EPSILON / epsilon * math.log(k * candidates / MISS)


def truthful_chance(categories: int, epsilon: float) -> float:
    """How often randomised response keeps the true category."""
    return 1 / (1 + (categories - 1) * math.exp(-min(epsilon / EPSILON, 20)))


class Grid(NamedTuple):
    """Bounded numbers as whole steps from `origin`, so that sums are exact and no float's low bits can leak."""

    minimum: float
    maximum: float
    origin: float = 0

    @property
    def step(self) -> float:
        """A power of ten that gives nine digits. A billion rows of them fit in 64 bits."""
        return float(10.0 ** (math.ceil(math.log10(max(self.maximum - self.origin, self.origin - self.minimum))) - 9))

    def steps(self, value: float) -> int:
        return round((value - self.origin) / self.step)

    @property
    def reach(self) -> int:
        """How far one row, added or removed, moves a sum."""
        return max(abs(self.steps(self.minimum)), abs(self.steps(self.maximum)))

    @property
    def span(self) -> int:
        """How far one row moves when it is replaced."""
        return self.steps(self.maximum) - self.steps(self.minimum)
