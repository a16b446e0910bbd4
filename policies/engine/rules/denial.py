"""Why an event may not be logged as permitted.

`denial_reason` is asked before an act is logged, and again by the verifier when it replays the log. Old events keep the
rules of their version, so a new rule asks `context.engine`.
"""

import re

from audit.tlog.entry import ORGANISATION
from policies.engine import PolicyError, links, read_policy, widenings
from policies.engine import events as e
from policies.engine.acts import (
    ACTS,
    CONSENTING,
    NOT_PERMITTED,
    PERSONAL_ROLES,
    Act,
    patient_account_id,
    proxy_account_id,
)
from policies.engine.context import DecisionContext
from policies.engine.policy import FEED_ROLES, OPERATOR
from policies.engine.rules import (
    account_rules,
    app_rules,
    budget_rules,
    ending_rules,
    group_rules,
    note_rules,
    ward_rules,
)
from policies.engine.terms import RANK, RESTRICTED, Action, Kind

LONGEST_REFERRAL = 367 * 86_400_000
LONGEST_FOLLOW_UP = 90 * 86_400_000  # a referral by someone who has the patient only for a stay, a shift or a cover
MOST_REPLAYED = 5000  # provisions; a backstop, far above what `ehr.provisions.limits` lets anyone enter

_LINKING = (*links.ACTS, "follow-link")


def actor_denial(context: DecisionContext, name: str, chain: str) -> str | None:
    """Why this actor may never do the act on this chain, whatever it reads or changes. None if they may."""
    act, role = ACTS.get(name), context.role
    if act is None or act.since > context.engine or (act.chain == "organisation") != (chain == ORGANISATION):
        return "no such act on this chain"
    if role is None:
        return "the account is unknown or inactive, or its role is not in the policy"
    if context.erased:
        return "the patient has been erased"
    if context.delegation and (reason := app_rules.denial_of_act(context.delegation, name)):
        return reason
    if act.power and act.power not in role.powers:
        return f"the role lacks the power '{act.power}'"
    if act.through and act.through not in context.ties:
        return f"the actor lacks the tie '{act.through}'"
    return note_rules.denial_reason(context, name)


def denial_reason(context: DecisionContext, event: e.Event) -> str | None:
    """Why this event may not be logged as permitted, or None if it may."""
    if reason := actor_denial(context, event.act, event.chain):
        return reason
    act = ACTS[event.act]
    if act.action and not _engine_permits(act.action, event):
        return NOT_PERMITTED
    if context.delegation and (reason := app_rules.denial_of_decision(context.delegation, event)):
        return reason
    if event.act in ("follow-link", "end-linked-proxy") and not links.linked(context.relationships):
        return "the chart is linked to no other"
    if event.released is not None and act.action not in ("read", "identify") and event.act != "read-directory":
        return "this act releases no records"
    if event.act == "register-unidentified" and event.seq != 0:
        return "the chart exists already"
    if event.act == "enrol" and event.actor != OPERATOR:
        return "only the operator ties an account of their choice to a chart"
    if event.act == "upgrade-chart" and event.actor != OPERATOR:
        return "only the operator upgrades a chart"
    if event.act == "relabel" and event.actor != OPERATOR:
        return "only the operator relabels a chart; an officer refiles it"
    if event.act == "correct-labels" and context.role and not (context.role.clinical or "bill" in context.role.powers):
        return "only clinicians and billing correct labels"
    granted = (one.tie for one in event.changes if isinstance(one, e.RelationshipSet))
    if event.act == "upgrade-chart" and "emergency" in granted:
        return "an upgrade gives no emergency access"
    if event.act in ("assign", "unassign", "carry-assignments") and not event.changes:
        return "this act names the assignments that it changes"
    if event.act == "end-referral" and not ward_rules.may_unassign(context):
        return "a referral is ended by someone who writes in the chart or oversees it"
    if event.act == "invite-patient" and len(event.changes) > 1:
        return "a chart has one account of its own"
    if context.engine >= 2 and _overloads_consents(context, event):
        return f"a chart's consents, with those of its linked charts, have at most {MOST_REPLAYED:,} provisions"
    if event.act == "issue-token" and event.actor != OPERATOR and context.engine >= 2:
        return "only the operator issues a token"
    for change in event.changes:
        if reason := _denial_of_change(change, act, context, event):
            return reason
    if event.act in app_rules.ACTS:
        return app_rules.denial_reason(context, event)
    if event.act in group_rules.ACTS:
        return group_rules.denial_reason(context, event)
    return account_rules.denial_reason(context, event) if act.chain == "organisation" else None


def _overloads_consents(context: DecisionContext, event: e.Event) -> bool:
    """Keeps every chart within what the verifier replays. A change that adds nothing is always allowed."""
    changes = [one for one in event.changes if isinstance(one, CONSENTING)]
    if not changes:
        return False
    sizes = {id_: root.size for id_, root in context.consents.items()}
    after = sizes | {one.id: one.provision.size if isinstance(one, e.ConsentSet) else 0 for one in changes}
    return sum(after.values()) > max(MOST_REPLAYED, sum(sizes.values()))


def _engine_permits(action: Action, event: e.Event) -> bool:
    decided = event.decided
    if decided is None or decided.action != action or not decided.kinds:
        return False
    permitted: set[Kind] = set().union(*decided.verdicts.values())
    if action != "write":
        return not permitted.isdisjoint(decided.kinds)
    needs_consents = ACTS[event.act].power == "name-proxy" or any(isinstance(c, CONSENTING) for c in event.changes)
    return permitted.issuperset(decided.kinds) and ("consent" in decided.kinds or not needs_consents)


def _denial_of_change(change: e.Change, act: Act, context: DecisionContext, event: e.Event) -> str | None:
    if not isinstance(change, act.changes):
        return "this act may not make such a change"
    if isinstance(change, e.BudgetChange) and context.role:
        return budget_rules.denial_reason(context.budget_ledger, change, event, context.role)
    match change:
        case e.AccountSet():
            return _denial_of_account(change, context, event)
        case e.AccountRequested():
            return _denial_of_account(change.account, context, event)
        case e.RelationshipSet() if event.act == "invite-patient":
            return _denial_of_invitation(change, context, event)
        case e.RelationshipSet() | e.RelationshipEnded() if event.act == "end-referral":
            return ending_rules.denial_of_referral(change, context)
        case e.RelationshipSet(tie="pharmacy") if event.act == "dispense" and context.engine >= 4:
            return ending_rules.denial_of_supply(change, context)
        case e.RelationshipSet() if event.act == "refer":
            return _denial_of_relationship(change, act, context) or _denial_of_referral(change, context)
        case e.RelationshipSet() | e.RelationshipEnded():
            return _denial_of_relationship(change, act, context)
        case e.AssignmentSet() | e.AssignmentEnded():
            return ward_rules.denial_of_assignment(change, context, event)
        case e.RotaSet():
            return ward_rules.denial_of_rota(change, event)
        case e.WardSet() if context.engine < 4:
            return "this act may not make such a change"
        case e.PolicySet():
            return _denial_of_policy(change, context, event)
        case e.ConsentSet() | e.ConsentEnded() if links.is_borrowed(change.id) != (event.act in _LINKING):
            return "a chart's own consents change by a write, and those that it borrows by its link"
        case e.ConsentSet() if change.provision.borrowed != links.is_borrowed(change.id):
            return "a consent is marked as borrowed if, and only if, it is a linked chart's"
        case e.ConsentSet() if context.ties == {"proxy"}:
            permits = (part for part in change.provision.walk() if part.effect == "permit")
            if any(RANK[label] >= RANK[RESTRICTED] for part in permits for label in part.labels):
                return "only the patient can open a sensitive category"
        case e.Erased() if context.held:
            return "the chart is under a legal hold"
    return None


def _denial_of_account(change: e.AccountSet, context: DecisionContext, event: e.Event) -> str | None:
    if change.id == event.actor:
        return "nobody changes their own role"
    if OPERATOR in (change.id, change.role):
        return "the operator's role belongs to the command line alone"
    is_feed = context.engine >= 4 and change.role in FEED_ROLES
    if change.role not in context.policy.roles and change.active and not is_feed:
        return "the policy has no such role"
    if (change.wards or change.staff_number) and (context.engine < 4 or change.organisation != e.HOME):
        return "only the hospital's own staff have wards or a staff number"
    if event.act == "open-proxy-account" and change != e.AccountSet(proxy_account_id(event.seq), "proxy", None):
        return "this act opens a new proxy's account and nothing else"
    if event.act == "open-patient-account":
        opened = e.AccountSet(patient_account_id(change.id.rpartition("-")[0], event.seq), "patient", None)
        if change != opened:
            return "this act opens a new patient's account and nothing else"
    before = context.accounts.get(change.id, change) if context.engine >= 2 else change
    if (is_feed or before.role in FEED_ROLES) and event.actor != OPERATOR and context.engine >= 4:
        return "only the operator opens or changes a feed's account"
    personal = change.role in PERSONAL_ROLES or before.role in PERSONAL_ROLES
    if event.act in ("administer", "request-account") and event.actor != OPERATOR and personal:
        return "patients' and proxies' accounts are not an administrator's"
    if event.act == "close-erased-account" and (change.active or change.role not in PERSONAL_ROLES):
        return "this act closes a patient's or a proxy's account and nothing else"
    return None


def _denial_of_invitation(change: e.RelationshipSet, context: DecisionContext, event: e.Event) -> str | None:
    if change.tie != "self" or not re.fullmatch(rf"user:{re.escape(event.chain)}-\d+", change.holder):
        return "this act ties an account that was opened for this chart, and nothing else"
    if any(one.tie == "self" for one in context.relationships):
        return "a chart has one account of its own"
    return "nobody grants themselves a relationship" if change.holder == f"user:{event.actor}" else None


def _denial_of_relationship(
    change: e.RelationshipSet | e.RelationshipEnded, act: Act, context: DecisionContext
) -> str | None:
    if change.tie not in act.ties:
        return f"this act may not change the tie '{change.tie}'"
    if change.tie == "proxy" and isinstance(change, e.RelationshipSet) and change.end is None:
        return "a proxy needs an end date"
    own = context.actor is not None and change.holder in context.actor.handles
    if change.tie != "emergency":
        grants_own = own and isinstance(change, e.RelationshipSet)
        return "nobody grants themselves a relationship" if grants_own else None
    if act.power == "review":
        return None  # an officer ends someone else's
    if not own or not change.holder.startswith("user:") or "staff" not in context.ties:
        return "emergency access is for the hospital's own clinician who asks"
    limit = context.time + context.policy.emergency_minutes * 60_000
    if isinstance(change, e.RelationshipSet) and (change.end is None or change.end > limit):
        return "emergency access may not last that long"
    return None


def own_care_ends(context: DecisionContext) -> int | None:
    """Returns the latest end of a referral that the actor can make, or None if their own care has no end."""
    handles = context.actor.handles if context.actor else ()
    own = [one for one in context.relationships if one.tie == "care" and one.holder in handles]
    if "care" not in context.involvement.ties:
        return own[0].end if own else None
    ends = [one.end for one in own if one.holds_at(context.time)]
    return None if None in ends else max([context.time + LONGEST_FOLLOW_UP, *filter(None, ends)])


def _denial_of_referral(change: e.RelationshipSet, context: DecisionContext) -> str | None:
    if not change.holder.startswith("user:" if change.tie == "care" else "org:") or change.holder == f"org:{e.HOME}":
        return "a referral is to one colleague or to another organisation"
    if change.start is not None or change.end is None or change.end > context.time + LONGEST_REFERRAL:
        return "a referral starts at once and ends within a year"
    # Or two doctors could refer a patient to each other for ever.
    if change.end > (own_care_ends(context) or change.end):
        return "a referral can't outlast the referrer's own care"
    held = (one for one in context.relationships if (one.tie, one.holder) == (change.tie, change.holder))
    if any(one.end is None or one.end > change.end for one in held):
        return "a referral can't cut a relationship short"
    return None


def _denial_of_policy(change: e.PolicySet, context: DecisionContext, event: e.Event) -> str | None:
    if change.version != context.policy_version + 1:
        return "the policy has changed in the meantime"
    try:
        widens = widenings(context.policy, read_policy(change.text))
    except PolicyError as error:
        return f"the policy is not valid: {error}"
    proposal = e.PolicyProposed(context.policy_version, change.text)
    if widens and not any(by != event.actor and one == proposal for by, one in context.proposals.items()):
        return "a policy that widens access needs a second approver"
    return None
