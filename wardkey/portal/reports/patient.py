"""The reports' pages in a chart: the patient's access log, and their flag."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse

from ehr.oversight.access_log import LARGEST_PAGE, LogEntry, LogPage, LogQuery, read_log
from ehr.oversight.alerts import flags
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.consent.access_log import looks
from wardkey.portal.consent.history import number
from wardkey.portal.log import words
from wardkey.portal.log.forms import PeriodForm
from wardkey.portal.posting import posted
from wardkey.portal.present.dates import moment
from wardkey.portal.present.sections import Tab
from wardkey.portal.reports.sheets import Row, Sheet, wants_csv
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_PAGE = 200
_SHEET = Sheet("Access log", "access-log", ("When", "Who", "Role", "Organisation", "What", "Outcome", "Purpose"))
_PARTS = {
    "report-access": "Access log",
    "disclosures": "Disclosures",
    "explain-past": "Who could see it",
    "flag": "Flag",
}


class FlagForm(forms.Form):
    reason = forms.CharField(
        max_length=flags.LONGEST_REASON, help_text="Such as a colleague, or someone in the news. Only officers see it."
    )


def in_chart(request: HttpRequest, patient: str, part: str, template: str, context: Mapping[str, Any]) -> HttpResponse:
    officer = viewer_of(request).has("review")
    is_patient = viewer_of(request).may("read", "log", "self")
    offered = {"disclosures": officer or is_patient, "explain-past": officer, "flag": officer}
    parts = [
        Tab(label, reverse(route, args=[patient]), route == part)
        for route, label in _PARTS.items()
        if offered.get(route, True)
    ]
    shared = {"parts": parts, "officer": officer}
    return open_chart(request, patient).render(template, {**shared, **context}, tab="" if officer else "Privacy")


@page
def access_log(request: HttpRequest, actor: Actor, patient: str) -> HttpResponseBase:
    form = PeriodForm(request.GET)
    ask = partial(read_log, actor, patient, LogQuery("all", *form.span) if form.is_valid() else LogQuery())

    def every_page(log: LogPage) -> Iterator[Row]:
        yield from map(_row, log.entries)
        while log.older:
            log = ask(before=log.older, count=LARGEST_PAGE)
            yield from map(_row, log.entries)

    if wants_csv(request) and form.is_valid():
        return _SHEET.csv(request, every_page(ask(count=LARGEST_PAGE)))
    log = ask(before=number(request.GET.get("before")), count=_PAGE * form.is_valid())
    context = _SHEET.context(map(_row, log.entries)) | {"form": form, "log": log, "older": log.entries and log.older}
    return in_chart(request, patient, "report-access", "reports/access.html", context)


@page
def flag(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    lifting = "lift" in request.POST
    form = FlagForm(None if lifting else posted(request))
    try:
        if lifting:
            flags.unflag(by=actor, patient=patient)
        elif form.is_valid():
            flags.flag(by=actor, patient=patient, reason=form.cleaned_data["reason"])
    except flags.FlagError as error:
        messages.warning(request, f"Nothing has changed: {error}.")
    if lifting or form.is_valid():
        return redirect("flag", patient=patient)
    context: dict[str, Any] = {"form": form}
    if flagged := flags.read_flag(by=actor, patient=patient):
        context |= {"flag": flagged[0], "reason": flagged[1], "by": Account.objects.filter(id=flagged[0].by).first()}
    return in_chart(request, patient, "flag", "reports/flag.html", context)


def _row(entry: LogEntry) -> Row:
    [look] = looks([entry], reader="-")
    purpose = ": ".join(filter(None, (words.purpose(entry.purpose), look.reason or look.wards)))
    outcome = "Permitted" if entry.permitted else "Refused"
    return moment(entry.time), look.who, words.role(entry.role), entry.organisation, look.what, outcome, purpose
