"""The words for one clause's people, purposes, records and dates, as the patient would say them."""

import re
from calendar import month_name
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from django.utils.timezone import get_default_timezone

from ehr.fhir.dates import span
from ehr.provisions import codes
from ehr.provisions.clauses import Clause
from ehr.provisions.elements import Element
from policies.editing.wording import listed
from policies.engine.terms import BREAK_GLASS, LEVELS, RANK, RESTRICTED

Names = Callable[[dict[str, Any]], str]

PURPOSES = {
    "TREAT": "your care",
    "BTG": "an emergency",
    "HPAYMT": "payment",
    "HOPERAT": "running the hospital",
    "HRESCH": "research",
    codes.STATISTICS: "research statistics",
    codes.TRAINING: "training research models",
    "PATRQT": "requests made on your behalf",
    "PUBHLTH": "public health",
    "HLEGAL": "legal matters",
}
_CATEGORIES = {
    "ETH": "substance use",
    "HIV": "HIV",
    "SEX": "sexual and reproductive health",
    "PSY": "mental health",
    "SDV": "abuse",
}
TYPES = {
    "AllergyIntolerance": "allergies",
    "Condition": "diagnoses",
    "Coverage": "insurance details",
    "DiagnosticReport": "test reports",
    "DocumentReference": "notes and documents",
    "Encounter": "visits",
    "ExplanationOfBenefit": "insurance statements",
    "FamilyMemberHistory": "family history",
    "ImagingStudy": "scans",
    "Immunization": "vaccinations",
    "MedicationAdministration": "medicines given",
    "MedicationDispense": "medicines dispensed",
    "MedicationRequest": "prescriptions",
    "MedicationStatement": "medicines taken",
    "Observation": "test results and measurements",
    "Patient": "personal details",
    "Provenance": "record histories",
    "RelatedPerson": "relatives' details",
    "ServiceRequest": "orders and referrals",
}
# A permit covers a level and those below it; a deny, a level and those above.
_LEVELS = {
    "permit": {
        "U": "that are marked unrestricted",
        "L": "that are marked as of low confidentiality",
        "M": "that are marked as of low or moderate confidentiality",
        "N": "that are not sensitive",
        "R": "(sensitive ones included, unless marked very restricted)",
        "V": "(sensitive and very restricted ones included)",
    },
    "deny": {
        "U": "of any confidentiality",
        "L": "that are not marked unrestricted",
        "M": "that are not marked unrestricted or of low confidentiality",
        "N": "of ordinary or higher confidentiality",
        "R": "that are sensitive",
        "V": "that are marked very restricted",
    },
}
_MEANINGS = {
    "instance": ("{}", "record"),
    "related": ("{} (with related records)", "record"),
    "dependents": ("{} (with all linked records)", "record"),
    "authoredby": ("the records written by {}", "author"),
}


def people(clause: Clause, names: Names) -> str:
    """Names the recipients. Returns the empty string if the clause applies to everybody."""
    named = ["insurers"] * clause.self_paid + _named(clause.recipients, names, "recipient")
    return listed(named) if named else ""


def purposes(clause: Clause) -> str:
    """Returns the end of a sentence, such as " for payment", with its leading space."""
    if clause.purposes == (BREAK_GLASS,):
        return " in an emergency"
    words = [PURPOSES.get(code, f"the purpose “{code}”") for code in clause.purposes]
    return f" for {listed(words, 'and' if clause.effect == 'permit' else 'or')}" if words else ""


def records(clause: Clause, names: Names) -> str:
    """Such as "your prescriptions about HIV dated from 1 May 2024 onwards"."""
    parts = ["your", listed(map(plural, clause.types)) if clause.types else "records", _labels(clause)]
    if clause.authors:
        parts.append("written by " + listed(_named(clause.authors, names, "author"), "or"))
    if clause.data_period:
        parts.append("dated " + period(clause.data_period))
    limited = " ".join(filter(None, parts))
    named = []
    for meaning, (form, noun) in _MEANINGS.items():
        if references := [reference for given, reference in clause.data if given == meaning]:
            named.append(form.format(listed(_named(references, names, noun))))
    if not named:
        return limited
    return listed(named) if limited == "your records" else f"{limited}, as far as they are part of {listed(named)}"


def period(element: Element) -> str:
    start, end = element.get("start"), element.get("end")
    if start and end:
        return f"from {_moment(start.text)} to {_moment(end.text)}"
    return f"from {_moment(start.text)} onwards" if start else f"up to and including {_moment(element['end'].text)}"


def _moment(text: str) -> str:
    """A time is given in the hospital's zone, like every other on the page."""
    if "T" in text:
        with suppress(ValueError, OverflowError):  # the calendar's first and last days can't be moved
            zone = get_default_timezone()
            local = datetime.fromtimestamp(span(text, zone)[0] // 1000, zone)
            return f"{local.day} {local:%B %Y at %H:%M %Z}"
    year, month, day = text[:4], text[5:7], text[8:10]
    return " ".join(filter(None, (day.lstrip("0"), month_name[int(month or 0)], year)))


def plural(resource_type: str) -> str:
    return TYPES.get(resource_type) or re.sub(r"\B(?=[A-Z])", " ", resource_type).lower() + "s"


def _labels(clause: Clause) -> str:
    topics = [_CATEGORIES[label] for label in clause.labels if label not in LEVELS]
    levels = [label for label in clause.labels if label in LEVELS]
    about = f"about {listed(topics, 'or')}" if topics else ""
    if not levels:
        return about
    permits = clause.effect == "permit"
    level = (max if permits else min)(levels, key=RANK.__getitem__)
    holds_topics = RANK[level] >= RANK[RESTRICTED] if permits else RANK[level] <= RANK[RESTRICTED]
    words = _LEVELS[clause.effect][level]
    return words if holds_topics or not about else f"{words} or are {about}"


def _named(references: Iterable[Element], names: Names, noun: str) -> list[str]:
    """Lists the names, and counts the references that have none, because an id would tell the patient nothing."""
    found = [names(reference.value) or reference.value.get("display", "").strip() for reference in references]
    nameless = found.count("")
    counted = [f"a chosen {noun}" if nameless == 1 else f"{nameless} chosen {noun}s"] if nameless else []
    return [*filter(None, found), *counted]
