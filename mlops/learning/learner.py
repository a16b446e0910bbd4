"""A site's rows, and all that is computed from them to be sent. Under DP nothing is returned without its noise."""

import hashlib
import itertools
import os
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch

from mlops.datasets.table import Table
from mlops.federation.protocol.site import Work
from mlops.learning.accounting import calibrate
from mlops.learning.descent import descend
from mlops.learning.networks import Batch
from mlops.learning.randomness import Randomness
from mlops.modelling import metrics, moments
from mlops.modelling.features import Numbers, Rows, in_group, usable
from mlops.modelling.model import Model
from mlops.modelling.moments import Sum
from mlops.modelling.recipe import Recipe

_WORST_LOSS = 2  # a row's loss counts up to this in the curve


class Learner:
    """`salt` is the site's secret for this run. With it a row keeps its place, however often the rows are read."""

    def __init__(
        self, recipe: Recipe, table: Table, salt: bytes = b"", *, trains: bool = True, random: Randomness | None = None
    ) -> None:
        self.recipe, self._random, self._noise = recipe, random or Randomness(), calibrate(recipe, trains=trains)
        rows = usable(recipe, table)
        draws = _draws(rows, salt or os.urandom(32))
        chosen = in_group(recipe, rows) & (draws >= recipe.settings.reserve) & trains
        self.trained, self.unseen, self._trains = rows[chosen], rows[~chosen], trains
        self._folds = self._stratified(draws[chosen])

    def _stratified(self, draws: Numbers) -> Numbers:
        """Each row's fold, from 1; or 0 without cross-validation."""
        folds, count = np.zeros(len(draws)), self.recipe.copies - 1
        classes = self.trained[self.recipe.target.name] if self.recipe.classifies else np.zeros(len(draws))
        for one in np.unique(classes) if count else ():
            members = np.flatnonzero(classes == one)
            folds[members[np.argsort(draws[members])]] = 1 + np.arange(len(members)) * count // len(members)
        return folds

    def _released(self, exact: Sum, multiplier: float) -> Work:
        if not self.recipe.private:
            return Work(exact.values)
        if multiplier <= 0:
            raise ValueError("no epsilon was set aside for this")
        deviation = exact.sensitivity * multiplier
        return Work(exact.values + deviation * self._random.normal(len(exact.values)), deviation**2)

    def survey(self) -> Work:
        return self._released(moments.survey(self.recipe, self.trained), self._noise.survey)

    def erasure(self, model: Model) -> Work:
        return self._released(moments.erasure(model, self.trained), self._noise.erasure)

    def train(self, model: Model, size: float) -> Work:
        """Returns the change to the weights, and the summed loss of the model that was received."""
        recipe, rows, middle = self.recipe, self.trained, _WORST_LOSS / 2
        losses = np.nan_to_num(model.losses(rows)).clip(0, _WORST_LOSS) - middle
        loss = self._released(Sum(losses.sum(keepdims=True), middle), self._noise.loss).values[0] + middle * size
        groups = np.zeros((len(rows), len(recipe.attributes)), np.int64)
        for n, column in enumerate(recipe.attributes):
            groups[:, n] = model.scale.groups(column, rows)
        batch = Batch(*map(torch.from_numpy, (model.inputs(rows), model.targets(rows), groups)))
        trained = [descend(recipe, model.weights[0], batch, size, self._noise.step, self._random)]
        for fold in range(1, recipe.copies):
            rest = batch.take(torch.from_numpy(self._folds != fold))
            trained.append(descend(recipe, model.weights[fold], rest, len(rest.targets), 0, self._random))
        return Work((np.stack(trained) - model.weights).ravel(), loss=loss)

    def evaluation(self, model: Model) -> Work:
        """With folds, each row is scored by the copy that never saw it."""
        rows = self.trained if self._trains else self.unseen
        output = model.output(rows)
        for fold in range(1, self.recipe.copies if self._trains else 0):
            output[self._folds == fold] = model.output(rows[self._folds == fold], fold)
        return self._released(metrics.tally(model, rows, np.nan_to_num(output)), self._noise.evaluation)


def _draws(rows: Rows, salt: bytes) -> Numbers:
    """Draws a number from 0 to 1 for each row. Equal rows are numbered, so adding a row changes no other's draw."""
    seen: defaultdict[bytes, Iterator[int]] = defaultdict(itertools.count)
    numbered = (b"%d %b" % (next(seen[cells]), cells) for cells in (row.tobytes() for row in rows))
    digests = b"".join(hashlib.blake2b(one, digest_size=4, key=salt).digest() for one in numbered)
    return np.asarray(np.frombuffer(digests, "<u4") / 2**32)
