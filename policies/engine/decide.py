"""The decision: may this person, for this purpose, act on this class of record?"""

from operator import itemgetter
from typing import NamedTuple

from policies.engine.consent import Provision, Question, Ruling, rule_on
from policies.engine.delegation import Delegation
from policies.engine.grid import Cells, Grid, mask, union
from policies.engine.policy import Policy, Role
from policies.engine.terms import (
    ADDRESSED,
    BREAK_GLASS,
    LABELS,
    LEVELS,
    NEVER_UNRELEASED,
    NORMAL,
    RANK,
    RESEARCH,
    RESTRICTED,
    UNRELEASED,
    Action,
    Field,
    Kind,
    Tie,
    lineage,
)
from policies.engine.versions import VERSION

_SENSITIVE = mask(label for label in LABELS if RANK[label] >= RANK[RESTRICTED])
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
    delegation: Delegation | None = None  # of an app that asks in the user's name

    @property
    def awaits_release(self) -> bool:
        """Whether the asker is the patient or a proxy, who must wait for a clinician to release some records."""
        return self.engine >= 2 and not self.ties.isdisjoint(("self", "proxy"))


class RecordClass(NamedTuple):
    """Records that the rules can't tell apart. A record with several labels needs a permit for each."""

    kind: Kind
    label: str = NORMAL
    matched: frozenset[str] = frozenset()


class Decision(NamedTuple):
    permit: bool
    rule: str  # "role:RULE", "consent:ID", "app:REASON" or "default:REASON"
    fields: frozenset[Field] = frozenset()  # the obligation: release these and no others
    restriction: bool = False  # the role reaches such records, but a consent, or the lack of one, withholds them


Decisions = list[tuple[Decision, Cells]]  # each cell of a grid is under exactly one

_UNKNOWN = Decision(False, "default:unknown")
_BY_THE_ROLE = ""  # in place of a rule: no consent was needed, so the role's own rule is the one that decides


def decide(policy: Policy, request: Request, record: RecordClass) -> Decision:
    """The decision on one class of record."""
    if record.label not in RANK:
        return _UNKNOWN
    decisions = Decider(policy, request, Grid([record.matched])).decide(record.kind)
    return next(decision for decision, cells in decisions if cells & mask([record.label]))


class _Steps:
    """Steps in order, each of which decides those of its cells that no earlier step has decided."""

    def __init__(self, cells: Cells) -> None:
        self.left = cells
        self.decisions: Decisions = []

    def decide(self, cells: Cells, decision: Decision) -> None:
        if cells := cells & self.left:
            self.left &= ~cells
            self.decisions.append((decision, cells))


class Decider:
    """Decides one request for every class of record in a grid. It reads the consents at most twice."""

    def __init__(self, policy: Policy, request: Request, grid: Grid) -> None:
        self._policy, self._request, self._grid = policy, request, grid
        self._role = policy.role(request.role)
        self._consented: dict[bool, Decisions] = {}  # for the kind `identity`, and for all others

    def decide(self, kind: Kind) -> Decisions:
        """Permits only where a rule of the role does, and nothing restricts it."""
        role, request, grid = self._role, self._request, self._grid
        if role is None:
            return [(_UNKNOWN, grid.all)]
        if not _may_act_for(role, request):
            return [(Decision(False, "default:purpose"), grid.all)]
        if request.delegation and request.delegation.out_of_reach:
            return [(Decision(False, "app:reach"), grid.all)]
        ties = request.ties if request.purpose == BREAK_GLASS else request.ties - {"emergency"}
        rules = sorted(
            (rule.name, grid.matching(ADDRESSED) if rule.addressed else grid.all)
            for rule in role.rules
            if request.action in rule.actions and kind in rule.kinds and not rule.ties.isdisjoint(ties)
        )
        steps, fields = _Steps(grid.all), _fields(role, request)
        steps.decide(~union(cells for _, cells in rules), Decision(False, "default:no-rule"))
        if request.awaits_release and kind not in NEVER_UNRELEASED:
            steps.decide(grid.matching(UNRELEASED), Decision(False, "default:unreleased"))
        if request.delegation and request.delegation.withheld:
            kept_back = grid.labelled(_kept_from_an_app(request.delegation.withheld, kind))
            steps.decide(kept_back, Decision(False, "app:withheld", restriction=True))
        above_consent = role.above_consent and request.action != "aggregate"  # no role does research without consent
        if steps.left and not (above_consent or "self" in ties or kind == "consent" or request.action == "identify"):
            for decision, cells in self._under_consent(role, kind):
                if decision.rule != _BY_THE_ROLE:
                    steps.decide(cells, decision._replace(fields=fields) if decision.permit else decision)
        for name, cells in rules:
            steps.decide(cells, Decision(True, f"role:{name}", fields))
        return steps.decisions

    def _under_consent(self, role: Role, kind: Kind) -> Decisions:
        identity = kind == "identity"
        if identity not in self._consented:
            self._consented[identity] = self._apply_consents(role, identity)
        decisions = self._consented[identity]
        if kind != "allergy" or not role.clinical:
            return decisions
        # No label hides an allergy from a clinician: one that is denied is decided again as if it had none.
        denied = union(cells for decision, cells in decisions if not decision.permit)
        return [(one, cells & ~denied | self._grid.rows_with(cells, [NORMAL]) & denied) for one, cells in decisions]

    def _apply_consents(self, role: Role, identity: bool) -> Decisions:
        request, grid = self._request, self._grid
        question = Question(request.handles, lineage(request.purpose), request.action, grid, identity)
        roots = dict(sorted(request.consents, key=itemgetter(0)))  # where several decide, the first by name is cited
        rulings = {name: rule_on(root, question) for name, root in roots.items()}
        steps, emergency = _Steps(grid.all), request.purpose == BREAK_GLASS
        refusals = (
            _emergency_refusals(roots, rulings) if emergency else {name: one.refused for name, one in rulings.items()}
        )
        for name, cells in refusals.items():
            steps.decide(cells, Decision(False, f"consent:{name}", restriction=True))
        if not emergency:
            own = {name: ruling for name, ruling in rulings.items() if not roots[name].borrowed}
            # What the policy keeps closed until a consent opens it: why, which cells, and what each consent opens.
            closed: list[tuple[str, Cells, dict[str, Cells]]] = []
            if RESEARCH in question.purposes and self._policy.research == "opt-in":
                closed.append(("research", grid.all, {name: one.names_purpose for name, one in own.items()}))
            if role.sensitive == "by-consent":
                closed.append(("sensitive", grid.labelled(_SENSITIVE), {name: one.opened for name, one in own.items()}))
            for why, cells, opened in closed:
                steps.decide(cells & ~union(opened.values()), Decision(False, f"default:{why}", restriction=True))
            for _, cells, opened in reversed(closed):
                for name in opened:
                    steps.decide(cells & opened[name], Decision(True, f"consent:{name}"))
        steps.decide(grid.all, Decision(True, _BY_THE_ROLE))
        return steps.decisions


def _emergency_refusals(roots: dict[str, Provision], rulings: dict[str, Ruling]) -> dict[str, Cells]:
    """A refusal gives way to an emergency, unless it names emergencies or the patient named others to break the glass.

    A consent that names such people itself is judged alone, so that no other consent can open it to more of them.
    """
    inviting = {name: rulings[name].invited for name, root in roots.items() if any(one.invites for one in root.walk())}
    # A linked chart's invitations open its own refusals, and none of this chart's.
    invited: dict[bool, Cells] = {}
    for name, cells in inviting.items():
        invited[roots[name].borrowed] = invited.get(roots[name].borrowed, 0) | cells
    withstanding = {}
    for name, ruling in rulings.items():
        heard = inviting.get(name, invited.get(roots[name].borrowed))
        withstanding[name] = ruling.refused & (ruling.names_emergencies | (0 if heard is None else ~heard))
    return withstanding


def _kept_from_an_app(withheld: frozenset[str], kind: Kind) -> int:
    """A consent or the log can give a withheld category away. No level hides whose chart it is."""
    if kind in ("consent", "log"):
        return mask(LABELS)
    return mask(label for label in withheld if label in RANK and not (kind == "identity" and label in LEVELS))


def _may_act_for(role: Role, request: Request) -> bool:
    if request.purpose == BREAK_GLASS:
        return "break-glass" in role.powers and "emergency" in request.ties
    return request.purpose in role.purposes


def _fields(role: Role, request: Request) -> frozenset[Field]:
    if request.action == "identify":
        return role.fields & _IDENTIFYING
    return role.fields - _NEVER_IN_AN_EMERGENCY if request.purpose == BREAK_GLASS else role.fields
