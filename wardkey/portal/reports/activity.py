"""What one account did: for the officer, or for its own holder."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render

from audit.search import Search
from ehr.oversight.reports import log_search
from ehr.oversight.reports.log_search import Lines, Part
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.consent.history import number
from wardkey.portal.log import words
from wardkey.portal.log.forms import PeriodForm, last_30_days
from wardkey.portal.patients.naming import identities
from wardkey.portal.present.dates import moment
from wardkey.portal.reports.sheets import Row, Sheet, wants_csv
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_SHEET = Sheet("Activity", "activity", ("When", "Act", "Outcome", "Patient", "Asked for", "Role", "Purpose"))


@page
def of_a_user(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    id_ = request.GET.get("account") or actor.id
    if not id_.isprintable():
        raise Http404
    return _activity(request, actor, "named", id_[:32])


@page
def own(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    if viewer_of(request).account.organisation_id is None:
        raise Http404  # a patient and a proxy have "Who looked"
    return _activity(request, actor, "own", actor.id)


def _activity(request: HttpRequest, actor: Actor, part: Part, id_: str) -> HttpResponseBase:
    form, names = PeriodForm(request.GET, last_30_days()), _Names(actor)
    search = Search(*form.span, actor=id_) if form.is_valid() else Search(actor=id_)
    ask = partial(
        log_search.search_log, by=actor, part=part, search=search, count=log_search.LARGEST_PAGE * form.is_valid()
    )
    found = ask(before=None if wants_csv(request) else number(request.GET.get("before")))
    if (account := Account.objects.filter(id=id_).first()) is None:
        raise Http404

    def every_page(found: Lines) -> Iterator[Row]:
        yield from _rows(found, names)
        while found.older:
            found = ask(before=found.older)
            yield from _rows(found, names)

    if wants_csv(request) and form.is_valid():
        return _SHEET.csv(request, every_page(found))
    context: dict[str, Any] = {"form": form, "account": account, "own": part == "own", "older": found.older}
    return render(request, "reports/activity.html", _SHEET.context(_rows(found, names)) | context)


class _Names(dict[str, str]):
    """The names of the patients whom the reader may see. Each is fetched once, since each fetch is logged."""

    def __init__(self, reader: Actor) -> None:
        super().__init__({"": ""})
        self._reader = reader

    def learn(self, patients: set[str]) -> None:
        new = sorted(patients - self.keys())
        people = identities(self._reader, new)
        self.update({id_: people[id_].name if id_ in people else f"Patient {id_}" for id_ in new})


def _rows(found: Lines, names: _Names) -> Iterator[Row]:
    names.learn({line.patient for line in found.lines})
    for line in found.lines:
        outcome, asked = "Permitted" if line.permitted else "Refused", words.kinds(line.kinds)
        role, purpose = words.role(line.role), words.purpose(line.purpose)
        yield moment(line.time), words.act(line.deed), outcome, names[line.patient], asked, role, purpose
