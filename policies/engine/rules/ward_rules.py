"""Who may assign a patient to a ward, a practitioner or a department, and who may change a rota."""

from itertools import pairwise

from msgspec import structs

from audit.tlog.entry import ORGANISATION
from policies.engine import events as e
from policies.engine import links
from policies.engine.context import DecisionContext
from policies.engine.policy import ADMITTING_FEED

MOST_PERIODS = 1000  # in one account's rota, which every decision about that account reads
LONGEST_PERIOD = 92 * 86_400_000

PRACTITIONER = f"group:{ORGANISATION}-"  # an account that is linked to the directory is in a group named by that record
CARERS = (
    e.WARD,
    e.STAFF_NUMBER,
    PRACTITIONER,
    "user:",
)  # the prefixes of handles that can have a patient in their care


def may_assign(context: DecisionContext) -> bool:
    """Emergency access is not enough: it is for one person and a few hours, and an admission is for a whole ward."""
    role, actor = context.role, context.actor
    if role is None or actor is None:
        return False
    charts = "care" in role.ties_for("write", ["clinical"]) & context.ties
    return charts or "relate" in role.powers or actor.role == ADMITTING_FEED


def may_unassign(context: DecisionContext) -> bool:
    role = context.role
    return role is not None and bool(role.powers & {"relate", "review"} or role.ties_for("write") & context.ties)


def denial_of_assignment(
    change: e.AssignmentSet | e.AssignmentEnded, context: DecisionContext, event: e.Event
) -> str | None:
    if event.act == "carry-assignments":  # the verifier compares each with its original
        merges = context.role and context.role.powers & {"import", "review"} and links.linked(context.relationships)
        return None if merges else "assignments are carried between linked charts, by whoever merges them"
    if isinstance(change, e.AssignmentEnded) or _only_shortens(change, context):
        return (
            None
            if may_unassign(context)
            else "an assignment is ended by someone who writes in the chart or oversees it"
        )
    if event.act != "assign":
        return "this act only ends assignments"
    if not may_assign(context):
        return "a patient is assigned by reception, by their own clinician, or by a feed that is trusted to admit"
    if change.by != event.actor:
        return "an assignment names whoever makes it"
    known = change.holder.startswith((*CARERS, e.DEPARTMENT))
    return None if known else "a patient is assigned to a ward, a practitioner or a department"


def _only_shortens(change: e.AssignmentSet, context: DecisionContext) -> bool:
    return change.end is not None and any(
        structs.replace(held, end=change.end) == change and (held.end is None or change.end <= held.end)
        for held in context.assignments
    )


def denial_of_rota(change: e.RotaSet, event: e.Event) -> str | None:
    if change.account == event.actor:
        return "nobody changes their own rota"
    if sum(max(1, len(duty.periods)) for duty in change.duties) > MOST_PERIODS:
        return f"a rota has at most {MOST_PERIODS:,} shifts"
    for duty in change.duties:
        if not duty.holder.startswith(CARERS if duty.colleague else e.WARD):
            return "a shift is on a ward, and cover is for a colleague's wards and patients"
        if not all(0 < end - start <= LONGEST_PERIOD for start, end in duty.periods):
            return f"a shift or a cover ends after it starts, and within {LONGEST_PERIOD // 86_400_000} days"
        if any(earlier[1] > later[0] for earlier, later in pairwise(duty.periods)):
            return "shifts are listed in order, and do not overlap"
    return None
