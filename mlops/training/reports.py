"""Runs and models as JSON, the same from the API and from commands."""

from typing import Any

from msgspec import to_builtins

from mlops.modelling.results import Findings
from mlops.registry.registered import ModelVersion
from mlops.training.run_status import RunStatus


def of_run(run: RunStatus) -> dict[str, Any]:
    plan = run.plan
    return {
        "id": run.id,
        "name": plan.name,
        "dataset": plan.dataset,
        "coordinator": run.coordinator,
        "researcher": plan.researcher or None,
        "state": run.state,
        "step": run.step,
        "cause": run.cause,
        "part": run.part or None,
        "sites": [one._asdict() for one in run.sites],
        "settings": to_builtins(plan.recipe.settings),
        "columns": [one.name for one in plan.recipe.schema.columns],
        "cautions": plan.cautions,
        "coordinator_learns": plan.coordinator_learns,
        "curve": to_builtins(run.curve),
        "model": run.id if run.has_model else None,
    }


def of_model(model: ModelVersion, findings: Findings | None = None) -> dict[str, Any]:
    card, plan = model.card, model.card.plan
    return {
        "id": model.id,
        "name": model.name,
        "version": model.version,
        "state": model.state,
        "unfit": card.unfit,
        "researcher": plan.researcher or None,
        "signed_by": plan.coordinator.key,
        "weights": card.weights,
        "sites": [plan.name_of(key) for key in card.sites],
        "parent": plan.parent and plan.parent.id,
        "epsilon": plan.as_parent.epsilon,
        "delta": plan.as_parent.delta,
        "settings": to_builtins(plan.recipe.settings),
        "inputs": [one.name for one in plan.recipe.inputs],
        "threshold": card.threshold,
        "score": to_builtins(card.score),
        "validation": to_builtins(card.validation),
        "curve": to_builtins(card.curve),
        "limits": card.limits,
        "audit": to_builtins(findings),
    }


def of_card(model: ModelVersion, findings: Findings | None) -> dict[str, Any]:
    """One model in full, which a list of them has no room for."""
    return of_model(model, findings) | {"shapes": to_builtins(model.shapes())}
