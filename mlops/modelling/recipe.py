"""A recipe: the schema and settings of a model. It is data, never code, and each site checks it for itself."""

import re
from collections.abc import Mapping
from itertools import pairwise
from math import comb, prod
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ehr.sheets.sheet import folded
from mlops.datasets.schema import Column, DatasetError, Schema, listed
from privacy.dp.cost import Cost, read_delta, read_epsilon

Network = Literal["additive", "compact", "linear", "base", "adv", "adv-per"]
Loss = Literal["squared", "absolute"]
Stage = Literal["survey", "erasure", "train", "calibration", "evaluation"]

ROUNDS = 25
MOST_INPUTS = 512  # after categories are spelled out
MOST_WEIGHTS = 1_000_000  # of a model and its cross-validation copies together
MOST_ATTRIBUTES, MOST_GROUPS = 6, 16
USUAL_ATTRIBUTES = ("age", "sex", "gender", "race", "ethnicity")
PAPERS = ("base", "adv", "adv-per")  # the networks of Rohanian et al.
CURVES, MOST_PAIRED, BENDS_IN_A_PAIR = 4, 6, 2  # of an additive model
LATER_SETTINGS = ("flags", "loss", "prevalence", "shared_noise")  # which a plan of format 1 lacks

_WIDTHS: dict[str, tuple[int, ...]] = {"compact": (8,), **dict.fromkeys(PAPERS, (150, 150))}
# An additive model takes one gradient of all rows in a round, and paces itself. It has no use for these.
_OF_NETWORKS = ("protect", "steps", "sample_rate", "learning_rate", "clip", "weighting", "proximal", "quantise")
_BOTTLENECK, _DISCRIMINATOR = 2, 300

_Names = Annotated[tuple[str, ...], Meta(max_length=256)]


class RecipeError(DatasetError):
    """The message names the setting and what is wrong with it."""


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Where 0 is the default, `make_recipe` puts the usual value for this network, with or without noise.

    It also chooses the network, the flags and the rounds unless they are given.
    """

    target: str
    without: _Names = ()
    protect: _Names = ()
    audit: _Names = ()
    train_on: str = ""  # such as sex=female or age>=65
    network: Network = "compact"
    epsilon: Annotated[float, Meta(ge=0.1, le=100)] | None = 3.0  # for the whole run; None adds no noise
    delta: Annotated[float, Meta(ge=1e-10, le=1e-5)] = 1e-5
    rounds: Annotated[int, Meta(ge=1, le=500)] = ROUNDS
    steps: Annotated[int, Meta(ge=0, le=200)] = 0
    sample_rate: Annotated[float, Meta(ge=0, le=1)] = 0
    learning_rate: Annotated[float, Meta(ge=0, le=1000)] = 0
    clip: Annotated[float, Meta(ge=0, le=100)] = 0
    weighting: Literal["size", "equal"] = "size"
    proximal: Annotated[float, Meta(ge=0, le=10)] = 0  # FedProx's mu
    tolerance: Annotated[float, Meta(ge=0, le=1)] = 0  # stop once a round moves the weights by less than this share
    quantise: bool = False
    sites_per_round: Annotated[int, Meta(ge=0, le=64)] = 0  # 0 is all
    quorum: Annotated[int, Meta(ge=0, le=64)] = 0
    deadline: Annotated[int, Meta(ge=1, le=86_400)] = 300  # seconds until a round goes on without a site
    patience: Annotated[int, Meta(ge=1, le=604_800)] = 3600  # further seconds, where it can't go on without
    folds: Annotated[int, Meta(ge=0, le=10)] | None = None
    recall: Annotated[float, Meta(gt=0, le=1)] = 0.8
    reserve: Annotated[float, Meta(ge=0, le=0.5)] = 0.1  # the share of rows that a site keeps back for its own audit
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0  # of the first weights. Noise and sampling have none.
    flags: bool = False  # whether the model learns from a value's being missing
    loss: Loss = "squared"  # of a regression, which predicts the mean with this one and the median with the other
    prevalence: Annotated[float, Meta(ge=0, le=0.5)] = 0  # the larger class is thinned until the smaller has this share
    shared_noise: bool = False  # each site adds only a part of a round's noise, and trusts the others to add theirs


class TrainingGroup(NamedTuple):
    column: Column
    relation: str  # =, >= or <
    value: float  # a number, or a category's position


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    schema: Schema
    settings: Settings

    @property
    def target(self) -> Column:
        return self.schema.column(self.settings.target)

    @property
    def classifies(self) -> bool:
        """If so, the target's second category is the positive one."""
        return not self.target.numeric

    @property
    def private(self) -> bool:
        return self.settings.epsilon is not None

    @property
    def additive(self) -> bool:
        return self.settings.network == "additive"

    @property
    def stages(self) -> tuple[Stage, ...]:
        """A classifier needs no stage for its calibration, which comes from the evaluation's sums."""
        erasure: tuple[Stage, ...] = ("erasure",) if self.settings.protect else ()
        of_mean = not self.classifies and self.settings.loss == "squared"
        calibration: tuple[Stage, ...] = ("calibration",) if of_mean else ()
        return "survey", *erasure, "train", *calibration, "evaluation"

    @property
    def cost(self) -> Cost:
        epsilon = self.settings.epsilon
        return Cost() if epsilon is None else Cost(read_epsilon(epsilon), read_delta(self.settings.delta))

    @property
    def inputs(self) -> list[Column]:
        own = self.settings
        hidden = {own.target, *own.without, *own.protect, *(own.audit if own.network == "adv" else ())}
        return [column for column in self.schema.columns if column.name not in hidden]

    @property
    def attributes(self) -> list[Column]:
        """What the audit tries to infer, and by which results are broken down."""
        return [self.schema.column(name) for name in self.settings.audit]

    @property
    def group(self) -> TrainingGroup | None:
        return _group(self.schema, self.settings.train_on) if self.settings.train_on else None

    @property
    def width(self) -> int:
        """How many numbers a row becomes: a network's inputs, or an additive model's terms."""
        if self.additive:
            return sum(terms_of(one) * _features_in(one) for one in self.inputs) + self.products
        return sum(width_of(one) + (self.settings.flags and (one.numeric or one.binary)) for one in self.inputs)

    @property
    def products(self) -> int:
        """How many of an additive model's terms are kept for two features that act together."""
        return comb(min(sum(map(_features_in, self.inputs)), MOST_PAIRED), 2) * (1 + 2 * BENDS_IN_A_PAIR)

    @property
    def concealed(self) -> int:
        """How many directions of the inputs the eraser may remove."""
        return sum(width_of(self.schema.column(name)) for name in self.settings.protect)

    @property
    def hidden(self) -> tuple[int, ...]:
        widths = _WIDTHS.get(self.settings.network, ())
        return (*widths, _BOTTLENECK) if widths and self.settings.protect else widths

    @property
    def copies(self) -> int:
        """The model, and one more for each fold of its cross-validation."""
        return 1 + (self.settings.folds or 0)

    def shapes(self) -> dict[str, tuple[int, ...]]:
        layers = {f"layer{n}": pair for n, pair in enumerate(pairwise((self.width, *self.hidden, 1)))}
        for n, column in enumerate(self.attributes if self.settings.network == "adv" else ()):
            layers[f"guess{n}"] = self.hidden[-1], _DISCRIMINATOR
            layers[f"verdict{n}"] = _DISCRIMINATOR, 2 if column.numeric else len(column.categories)
        shapes: dict[str, tuple[int, ...]] = {}
        for name, (before, after) in layers.items():
            shapes |= {f"{name}.weight": (after, before), f"{name}.bias": (after,)}
        return shapes

    @property
    def size(self) -> int:
        return sum(map(prod, self.shapes().values()))


def width_of(column: Column) -> int:
    return 1 if column.numeric or column.binary else len(column.categories)


def terms_of(column: Column) -> int:
    """In an additive model, for the column or for each item of a list. The last is for a missing value."""
    return 1 + (CURVES if column.numeric else 1 if column.type == "list" else width_of(column))


def _features_in(column: Column) -> int:
    return len(column.categories) if column.type == "list" else 1


def make_recipe(schema: Schema, given: Mapping[str, Any]) -> Recipe:
    """Checks the settings, spells columns as the schema does, and fills in what is usual. Raises `DatasetError`."""
    try:
        own = msgspec.convert(given, Settings)
    except msgspec.ValidationError as error:
        cause, _, name = str(error).replace("`", "").partition(" - at $.")
        raise RecipeError(f"{name.replace('_', ' ') or 'the settings'}: {cause[0].lower()}{cause[1:]}") from None

    def spelled(*names: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(schema.column(name).name for name in names))

    (target,) = spelled(own.target)
    own = _chosen(own, given)
    usual = [one.name for one in schema.columns if folded(one.name) in USUAL_ATTRIBUTES and _has_groups(one)]
    split = [_group(schema, own.train_on).column.name] if own.train_on else []
    constant = [name for name in split if not schema.column(name).numeric]  # its weights would stay random
    audit = own.audit or own.protect or [name for name in usual if name != target]
    steps, sample_rate, learning_rate, clip = _usual(own, schema.column(target))
    own = replace(
        own, target=target, without=spelled(*own.without, *constant), protect=spelled(*own.protect),
        audit=spelled(*own.protect, *audit, *split), steps=own.steps or steps, clip=own.clip or clip,
        sample_rate=own.sample_rate or sample_rate, learning_rate=own.learning_rate or learning_rate,
        folds=(5 if own.epsilon is None else 0) if own.folds is None else own.folds,
    )  # fmt: skip
    recipe = Recipe(Schema(tuple(replace(_meaning(one), title=one.title) for one in schema.columns)), own)
    if fault := _fault(recipe):
        raise RecipeError(fault)
    return recipe


def inherited(parent: Recipe) -> dict[str, Any]:
    """The settings that a run must share with the model that it continues from."""
    kept = ("target", "without", "protect", "audit", "network", "flags", "loss")
    return {name: getattr(parent.settings, name) for name in kept}


def check_continues(recipe: Recipe, parent: Recipe) -> None:
    """Raises `RecipeError` unless each of the parent's weights means the same under this recipe."""
    own, earlier = recipe.settings, parent.settings
    same = {
        "schema": list(map(_meaning, recipe.schema.columns)) == list(map(_meaning, parent.schema.columns)),
        "target": own.target == earlier.target,
        "network": own.network == earlier.network,
        "flags for missing values": own.flags == earlier.flags,
        "protected columns": set(own.protect) == set(earlier.protect),
        "inputs": [one.name for one in recipe.inputs] == [one.name for one in parent.inputs],
        "discriminators": own.network != "adv" or own.audit == earlier.audit,
    }
    if changed := next((name for name, kept in same.items() if not kept), None):
        raise RecipeError(f"a run that continues from a model must keep its {changed}")


def _meaning(column: Column) -> Column:
    """Strips the column of its title, and of the ways in which one hospital's files spell it."""
    return Column(column.name, column.type, column.minimum, column.maximum, column.categories)


def _for_networks(own: Settings) -> list[str]:
    plain = Settings(target=own.target)
    return [name for name in _OF_NETWORKS if getattr(own, name) != getattr(plain, name)]


def _chosen(own: Settings, given: Mapping[str, Any]) -> Settings:
    """A protected model gets no flags unless asked, since which tests were ordered can tell of age and sex."""
    network = own.network if "network" in given or _for_networks(own) else "additive"
    rounds = 4 * ROUNDS if own.shared_noise and network != "additive" else ROUNDS  # of one step each
    flags = own.flags if "flags" in given else not own.protect
    return replace(own, network=network, flags=flags, rounds=own.rounds if "rounds" in given else rounds)


def _usual(own: Settings, target: Column) -> tuple[int, float, float, float]:
    if own.network == "additive":
        return 0, 0, 0, 0
    if own.epsilon is None:
        return (30, 0.25, 0.25, 3) if target.numeric else (8, 0.125, 0.1, 3)
    learning_rate = round(min(0.6, 0.2 * own.epsilon**0.5) * (1.5 if target.numeric else 1), 2)
    return 1 if own.shared_noise else 4, 0.25, learning_rate, 1


def _has_groups(column: Column) -> bool:
    return column.numeric or (column.type == "category" and 2 <= len(column.categories) <= MOST_GROUPS)


def _fault(recipe: Recipe) -> str | None:
    own, target = recipe.settings, recipe.target
    if recipe.classifies and not target.binary:
        return f"the target {target.name!r} must be a number, or have two categories"
    if own.target in (*own.audit, *own.without):
        return f"the target {target.name!r} can't also be protected, audited, left out or used to choose a group"
    if len(own.audit) > MOST_ATTRIBUTES or not all(map(_has_groups, recipe.attributes)):
        return f"protect and audit take up to {MOST_ATTRIBUTES} columns, each a number or 2 to {MOST_GROUPS} categories"
    if not 0 < (width := sum(map(width_of, recipe.inputs))) <= MOST_INPUTS:
        return f"a model takes 1 to {MOST_INPUTS} inputs, and these columns make {width:,}"
    if recipe.additive and (unfit := _for_networks(own)):
        return f"an additive model takes no {unfit[0].replace('_', ' ')}; choose another network, such as compact"
    if own.loss == "absolute" and recipe.classifies:
        return "the absolute loss is for a target that is a number"
    if own.prevalence and not recipe.classifies:
        return "subsampling to a prevalence is for a target that has two categories"
    if own.shared_noise and not recipe.private:
        return "without DP there is no noise to share"
    if own.shared_noise and (own.steps > 1 or own.quantise):
        return "shared noise protects only a plain sum over the sites, so a round takes one step and is not quantised"
    if recipe.concealed >= width:
        return "erasing the protected columns would leave nothing of the inputs; protect fewer, or add inputs"
    if own.network == "adv" and not own.audit:
        return "the adv network needs columns for its discriminators to guess; name them under audit"
    if own.folds == 1:
        return "cross-validation needs two folds or more"
    if own.sample_rate < 0.001 and not recipe.additive:
        return "the sample rate must be 0.001 or more"
    if own.sample_rate > 0.5 and not recipe.private:
        return "without DP the sample rate is 0.5 at most, or a round trained afresh would repeat a masked update"
    if recipe.size * recipe.copies > MOST_WEIGHTS:
        return f"the network and its folds have over {MOST_WEIGHTS:,} weights; use fewer folds or inputs"
    if recipe.private and own.network == "adv-per":
        return "adv-per passes each row through the network twice, which Opacus's clipping does not cover; turn DP off"
    if recipe.private and own.folds:
        return "stratified folds let one person move others between models, which epsilon does not cover; turn DP off"
    return None


def _group(schema: Schema, text: str) -> TrainingGroup:
    name, relation, value = [*re.split(r"(>=|<|=)", text, maxsplit=1), "", ""][:3]
    column, value = schema.column(name), value.strip()
    if column.numeric and relation in (">=", "<") and re.fullmatch(r"-?\d{1,15}(\.\d{1,15})?", value):
        return TrainingGroup(column, relation, float(value))
    categories = [folded(one) for one in column.categories]
    if column.type == "category" and relation == "=" and folded(value) in categories:
        return TrainingGroup(column, relation, categories.index(folded(value)))
    forms = ("<NUMBER", ">=NUMBER") if column.numeric else (f"={one}" for one in column.categories)
    raise RecipeError(f"the group to train on is one of {listed(column.name + form for form in forms)}")


def shared_columns(recipe: Recipe, schema: Schema) -> list[str]:
    """The recipe's columns that a dataset with this schema has, with the same meaning."""
    held = set(map(_meaning, schema.columns))
    return [column.name for column in recipe.schema.columns if _meaning(column) in held]


def mismatch(recipe: Recipe, schema: Schema) -> str | None:
    """Why a dataset with this schema can't serve the recipe, or None if it can. Unused columns may differ."""
    fitting = shared_columns(recipe, schema)
    for name in (one.name for one in (recipe.target, *recipe.inputs, *recipe.attributes) if one.name not in fitting):
        if name not in {column.name for column in schema.columns}:
            return f"it has no column {name!r}"
        return f"its column {name!r} has another type, other bounds or other categories"
    return None
