"""Clipped gradients make a classifier too sure of itself. Platt's scaling undoes that, from the sites' noisy tally."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlops.modelling.features import Numbers
from mlops.modelling.model import LARGEST_WEIGHT, Model, sigmoid

_USUAL_SLOPE, _DOUBT = 0.6, 0.3  # what is assumed where noise drowns the tally, and how far off that may be


class Correction(NamedTuple):
    """A rising line through the log-odds, so nobody changes rank."""

    slope: float = 1
    shift: float = 0

    def probabilities(self, log_odds: Numbers) -> Numbers:
        return sigmoid(self.slope * log_odds + self.shift)

    def applied(self, model: Model) -> Model:
        corrected = replace(model, weights=model.weights.copy())
        named, last = corrected.named(), f"layer{len(model.recipe.hidden)}"  # views of the copy
        named[f"{last}.weight"] *= self.slope
        named[f"{last}.bias"] *= self.slope
        named[f"{last}.bias"] += self.shift
        return replace(corrected, weights=corrected.weights.clip(-LARGEST_WEIGHT, LARGEST_WEIGHT))


def fit(log_odds: Numbers, negatives: Numbers, positives: Numbers, mixing: Numbers, noise: float) -> Correction:
    """The counts of each bin are noisy and may be negative. Their noise is independent once `mixing` is applied."""
    from scipy.optimize import least_squares

    every = negatives + positives
    spread = (noise + max(every.mean(), 1) / 4) ** 0.5

    def misses(line: Numbers) -> Numbers:
        surplus = positives - every * Correction(*line).probabilities(log_odds)
        return np.append(mixing @ surplus / spread, (line - (_USUAL_SLOPE, 0)) / (_DOUBT, 1))

    return Correction(*least_squares(misses, (_USUAL_SLOPE, 0), bounds=((0.1, -5), (2, 5))).x.tolist())
