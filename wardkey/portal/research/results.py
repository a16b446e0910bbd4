"""A release: its state, its chart and table, and its downloads."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from mlops.releases import requesting
from mlops.releases.answers import Cell
from mlops.releases.forecast import forecast
from mlops.releases.stored import Release
from policies.actors import Actor
from wardkey.portal.research import charts
from wardkey.web.access import page

MOST_SHOWN = 200


@page
def show(request: HttpRequest, actor: Actor, release: str) -> HttpResponse:
    found = requesting.read(actor, release)
    context = {"release": found, "own": found.by == actor.id, "forecast": forecast(found.query, found.dataset.schema)}
    response = render(request, "research/release.html", context | (_answer(found) if found.state == "released" else {}))
    if found.state == "running":
        response["Refresh"] = (
            f"2; url={request.path}"  # with a fragment in the address, a bare refresh would only scroll
        )
    return response


def _answer(release: Release) -> dict[str, Any]:
    answer, query, schema = release.outcome.answer, release.query, release.dataset.schema
    names = query.columns if answer.rows else answer.cells[0].key
    labels = [schema.column(name).label for name in names]
    never_negative = query.statistic == "count" or (
        query.statistic == "sum" and schema.column(query.columns[0]).minimum >= 0
    )
    cells = [_from_zero(cell) for cell in answer.cells] if never_negative else answer.cells
    return {
        "labels": labels,
        "rows": [list(zip(labels, row.values(), strict=True)) for row in answer.rows[:MOST_SHOWN]],
        "cells": [(list(zip(labels, cell.key.values(), strict=True)), cell) for cell in cells[:MOST_SHOWN]],
        "more": max(0, len(answer.rows or cells) - MOST_SHOWN),
        "clamped": cells != answer.cells,
        "plot": charts.bars(cells) if cells and query.statistic != "top" else None,
    }


def _from_zero(cell: Cell) -> Cell:
    return Cell(cell.key, max(cell.value, 0), max(cell.low or 0, 0), max(cell.high or 0, 0))


@page
def csv(request: HttpRequest, actor: Actor, release: str) -> HttpResponse:
    found = _released(actor, release)
    return _download(found.outcome.answer.csv(), "text/csv", f"release-{found.id}.csv")


@page
def signed(request: HttpRequest, actor: Actor, release: str) -> HttpResponse:
    found = _released(actor, release)
    return _download(found.outcome.statement, "text/plain", f"release-{found.id}.txt")


def _released(actor: Actor, release: str) -> Release:
    found = requesting.read(actor, release)
    if found.state != "released":
        raise Http404
    return found


def _download(text: str, content_type: str, name: str) -> HttpResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return HttpResponse(text, f"{content_type}; charset=utf-8", headers=headers)
