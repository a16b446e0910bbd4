"""The accounting of disclosures, and the officer's entries in it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.timezone import localdate

from ehr import gate
from ehr.fhir.elements import elements, text
from ehr.oversight.reports import disclosures
from ehr.oversight.reports.disclosures import LONGEST_TEXT, DisclosureError, Entered, Logged, Outside, accountable
from ehr.workflows.entries.lifetime import check_born
from ehr.workflows.saving import CareError
from policies.actors import Actor
from wardkey.portal.log import words
from wardkey.portal.log.forms import PeriodForm
from wardkey.portal.patients.forms import TypedDateField
from wardkey.portal.posting import done, posted
from wardkey.portal.present.values import address
from wardkey.portal.reports.patient import in_chart
from wardkey.portal.reports.sheets import Row, Sheet, wants_csv
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_SHEET = Sheet(
    "Accounting of disclosures", "disclosures", ("Date", "Recipient", "Address", "Description", "Purpose", "Source")
)
_UNKNOWN = "Not known"


class DisclosureForm(forms.Form):
    day = TypedDateField(label="Date of the disclosure")
    recipient = forms.CharField(max_length=LONGEST_TEXT, help_text="The person or organisation that got it")
    address = forms.CharField(label="Their address", max_length=LONGEST_TEXT, required=False)
    description = forms.CharField(label="What was disclosed", max_length=LONGEST_TEXT, help_text="In a few words")
    purpose = forms.CharField(max_length=LONGEST_TEXT, help_text="Such as a court order, or a report required by law")


@page
def accounting(request: HttpRequest, actor: Actor, patient: str) -> HttpResponseBase:
    form = PeriodForm(request.GET, accountable(localdate()))
    period = form.period if form.is_valid() else accountable(localdate())
    entries = disclosures.accounting(by=actor, patient=patient, period=period)
    entries = entries if form.is_valid() else []
    rows = _rows(actor, entries)
    if wants_csv(request) and form.is_valid():
        return _SHEET.csv(request, rows)
    context = _SHEET.context(rows) | {"form": form, "entered": [one for one in entries if isinstance(one, Entered)]}
    context["is_partial"] = bool(disclosures.charts_left_out(by=actor, patient=patient))
    return in_chart(request, patient, "disclosures", "reports/disclosures.html", context)


@page
def enter(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    form = DisclosureForm(posted(request))
    if form.is_valid():
        try:
            check_born(actor, patient, form.cleaned_data["day"], "day")
            disclosures.record_disclosure(by=actor, patient=patient, disclosure=Outside(**form.cleaned_data))
        except CareError as error:
            form.add_error("day", str(error))
        except DisclosureError as error:
            form.add_error("day", str(error).capitalize() + ".")
        else:
            return done(request, "The disclosure is recorded.", "disclosures", patient=patient)
    if not viewer_of(request).has("review"):
        raise Http404
    context = {"form": form, "cancel_url": reverse("disclosures", args=[patient])}
    return in_chart(request, patient, "disclosures", "reports/enter.html", context)


@page
def withdraw(request: HttpRequest, actor: Actor, patient: str, entry: int) -> HttpResponse:
    if request.method == "POST":
        try:
            disclosures.withdraw_disclosure(by=actor, patient=patient, number=min(entry, 2**62))
            messages.success(request, "The entry is withdrawn.")
        except DisclosureError as error:
            messages.warning(request, f"Nothing has changed: {error}.")
        return redirect("disclosures", patient=patient)
    entries = disclosures.accounting(by=actor, patient=patient, period=accountable(localdate()))
    found = [one for one in entries if isinstance(one, Entered) and (one.chart, one.number) == (patient, entry)]
    if not found or not viewer_of(request).has("review"):
        raise Http404
    context = {"pairs": zip(_SHEET.columns, _rows(actor, found)[0], strict=True)}
    return in_chart(request, patient, "disclosures", "reports/withdraw.html", context)


def _rows(actor: Actor, entries: Sequence[Entered | Logged]) -> list[Row]:
    addresses = _addresses(actor, (one.organisation for one in entries if isinstance(one, Logged)))
    return [_entered(one) if isinstance(one, Entered) else _logged(one, addresses) for one in entries]


def _entered(entry: Entered) -> Row:
    one = entry.disclosure
    return one.day, one.recipient, one.address or _UNKNOWN, one.description, one.purpose, f"Entered by {entry.by}"


def _logged(one: Logged, addresses: dict[str, str]) -> Row:
    used = f"The record was used, with many others, in the research dataset “{one.dataset}”"
    what = used if one.dataset else words.kinds(one.kinds) + (f" ({one.times} times)" if one.times > 1 else "")
    recipient = ", ".join(filter(None, (one.name, one.organisation)))
    place = addresses.get(one.organisation.casefold(), _UNKNOWN)
    return one.day, recipient, place, what, words.purpose(one.purpose), "The log"


def _addresses(actor: Actor, organisations: Iterable[str]) -> dict[str, str]:
    """Returns each organisation's address, if the directory has exactly one. An account's address is never used."""
    found: dict[str, set[str]] = {name.casefold(): set() for name in organisations if name}
    with suppress(gate.Refused):
        for one in gate.read(actor, gate.Directory(["Organization"])).resources if found else ():
            found.get(text(one, "name").casefold(), set()).update(map(address, elements(one, "address")[:1]))
    return {name: places.pop() for name, places in found.items() if len(places) == 1}
