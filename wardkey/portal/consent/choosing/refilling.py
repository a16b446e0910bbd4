"""Fills the form in from a consent, so that changing one starts from what it says."""

from typing import Any

from django.http import QueryDict
from django.utils.timezone import localdate

from ehr.consent.drafting import build
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element, elements, text, texts
from ehr.provisions.clauses import Effect
from wardkey.portal.consent.choosing.forms import EVERYONE, EVERYTHING, ChoiceForm
from wardkey.portal.consent.choosing.options import Options

_MEANING = ("provision", "scope", "policy", "policyRule")


def effect_of(consent: Resource) -> Effect:
    return "permit" if text(consent, "provision.type") == "permit" else "deny"


def answers_for(consent: Resource, options: Options, patient: str) -> dict[str, Any] | None:
    """Returns the answers that rebuild this consent, or None if the form can't express all of its terms."""
    answers = _answers(consent, options)
    data = QueryDict(mutable=True)
    for name, value in answers.items():
        data.setlist(name, value if isinstance(value, list) else [value])
    form = ChoiceForm(data, effect_of(consent), options)
    if not form.is_valid():
        return None
    again = build(form.draft(localdate()), patient)
    same = all(_terms(again.get(name)) == _terms(consent.get(name)) for name in _MEANING)
    return answers if same else None


def _answers(consent: Resource, options: Options) -> dict[str, Any]:
    root = next(iter(elements(consent, "provision")), {})
    nested = next(iter(elements(root, "provision")), {})
    denies = effect_of(consent) == "deny"
    limits = root if denies or not nested else nested
    recipients, tied = _actors(root, "IRCP"), dict(options.tied)
    data = texts(limits, "data.reference.reference")
    answers: dict[str, Any] = {
        "what": texts(limits, "securityLabel.code"),
        "visit": next((one for one in data if one.startswith("Encounter/")), ""),
        "record": next((one for one in data if not one.startswith("Encounter/")), ""),
        "types": texts(limits, "class.code"),
        "author": next(iter(_actors(limits, "AUT")), ""),
        "dated_from": text(limits, "dataPeriod.start"),
        "dated_to": text(limits, "dataPeriod.end"),
    }
    if not any(answers.values()):
        answers["what"] = [EVERYTHING]
    return answers | {
        "who": [one for one in recipients if one in tied] if recipients else [EVERYONE],
        "other": next((one for one in recipients if one not in tied), ""),
        "spared": _actors(nested, "IRCP"),
        "only": "on" if not denies and not nested else "",
        "purposes": texts(limits, "purpose.code"),
        "starts": text(root, "period.start"),
        "ends": text(root, "period.end"),
    }


def _actors(provision: Element, role: str) -> list[str]:
    actors = (one for one in elements(provision, "actor") if text(one, "role.coding.code") == role)
    return [text(one, "reference.identifier.value") or text(one, "reference.reference") for one in actors]


def _terms(node: Any) -> Any:
    """Without what has no bearing on the meaning: names, and the order of lists."""
    if isinstance(node, dict):
        return sorted((name, repr(_terms(value))) for name, value in node.items() if name != "display")
    return sorted(repr(_terms(item)) for item in node) if isinstance(node, list) else node
