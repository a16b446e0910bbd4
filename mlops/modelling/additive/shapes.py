"""An additive model as people read it: what each value of each input adds to a prediction.

Effects are in log-odds, or in the target's unit. A prediction is the baseline, plus each input's effect, plus the joint
effects. Between two of a number's points its effect is a straight line.
"""

from collections import defaultdict

import numpy as np

from mlops.modelling.additive.basis import Block, knots, product
from mlops.modelling.features import Numbers, from_bounds
from mlops.modelling.model import Model
from mlops.modelling.results import Effect, JointEffect, Shape, Shapes

_LOW_USUAL_HIGH = 0.1, 0.5, 0.9
_MOST_SHOWN = 8  # categories on a side of a joint effect


def shapes_of(model: Model) -> Shapes | None:
    """None unless the model is additive. The inputs that move predictions most come first."""
    if (basis := model.basis) is None:
        return None
    recipe, (*terms, intercept) = model.recipe, model.weights[0].tolist()
    zero, unit = (0.0, 1.0) if recipe.classifies else model.scale.line(recipe.target)
    weights = unit * np.array(terms)
    single = [_shape(block, block.table @ weights[block.terms]) for block in basis.blocks]
    owners = [n for n, block in enumerate(basis.blocks) for _ in range(block.table.shape[1])]
    grids: dict[tuple[int, int], Numbers] = defaultdict(lambda: np.zeros(1))
    for pair, weight in zip(basis.pairs.astype(int).tolist(), weights[basis.first_product :], strict=True):
        if pair[0] >= 0:
            both = [(owners[term], term) for term in sorted(pair)]
            left, right = (basis.blocks[n].table[:, term - basis.blocks[n].terms.start] for n, term in both)
            key = both[0][0], both[1][0]
            grids[key] = grids[key] + weight * product(left[:, None], right)
    joint = [_joint(basis.blocks[one], basis.blocks[other], grid) for (one, other), grid in grids.items()]
    return Shapes(
        zero + unit * intercept,
        tuple(sorted(single, key=lambda one: -one.importance)),
        tuple(sorted(joint, key=lambda one: -one.importance)),
    )


def _values(block: Block) -> list[float | str]:
    column = block.feature.column
    return from_bounds(column, knots(column)).tolist() if column.numeric else list(block.feature.categories)


def _shape(block: Block, effects: Numbers) -> Shape:
    *known, missing = map(Effect, [*_values(block), "missing"], effects.tolist(), block.shares.tolist())
    importance = float(block.shares @ np.abs(effects))
    feature = block.feature
    return Shape(feature.column.name, feature.label, importance, tuple(known), missing if missing.share else None)


def _joint(one: Block, other: Block, grid: Numbers) -> JointEffect:
    down, across = _typical_levels(one), _typical_levels(other)
    return JointEffect(
        (one.feature.label, other.feature.label),
        float(one.shares @ np.abs(grid) @ other.shares),
        tuple(_values(one)[level] for level in down),
        tuple(_values(other)[level] for level in across),
        tuple(map(tuple, grid[np.ix_(down, across)].tolist())),
    )


def _typical_levels(block: Block) -> list[int]:
    """The levels at which a joint effect is shown: a low, a usual and a high number, or the commonest categories."""
    shares = block.shares[:-1]
    if block.feature.column.numeric:
        return sorted(set(np.searchsorted(np.cumsum(shares), np.multiply(_LOW_USUAL_HIGH, shares.sum())).tolist()))
    return sorted(np.argsort(-shares)[:_MOST_SHOWN].tolist())
