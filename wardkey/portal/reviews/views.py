"""The queue, and one review with the form that closes it."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from ehr import gate
from ehr.models import Review
from ehr.oversight import reviews
from ehr.oversight.alerts.rules import LABELS
from ehr.oversight.reviews import KINDS, LONGEST_NOTE, ReviewError
from policies.actors import Actor
from policies.models import Account
from wardkey.portal.patients.naming import identities
from wardkey.portal.posting import done, posted
from wardkey.portal.reviews.kinds import PAGES
from wardkey.web.access import page


class FindingForm(forms.Form):
    finding = forms.ChoiceField()
    note = forms.CharField(
        required=False,
        help_text="If something was wrong, say what.",
        max_length=LONGEST_NOTE,
        widget=forms.Textarea({"rows": 3}),
    )

    def __init__(self, kind: reviews.Kind, data: Any) -> None:
        super().__init__(data)
        choices = [(name, finding.label) for name, finding in kind.findings.items()]
        self.fields["finding"] = forms.ChoiceField(choices=choices, widget=forms.RadioSelect)


@page
def queue(request: HttpRequest, actor: Actor) -> HttpResponse:
    showing, after = request.GET.get("show", ""), request.GET.get("after", "")
    found = reviews.queue(by=actor, kind=showing if showing in KINDS else None, closed=showing == "closed", after=after)
    tabs = [("", "All that wait", sum(found.waiting.values()))]
    tabs += [(name, kind.label, found.waiting.get(name, 0)) for name, kind in KINDS.items()] + [("closed", "Closed", 0)]
    context = {
        "tabs": [{"label": label, "url": f"?show={name}", "current": name == showing, "count": count}
                 for name, label, count in tabs],
        "closed": showing == "closed",
        "rows": [row | {"rule": _rule(actor, row["review"])} for row in _described(actor, found.reviews)],
        "page": found,
    }  # fmt: skip
    return render(request, "reviews/queue.html", context)


@page
def review(request: HttpRequest, actor: Actor, review: str) -> HttpResponse:
    case = reviews.read_review(by=actor, review=review)
    name = case.review.kind
    form = FindingForm(KINDS[name], posted(request))
    if form.is_valid():
        try:
            reviews.close_review(by=actor, review=review, **form.cleaned_data)
        except ReviewError as error:
            form.add_error(None, str(error).capitalize() + ".")
        else:
            return done(request, "The review is closed.", "reviews")
    context = {
        **_described(actor, [case.review])[0],
        "about": case.about,
        "conclusion": case.conclusion,
        "own": case.review.subject == actor.id,
        "form": form,
        **PAGES[name](actor, case),
    }
    return render(request, f"reviews/kinds/{name}.html", context)


def _rule(actor: Actor, review: Review) -> str:
    """An alert's rule is sealed, so showing it is a logged read."""
    try:
        return LABELS[reviews.read_review(by=actor, review=review.id).about["rule"]] if review.kind == "alert" else ""
    except gate.Refused:
        return ""


def _described(actor: Actor, some: list[Review]) -> list[dict[str, Any]]:
    people = identities(actor, [one.owner for one in some])
    accounts = Account.objects.in_bulk({id_ for one in some for id_ in (one.subject, one.closed_by)})
    return [
        {
            "review": one,
            "kind": KINDS[one.kind].label,
            "patient": people.get(one.owner),
            "subject": accounts.get(one.subject),
            "closer": accounts.get(one.closed_by),
        }
        for one in some
    ]
