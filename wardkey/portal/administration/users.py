"""Staff accounts: the list, an invitation, and what can be done to one account."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from ehr import gate
from ehr.administration import approvals, staffing
from ehr.administration.account_changes import named_wards
from ehr.administration.staffing import Member
from ehr.fhir.identifiers import folded
from ehr.notifications import with_power
from policies import ledger
from policies.accounts import contacts
from policies.actors import Actor
from policies.engine import Policy
from policies.engine.events import HOME
from policies.models import Account, Ward
from wardkey.portal.administration.access import attempt
from wardkey.portal.administration.forms import AddressForm, FilterForm, InviteForm, RoleForm, WardsForm
from wardkey.portal.log import words
from wardkey.portal.posting import done, posted, show_code
from wardkey.portal.sending.searches import searching
from wardkey.web.access import page

_PAGE = 50
_REACTIVATION = "Once a privacy officer approves, they can sign in again, with the role and the patients that they had."
_DEACTIVATION = (
    "Their sessions, tokens and unused codes end at once. What they wrote stays, under their name. Reactivation needs"
    " a privacy officer's approval."
)
_LAST_OFFICER = (
    " This is the last officer, so nobody could approve that, or any other change, until the operator adds one."
)


@page
@searching()
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The filter is sent by POST, since staff can be patients too and no name belongs in a URL."""
    form = FilterForm(request.POST)
    asked = form.cleaned_data if form.is_valid() else {}
    wanted, show = folded(asked.get("name", "")), asked.get("show")
    found = [
        one
        for one in staffing.staff(by=actor)
        if (not show or show == _status(one)) and all(word in _searched(one.account) for word in wanted)
    ]
    found.sort(key=lambda one: folded(one.account.display_name))
    rows = [(one, words.role(one.account.role)) for one in found]
    context = {"form": form, "page": Paginator(rows, _PAGE).get_page(request.POST.get("page"))}
    return render(request, "administration/users.html", context)


@page
def invite(request: HttpRequest, actor: Actor) -> HttpResponse:
    with ledger.organisation(actor) as home:
        home.record("administer", details={"listed": "roles and organisations"})
    form = InviteForm(posted(request), policy=home.context.policy)
    if invited := attempt(form, lambda: staffing.invite(by=actor, **form.cleaned_data)):
        return _hand_over(request, invited)
    context = {"form": form, "heading": "Invite a user", "submit_label": "Invite", "cancel_url": reverse("users")}
    return render(request, "administration/step.html", context)


@page
def user(request: HttpRequest, actor: Actor, account: str) -> HttpResponse:
    member = staffing.member(by=actor, account=account)
    context = {"member": member, "email": contacts.address_of(account), "own": account == actor.id}
    context |= {"role": words.role(member.account.role), "wards": named_wards(member.account.as_logged.wards)}
    context |= {"may_join_wards": member.account.organisation_id == HOME and Ward.objects.exists()}
    context |= {"waiting": approvals.waiting(by=actor, to_approve=False, account=account)}
    return render(request, "administration/user.html", context)


@page
def role(request: HttpRequest, actor: Actor, account: str) -> HttpResponse:
    found = staffing.member(by=actor, account=account).account
    now = {"role": found.role, "organisation": "" if found.organisation_id == HOME else found.organisation_id}
    form = RoleForm(posted(request), initial=now, policy=_policy(actor))
    return _step(
        request,
        found,
        form,
        lambda: staffing.set_role(by=actor, account=found, **form.cleaned_data),
        button="Change the role",
        effect="If the new role reaches patient data, a privacy officer approves it first, and the old role holds until"
        " then. To stop their access at once, deactivate the account.",
        news="The role is changed.",
    )


@page
def wards(request: HttpRequest, actor: Actor, account: str) -> HttpResponse:
    found = staffing.member(by=actor, account=account).account
    form = WardsForm(posted(request), initial={"wards": list(found.as_logged.wards)})
    return _step(
        request,
        found,
        form,
        lambda: staffing.set_wards(by=actor, account=found, **form.cleaned_data),
        button="Change the wards",
        effect="A member of a ward reaches its patients. A privacy officer approves the change first.",
        news="The wards are changed.",
    )


@page
def set_active(request: HttpRequest, actor: Actor, account: str, *, active: bool) -> HttpResponse:
    found = staffing.member(by=actor, account=account).account
    return _step(
        request,
        found,
        _confirmation(request),
        lambda: staffing.set_active(by=actor, account=found, active=active),
        button="Reactivate" if active else "Deactivate",
        effect=_REACTIVATION if active else _DEACTIVATION + (_LAST_OFFICER if _officers(actor) == [found.id] else ""),
        news="The account is active again." if active else "The account is deactivated.",
        danger=not active,
    )


@page
def reset_second_factor(request: HttpRequest, actor: Actor, account: str) -> HttpResponse:
    found = staffing.member(by=actor, account=account).account
    return _step(
        request,
        found,
        _confirmation(request),
        lambda: staffing.reset_second_factor(by=actor, account=found),
        button="Reset the second factor",
        effect="Check first that the request really comes from this user. Once a privacy officer approves, their"
        " sessions end, and whoever next enters their password sets up a new app.",
        news="The second factor is reset.",
        danger=True,
    )


@page
def invite_again(request: HttpRequest, actor: Actor, account: str) -> HttpResponse:
    found = staffing.member(by=actor, account=account).account
    form = AddressForm(posted(request), initial={"email": contacts.address_of(account)})
    if invited := attempt(form, lambda: staffing.invite_again(by=actor, account=account, **form.cleaned_data)):
        return _hand_over(request, invited)
    return _ask(
        request,
        found,
        form,
        "Invite again",
        "The last code stops working at once. A privacy officer approves the new one.",
    )


def _step(
    request: HttpRequest,
    account: Account,
    form: forms.Form,
    act: Callable[[], bool],
    *,
    button: str,
    effect: str,
    news: str,
    danger: bool = False,
) -> HttpResponse:
    waits = attempt(form, act)
    if not form.is_valid():
        return _ask(request, account, form, button, effect, danger=danger)
    if not waits:  # or else the account's page says what waits
        messages.success(request, news)
    return redirect("user", account=account.id)


def _ask(
    request: HttpRequest, account: Account, form: forms.Form, button: str, effect: str, *, danger: bool = False
) -> HttpResponse:
    context = {"form": form, "heading": f"{button}: {account.display_name}", "effect": effect, "danger": danger}
    context |= {"submit_label": button, "cancel_url": reverse("user", args=[account.id])}
    return render(request, "administration/step.html", context | {"own": account.id == request.user.pk})


def _confirmation(request: HttpRequest) -> forms.Form:
    return forms.Form(posted(request))


def _hand_over(request: HttpRequest, invited: staffing.Invited) -> HttpResponse:
    onward = reverse("account-requests") if invited.waits else reverse("user", args=[invited.account])
    if invited.code is None:
        when = "goes out when a privacy officer approves it" if invited.waits else "is on its way"
        return done(request, f"The invitation by e-mail {when}.", onward)
    return show_code(request, invited.name, invited.code, onward, needs_approval=invited.waits)


def _policy(actor: Actor) -> Policy:
    return gate.permissions(actor).context.policy


def _officers(actor: Actor) -> list[str]:
    return with_power(gate.permissions(actor), "review")


def _status(member: Member) -> str:
    return "inactive" if not member.account.is_active else "invited" if member.new else "active"


def _searched(account: Account) -> str:
    employer = account.organisation.name if account.organisation else ""
    return " ".join(folded(f"{account.display_name} {account.username} {account.role} {employer}"))
