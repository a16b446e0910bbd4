"""A chart's risk assessments, and making one."""

from datetime import date
from typing import Any

from django import forms
from django.http import Http404, HttpRequest, HttpResponse

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import text, values
from ehr.fhir.status import is_in_error
from ehr.workflows.saving import CareError
from mlops.registry import inference, registered
from policies.actors import Actor
from wardkey.portal.chart.opening import open_chart
from wardkey.portal.posting import done, posted
from wardkey.portal.present.dates import when
from wardkey.portal.training import wording
from wardkey.portal.workflows.steps import admit, attempt
from wardkey.web.access import page


class AssessmentForm(forms.Form):
    day = forms.DateField(label="Results from around", required=False, widget=forms.DateInput({"type": "date"}))


@page
def overview(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    admit(actor, patient, "write", "clinical")
    opened = open_chart(request, patient, ["RiskAssessment"])
    made = [one for one in opened.chart.of("RiskAssessment") if not is_in_error(one)]
    made.sort(key=lambda one: text(one, "meta.lastUpdated"), reverse=True)
    models = [(one, wording.headline(one.card.best_score)) for one in registered.in_use()]
    return opened.render("training/risk.html", {"models": models, "assessments": list(map(_summary, made))})


@page
def assess(request: HttpRequest, actor: Actor, patient: str, model: str) -> HttpResponse:
    admit(actor, patient, "write", "clinical")
    try:
        chosen = inference.approved(model)
    except CareError:
        raise Http404 from None

    def save(given: dict[str, Any]) -> HttpResponse:
        inference.assess(by=actor, patient=patient, model=chosen.id, **given)
        return done(request, "The assessment is in the chart.", "risk", patient)

    form = AssessmentForm(posted(request))
    if "run" in request.POST and (response := attempt(form, save)):
        return response
    definition, day = inference.definition_of(chosen), form.cleaned_data["day"] if form.is_valid() else None
    opened = open_chart(request, patient)
    # As `inference.assess` will read it, so that what is shown is what is used.
    release = gate.read(actor, gate.Search(patient, {"Patient", *definition.types}))
    context = {
        "model": chosen,
        "case": _case(chosen, release, day, form),
        "form": form,
        "dated": bool(definition.rows),
        "headline": wording.headline(chosen.card.best_score),
    }
    return opened.render("training/assess.html", context)


def _case(model: registered.ModelVersion, release: gate.Release, day: date | None, form: forms.Form) -> inference.Case:
    try:
        return inference.gather(model, release, day)
    except CareError as error:
        form.add_error("day", str(error))
        return inference.gather(model, release)


def _summary(assessment: Resource) -> dict[str, str]:
    chance = next(iter(values(assessment, "prediction.probabilityDecimal")), None)
    day = when(assessment, "occurrenceDateTime", "occurrencePeriod.start").day
    by_model = text(assessment, "method.coding.system") == inference.MODEL_SYSTEM
    return {
        "id": assessment["id"],
        "outcome": text(assessment, "prediction.outcome.text") or text(assessment, "code.text") or "Risk assessment",
        "chance": f"{chance:.1%}" if by_model and chance is not None and not isinstance(chance, str) else "",
        "risk": text(assessment, "prediction.qualitativeRisk.text"),
        "method": text(assessment, "method.text"),
        "rationale": text(assessment, "prediction.rationale"),
        "day": day,
    }
