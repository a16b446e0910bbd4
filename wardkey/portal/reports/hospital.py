"""The officer's list of reports, and the report on emergency access."""

from collections.abc import Iterator, Sequence
from functools import partial
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse

from ehr.oversight.alerts import flags
from ehr.oversight.reports import emergencies as report
from ehr.oversight.reviews import ReviewCase
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.consent.history import number
from wardkey.portal.log import words
from wardkey.portal.log.forms import PeriodForm, last_30_days
from wardkey.portal.patients.naming import identities
from wardkey.portal.picker import Choice, Lists, Picker, PickerForm, accounts
from wardkey.portal.posting import posted
from wardkey.portal.present.dates import moment
from wardkey.portal.reports.sheets import Row, Sheet, wants_csv
from wardkey.web.access import page

_SHEET = Sheet(
    "Emergency reviews",
    "emergency-reviews",
    ("When", "Patient", "Disclosed to", "Emergency", "Finding", "Note", "Reviewed by", "Reviewed"),
)


class _UserForm(PickerForm):
    account = Picker(label="Whose activity")


def _choice(account: Account) -> Choice:
    return Choice(account.id, f"{account.display_name} ({words.role(account.role)})")


@page
def index(request: HttpRequest, actor: Actor) -> HttpResponse:
    flagged = Paginator(flags.flagged(by=actor), 25).get_page(number(request.GET.get("page")))
    form = _UserForm(posted(request))  # after the line above, which refuses anyone but an officer
    form.search_in(account=Lists(accounts(Account.objects.exclude(organisation=None), _choice)))
    if form.is_valid():
        return redirect(f"{reverse('report-activity')}?{urlencode(form.cleaned_data)}")
    people = identities(actor, [patient for patient, _ in flagged])
    rows = [(people[patient], flag) for patient, flag in flagged if patient in people]
    return render(request, "reports/index.html", {"form": form, "flagged": rows, "page": flagged})


@page
def emergencies(request: HttpRequest, actor: Actor) -> HttpResponseBase:
    form = PeriodForm(request.GET, last_30_days())
    ask = partial(report.emergencies, by=actor, period=form.period if form.is_valid() else last_30_days())
    at = 1 if wants_csv(request) else number(request.GET.get("page")) or 1
    found = ask(page=at)
    pages = Paginator(range(found.total), report.PAGE)

    def every_page() -> Iterator[Row]:
        for one in pages.page_range:
            yield from _rows(actor, (found if one == 1 else ask(page=one)).cases)

    if wants_csv(request) and form.is_valid():
        return _SHEET.csv(request, every_page())
    context = _SHEET.context(_rows(actor, found.cases if form.is_valid() else []))
    return render(
        request, "reports/emergencies.html", context | {"form": form, "found": found, "page": pages.get_page(at)}
    )


def _rows(actor: Actor, cases: Sequence[ReviewCase]) -> Iterator[Row]:
    people = identities(actor, [one.review.owner for one in cases])
    officers = Account.objects.in_bulk({one.review.closed_by for one in cases})
    for review, about, conclusion in cases:
        person, officer = people.get(review.owner), officers.get(review.closed_by)
        yield (
            moment(review.opened),
            ", MRN ".join(filter(None, (person.name, person.mrn))) if person else f"Patient {review.owner}",
            ", ".join(filter(None, (about["recipient"], about["role"], about["affiliation"]))),
            about["reason"],
            conclusion.finding if conclusion else "Not reviewed yet",
            conclusion.note if conclusion else "",
            officer.display_name if officer else "",
            moment(review.closed) if review.closed else "",
        )
