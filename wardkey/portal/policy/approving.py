"""The pages on which a change is checked, proposed and published, and the history of those that were."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from ehr.oversight.proposals import LONGEST_REASON, reject_proposal
from policies.actors import Actor
from policies.editing import versions
from policies.editing.differences import differences
from policies.editing.preview import DAYS, preview
from policies.engine import Policy, PolicyError, widenings
from policies.models import Account
from wardkey.portal.notes.trusting import scanner_record
from wardkey.portal.policy.editor import PolicyEditor
from wardkey.portal.present.dates import moment
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_FIELDS = ("do", "code", "reason")


@page
def changes(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The officer's own draft, and the proposals that wait. A POST names the text that its sender has read."""
    editor = PolicyEditor(request, actor)
    if request.method == "POST":
        try:
            messages.success(request, _act(editor, actor, *(request.POST.get(one, "") for one in _FIELDS)))
        except PolicyError as error:
            messages.error(request, f"Nothing was done: {error}.")
        return redirect("policy-changes")
    current = editor.current.policy
    proposals = [
        {"code": one.code, "by": one.by, "own": one.by.id == actor.id, **_review(request, current, one.policy)}
        for one in editor.current.pending
    ]
    draft = None
    if editor.changes and not editor.is_stale:
        draft = {"code": versions.code_of(editor.policy, editor.base), **_review(request, current, editor.policy)}
    context = {"draft": draft, "proposals": proposals, "has_proposed": any(one["own"] for one in proposals)}
    return editor.render("policy/changes.html", "Changes", context | {"longest_reason": LONGEST_REASON})


@page
def history(request: HttpRequest, actor: Actor) -> HttpResponse:
    editor = PolicyEditor(request, actor)
    shown = Paginator(versions.history(by=actor), 20).get_page(request.GET.get("page"))
    accounts = Account.objects.in_bulk({id_ for one in shown for id_ in (one.by, *one.proposers)})
    published = [
        one._asdict()
        | {
            "when": moment(one.time),
            "by": accounts[one.by].display_name,
            "proposers": [accounts[id_].display_name for id_ in one.proposers],
        }
        for one in shown
    ]
    return editor.render("policy/history.html", "History", {"versions": published, "page": shown})


def _review(request: HttpRequest, current: Policy, policy: Policy) -> dict[str, Any]:
    viewer = viewer_of(request)
    found = preview(by=viewer.actor, policy=policy) if viewer.has("audit") else None
    return {
        "differences": differences(current, policy),
        "widens": bool(widenings(current, policy)),
        "scanner": scanner_record(viewer.actor) if (current.notes, policy.notes) == ("reviewed", "scanned") else None,
        "preview": found,
        "shifts": [(shift, moment(shift.latest)) for shift in found.shifts] if found else [],
        "days": DAYS,
    }


def _act(editor: PolicyEditor, actor: Actor, action: str, code: str, reason: str) -> str:
    """Returns what to tell the officer."""
    if action in ("propose", "publish") and code != versions.code_of(editor.policy, editor.base):
        raise PolicyError("the draft has changed since you opened that page")
    match action:
        case "approve":
            return f"Version {versions.approve(by=actor, code=code)} is in force."
        case "reject":
            reject_proposal(by=actor, code=code, reason=reason)
            return "The proposal is rejected, and its author has been told why."
        case "withdraw":
            versions.withdraw(by=actor)
            return "Your proposal has been withdrawn."
        case "propose":
            versions.propose(by=actor, policy=editor.policy, base=editor.base)
            outcome = "Proposed. Nothing changes until another officer, or the operator, approves it."
        case "publish":
            outcome = f"Version {versions.publish(by=actor, policy=editor.policy, base=editor.base)} is in force."
        case "discard":
            outcome = "Your draft has been discarded."
        case _:
            raise PolicyError("there is no such action")
    editor.clear()
    return outcome
