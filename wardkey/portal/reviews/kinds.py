"""What each kind of review shows. A kind has a function here, and a template of its name in reviews/kinds/."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.utils.timezone import localdate

from ehr.consent.wording import describe
from ehr.oversight.alerts.rules import LABELS
from ehr.oversight.emergency_use import Step, use_of
from ehr.oversight.erasure.requests import erasure_status
from ehr.oversight.reviews import ReviewCase
from ehr.periods import day_of
from policies import clock
from policies.actors import Actor
from policies.editing.wording import capital
from wardkey.portal.consent.access_log import DEEDS
from wardkey.portal.erasure.charts import chart_rows
from wardkey.portal.log import words
from wardkey.portal.present import wording
from wardkey.portal.present.banner import BANNER_TYPES
from wardkey.portal.present.chart import Chart
from wardkey.portal.present.records.outline import outline
from wardkey.portal.present.sections import SECTIONS
from wardkey.portal.reviews import sources
from wardkey.portal.workflows import linking

Context = dict[str, Any]


def _emergency(actor: Actor, case: ReviewCase) -> Context:
    use = use_of(by=actor, case=case)
    steps = [{"time": step.time, "what": _what(step), "refused": not step.permitted} for step in use.steps]
    return {"steps": steps, "more": use.more, "end": use.end, "running": use.end > clock.now()}


def _what(step: Step) -> str:
    """Describes a step by what was requested, since the officer may not see what the chart holds."""
    types = step.details.get("types", ())
    if step.act == "write":
        return "Wrote in the chart"
    if step.act not in ("read", "search"):
        return capital(DEEDS.get(step.act) or words.act(step.act))
    if types is None:
        return "Opened the whole chart"
    if "criteria" in step.details:
        return "Saw the name in a list"
    if step.act == "read":
        return f"Opened one record: {_in_words(types)}"
    tabs = (one.label for one in SECTIONS.values() if one.types | BANNER_TYPES == set(types))
    return f"Opened {next(tabs, None) or _in_words(types) or 'the chart'}"


def _in_words(types: list[str]) -> str:
    return ", ".join(wording.words(name).lower() for name in types)


def _alert(actor: Actor, case: ReviewCase) -> Context:
    day = day_of(case.about["time"])
    return {"rule": LABELS[case.about["rule"]], "first": day - timedelta(1), "last": day}


def _consent(actor: Actor, case: ReviewCase) -> Context:
    consent = case.about["consent"]
    # One that was refused has no wording that we could stand behind, so it is shown as it came.
    sentences = describe(consent, lambda reference: "") if case.about["enforced"] else []
    return {"wording": sentences, "fields": outline(Chart([], readable=frozenset(), today=localdate()), consent)}


def _erasure(actor: Actor, case: ReviewCase) -> Context:
    if case.conclusion:
        return {}
    status = erasure_status(by=actor, patient=case.review.owner)
    held = {"blocked": bool(status.held), "held": case.review.owner in status.held, "holds": status.holds}
    return held | {"charts": chart_rows(actor, status), "count": len(status.charts)}


PAGES: dict[str, Callable[[Actor, ReviewCase], Context]] = {
    "emergency": _emergency,
    "alert": _alert,
    "consent": _consent,
    "erasure": _erasure,
    "link": linking.review_page,
    "merge": sources.merge_page,
    "move": sources.move_page,
    "identity": lambda actor, case: {},
}
