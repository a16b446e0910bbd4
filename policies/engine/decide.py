"""One decision: may this person, for this purpose, act on this class of record?"""

from typing import NamedTuple

from policies.engine.consent import Provision, Question, Ruling, rule_on
from policies.engine.policy import Policy, Role
from policies.engine.terms import (
    ADDRESSED,
    BREAK_GLASS,
    NORMAL,
    RANK,
    RESEARCH,
    RESTRICTED,
    Action,
    Field,
    Kind,
    Tie,
    lineage,
)
from policies.engine.versions import VERSION

_IDENTIFYING: frozenset[Field] = frozenset({"name", "identity"})
_NEVER_IN_AN_EMERGENCY: frozenset[Field] = frozenset({"ssn", "national-ids", "money", "narrative"})


class Request(NamedTuple):
    """Everything about a request but the records. Ties and consents are those in force at its time."""

    role: str
    handles: frozenset[str]
    purpose: str
    action: Action
    ties: frozenset[Tie]
    consents: tuple[tuple[str, Provision], ...] = ()
    engine: int = VERSION


class RecordClass(NamedTuple):
    """Records that the rules can't tell apart. A record with several labels needs a permit for each."""

    kind: Kind
    label: str = NORMAL
    matched: frozenset[str] = frozenset()


class Decision(NamedTuple):
    permit: bool
    rule: str  # "role:RULE", "consent:ID" or "default:REASON"
    fields: frozenset[Field] = frozenset()  # the obligation: release these and no others
    restriction: bool = False  # the role reaches such records, and a consent or the want of one holds them back


def decide(policy: Policy, request: Request, record: RecordClass) -> Decision:
    """Permits only where a rule of the role does, and nothing restricts it."""
    role = policy.roles.get(request.role)
    if role is None or record.label not in RANK:
        return Decision(False, "default:unknown")
    if not _may_act_for(role, request):
        return Decision(False, "default:purpose")
    ties = request.ties if request.purpose == BREAK_GLASS else request.ties - {"emergency"}
    rules = [
        rule.name
        for rule in role.rules
        if request.action in rule.actions
        and record.kind in rule.kinds
        and not rule.ties.isdisjoint(ties)
        and (not rule.addressed or ADDRESSED in record.matched)
    ]
    if not rules:
        return Decision(False, "default:no-rule")
    permitted = Decision(True, f"role:{min(rules)}", _fields(role, request))
    above_consent = role.above_consent and request.action != "aggregate"  # no role does research without consent
    if above_consent or "self" in ties or record.kind == "consent" or request.action == "identify":
        return permitted
    decision = _under_consent(policy, role, request, record, permitted)
    if not decision.permit and record.kind == "allergy" and role.clinical:
        return _under_consent(policy, role, request, record._replace(label=NORMAL), permitted)
    return decision


def _under_consent(policy: Policy, role: Role, request: Request, record: RecordClass, permitted: Decision) -> Decision:
    question = Question(
        request.handles, lineage(request.purpose), request.action, record.label, record.matched,
        identity=record.kind == "identity",
    )  # fmt: skip
    rulings = {consent: ruling for consent, root in request.consents if (ruling := rule_on(root, question))}
    refusals = [consent for consent, ruling in rulings.items() if not ruling.permit]
    if request.purpose == BREAK_GLASS:
        refusals = [consent for consent in refusals if _withstands_emergency(consent, dict(request.consents), rulings)]
    if refusals:
        return Decision(False, f"consent:{min(refusals)}", restriction=True)
    if request.purpose == BREAK_GLASS:
        return permitted
    own = {consent: rulings[consent] for consent, root in request.consents if consent in rulings and not root.borrowed}
    if RESEARCH in question.purposes and policy.research == "opt-in":
        names_research = [
            consent
            for consent, ruling in own.items()
            if any(ground.effect == "permit" and ground.purposes & question.purposes for ground in ruling.grounds)
        ]
        if not names_research:
            return Decision(False, "default:research", restriction=True)
        permitted = permitted._replace(rule=f"consent:{min(names_research)}")
    if role.sensitive == "by-consent" and RANK[record.label] >= RANK[RESTRICTED]:
        names_label = [
            consent for consent, ruling in own.items() if any(one.opens(record.label) for one in ruling.applying)
        ]
        if not names_label:
            return Decision(False, "default:sensitive", restriction=True)
        permitted = permitted._replace(rule=f"consent:{min(names_label)}")
    return permitted


def _withstands_emergency(consent: str, roots: dict[str, Provision], rulings: dict[str, Ruling]) -> bool:
    """A refusal gives way to an emergency, unless it names emergencies or the patient named others to break the glass.

    A consent that names people itself is heard alone, so that no other consent can open it to more of them.
    """
    if any(BREAK_GLASS in ground.purposes for ground in rulings[consent].grounds):
        return True
    saying_who = [name for name, root in roots.items() if any(part.invites for part in root.walk())]
    # A linked chart's invitations open its own refusals, and none of this chart's.
    others = [name for name in saying_who if roots[name].borrowed == roots[consent].borrowed]
    heard = [consent] if consent in saying_who else others
    invited = any(part.invites for name in heard if name in rulings for part in rulings[name].applying)
    return bool(heard) and not invited


def _may_act_for(role: Role, request: Request) -> bool:
    if request.purpose == BREAK_GLASS:
        return "break-glass" in role.powers and "emergency" in request.ties
    return request.purpose in role.purposes


def _fields(role: Role, request: Request) -> frozenset[Field]:
    if request.action == "identify":
        return role.fields & _IDENTIFYING
    return role.fields - _NEVER_IN_AN_EMERGENCY if request.purpose == BREAK_GLASS else role.fields
