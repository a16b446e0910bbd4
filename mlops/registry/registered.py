"""The models that this hospital holds. One reaches a chart only while an officer's approval of it stands."""

import re
from dataclasses import dataclass
from typing import Literal

from django.db.models import Max
from msgspec import Struct
from msgspec.structs import replace

from ehr.notifications import Link, notify, with_power
from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.modelling.results import Findings, Shapes
from mlops.models import RegisteredModel, seal, unseal
from mlops.registry.cards import Card, Package, card_of
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain

State = Literal["auditing", "waiting", "approved", "withdrawn", "unfit"]


class ReviewStatus(Struct, frozen=True):
    format: Literal[1]
    dataset: str  # this hospital's own, which says where in a chart each input is
    state: State
    findings: Findings | None = None
    reviewer: str = ""


@dataclass(frozen=True)
class ModelVersion:
    id: str
    name: str
    version: int
    time: int
    state: State
    dataset: str
    card: Card
    package: Package

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}"

    def shapes(self) -> Shapes | None:
        from mlops.modelling.additive.shapes import shapes_of  # NumPy, which most web processes never need
        from mlops.modelling.model import Model

        recipe = self.card.plan.recipe
        return shapes_of(Model.load(recipe, self.package.weights)) if recipe.additive else None


def register(home: Chain, run: str, package: Package, dataset: str, state: State) -> None:
    """Safe to repeat. Versions count up under each name, in the order in which this hospital got them."""
    if RegisteredModel.objects.filter(id=run).exists():
        return
    card = card_of(package, run)
    name = card.plan.name
    version = (RegisteredModel.objects.filter(name=name).aggregate(last=Max("version"))["last"] or 0) + 1
    home.record("register-model", details={"model": f"{name}@{version}", "run": run, "weights": card.weights})
    sealed = seal(package, f"model/{run}/package")
    RegisteredModel.objects.create(id=run, name=name, version=version, time=home.context.time, sealed_package=sealed)
    _store(home, run, ReviewStatus(1, dataset, state))


def audited(home: Chain, run: str, findings: Findings | None) -> None:
    """Sends the model for approval, with this hospital's findings, or with None if it could not audit the model."""
    for stored in RegisteredModel.objects.filter(id=run):
        if (status := _status(stored)).state == "auditing":
            _store(home, run, replace(status, state="waiting", findings=findings))


def models(by: Actor) -> list[ModelVersion]:
    catalogue.require(by, "release", "budget")
    return [_opened(one) for one in RegisteredModel.objects.order_by("name", "-version")]


def find(by: Actor, label: str) -> ModelVersion:
    """Finds a model by id, by NAME@VERSION, or by name alone for the latest version."""
    catalogue.require(by, "release", "budget")
    if named := re.fullmatch(r"([a-z0-9_-]{1,64})(?:@([0-9]{1,6}))?", label.lower()):
        every = RegisteredModel.objects.order_by("-version")
        versions = every.filter(name=named[1], **{"version": int(named[2])} if named[2] else {})
        if stored := every.filter(id=named[0]).first() or versions.first():
            return _opened(stored)
    raise DatasetError(f"there is no model {label[:80]!r}")


def by_id(id_: str) -> ModelVersion:
    """It checks no permission, so the caller must have done that."""
    return _opened(RegisteredModel.objects.get(id=id_))


def in_use() -> list[ModelVersion]:
    every = RegisteredModel.objects.defer("sealed_package").order_by("name", "-version")
    approved = (_opened(one) for one in every if _status(one).state == "approved")
    return [one for one in approved if not one.card.unfit]


def models_waiting() -> int:
    """How many an officer could approve now."""
    every = RegisteredModel.objects.defer("sealed_package")
    return sum(_status(one).state == "waiting" and _opened(one).state == "waiting" for one in every)


def findings(by: Actor, model: ModelVersion) -> Findings | None:
    """Returns the audit's findings. They are exact and not covered by epsilon, so only officers may read them."""
    with ledger.organisation(by) as home:
        home.record("read-model-audit", details={"model": model.label})
        return _status(RegisteredModel.objects.get(id=model.id)).findings


def review(*, by: Actor, model: ModelVersion, approve: bool) -> None:
    """Approves it for use on charts, or withdraws it. Assessments that it has made stay."""
    with ledger.organisation(by) as home:
        home.record("review-model", details={"model": model.label, "weights": model.card.weights, "approved": approve})
        status = _status(RegisteredModel.objects.get(id=model.id))
        if status.state == "auditing":
            raise DatasetError("the model's audit has not finished yet")
        if approve and catalogue.by_id(status.dataset).definition is None:
            raise DatasetError("this model learnt from an uploaded table here, so its inputs have no place in a chart")
        if approve and model.card.unfit:
            raise DatasetError(f"this model can't be used on charts: {model.card.unfit}")
        _store(home, model.id, replace(status, state="approved" if approve else "withdrawn", reviewer=by.id))


def _store(home: Chain, id_: str, status: ReviewStatus) -> None:
    RegisteredModel.objects.filter(id=id_).update(sealed_status=seal(status, f"model/{id_}/standing"))
    if status.state == "waiting" and not by_id(id_).card.unfit:
        notify(home, with_power(home, "budget"), "A trained model waits for approval.", Link("model", (id_,)))


def _status(stored: RegisteredModel) -> ReviewStatus:
    return unseal(stored.sealed_status, f"model/{stored.id}/standing", ReviewStatus)


def _opened(stored: RegisteredModel) -> ModelVersion:
    package, status = unseal(stored.sealed_package, f"model/{stored.id}/package", Package), _status(stored)
    card = card_of(package, stored.id)
    state: State = "unfit" if card.unfit and status.state != "auditing" else status.state
    return ModelVersion(stored.id, stored.name, stored.version, stored.time, state, status.dataset, card, package)
