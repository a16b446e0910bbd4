"""The state of the log with a period's counts, and what an auditor downloads from there."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from audit.keyfiles import KeyFileError
from audit.tallies import Counts
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import to_base64
from audit.tree import LogDamaged
from ehr.oversight.reports import log_status
from ehr.periods import Period
from policies import clock
from policies.actors import Actor
from wardkey.portal.downloads import download
from wardkey.portal.log import plots, words
from wardkey.portal.log.events import tabs
from wardkey.portal.log.forms import PeriodForm, last_30_days
from wardkey.web.access import page

_LATE_MS = 60_000  # an event is usually sequenced within a second
_TEXT = "text/plain; charset=utf-8"
_View = Callable[[HttpRequest, Actor], HttpResponseBase]


def _unless_sequencing_has_stopped(view: _View) -> _View:
    """The cause can name a path on the server, so it is left for the operator to find."""

    @wraps(view)
    def guarded(request: HttpRequest, actor: Actor) -> HttpResponseBase:
        try:
            return view(request, actor)
        except (KeyFileError, LogDamaged) as error:
            context = {"tabs": tabs(request), "keyless": isinstance(error, KeyFileError)}
            return render(request, "log/stopped.html", context, status=503)

    return guarded


@page
@_unless_sequencing_has_stopped
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    return _overview(request, actor, PeriodForm(request.GET, last_30_days()))


@page
@require_POST
@_unless_sequencing_has_stopped
def report(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    form = PeriodForm(request.POST, last_30_days())
    if not form.is_valid():
        return _overview(request, actor, form)
    return download([log_status.signed_report(by=actor, period=form.period).encode()], _TEXT, "log-report", "txt")


@page
@require_POST
@_unless_sequencing_has_stopped
def checkpoint(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    return download([str(log_status.take_checkpoint(by=actor)).encode()], _TEXT, "checkpoint", "txt")


@page
@require_POST
@_unless_sequencing_has_stopped
def export(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    return download(log_status.export_log(by=actor), _TEXT, "log", "txt")


def _overview(request: HttpRequest, actor: Actor, form: PeriodForm) -> HttpResponse:
    period = form.period if form.is_valid() else last_30_days()
    state = log_status.read_log_status(by=actor, period=period)
    size = state.checkpoints[0].size
    context = {
        "tabs": tabs(request),
        "form": form,
        "period": period,
        "state": state,
        "size": size,
        "late": state.waiting_since is not None and clock.now() - state.waiting_since > _LATE_MS,
        "unwitnessed": max(0, size - state.witnessed),
        "no_witness": log_status.UNWITNESSED,
        "checkpoints": [(one, to_base64(Checkpoint.parse(one.note).root)) for one in state.checkpoints],
        **_counted(state.counts, period),
    }
    return render(request, "log/overview.html", context)


def _counted(counts: Counts, period: Period) -> dict[str, Any]:
    if not counts.by_sort:
        return {}
    within = f"{reverse('log-events')}?first={period.first}&last={period.last}"
    breakdowns = []
    for column, label in (("role", words.role), ("purpose", words.purpose)):
        rows = log_status.broken_down(counts, column)
        plot = plots.bars([(label(name), yes, no) for name, yes, no in rows], column)
        numbers = [(label(name), name and f"{within}&{column}={name}", yes, no) for name, yes, no in rows]
        breakdowns.append({"column": column, "plot": plot, "numbers": numbers})
    granted = (n for sort, n in counts.by_sort.items() if (sort.act, sort.outcome) == ("break-glass", "permit"))
    refused = (n for sort, n in counts.by_sort.items() if sort.outcome == "deny")
    totals = [
        ("Events", counts.by_sort.total(), within),
        ("Refused", sum(refused), f"{within}&outcome=deny"),
        ("Emergency accesses", sum(granted), f"{within}&act=break-glass&outcome=permit"),
    ]
    return {"totals": totals, "breakdowns": breakdowns, "over_time": plots.over_time(counts, period)}
