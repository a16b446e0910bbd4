"""What the two masked vectors of a share hold in each stage."""

from typing import NamedTuple

from mlops.modelling import erasure, errors, metrics, moments
from mlops.modelling.additive import survey
from mlops.modelling.recipe import Recipe, Stage
from privacy.aggregation import NARROW, WIDE, Ring


class ShareHead(NamedTuple):
    sites: float = 1  # if the sum is not the number of sites, the masks did not cancel
    faults: float = 0
    size: float = 0
    weight: float = 0
    loss: float = 0
    noise: float = 0  # its variance
    validation_noise: float = 0
    loss_noise: float = 0


MIDDLE_LOSS = 1  # a row's loss counts up to twice this in the curve, and is sent as its distance from this
HEAD_BYTES = len(ShareHead._fields) * WIDE.width


def ring(recipe: Recipe, stage: Stage) -> Ring:
    return NARROW if stage == "train" and recipe.settings.quantise else WIDE


def length(recipe: Recipe, stage: Stage) -> int:
    match stage:
        case "survey":
            return survey.length(recipe) if recipe.additive else moments.survey_length(recipe)
        case "erasure":
            return erasure.length(recipe)
        case "train":
            return recipe.size * recipe.copies
        case "calibration":
            return errors.SIGNED_LENGTH
    return 2 * metrics.tally_length(recipe)  # of the sites that trained, and of those that only validate
