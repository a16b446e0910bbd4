"""A plan: a recipe and who takes part. Its id is its hash, so whoever signs for a run signs for all of it."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from ehr.sheets.sheet import folded
from mlops.datasets.schema import LARGEST_BOUND, MOST_COLUMNS, NARROWEST_RANGE, Column, listed
from mlops.federation.terms import FEWEST_SITES, MOST_SITES, Id, Key
from mlops.modelling.recipe import LATER_SETTINGS, Recipe, RecipeError, Stage, make_recipe

OUTDATED = "it was planned under an earlier version of Wardkey; start it again"
NAME = r"[a-z0-9][a-z0-9_-]{0,63}"


class Site(Struct, frozen=True, forbid_unknown_fields=True):
    key: Key
    name: Annotated[str, Meta(max_length=200)]
    trains: bool = True  # or else it only validates


class Parent(Struct, frozen=True, forbid_unknown_fields=True):
    """The model that a run continues from."""

    id: Id
    epsilon: Annotated[float, Meta(ge=0)] | None  # of it and all that it came from; None if any of that had no noise
    delta: Annotated[float, Meta(ge=0)]


class Plan(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    format: Literal[1, 2, 3]
    nonce: Id
    name: str  # of the model
    dataset: Annotated[str, Meta(max_length=64)]  # as the coordinator calls it
    recipe: Recipe
    coordinator: Site
    sites: Annotated[tuple[Site, ...], Meta(max_length=MOST_SITES)]
    parent: Parent | None = None
    researcher: Annotated[str, Meta(max_length=200)] = ""  # who asked for it, at the coordinator's hospital

    @cached_property
    def id(self) -> str:
        content = msgspec.to_builtins(self)
        if self.format == 1:  # hashed as it was written
            del content["researcher"]
            for name in LATER_SETTINGS:
                del content["recipe"]["settings"][name]
        return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:32]

    @property
    def outdated(self) -> bool:
        """Whether an earlier version wrote it, whose sites would send other sums. Its model still opens."""
        return self.format != _format_for(self.recipe)

    @property
    def trainers(self) -> list[str]:
        return [site.key for site in self.sites if site.trains]

    @property
    def quorum(self) -> int:
        return self.recipe.settings.quorum or min(FEWEST_SITES, len(self.trainers))

    def fewest(self, stage: Stage) -> int:
        """The fewest training sites in a sum. Unless the plan sets a quorum, a finished model can do with one fewer."""
        closing = stage in ("calibration", "evaluation") and not self.recipe.settings.quorum
        return max(self.quorum - closing, 1)

    @property
    def coordinator_learns(self) -> str:
        """What secure aggregation does and does not hide in this plan. Epsilon holds either way."""

        def others(stage: Stage) -> str:
            count = self.fewest(stage) - (self.coordinator.key in self.trainers)
            return f"{count} or more other hospitals" if count > 1 else "what may be one other hospital alone"

        if [site.key for site in self.sites] == [self.coordinator.key]:
            return "Its own noisy sums. No other hospital takes part."
        told = [f"Noisy sums over {others('train')}."]
        if others("evaluation") != others("train"):
            told.append(f"If one drops out at the end, the scores are sums over {others('evaluation')}.")
        if any(not site.trains and site.key != self.coordinator.key for site in self.sites):
            told.append("The scores of those that only validate are summed apart, however few of them answer.")
        told.append("By comparing sums with and without a hospital, it can work out that hospital's noisy part.")
        return " ".join(told)

    @property
    def as_parent(self) -> Parent:
        """This run's model, with the total privacy cost to someone who was in this run and in every earlier one."""
        own, before = self.recipe.settings, self.parent or Parent(self.id, 0, 0)
        if own.epsilon is None or before.epsilon is None:
            return Parent(self.id, None, 0)
        return Parent(self.id, round(before.epsilon + own.epsilon, 6), round(before.delta + own.delta, 12))

    def name_of(self, key: str) -> str:
        return next(site.name for site in self.sites if site.key == key)

    @property
    def cautions(self) -> list[str]:
        """The warnings to show to whoever approves the plan or uses its model."""
        own, found = self.recipe.settings, []
        if not self.recipe.private:
            found.append("No noise is added, so nothing bounds what the model gives away about a patient.")
        if len(self.trainers) < FEWEST_SITES:
            found.append("With fewer than three sites training, aggregation hides nothing of a site's update.")
        if 0 < len(self.sites) - len(self.trainers) < FEWEST_SITES:
            found.append("With fewer than three sites validating, aggregation hides nothing of their figures.")
        if own.shared_noise:
            found.append(
                "The hospitals share the noise. Epsilon holds only if each adds its part, and no two of them, the"
                " coordinator included, pool what they know."
            )
        if own.loss == "absolute":
            found.append("It predicts the median, so its predictions for a group do not add up to the group's total.")
        if own.network in ("adv", "adv-per"):
            found.append("Adversarial training is no protection by itself: fresh attackers see through it.")
        if own.protect:
            found.append("Protection is measured, not proved, and stops nobody who holds a patient's own inputs.")
            found.append(
                f"Erasure makes predictions alike across groups of {listed(own.protect)}. Where the target really"
                " differs between them, the model predicts too high for one group and too low for another."
            )
        return found


def _format_for(recipe: Recipe) -> Literal[2, 3]:
    """Format 3 differs only in the sums for the eraser, so other plans still run with sites that know format 2."""
    return 3 if recipe.settings.protect else 2


def new_plan(
    name: str,
    dataset: str,
    recipe: Recipe,
    coordinator: Site,
    sites: Sequence[Site],
    parent: Parent | None = None,
    researcher: str = "",
) -> Plan:
    plan = Plan(
        _format_for(recipe), secrets.token_hex(16), name, dataset, recipe, coordinator, tuple(sites), parent, researcher
    )
    check(plan)
    # As a site will decode it: 3 and 3.0 hash differently.
    return msgspec.json.decode(msgspec.json.encode(plan), type=Plan)


def check(plan: Plan) -> None:
    """Raises `DatasetError`. A site trusts nothing in a plan until this has passed."""
    recipe, trainers = plan.recipe, len(plan.trainers)
    if plan.outdated:
        raise RecipeError(OUTDATED)
    if not re.fullmatch(NAME, plan.name):
        raise RecipeError("a model's name has up to 64 small letters, digits, - and _, and begins with neither sign")
    check_recipe(recipe)
    if not trainers or not len({site.key for site in plan.sites}) == len(plan.sites) <= MOST_SITES:
        raise RecipeError(f"a run has 1 to {MOST_SITES} different sites, and at least one of them trains")
    names = plan.dataset, plan.researcher, plan.coordinator.name, *(site.name for site in plan.sites)
    if not all(map(str.isprintable, names)):
        raise RecipeError("a name in the plan is not printable")
    if recipe.settings.shared_noise and trainers < FEWEST_SITES:
        raise RecipeError("shared noise needs three or more sites that train")
    fewest = min(FEWEST_SITES, trainers)
    if not fewest <= plan.quorum <= trainers:
        raise RecipeError(f"the quorum must be from {fewest} to {trainers}, the number of sites that train")
    if not plan.quorum <= (recipe.settings.sites_per_round or trainers) <= trainers:
        raise RecipeError(f"sites per round must be from {plan.quorum}, the quorum, to {trainers}")


def check_recipe(recipe: Recipe) -> None:
    """Raises `DatasetError` unless `make_recipe` could have made it."""
    columns = recipe.schema.columns
    if not len({folded(one.name) for one in columns}) == len(columns) <= MOST_COLUMNS or not all(map(_sound, columns)):
        raise RecipeError("the plan's schema is not sound")
    if make_recipe(recipe.schema, msgspec.to_builtins(recipe.settings)) != recipe:
        raise RecipeError("the plan leaves settings open")


def _sound(column: Column) -> bool:
    if not all(len(text) <= 200 and text.isprintable() for text in (column.name, column.title, *column.categories)):
        return False
    low, high = column.minimum, column.maximum
    bounded = low >= -LARGEST_BOUND and high <= LARGEST_BOUND and high - low >= NARROWEST_RANGE
    return bounded if column.numeric else bool(column.categories)
