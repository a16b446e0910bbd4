"""The staff directory's groups: an administrator asks what one should map to, and an officer decides."""

from django import forms
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from ehr import gate
from ehr.administration.provisioning import access, mappings
from ehr.administration.provisioning.models import Person
from policies import ledger
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.editing import wording
from policies.engine.events import MappingSet
from policies.models import Account, GroupMapping
from policies.wards.wards import ward_names
from wardkey.portal.administration.access import attempt
from wardkey.portal.administration.forms import MappingForm
from wardkey.portal.log import words
from wardkey.portal.posting import done, posted
from wardkey.web.access import page

_PAGE = 100
_TROUBLES = {
    access.TWO_ROLES: "Their groups map to more than one role. Take them out of one in the directory.",
    access.UNVETTED: "Their account was opened in a role that needs no approval. Ask for the new role under Users.",
    access.UNMATCHED: "Whoever has this account chose its user name, and has not confirmed the address that the"
    " directory gives. If it is the same person, the operator can set that address.",
}


@page
def listing(request: HttpRequest, actor: Actor) -> HttpResponse:
    shown, wards = Paginator(mappings.all_groups(by=actor), _PAGE).get_page(request.GET.get("page")), ward_names()
    context = {
        "page": shown,
        "rows": [(one, _gives(one.holds, wards)) for one in shown],
        "troubled": [(one.account.display_name, _TROUBLES[one.trouble]) for one in mappings.troubled()[:_PAGE]],
    }
    return render(request, "administration/groups.html", context)


@page
def group(request: HttpRequest, actor: Actor, group: str) -> HttpResponse:
    if not (found := mappings.all_groups(by=actor, only=group)):
        raise Http404
    [listed], permissions, wards = found, gate.permissions(actor), ward_names()
    latest = listed.waits or listed.holds
    now = {"role": latest.role, "wards": list(latest.change.wards)} if latest else {}
    form = MappingForm(
        None if "answer" in request.POST else posted(request), initial=now, policy=permissions.context.policy
    )
    if attempt(form, lambda: mappings.propose(by=actor, group=group, **form.cleaned_data)):
        return done(request, "The mapping takes effect when a privacy officer approves it.", "groups")
    answer = forms.Form(posted(request, "answer"))
    if news := attempt(answer, lambda: _answer(request, actor, listed)):
        return done(request, news, "groups")
    members = Person.objects.filter(memberships__group=group).select_related("account")[:_PAGE]
    context = {
        "listed": listed,
        "holds": _gives(listed.holds, wards),
        "waits": _gives(listed.waits, wards),
        "asked_by": listed.waits and Account.objects.get(id=listed.waits.by),
        "members": sorted(one.profile.name or one.profile.username for one in members),
        "form": form if permissions.can("map-group") else None,
        "may_approve": permissions.can("answer-mapping"),
        "problems": answer.non_field_errors(),
    }
    return render(request, "administration/group.html", context)


def _answer(request: HttpRequest, actor: Actor, listed: mappings.GroupSummary) -> str:
    group, how = listed.group, request.POST["answer"]
    if how != "approve":
        mappings.end(by=actor, group=group.id, approved=how == "end")
        return "The group gives nothing now." if how == "end" else "The request is closed."
    role, wards = request.POST.get("role", ""), tuple(request.POST.get("wards", "").split())
    try:
        mappings.approve(by=actor, read=MappingSet(group.id, False, group.provisioner_id, role, wards))
    except ledger.Refused as refusal:
        raise AccountError(refusal.reason) from None
    return "The mapping is approved."


def _gives(mapping: GroupMapping | None, wards: dict[str, str]) -> str:
    if mapping is None:
        return ""
    named = [wards.get(one, "a ward that does not exist") for one in mapping.change.wards]
    role = [f"the role {words.role(mapping.role).lower()}"] if mapping.role else []
    return ", and ".join([*role, *([f"membership of {wording.listed(named)}"] if named else [])])
