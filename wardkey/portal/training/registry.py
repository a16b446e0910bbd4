"""The models side by side, and one model's card with its approval."""

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from mlops.datasets.schema import DatasetError
from mlops.federation import peers
from mlops.modelling.results import Score
from mlops.registry import registered
from mlops.training import run_status
from policies.actors import Actor
from wardkey.portal.research.forms import sentence
from wardkey.portal.training import figures, wording
from wardkey.portal.viewer import viewer_of
from wardkey.web.access import page


@page
def overview(request: HttpRequest, actor: Actor) -> HttpResponse:
    models = sorted(registered.models(actor), key=lambda one: one.card.plan.recipe.target.label)
    troubles = peers.troubles()
    context = {
        "runs": run_status.runs(actor),
        "models": [(one, wording.headline(one.card.score), wording.headline(one.card.validation)) for one in models],
        "peers": [(one, troubles.get(one.key)) for one in peers.others()],
        "researcher": viewer_of(request).has("release"),
    }
    return render(request, "training/overview.html", context)


@page
def card(request: HttpRequest, actor: Actor, model: str) -> HttpResponse:
    try:
        found = registered.find(actor, model)
    except DatasetError:
        raise Http404 from None
    if request.method == "POST":
        try:
            registered.review(by=actor, model=found, approve=(approve := "approve" in request.POST))
            messages.success(request, "Clinicians can now run it." if approve else "It is out of use.")
        except DatasetError as error:
            messages.error(request, sentence(error))
        return redirect("model", found.id)
    viewer, card, plan = viewer_of(request), found.card, found.card.plan
    findings = registered.findings(actor, found) if viewer.has("budget") else None
    kept_back = findings.score if findings else None
    sources = {"Training rows": card.score, "Other hospitals": card.validation, "Held out": kept_back}
    scores = {name: score for name, score in sources.items() if score and score.informative}
    shapes, asked_by = found.shapes(), ", ".join(filter(None, (plan.researcher, plan.coordinator.name)))
    context = {
        "model": found,
        "plan": plan,
        "sites": [plan.name_of(key) for key in card.sites],
        "terms": figures.terms(plan, asked_by),
        "explanation": shapes and figures.explanation(plan.recipe, shapes),
        "headline": wording.headline(card.best_score),
        "scored_on": list(scores),
        "metrics": figures.side_by_side(scores),
        "plot": figures.losses(card.curve, plan.recipe.settings.rounds),
        "findings": findings,
        "subgroups": [(one, wording.headline(one.score)) for one in findings.subgroups] if findings else [],
        "baselines": [(one.name, wording.headline(Score(0, one.metrics))) for one in findings.baselines]
        if findings
        else [],
        "officer": viewer.has("budget"),
        "researcher": viewer.has("release"),
    }
    return render(request, "training/card.html", context)
