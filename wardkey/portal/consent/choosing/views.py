"""The pages on which a consent is given or changed."""

from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.timezone import localdate

from ehr.consent import recording
from ehr.consent.drafting import Draft, build
from ehr.fhir.codec import Resource
from ehr.provisions.clauses import Effect
from ehr.provisions.proxy_cards import proxy_of
from policies.actors import Actor
from wardkey.portal.consent.choosing.forms import EVERYTHING, ChoiceForm, ResearchForm, SelfPayForm
from wardkey.portal.consent.choosing.options import options_for
from wardkey.portal.consent.choosing.records import records
from wardkey.portal.consent.choosing.refilling import answers_for, effect_of
from wardkey.portal.consent.describing import Describer
from wardkey.portal.consent.history import consent_in, seen_version
from wardkey.portal.consent.opening import Privacy, open_privacy
from wardkey.portal.consent.steps import Signed, ask
from wardkey.portal.posting import posted
from wardkey.web.access import page

_HEADINGS = {"deny": "Hide part of the record", "permit": "Share a sensitive topic"}


@page
def paper(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    if not privacy.on_paper:
        raise Http404
    return privacy.render("paper", "consents", {})


@page
def choose(request: HttpRequest, actor: Actor, patient: str, effect: Effect) -> HttpResponse:
    privacy = open_privacy(request, patient)
    if effect == "permit" and privacy.as_proxy:
        raise Http404
    form = ChoiceForm(posted(request), effect, options_for(privacy))

    def save(signed: Signed) -> HttpResponse:
        draft = replace(form.draft(signed.day), scan=signed.scan)
        recording.give_consent(by=actor, patient=patient, draft=draft, everything=form.everything)
        return _saved(privacy)

    context = _context(privacy, _HEADINGS[effect], effect)
    return ask(privacy, form, context, review=lambda: _review_choice(privacy, form), save=save, paper=privacy.on_paper)


@page
def change(request: HttpRequest, actor: Actor, patient: str, consent: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    earlier, options = consent_in(privacy, consent).resources[0], options_for(privacy)
    if proxy_of(earlier):
        return redirect(privacy.url("proxies"))
    answers, after = answers_for(earlier, options, patient), seen_version(request, earlier)
    form = ChoiceForm(posted(request), effect_of(earlier), options, initial=answers)

    def save(signed: Signed) -> HttpResponse:
        draft = replace(form.draft(signed.day), scan=signed.scan)
        recording.supersede_consent(by=actor, consent=consent, after=after, draft=draft, everything=form.everything)
        return _saved(privacy)

    context = _context(privacy, "Change a choice", form.effect, [earlier]) | {"after": after, "afresh": not answers}
    return ask(privacy, form, context, review=lambda: _review_choice(privacy, form), save=save, paper=privacy.on_paper)


@page
def self_pay(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    form = SelfPayForm(posted(request), records(privacy, ["Encounter"]))

    def review() -> dict[str, Any]:
        return _review(privacy, form.draft(localdate()))

    def save(signed: Signed) -> HttpResponse:
        draft = replace(form.draft(signed.day), scan=signed.scan)
        recording.give_consent(by=actor, patient=patient, draft=draft)
        return _saved(privacy)

    context = _context(privacy, "Keep self-paid care from insurers", "self-pay")
    return ask(privacy, form, context, review=review, save=save, paper=privacy.on_paper)


@page
def research(request: HttpRequest, actor: Actor, patient: str) -> HttpResponse:
    privacy = open_privacy(request, patient)
    form = ResearchForm(posted(request))
    if privacy.as_proxy:
        del form.fields["withheld"]

    def review() -> dict[str, Any]:
        return _review(privacy, recording.research_draft(actor, patient, signed=localdate(), **form.answers))

    def save(signed: Signed) -> HttpResponse:
        recording.answer_research(by=actor, patient=patient, signed=signed.day, scan=signed.scan, **form.answers)
        return _saved(privacy)

    context = _context(privacy, "Research", "research", recording.research_answers(actor, patient))
    return ask(privacy, form, context, review=review, save=save, paper=privacy.on_paper)


def _context(privacy: Privacy, heading: str, about: str, replaces: list[Resource] | None = None) -> dict[str, Any]:
    describer = Describer(privacy, replaces or [])
    return {
        "part": "consents",
        "heading": heading,
        "about": about,
        "cancel_url": privacy.url("consents"),
        "replaces": [describer.sentences(one) for one in replaces or []],
    }


def _review(privacy: Privacy, draft: Draft) -> dict[str, Any]:
    consent = build(draft, privacy.patient)
    return {"sentences": Describer(privacy, [consent]).sentences(consent)}


def _review_choice(privacy: Privacy, form: ChoiceForm) -> dict[str, Any]:
    whole = EVERYTHING in form.chosen("what")
    warning = "They will not even find the record, or its allergies, outside an emergency. That can delay care."
    return _review(privacy, form.draft(localdate())) | {"warning": warning if whole else ""}


def _saved(privacy: Privacy) -> HttpResponse:
    messages.success(privacy.request, "Saved. You can change or withdraw it at any time, under Choices.")
    return redirect(privacy.url("consents" if privacy.on_paper else "privacy"))
