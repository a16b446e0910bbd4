"""The account changes that wait: an officer approves or declines them, and an administrator can withdraw them."""

from collections import Counter

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from ehr.administration import approvals
from ehr.administration.approvals import ANSWERED, Answer
from policies.actors import Actor
from wardkey.portal.log import words
from wardkey.web.access import page

_PAGE = 200


@page
def listing(request: HttpRequest, actor: Actor, *, to_approve: bool) -> HttpResponse:
    """A POST names the requests that its sender has read, so one that arrived since is never among them."""
    if request.method == "POST":
        how: Answer = "withdraw" if not to_approve else "decline" if "decline" in request.POST else "approve"
        _answer(request, actor, how)
        return redirect(request.path)
    shown = Paginator(approvals.waiting(by=actor, to_approve=to_approve), _PAGE).get_page(request.GET.get("page"))
    approvable = [one for one in shown if not one.obstacle]
    roles = Counter(words.role(one.change.request.account.role) for one in approvable)
    context = {
        "page": shown,
        "to_approve": to_approve,
        "approvable": [one.id for one in approvable],
        "roles": sorted(roles.items()),
        "namesakes": approvals.namesakes(shown),
        "no_approver": not all(one.has_approver for one in shown),
    }
    return render(request, "administration/approvals.html", context)


def _answer(request: HttpRequest, actor: Actor, how: Answer) -> None:
    named = request.POST["all"].split() if "all" in request.POST else request.POST.getlist("request")
    ids = [int(one) for one in named[:_PAGE] if one.isdecimal() and len(one) < 19]
    done, causes = approvals.answer(by=actor, requests=ids, how=how)
    if done:
        messages.success(request, f"{_changes_are(done)} {ANSWERED[how]}.")
    for cause, count in Counter(causes).items():  # without names, since a message is kept in a cookie
        messages.error(request, f"{_changes_are(count)} not {ANSWERED[how]}: {cause}.")
    if not ids:
        messages.error(request, "Tick at least one change first.")


def _changes_are(count: int) -> str:
    return "1 change is" if count == 1 else f"{count} changes are"
