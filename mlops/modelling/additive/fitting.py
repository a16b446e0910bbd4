"""Finds an additive model's weights. Sites send one clipped gradient a round, and the coordinator does the rest.

The coordinator descends with momentum, and its result is a running average, in which the rounds' noise cancels. It
also keeps a guess at how large each weight is (a prior, revised as in sparse Bayesian learning). That guess holds back
weights that are mostly noise, and sets the emphasis: how much of a row's clipped length each term may take. All of
it follows from noisy sums, so it costs no epsilon. The constants were tuned on the tables in docs/reference/models.md.
"""

import math
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from mlops.modelling.additive.basis import UNUSED, Basis, Block
from mlops.modelling.balancing import Balance
from mlops.modelling.features import Numbers, Rows, in_parts
from mlops.modelling.model import Model, sigmoid
from mlops.modelling.moments import Sum
from mlops.modelling.recipe import BENDS_IN_A_PAIR, CURVES, MOST_PAIRED, ROUNDS, Recipe

_MOMENTUM = 0.6
_PAIRS_AFTER = 0.25  # of the rounds; by then the strongest inputs are known
_BEND, _FLAG, _PRODUCTS = 0.3, 0.4, 0.25  # their usual sizes, beside a straight line's
_USUAL_NOISE = 0.02  # on the mean gradient of all inputs, over a whole run
_LEAST_VARIANCE = 0.02


def gradient(model: Model, rows: Rows, copy: int = 0) -> Sum:
    """The rows' gradients, each emphasised and clipped. Whatever the model holds, a row adds a length of 1 at most."""
    assert model.basis
    emphasis, weights = model.basis.emphasis.astype(float), model.weights[copy].astype(float)
    total = np.zeros(len(weights))
    for some in in_parts(rows):
        terms = np.column_stack([model.inputs(some), np.ones(len(some))])
        output = terms @ weights
        errors = (sigmoid(output) if model.recipe.classifies else output) - model.targets(some)
        if model.recipe.settings.loss == "absolute":
            errors = np.sign(errors) / 2
        terms *= emphasis
        lengths = np.abs(errors) * np.sqrt(np.einsum("ij,ij->i", terms, terms))
        total += (errors / np.maximum(lengths, 1)) @ terms
    return Sum(total, 1)


class Conditions(NamedTuple):
    """What the noisy sums tell of the rows that are trained on."""

    recipe: Recipe
    rows: float
    positives: float
    noise: float  # the deviation on a mean gradient clipped to 1, once all rounds are averaged

    @classmethod
    def of(cls, recipe: Recipe, size: float, positives: float, noise: float) -> "Conditions":
        """`noise` is the variance on one round's sum."""
        size, positives = Balance.towards(recipe.settings.prevalence, positives).applied(size, positives)
        return cls(recipe, size, positives, (noise / recipe.settings.rounds) ** 0.5 / size)

    @property
    def error_variance(self) -> float:
        share = min(max(self.positives, 0.03), 0.97)
        return share * (1 - share) / 2 if self.recipe.classifies else 0.3

    @property
    def curvature(self) -> float:
        return self.error_variance if self.recipe.classifies else 0.5

    @property
    def calm(self) -> float:
        """Above 1 where there is less noise than usual."""
        return _USUAL_NOISE / max(self.noise * math.sqrt(len(self.recipe.inputs)), 1e-9)

    @property
    def clip(self) -> float:
        """Clipping biases the fit and its absence lets in more noise, so less is clipped where there is less noise."""
        usual = math.sqrt(self.error_variance) if self.recipe.classifies else 0.4
        return usual * float(np.clip(self.calm**0.4, 0.7, 20))

    @property
    def step(self) -> float:
        usual = (0.11 if self.recipe.classifies else 0.16) * math.sqrt(min(1, ROUNDS / self.recipe.settings.rounds))
        return usual * float(np.clip(self.calm**0.3, 0.6, 2))


class Fit(NamedTuple):
    """What the coordinator remembers between rounds. Weights have a row for the model and one for each fold."""

    start: Numbers  # the weights that the prior is centred on
    usual: Numbers  # each weight's variance before any round
    prior: Numbers
    velocity: Numbers
    average: Numbers
    last: Numbers  # the last round's sum
    damping: Numbers  # of the step, once it has been seen to overshoot

    def dump(self) -> bytes:
        return safetensors.numpy.save({name: np.ascontiguousarray(part) for name, part in self._asdict().items()})

    @classmethod
    def load(cls, content: bytes) -> "Fit":
        return cls(**safetensors.numpy.load(content))


def begin(model: Model, size: float, positives: float) -> tuple[Model, Fit]:
    """Starts from the model's weights, and holds to them as far as the new rows say nothing else."""
    assert model.basis
    recipe, basis, start = model.recipe, model.basis, model.weights.astype(float)
    single = np.concatenate([_usual_sizes(block) for block in basis.blocks]) ** 2
    single *= basis.variances[: len(single)] > 1e-6
    single *= (1.2 if recipe.classifies else 0.5) / max(single.sum(), 1e-9)
    usual = np.concatenate([single, start[0, len(single) : -1] ** 2, [100]])
    zeros = np.zeros_like(start)
    fit = Fit(start, usual, zeros + usual, zeros, start, zeros, np.ones(1))
    noise = _USUAL_NOISE / len(recipe.inputs) ** 0.5 * recipe.private  # until the first round tells
    return _emphasised(model, basis, fit, Conditions.of(recipe, size, positives, 0)._replace(noise=noise)), fit


def _usual_sizes(block: Block) -> Numbers:
    if block.feature.column.numeric:
        return np.array([1, *(2 * _BEND / np.arange(2, CURVES + 1)), _FLAG])
    return np.append(1 if block.feature.levels == 2 else block.shares[:-1] ** 0.5, _FLAG)


def advance(model: Model, fit: Fit, summed: Numbers, known: Conditions, done: int) -> tuple[Model, Fit]:
    """Takes one step on the sites' summed gradients. `done` rounds came before this one."""
    assert model.basis
    basis, rounds, summed = model.basis, model.recipe.settings.rounds, summed.reshape(fit.start.shape)
    live, variances = basis.emphasis > 0, basis.variances + _LEAST_VARIANCE
    emphasis, curvature = np.where(live, basis.emphasis, 1).astype(float), known.curvature * variances
    doubt = known.error_variance * variances / known.rows + 1.5 * (known.noise / emphasis) ** 2
    ridge = doubt / (curvature * np.maximum(fit.prior, 1e-12))
    slope = live * (summed / emphasis / known.rows + ridge * (model.weights - fit.start))
    summed = live * summed
    overshot = summed[0] @ fit.last[0] < -0.5 * np.linalg.norm(summed[0]) * np.linalg.norm(fit.last[0])
    damping, velocity = fit.damping * (0.7 if overshot else 1), _MOMENTUM * fit.velocity + slope / (curvature + ridge)
    weights = model.weights - known.step * damping * velocity
    average = fit.average + 3 / (done + 3) * (weights - fit.average)
    fit = fit._replace(velocity=velocity, average=average, last=summed, damping=damping)
    if done >= 0.15 * rounds:
        fit = _revised(basis, fit, curvature**2 / doubt * (done + 1) / rounds)
    if done + 1 >= _PAIRS_AFTER * rounds and (basis.pairs == UNUSED).all():
        basis, fit = _paired(basis, fit)
    return _emphasised(replace(model, weights=weights), basis, fit, known), fit


def _revised(basis: Basis, fit: Fit, precision: Numbers) -> Fit:
    """A weight that has proved large is expected to be large, and so, less surely, is the rest of its curve."""
    squares = (fit.average - fit.start) ** 2 + fit.prior / (1 + fit.prior * precision)
    expected = np.zeros_like(squares) + fit.usual
    for block in basis.blocks:
        curve = slice(block.terms.start, block.terms.stop - 1)  # without the flag
        expected[:, curve] *= (squares[:, curve].sum(1, keepdims=True) / max(fit.usual[curve].sum(), 1e-12)) ** 0.7
    return fit._replace(prior=(expected + 2 * squares) / 3 * (fit.usual > 0))


def _paired(basis: Basis, fit: Fit) -> tuple[Basis, Fit]:
    """Lets the strongest features act together: the product of their main terms, and of each with the other's bends."""
    strength = fit.average[0] ** 2 * basis.variances
    strongest = sorted(basis.blocks, key=lambda block: -strength[block.terms].sum())[:MOST_PAIRED]

    def main(block: Block) -> int:
        every = range(block.terms.start, block.terms.stop)
        return max((every[0], every[-1]) if block.feature.column.numeric else every, key=lambda term: strength[term])

    least = strength[:-1].sum() / 20  # a feature that looks weak may be one whose effect depends on another
    chosen: list[tuple[int, int, float]] = []
    for one, other in combinations(strongest, 2):
        size = ((strength[one.terms].sum() + least) * (strength[other.terms].sum() + least)) ** 0.5
        chosen.append((main(one), main(other), size))
        for bent, straight in ((one, other), (other, one)):
            bends = range(1, 1 + BENDS_IN_A_PAIR * bent.feature.column.numeric)
            chosen += [(bent.terms.start + bend, main(straight), _BEND / 2 * size) for bend in bends]
    pairs, usual, prior = basis.pairs.copy(), fit.usual.copy(), fit.prior.copy()
    if chosen:
        found, places = np.array(chosen), slice(basis.first_product, basis.first_product + len(chosen))
        pairs[: len(chosen)] = found[:, :2]
        sizes = found[:, 2] * _PRODUCTS * strength[:-1].sum() / max(found[:, 2].sum(), 1e-12)
        usual[places] = prior[:, places] = sizes
    return replace(basis, pairs=pairs), fit._replace(usual=usual, prior=prior)


def _emphasised(model: Model, basis: Basis, fit: Fit, known: Conditions) -> Model:
    """Terms that could stand out of the noise share the clipped length evenly, and the rest get little of it."""
    variances, before = basis.variances + _LEAST_VARIANCE, basis.emphasis
    sharing = (before @ before) / before.max() ** 2 if before.any() else len(basis.blocks)
    doubt = (known.error_variance / known.rows + sharing * (known.noise * known.clip) ** 2) / known.curvature**2
    signal = fit.prior[0] * variances
    shares = signal / (signal + 2 * doubt)
    shares[-1] = shares[:-1].max() or 1  # under much noise the intercept would otherwise take all
    shares = np.maximum(shares / shares[-1], 1e-3) * (signal > 0)
    emphasis = shares / (shares**2 @ variances) ** 0.5 / known.clip
    return replace(model, basis=replace(basis, emphasis=emphasis))
