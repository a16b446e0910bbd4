"""Datasets, releases and budgets as JSON, the same for the commands and the API."""

from typing import Any

import msgspec

from mlops.datasets.catalogue import Dataset
from mlops.datasets.schema import Column, Schema
from mlops.releases.answers import Answer
from mlops.releases.forecast import Forecast, limits_of
from mlops.releases.queries import Query
from mlops.releases.requesting import Quote
from mlops.releases.spending import BudgetReport, Charge
from mlops.releases.stored import Release
from privacy.dp.cost import DELTA, EPSILON, RHO

Json = dict[str, Any]


def of_dataset(dataset: Dataset) -> Json:
    return {
        "name": dataset.name,
        "title": dataset.title,
        "source": "records" if dataset.definition else "upload",
        "basis": "consent" if dataset.definition else dataset.basis,
        "several_rows_a_person": bool(dataset.schema.unit),
        "columns": [_of_column(column) for column in dataset.schema.columns],
    }


def _of_column(column: Column) -> Json:
    bounds = {"minimum": column.minimum, "maximum": column.maximum}
    values = bounds if column.numeric else {"categories": column.categories}
    return {"name": column.name, "type": column.type, **values}


def of_cost(query: Query) -> Json:
    gaussian = {"delta": query.cost.delta / DELTA, "rho": query.rho / RHO} if query.rho else {}
    return {"epsilon": query.epsilon / EPSILON, **gaussian}


def of_answer(answer: Answer, query: Query, schema: Schema) -> Json:
    whole: Json = msgspec.to_builtins(answer)
    shown = whole if answer.rows else {name: whole[name] for name in ("cells", "covers_sampling")}
    return shown | {"notes": limits_of(query, schema)}


def of_quote(query: Query, forecast: Forecast, quote: Quote) -> Json:
    return {
        "question": str(query),
        **of_cost(query),
        "error": forecast.error,
        "error_unit": forecast.unit,
        "notes": forecast.limits + forecast.notes,
        **quote._asdict(),
        "remaining": quote.remaining / EPSILON,
    }


def of_request(release: Release) -> Json:
    return {
        "id": release.id,
        "dataset": release.dataset.name,
        "question": str(release.query),
        **of_cost(release.query),
        "state": release.state,
        **({"cause": release.cause} if release.cause else {}),
    }


def of_release(release: Release, remaining: int) -> Json:
    answered = release.state == "released"
    answer = of_answer(release.outcome.answer, release.query, release.dataset.schema) if answered else {}
    return of_request(release) | answer | {"remaining": remaining / EPSILON}


def of_charge(charge: Charge) -> Json:
    return {
        "id": charge.id,
        "by": charge.by,
        "for": charge.what,
        "epsilon": charge.cost.epsilon / EPSILON,
        "delta": charge.cost.delta / DELTA,
        "rho": charge.cost.rho / RHO,
    }


def of_budget(statement: BudgetReport) -> Json:
    budget = statement.budget
    return {
        "name": statement.name,
        "epsilon": budget and budget.epsilon / EPSILON,
        "delta": budget and budget.delta / DELTA,
        "share": budget and budget.share / EPSILON,
        "unreviewed": budget and budget.unreviewed / EPSILON,
        "spent": statement.spent.epsilon / EPSILON,
        "spent_delta": statement.spent.delta / DELTA,
        "remaining": statement.remaining.epsilon / EPSILON,
        "accounts": [
            {"user": one.user, "spent": one.spent / EPSILON, "share": one.share / EPSILON} for one in statement.holders
        ],
    }
