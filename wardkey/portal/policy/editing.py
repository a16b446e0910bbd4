"""The pages that show the policy and draft a change to it. Nothing here takes effect until it is published."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from msgspec.structs import replace

from policies.actors import Actor
from policies.editing import wording
from policies.engine import Policy, PolicyError, Role
from wardkey.portal.policy import forms
from wardkey.portal.policy.editor import PolicyEditor
from wardkey.portal.posting import posted
from wardkey.web.access import page


@page
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    changed = {change.role for change in editor.changes}
    roles = [
        {
            "name": name,
            "changed": name in changed,
            "rules": [wording.capital(wording.rule(one)) for one in role.rules],
            "powers": "; ".join(wording.POWERS.each(role.powers)),
        }
        for name, role in sorted(editor.policy.roles.items())
    ]
    settings = [
        ("Research may use", forms.RESEARCH[editor.policy.research]),
        ("Emergency access lasts", f"{editor.policy.emergency_minutes:,} minutes"),
        ("A handover lasts", f"{editor.policy.handover_minutes:,} minutes"),
    ]
    return editor.render("policy/overview.html", "Roles", {"roles": roles, "settings": settings})


@page
def role(request: HttpRequest, actor: Actor, role: str) -> HttpResponse:
    """A POST removes one rule, or the role."""
    editor = PolicyEditor(request, actor)
    own = _role(editor, role)
    if rule := request.POST.get("remove-rule"):
        remaining = replace(own, rules=tuple(one for one in own.rules if one.name != rule))
        _keep(editor, forms.with_role(editor.policy, role, remaining))
    elif "remove" in request.POST and _keep(editor, forms.with_role(editor.policy, role, None)):
        return redirect("policy")
    if request.method == "POST":
        return redirect("policy-role", role)
    facts = [
        ("Belongs to", wording.ORGANISATIONS.of(own.organisation or "no organisation")),
        ("Acts for", wording.listed(map(wording.purpose, own.purposes))),
        ("Fields", wording.FIELDS.listed(own.fields) if own.fields else "none"),
        ("Powers", "; ".join(wording.POWERS.each(own.powers)) or "none"),
        ("Sees sensitive categories", forms.SENSITIVE[own.sensitive]),
        ("Prescribes or dispenses", "yes" if own.clinical else "no"),
        ("Bound by consent", "no" if own.above_consent else "yes"),
    ]
    context = {
        "role": role,
        "facts": [(label, wording.capital(value)) for label, value in facts],
        "rules": [(one.name, wording.capital(wording.rule(one))) for one in own.rules],
    }
    return editor.render("policy/role.html", "Roles", context)


@page
def edit_settings(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    return _edit(editor, forms.SettingsForm(posted(request), editor.policy), "Settings for everyone", reverse("policy"))


@page
def add_role(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    form = forms.NewRoleForm(posted(request), editor.policy)
    if _applied(editor, form):
        return redirect("policy-role", form.cleaned_data["name"])
    return editor.render(
        "policy/form.html", "Roles", {"form": form, "heading": "Add a role", "back": reverse("policy")}
    )


@page
def edit_role(request: HttpRequest, actor: Actor, role: str) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    _role(editor, role)
    form = forms.RoleForm(posted(request), editor.policy, role)
    return _edit(editor, form, f"The role {role}", reverse("policy-role", args=[role]))


@page
def edit_rule(request: HttpRequest, actor: Actor, role: str, rule: str | None = None) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    own = next((one for one in _role(editor, role).rules if one.name == rule), None)
    if rule and not own:
        raise Http404
    form = forms.RuleForm(posted(request), editor.policy, role, own)
    heading = f"A rule of the role {role}" if own else f"Add a rule to the role {role}"
    return _edit(editor, form, heading, reverse("policy-role", args=[role]))


def _role(editor: PolicyEditor, name: str) -> Role:
    if name not in editor.policy.roles:
        raise Http404
    return editor.policy.roles[name]


def _edit(editor: PolicyEditor, form: forms.Edit, heading: str, back: str) -> HttpResponse:
    if _applied(editor, form):
        return redirect(back)
    return editor.render("policy/form.html", "Roles", {"form": form, "heading": heading, "back": back})


def _applied(editor: PolicyEditor, form: forms.Edit) -> bool:
    if form.is_valid():
        try:
            editor.keep(form.edited())
        except PolicyError as error:
            form.add_error(None, f"{wording.capital(str(error))}.")
    return form.is_valid()


def _keep(editor: PolicyEditor, policy: Policy) -> bool:
    try:
        editor.keep(policy)
    except PolicyError as error:
        messages.error(editor.request, f"Nothing was removed: {error}.")
        return False
    return True
