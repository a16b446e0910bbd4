"""A site's rows, and all that is computed from them to be sent. Under DP nothing is returned without its noise."""

import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mlops.datasets.table import Table
from mlops.learning.accounting import calibrate
from mlops.learning.randomness import Randomness
from mlops.modelling import erasure, errors, metrics, moments
from mlops.modelling.additive import fitting, survey
from mlops.modelling.balancing import Balance
from mlops.modelling.calibration import Correction
from mlops.modelling.features import Numbers, Rows, in_group, usable
from mlops.modelling.model import Model
from mlops.modelling.moments import Sum
from mlops.modelling.recipe import Recipe
from mlops.training.protocol.layout import MIDDLE_LOSS
from mlops.training.protocol.site import Work


class Learner:
    """`salt` is the site's secret for this run. With it a row keeps its place, however often the rows are read."""

    def __init__(
        self, recipe: Recipe, table: Table, salt: bytes = b"", *, trains: bool = True, random: Randomness | None = None
    ) -> None:
        self.recipe, self._random, self._noise = recipe, random or Randomness(), calibrate(recipe, trains=trains)
        rows = usable(recipe, table)
        drawn = draws(rows, salt or os.urandom(32))
        chosen = in_group(recipe, rows) & (drawn >= recipe.settings.reserve) & trains
        self.trained, self.unseen, self._trains = rows[chosen], rows[~chosen], trains
        self._folds = self._stratified(drawn[chosen])

    def _stratified(self, drawn: Numbers) -> Numbers:
        """Each row's fold, from 1; or 0 without cross-validation."""
        folds, count = np.zeros(len(drawn)), self.recipe.copies - 1
        classes = self.trained[self.recipe.target.name] if self.recipe.classifies else np.zeros(len(drawn))
        for one in np.unique(classes) if count else ():
            members = np.flatnonzero(classes == one)
            folds[members[np.argsort(drawn[members])]] = 1 + np.arange(len(members)) * count // len(members)
        return folds

    def _released(self, exact: Sum, multiplier: float) -> Work:
        if not self.recipe.private:
            return Work(exact.values)
        if multiplier <= 0:
            raise ValueError("no epsilon was set aside for this")
        deviation = exact.sensitivity * multiplier
        return Work(exact.values + deviation * self._random.normal(len(exact.values)), deviation**2)

    def survey(self) -> Work:
        exact = (survey.survey if self.recipe.additive else moments.survey)(self.recipe, self.trained)
        return self._released(exact, self._noise.survey)

    def erasure(self, model: Model) -> Work:
        return self._released(erasure.products(model, self.trained), self._noise.erasure)

    def train(self, model: Model, size: float, positives: float = 0.5, part: float = 1) -> Work:
        """Returns an additive model's gradient or the change to a network's weights, and the received model's loss.

        `positives` is their share by the survey, and `part` the share of the noise's variance that this site adds.
        """
        losses = np.nan_to_num(model.losses(self.trained)).clip(0, 2 * MIDDLE_LOSS) - MIDDLE_LOSS
        loss = self._released(Sum(losses.sum(keepdims=True), MIDDLE_LOSS), self._noise.loss * part**0.5)
        kept, used = Balance.towards(self.recipe.settings.prevalence, positives), np.ones(len(self.trained), bool)
        if kept != Balance():
            model, size = Correction(1, kept.offset).applied(model), kept.applied(size, positives)[0]
            used = self._random.uniform(len(used)) < np.take(kept, self.trained[self.recipe.target.name])
        samples = [used, *(used & (self._folds != fold) for fold in range(1, self.recipe.copies))]
        noise = self._noise.step * part**0.5
        if self.recipe.additive:
            sums = [fitting.gradient(model, self.trained[some], copy) for copy, some in enumerate(samples)]
            work = self._released(Sum(np.concatenate([one.values for one in sums]), sums[0].sensitivity), noise)
        else:
            work = self._descended(model, samples, size, noise)
        return work._replace(loss=loss.values[0], loss_noise=loss.noise)

    def _descended(self, model: Model, samples: list[NDArray[np.bool_]], size: float, noise: float) -> Work:
        from mlops.learning.descent import descend  # PyTorch, which an additive model does without
        from mlops.learning.networks import Batch

        trained = [
            descend(
                self.recipe, model.weights[copy], Batch.of(model, self.trained[some]),
                int(some.sum()) if copy else size, noise, self._random,
            )
            for copy, some in enumerate(samples)
        ]  # fmt: skip
        return Work((np.stack(trained) - model.weights).ravel())

    def calibration(self, model: Model) -> Work:
        return self._released(errors.signed_tally(model, *self._scored(model)), self._noise.calibration)

    def evaluation(self, model: Model) -> Work:
        return self._released(metrics.tally(model, *self._scored(model)), self._noise.evaluation)

    def _scored(self, model: Model) -> tuple[Rows, Numbers]:
        """With folds, each row is scored by the copy that never saw it."""
        rows = self.trained if self._trains else self.unseen
        output = model.output(rows)
        for fold in range(1, self.recipe.copies if self._trains else 0):
            output[self._folds == fold] = model.output(rows[self._folds == fold], fold)
        return rows, np.nan_to_num(output)


def draws(rows: Rows, salt: bytes) -> Numbers:
    """Draws a number from 0 to 1 for each row. Equal rows are numbered, so adding a row changes no other's draw."""
    seen: defaultdict[bytes, Iterator[int]] = defaultdict(itertools.count)
    numbered = (b"%d %b" % (next(seen[cells]), cells) for cells in (row.tobytes() for row in rows))
    digests = b"".join(hashlib.blake2b(one, digest_size=4, key=salt).digest() for one in numbered)
    return np.asarray(np.frombuffer(digests, "<u4") / 2**32)
