"""The rule that an administrator alone can't give anyone an account that reaches patient data.

An administrator requests such a change, and an officer's approval makes it. `denial` asks these rules about
each event that touches an account, so the verifier asks them too.
"""

from msgspec import structs

from policies.engine import Policy
from policies.engine import events as e
from policies.engine.context import DecisionContext
from policies.engine.policy import OPERATOR
from policies.engine.terms import Power

# Every other power leads to patient data. For example, `import` writes consents, `audit` shows who opens which chart,
# and a second account with `administer` would let one person both request a change and approve it.
_HARMLESS_POWERS: frozenset[Power] = frozenset({"directory"})


def reaches_patient_data(policy: Policy, role: str) -> bool:
    """A role that has left the policy counts too, since a later version may bring it back."""
    found = policy.roles.get(role)
    return found is None or bool(found.rules or found.powers - _HARMLESS_POWERS)


def needs_approval(
    context: DecisionContext, after: e.AccountSet, before: e.AccountSet | None, *, new_credentials: bool
) -> bool:
    """Whether the actor needs an officer's approval to leave an account in this state."""
    if (context.actor and context.actor.id == OPERATOR) or not reaches_patient_data(context.policy, after.role):
        return False
    opens_nothing = before is not None and after in (before, structs.replace(before, active=False))
    return new_credentials or not opens_nothing


def denial_reason(context: DecisionContext, event: e.Event) -> str | None:
    """Why this event's changes to accounts may not be made, or None if they may."""
    if context.engine < 2:
        known = all(isinstance(one, e.AccountSet) for one in event.changes if isinstance(one, e.AccountChange))
        return None if known else "this act may not make such a change"
    match event.act:
        case "administer":
            return _denial_of_acting_alone(context, event)
        case "request-account":
            return _denial_of_request(context, event)
        case "approve-account" | "decline-account" | "withdraw-account":
            return _denial_of_closing(context, event)
    return None


def _denial_of_acting_alone(context: DecisionContext, event: e.Event) -> str | None:
    after = {one.id: one for one in event.changes if isinstance(one, e.AccountSet)}
    credentials = {one.account for one in event.changes if isinstance(one, e.CredentialsSet)}
    for id_ in sorted(after.keys() | credentials):
        before = context.accounts.get(id_)
        account = after.get(id_, before)
        if account is None:
            return "there is no such account"
        if needs_approval(context, account, before, new_credentials=id_ in credentials):
            return "a change to an account that reaches patient data needs an officer's approval"
    return None


def _denial_of_request(context: DecisionContext, event: e.Event) -> str | None:
    match event.changes:
        case (e.AccountRequested(account, credentials),) if credentials is None or credentials.account == account.id:
            return "a change to this account waits already" if account.id in context.account_requests else None
    return "a request is about one account"


def _denial_of_closing(context: DecisionContext, event: e.Event) -> str | None:
    closed, *made = event.changes or (None,)
    if not isinstance(closed, e.AccountRequestClosed):
        return "this act begins by naming the request that it closes"
    waiting = context.account_requests.get(closed.account)
    if waiting is None or waiting.seq != closed.seq:
        return "no such request waits"
    if event.act != "approve-account":
        return "this act closes one request" if made else None
    if tuple(made) != waiting.request.changes:
        return "what is approved must be exactly what was requested"
    return approver_denial(context, waiting)


def approver_denial(context: DecisionContext, waiting: e.WaitingRequest) -> str | None:
    """Why the actor may not approve this request, although they have the power to approve."""
    if context.actor and context.actor.id == waiting.request.account.id != waiting.by:
        return "nobody approves a change to their own account"
    return context.approval_denial(waiting.by)
