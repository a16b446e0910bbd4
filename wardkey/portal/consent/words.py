"""Roles, kinds and dates in a lay person's words. A role that a hospital has added goes by its own name."""

from datetime import date

from ehr.consent.phrases import PURPOSES
from ehr.metadata.labels.marks import CATEGORY_NAMES
from policies.engine.policy import FEED_ROLES
from policies.engine.terms import Kind

KINDS: dict[Kind, str] = {
    "identity": "personal details",
    "relative": "relatives",
    "coverage": "insurance details",
    "allergy": "allergies",
    "medicine": "current medicines",
    "past-medicine": "past medicines",
    "clinical": "diagnoses, tests and visits",
    "note": "notes",
    "claim": "bills",
    "consent": "privacy choices",
    "log": "who looked",
}
TOPICS = list(CATEGORY_NAMES.items())

_ROLES = {
    "reception": ("Receptionist", "reception staff"),
    "billing": ("Billing clerk", "billing staff"),
    "partner": ("Clinician at another hospital", "clinicians at other hospitals"),
    "proxy": ("Proxy", "proxies"),
    "laboratory": ("Laboratory staff", "laboratory staff"),
    "radiology": ("Radiology staff", "radiology staff"),
    **dict.fromkeys(FEED_ROLES, ("Another system of the hospital", "the hospital's other systems")),
    "operator": ("System operator", "system operators"),
}


def role(name: str) -> str:
    return _ROLES[name][0] if name in _ROLES else name.replace("-", " ").capitalize()


def everyone_in(name: str) -> str:
    if name in _ROLES:
        return _ROLES[name][1]
    return name.replace("-", " ") + (" staff" if name.endswith("s") else "s")


def purpose(code: str) -> str:
    return {"TREAT": "care", "PATRQT": "personal use"}.get(code) or PURPOSES.get(code, code)


def day(value: date) -> str:
    return f"{value.day} {value:%B %Y}"
