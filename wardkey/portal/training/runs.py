"""Starting a run, approving its plan, watching it and stopping it."""

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.modelling.recipe import mismatch
from mlops.registry import registered
from mlops.training import charges, coordinating, participation, run_status
from mlops.training.run_status import RunStatus
from policies.actors import Actor
from policies.clock import now
from wardkey.portal.posting import done, posted
from wardkey.portal.research.forms import sentence
from wardkey.portal.training import figures
from wardkey.portal.training.forms import ApprovalForm, PlanForm
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page

_JUST_STARTED_MS = 120_000  # officers can take days, and a page that reloads keeps its session open


@page
def start(request: HttpRequest, actor: Actor) -> HttpResponse:
    catalogue.require(actor, "release")
    try:
        parent = registered.find(actor, request.GET["from"]) if "from" in request.GET else None
        if not parent and "dataset" not in request.GET:
            return render(request, "training/datasets.html", {"datasets": catalogue.datasets(actor)})
        dataset = catalogue.by_id(parent.dataset) if parent else catalogue.find(actor, request.GET["dataset"])
    except DatasetError:
        raise Http404 from None
    form = PlanForm(posted(request), dataset, peers.everyone().values(), continues=parent.name if parent else "")
    if form.is_valid():
        try:
            plan = coordinating.start(
                by=actor, name=form.cleaned_data["name"], settings=form.settings, dataset=dataset.name,
                sites=form.keys_of("trains"), validators=form.keys_of("validates"), parent=parent.id if parent else "",
            )  # fmt: skip
            return redirect("run", plan.id)
        except DatasetError as error:
            form.add_error(None, sentence(error))
    heading = f"Continue {parent.name}, version {parent.version}" if parent else f"Train on {dataset.title}"
    lede = "Each hospital's privacy officer approves the plan. Your share pays, once the run begins."
    lede += " To fine-tune the model, invite this hospital alone." if parent else ""
    context = {"form": form, "heading": heading, "lede": lede, "submit_label": "Send the plan"}
    return render(request, "research/form.html", context | {"cancel_url": reverse("models")})


@page
def show(request: HttpRequest, actor: Actor, run: str) -> HttpResponse:
    found, officer, form, left = _found(actor, run), viewer_of(request).has("budget"), None, {}
    if officer and found.part == "invited":
        fitting = [one for one in catalogue.datasets(actor) if not mismatch(found.plan.recipe, one.schema)]
        left = {one.title: charges.remaining(found.plan, one).epsilon for one in fitting}
        form = ApprovalForm(posted(request), fitting, found.plan.dataset)
        try:
            if "decline" in request.POST:
                participation.decline(by=actor, run=found.id)
                return redirect("run", found.id)
            if form.is_valid():
                participation.approve(by=actor, run=found.id, dataset=form.cleaned_data["dataset"])
                return done(request, "Approved. Each stage is charged as the run reaches it.", "run", found.id)
        except DatasetError as error:
            form.add_error(None, sentence(error))
    context = {
        "run": found,
        "form": form,
        "left": left,
        "terms": figures.terms(found.plan, found.asked_by),
        "plot": figures.losses(found.curve, found.plan.recipe.settings.rounds),
        "stopping": _stopping(request, found),
        "trouble": found.open and peers.troubles().get(found.plan.coordinator.key),
    }
    response = render(request, "training/run.html", context)
    moving = found.open and (not found.step.startswith("waiting") or now() < found.time + _JUST_STARTED_MS)
    if moving and form is None:
        response["Refresh"] = f"2; url={request.path}"
    return response


@page
def stop(request: HttpRequest, actor: Actor, run: str) -> HttpResponse:
    found, form = _found(actor, run), forms.Form(posted(request))
    if not (stopping := _stopping(request, found)):
        return redirect("run", found.id)
    if form.is_valid():
        try:
            (coordinating.cancel if found.started_by else participation.decline)(by=actor, run=found.id)
            return redirect("run", found.id)
        except DatasetError as error:
            form.add_error(None, sentence(error))
    lede = "It can't be taken up again, and epsilon that has been charged does not come back."
    context = {"form": form, "heading": f"{stopping}: {found.plan.name}", "lede": lede, "submit_label": stopping}
    return render(request, "research/form.html", context | {"danger": True, "cancel_url": reverse("run", args=[run])})


def _stopping(request: HttpRequest, run: RunStatus) -> str:
    viewer = viewer_of(request)
    if run.started_by and run.open and (viewer.has("budget") or run.started_by == viewer.account.id):
        return "Cancel the run"
    return "Withdraw from the run" if run.part == "joined" and run.open and viewer.has("budget") else ""


def _found(actor: Actor, run: str) -> RunStatus:
    try:
        return run_status.find(actor, run)
    except DatasetError:
        raise Http404 from None
