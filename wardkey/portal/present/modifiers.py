"""Warnings that a modifier changes a record's meaning. They go beside its title, wherever that is shown."""

from textwrap import shorten

from ehr.fhir.codec import Resource
from ehr.fhir.elements import first, text, texts, values
from ehr.fhir.modifiers import RULES, is_negated, unknown_modifiers
from ehr.redaction.stand_ins import is_stand_in
from wardkey.portal.present import status
from wardkey.portal.present.status import Badge
from wardkey.portal.present.values import answer
from wardkey.portal.present.wording import concept, joined, words

_MOST_BADGES, _LONGEST_BADGE = 3, 80
_UNNAMED = "unknown modifier"

# The values of R4's own modifiers that a reader would not assume. `status.badges` has the statuses and `doNotPerform`.
_KNOWN: dict[str, dict[str | bool, str]] = {
    "intent": {"proposal": "Proposal, not an order", "plan": "Plan, not an order", "option": "One of several options"},
    "isSubpotent": {True: "Subpotent dose"},
    "actuality": {"potential": "Did not happen"},
    "active": {False: "Record not in use"},
    "link.type": {"replaced-by": "Replaced by another record", "refer": "See the main record"},
    "mode": {"changes": "Changes only"},
    "lifecycleStatus": {
        code: words(code) for code in ("proposed", "on-hold", "cancelled", "rejected", "entered-in-error")
    },
    "participantStatus": {code: words(code) for code in ("declined", "tentative", "needs-action")},
}


def cautions(resource: Resource) -> tuple[str, ...]:
    """Each unknown modifier in words, at any depth."""
    return tuple(dict.fromkeys(map(described, unknown_modifiers(resource))))


def warnings(resource: Resource) -> tuple[Badge, ...]:
    said = [shorten(one, _LONGEST_BADGE, placeholder="…") for one in cautions(resource)]
    if len(said) > _MOST_BADGES:
        said[_MOST_BADGES - 1 :] = [f"{len(said) - _MOST_BADGES + 1} more modifiers"]
    found = [Badge(f"Caution: {one}", "danger") for one in said]
    if is_negated(resource) and not status.forbidden(resource):
        found.append(Badge("Not done", "danger"))
    for path, meanings in _KNOWN.items():
        if path != "intent" or text(resource, "resourceType") != "CarePlan":  # which is a plan by its name
            stated = (value for value in values(resource, path) if isinstance(value, str | bool))
            found += [Badge(meanings[value], "warning") for value in stated if value in meanings]
    return tuple(dict.fromkeys(found))


def with_cautions(name: str, resource: Resource) -> str:
    """For a place that shows a record as plain text, with no badges."""
    said = joined(*(badge.label for badge in warnings(resource) if badge.tone == "danger"), by="; ")
    return f"{name} ({said})" if name and said else name


def modifier_name(url: str) -> str:
    """The last part of its address, which by custom says what it is for."""
    return words(url.rstrip("/").replace(":", "/").replace("#", "/").rpartition("/")[2])


def described(modifier: object) -> str:
    if is_stand_in(modifier):
        name = modifier_name(text(modifier, "valueUri"))
        return f"{name} (the rest is not shown to you)" if name else "has a modifier that is not shown to you"
    if text(modifier, "url") == RULES:
        return "written under special rules"
    name = modifier_name(text(modifier, "url")) or _UNNAMED
    value = answer(modifier) or concept(modifier, "valueCoding", "valueCode") or joined(*texts(modifier, "valueDate"))
    return name if first(modifier, "valueBoolean") is True else joined(name, value, by=": ")
