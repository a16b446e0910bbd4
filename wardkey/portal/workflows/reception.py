"""The front desk's pages."""

from typing import Any, cast

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils.timezone import localdate
from django.views.decorators.http import require_POST

from ehr import gate
from ehr.consent.proxies import last_day
from ehr.workflows import reception, team
from ehr.workflows.entries.clinical import day_of
from ehr.workflows.entries.demographics import Demographics
from ehr.workflows.saving import version_of
from ehr.workflows.wards.admissions import stays_of
from policies import ledger
from policies.accounts import contacts, invitations
from policies.actors import Actor
from policies.models import Ward
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.posting import done, posted, show_code
from wardkey.portal.present.banner import identity
from wardkey.portal.present.dates import period
from wardkey.portal.present.modifiers import warnings
from wardkey.portal.present.status import current
from wardkey.portal.viewer import viewer_of
from wardkey.portal.workflows.reception_forms import (
    CoverageForm,
    DemographicsForm,
    EndCoverageForm,
    InviteForm,
    TeamForm,
)
from wardkey.portal.workflows.steps import admit, attempt, own
from wardkey.web.access import page


@page
def register(request: HttpRequest, actor: Actor) -> HttpResponse:
    if not viewer_of(request).may("write", "identity", "staff"):
        with ledger.organisation(actor) as home:
            home.refuse("open-page", "the role registers no patients")
    form, context = DemographicsForm(posted(request)), dict[str, Any]()

    def save(given: dict[str, Any]) -> HttpResponse | None:
        particulars = cast(Demographics, form.entry())
        particulars.into({})  # raises for a typing mistake, before anyone's chart is searched
        alike = reception.likely_duplicates(by=actor, particulars=particulars)
        # "Register anyway" holds only for the people whom the warning showed.
        if {one["id"] for one in alike} - set(request.POST.get("despite", "").split()):
            context["patients"] = [identity(one, localdate()) for one in alike]
            return None
        patient = reception.register(by=actor, particulars=particulars)
        return done(request, "The patient is registered.", "front-desk", patient)

    return attempt(form, save) or render(request, "care/register.html", context | {"form": form})


@page
def desk(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    members, has_wards = team.members(by=actor, patient=patient), Ward.objects.exists()
    opened, permissions = open_chart(request, patient, ["Coverage"]), gate.permissions(actor, patient)
    account, today = invitations.own_account(permissions), localdate()
    covers = [one for one in opened.chart.of("Coverage") if current(one)]
    context = {
        "members": [(one, one.end and last_day(one.end)) for one in members],
        "covers": [
            {"id": one["id"], "insurer": opened.chart.names(one, "payor"), "period": period(one, "period")}
            | {"number": one.get("subscriberId"), "ended": (day_of(one, "period.end") or today) < today}
            | {"warnings": warnings(one)}
            for one in covers
        ],
        "account": account and invitations.STATES[invitations.state_of(account)],
        "has_wards": has_wards,
        "stays": stays_of(by=actor, patient=patient) if has_wards else [],
        "may_invite": permissions.can("invite-patient"),
    }
    return opened.render("care/desk.html", context)


@page
def add_coverage(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    admit(actor, patient, "write", "coverage")
    form = CoverageForm(posted(request))

    def save(given: dict[str, Any]) -> HttpResponse:
        reception.record_coverage(by=actor, patient=patient, **given)
        return done(request, "The coverage is recorded.", "front-desk", patient)

    lede = "During the coverage, the insurer can see who the patient is, and the claims that are sent to it."
    return attempt(form, save) or form_page(request, patient, form, "Record coverage", lede)


@page
def end_coverage(request: HttpRequest, actor: Actor, patient: str, record: str) -> HttpResponse:
    admit(actor, patient, "write", "coverage")
    [cover] = gate.read(actor, gate.Record("Coverage", own(patient, record))).resources
    form = EndCoverageForm(posted(request), initial={"after": version_of(cover)})

    def save(given: dict[str, Any]) -> HttpResponse:
        if given["never"]:
            reception.cancel_coverage(by=actor, coverage=record, after=given["after"])
        else:
            reception.end_coverage(by=actor, coverage=record, after=given["after"], end=given["end"])
        return done(request, "The end of the coverage is recorded.", "front-desk", patient)

    if response := attempt(form, save):
        return response
    opened = open_chart(request, patient)
    lede = f"{opened.chart.names(cover, 'payor')}. Afterwards the insurer sees only the claims that were sent to it."
    return opened.render("care/form.html", _page(patient, form, "End coverage", lede))


@page
def assign(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    admit(actor, patient, "read-care-team", "identity")
    form = TeamForm(posted(request), team.carers(actor))

    def save(given: dict[str, Any]) -> HttpResponse:
        team.assign(by=actor, patient=patient, **given)
        return done(request, "The care team is updated.", "front-desk", patient)

    lede = "They can then read the chart and write in it, as far as the patient's consents allow."
    return attempt(form, save) or form_page(request, patient, form, "Add to the care team", lede)


@page
@require_POST
def release(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    team.release(by=actor, patient=patient, holder=request.POST.get("holder", ""))
    return done(request, "The care team is updated.", "front-desk", patient)


@page
def invite(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    admit(actor, patient, "invite-patient", "identity")
    form = InviteForm(posted(request))
    if not contacts.can_mail():
        del form.fields["email"]

    def save(given: dict[str, Any]) -> HttpResponse:
        code = reception.invite(by=actor, patient=patient, email=given.get("email", ""))
        if code is None:
            return done(request, "The invitation is on its way.", "front-desk", patient)
        return show_code(request, "the patient", code, reverse("front-desk", args=[patient]))

    lede = f"The code works once, within {invitations.DAYS} days, and only with the patient's birth date."
    return attempt(form, save) or form_page(request, patient, form, "Invite to the portal", lede, "Invite")


def _page(patient: str, form: Any, heading: str, lede: str, submit: str = "Save") -> dict[str, Any]:
    back = reverse("front-desk", args=[patient])
    return {"form": form, "heading": heading, "lede": lede, "submit_label": submit, "cancel_url": back}


def form_page(request: HttpRequest, patient: str, form: Any, *words: str) -> HttpResponse:
    return open_chart(request, patient).render("care/form.html", _page(patient, form, *words))
