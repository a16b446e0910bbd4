"""The lines of a privacy officer's To do page: the work that can wait for them, and their less used pages."""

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
class ToDoItem:
    label: str
    route: str
    power: Power  # that its page needs
    about: str
    # How many wait, or for one task, whether it is due. The menu asks on every page, so keep it to one query.
    waiting: Callable[[Viewer], int] | None = None


ITEMS: tuple[ToDoItem, ...] = (
    ToDoItem("Reviews", "reviews", "review", "Emergency access, alerts, duplicate charts and requests for erasure",
         lambda _: reviews.waiting_count()),
    ToDoItem("Approvals", "approvals", "review", "New accounts, roles and partners' clients",
         lambda _: approvals.count_waiting()),
    ToDoItem("Groups", "groups", "review", "The roles and wards that the staff directory's groups give",
         lambda _: mappings.count_waiting()),
    ToDoItem("Apps", "app-list", "review", "Apps that patients and staff may connect, and changes to them",
         lambda _: registry.count_waiting()),
    ToDoItem("Policy proposals", "policy-changes", "policy", "Changes that need a second approver",
         lambda viewer: awaiting(viewer.account.id)),
    ToDoItem("Research requests", "budgets", "budget", "Questions that cost too much to run without approval",
         lambda _: requests_waiting()),
    ToDoItem("Training plans", "models", "budget", "Plans to train a model on this hospital's patients",
         lambda _: plans_waiting()),
    ToDoItem("Joint statistics", "budgets", "budget", "Questions that are asked of several hospitals at once",
         lambda _: invitations_waiting()),
    ToDoItem("Trained models", "models", "budget", "Audited models, which no clinician can use until one is approved",
         lambda _: models_waiting()),
    ToDoItem("Unknown codes", "unknown-codes", "policy", "Records with these codes are treated as sensitive",
         lambda _: UnknownCodes.objects.exists()),
    ToDoItem("Access review", "access-review", "review", "Access to patients that nobody has used for months",
         lambda _: access_review.is_due()),
    ToDoItem("Consents", "consents-ending", "review", "Choices and proxies that end soon"),
    ToDoItem("Erasures", "erasures", "erase", "Erased records, their certificates, and legal holds"),
    ToDoItem("Trace", "trace", "trace", "Find whose copy of a record has leaked"),
    ToDoItem("Datasets", "budgets", "budget", "What each dataset takes from the charts"),
)  # fmt: skip


def items_for(viewer: Viewer) -> list[ToDoItem]:
    return [one for one in ITEMS if viewer.has(one.power)]


def has_any(viewer: Viewer) -> bool:
    return bool(items_for(viewer))


def waiting_in_all(viewer: Viewer) -> int:
    return sum(one.waiting(viewer) for one in items_for(viewer) if one.waiting)
