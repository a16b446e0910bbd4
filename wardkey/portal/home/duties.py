"""All that can wait for a privacy officer, and the pages of theirs that are not in the menu."""

from collections.abc import Callable
from dataclasses import dataclass

from ehr.administration import approvals
from ehr.administration.provisioning import mappings
from ehr.models.value_sets import UnknownCodes
from ehr.oversight import access_review, reviews
from ehr.smart import registry
from mlops.joint.status import invitations_waiting
from mlops.registry.registered import models_waiting
from mlops.training.participation import plans_waiting
from policies.budgets import requests_waiting
from policies.editing.versions import awaiting
from policies.engine.terms import Power
from wardkey.portal.viewer import Viewer


@dataclass(frozen=True, slots=True)
class Duty:
    label: str
    route: str
    power: Power  # that its page needs
    about: str
    # How many wait, or for one task, whether it is due. The menu asks on every page, so keep it to one query.
    waiting: Callable[[Viewer], int] | None = None


DUTIES: tuple[Duty, ...] = (
    Duty("Reviews", "reviews", "review", "Emergency access, alerts, duplicate charts and requests for erasure",
         lambda _: reviews.waiting_count()),
    Duty("Approvals", "approvals", "review", "New accounts, roles and partners' clients",
         lambda _: approvals.count_waiting()),
    Duty("Groups", "groups", "review", "The roles and wards that the staff directory's groups give",
         lambda _: mappings.count_waiting()),
    Duty("Apps", "app-list", "review", "Apps that patients and staff may connect, and changes to them",
         lambda _: registry.count_waiting()),
    Duty("Policy proposals", "policy-changes", "policy", "Changes that need a second approver",
         lambda viewer: awaiting(viewer.account.id)),
    Duty("Research requests", "budgets", "budget", "Questions that cost more than a researcher may spend unasked",
         lambda _: requests_waiting()),
    Duty("Training plans", "models", "budget", "Plans to train a model on this hospital's patients",
         lambda _: plans_waiting()),
    Duty("Joint statistics", "budgets", "budget", "Questions that are asked of several hospitals at once",
         lambda _: invitations_waiting()),
    Duty("Trained models", "models", "budget", "Audited models, which no clinician can use until one is approved",
         lambda _: models_waiting()),
    Duty("Unknown codes", "unknown-codes", "policy", "Their records are withheld from anyone who is denied a category",
         lambda _: UnknownCodes.objects.exists()),
    Duty("Access review", "access-review", "review", "Ties to patients that nobody has used for months",
         lambda _: access_review.is_due()),
    Duty("Consents", "consents-ending", "review", "Choices and proxies that end soon"),
    Duty("Erasures", "erasures", "erase", "Erased records, their certificates, and legal holds"),
    Duty("Trace", "trace", "trace", "Whose copy turned up where it should not"),
    Duty("Datasets", "budgets", "budget", "What each dataset takes from the charts"),
)  # fmt: skip


def duties_of(viewer: Viewer) -> list[Duty]:
    return [one for one in DUTIES if viewer.has(one.power)]


def has_any(viewer: Viewer) -> bool:
    return bool(duties_of(viewer))


def waiting_in_all(viewer: Viewer) -> int:
    return sum(one.waiting(viewer) for one in duties_of(viewer) if one.waiting)
