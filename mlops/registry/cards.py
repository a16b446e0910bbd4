"""A model's card, which its coordinator signs. The card holds the plan and the hash of the weights."""

import hashlib
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from mlops.federation.signing import Identity, signed_by
from mlops.federation.terms import Key, ProtocolError
from mlops.modelling.recipe import Recipe
from mlops.modelling.results import Score
from mlops.training.protocol.plan import Plan
from mlops.training.protocol.turns import Point


class Card(Struct, frozen=True, forbid_unknown_fields=True):
    """Its figures come from the run's noisy sums, so they are within epsilon."""

    format: Literal[1]
    plan: Plan
    weights: str  # SHA-256
    sites: tuple[Key, ...]  # that joined
    curve: Annotated[tuple[Point, ...], Meta(max_length=500)]
    threshold: Annotated[float, Meta(ge=0, le=1)] | None
    score: Score | None  # on the rows that it was trained on
    validation: Score | None  # at the sites that did not train

    @property
    def unfit(self) -> str | None:
        return why_unfit(self.plan.recipe, self.score)

    @property
    def validated(self) -> bool:
        return self.validation is not None and self.validation.informative

    @property
    def best_score(self) -> Score | None:
        return self.validation if self.validated else self.score

    @property
    def possible_bias(self) -> str | None:
        """Privacy noise hides rare, huge targets, so a regression's bias is known only as a range."""
        if self.plan.recipe.settings.loss == "absolute" or not self.score or "bias" not in self.score.ranges:
            return None
        low, high = (f"{float(f'{end:.2g}'):+,.15g}" for end in self.score.ranges["bias"])
        return f"On average its estimates may be off by {low} to {high}, so totals made from them can be biased."

    @property
    def limits(self) -> list[str]:
        found = ["It supports a decision, and makes no diagnosis. It has had no clinical trial."]
        if not self.validated:
            found.append("It was not validated at a hospital that took no part in training.")
        found.append("It learnt only from those who agreed to model training, who may differ from other patients.")
        return [*found, *filter(None, [self.possible_bias]), *self.plan.cautions]


def why_unfit(recipe: Recipe, score: Score | None) -> str | None:
    """Says why a model may not be used on a chart, whoever approves it. The score vouches for the calibration."""
    if score is None:
        return "it has not been calibrated and scored; continue it in a new run"
    if not score.informative:
        return "its rows were too few for the noise, so it could be neither calibrated nor scored"
    if "calibration" in recipe.stages and (bias := score.ranges.get("bias")):
        usual_error = score.metrics.get("p90_error")
        if usual_error is not None and (bias[1] - bias[0]) / 2 > usual_error:
            return (
                "the noise could hide a bias that is larger than nine in ten of its errors; train with narrower bounds"
                f" for {recipe.target.name}, more rows or more epsilon"
            )
    return None


class Package(Struct, frozen=True, forbid_unknown_fields=True):
    card: bytes  # JSON, as it was signed
    signature: bytes
    weights: bytes  # safetensors


def pack(card: Card, weights: bytes, coordinator: Identity) -> Package:
    text = msgspec.json.encode(card)
    return Package(text, coordinator.sign("model", text), weights)


def card_of(package: Package, run: str) -> Card:
    """Raises `ProtocolError` unless this is what that run's coordinator signed."""
    try:
        card = msgspec.json.decode(package.card, type=Card)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise ProtocolError("the model's card is malformed") from None
    if card.plan.id != run or not signed_by(card.plan.coordinator.key, package.signature, "model", package.card):
        raise ProtocolError("the model's card is not signed by this run's coordinator")
    if card.weights != hashlib.sha256(package.weights).hexdigest():
        raise ProtocolError("the weights are not those that the card was signed for")
    if card.plan.format == 1 and not card.plan.recipe.classifies:
        # Such a model's bias was never corrected, and its figures capped each error.
        card = replace(card, score=None, validation=None)
    main = "auc" if card.plan.recipe.classifies else "median_error"
    scored = all(main in score.metrics for score in (card.score, card.validation) if score)
    if not scored or not set(card.sites) <= {site.key for site in card.plan.sites}:
        raise ProtocolError("the model's card does not fit its plan")
    return card
