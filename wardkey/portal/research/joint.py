"""A statistic across hospitals: its sites, an officer's decision on it, and its answer."""

from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render

from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.joint import coordinating, participation, status
from mlops.joint.status import Joint
from mlops.releases.forecast import forecast
from policies.actors import Actor
from wardkey.portal.posting import done, posted
from wardkey.portal.research.downloads import download
from wardkey.portal.research.forms import sentence
from wardkey.portal.research.tables import answer_context
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_DONE = {
    "approve": "Approved. The budget is charged once the other hospitals have answered.",
    "decline": "This hospital takes no part in it.",
    "proceed": "It goes on with the hospitals that have answered.",
    "cancel": "Cancelled.",
}


class StepForm(forms.Form):
    step = forms.ChoiceField(choices=_DONE)

    def __init__(self, actor: Actor, joint: Joint, data: Any) -> None:
        super().__init__(data, initial={"dataset": joint.proposal.dataset})
        choices = [("", "Choose one"), *((one.name, one.title) for one in catalogue.datasets(actor))]
        self.fields["dataset"] = forms.ChoiceField(label="Dataset to answer from here", choices=choices, required=False)


@page
def show(request: HttpRequest, actor: Actor, joint: str) -> HttpResponse:
    found = _find(actor, joint)
    form = StepForm(actor, found, posted(request))
    if form.is_valid():
        step = form.cleaned_data["step"]
        try:
            if step == "approve":
                participation.approve(by=actor, id_=found.id, dataset=form.cleaned_data["dataset"])
            else:
                verbs = {
                    "decline": participation.decline,
                    "proceed": coordinating.proceed,
                    "cancel": coordinating.cancel,
                }
                verbs[step](by=actor, id_=found.id)
        except DatasetError as error:
            form.add_error(None, sentence(error))
        else:
            return done(request, _DONE[step], "joint", joint=found.id)
    officer = viewer_of(request).has("budget")
    context: dict[str, Any] = {"joint": found, "form": form, "officer": officer}
    context["steers"] = found.open and found.by and (officer or found.by == actor.id)
    if found.query and found.dataset and (outcome := status.outcome(actor, found)):
        context |= {"query": found.query, "forecast": forecast(found.query, found.dataset.schema)}
        context |= answer_context(found.query, found.dataset.schema, outcome.answer)
    response = render(request, "research/joint.html", context)
    if found.state in ("collecting", "adding"):
        response["Refresh"] = f"3; url={request.path}"
    return response


@page
def file(request: HttpRequest, actor: Actor, joint: str, form: str) -> HttpResponse:
    found = _find(actor, joint)
    if not (found.query and (outcome := status.outcome(actor, found))):
        raise Http404
    return download(form, found.id, found.query, outcome)


def _find(actor: Actor, id_: str) -> Joint:
    try:
        return status.find(actor, id_)
    except DatasetError:
        raise Http404 from None
