"""Deciding each event again, from the state that the events before it imply."""

from collections.abc import Callable, Collection, Iterator

from msgspec.structs import replace

from audit.tlog.entry import ORGANISATION
from policies.engine import PolicyError, Provision, default_policy
from policies.engine import events as e
from policies.engine.acts import ACTS, FOUNDING
from policies.engine.context import DecisionContext
from policies.engine.links import ACTS as LINKING_ACTS
from policies.engine.policy import OPERATOR
from policies.engine.replay import World
from policies.engine.terms import KINDS, LABELS
from wardkey.verifier.cohorts import cohort_faults
from wardkey.verifier.linked_charts import borrowing_faults, carrying_faults
from wardkey.verifier.precedents import Precedents
from wardkey.verifier.renaming import TooLarge, check_size
from wardkey.verifier.report import Report

DEEPEST_CONSENT = 32


class Replayer:
    def __init__(self, report: Report, chain_length: Callable[[str], int]) -> None:
        self._report, self._world, self._chain_length = report, World(), chain_length
        self._ever_linked: set[str] = set()
        self._precedents = Precedents(self._world)

    def replay(self, event: e.Event, line: int) -> None:
        """A change that was not allowed is reported once and then applied, because later events were judged by it."""
        report, world, changes = self._report, self._world, event.changes
        for change in changes:
            if type(change) is e.ConsentSet and _too_deep(change.provision):
                report.problems.add("format", f"a consent is nested over {DEEPEST_CONSENT} deep", line, event)
                return
        report.replayed += 1
        faults = self._faults(event) if report.events > 1 else [*self._founding_faults(event, line)]
        permitted = event.outcome == "permit"
        if event.chain in self._ever_linked and event.decided and permitted:
            faults += borrowing_faults(world, event.chain)
        if changes and permitted and isinstance(changes[0], e.CohortRead):
            faults += cohort_faults(changes[0], event, world, self._chain_length)
        if changes and permitted and event.act == "carry-assignments":
            faults += carrying_faults(world, event)
        for fault in faults:
            report.problems.add("decision", fault, line, event)
        if changes and permitted:
            try:
                world.apply(event)
                if event.act in LINKING_ACTS and event.chain in world.patients:
                    self._ever_linked.add(event.chain)
            except PolicyError as error:
                report.problems.add("policy", f"the policy can't be enforced: {error}", line, event)

    def _faults(self, event: e.Event) -> list[str]:
        faults, logged = [], event.decided
        usual, wards = self._precedents.find(event)
        role, allowed = usual.role, usual.allowed
        if event.role != role:
            given = f"the role '{role}'" if role else "no account"
            faults.append(f"{event.actor} acted in the role '{event.role}', but the log gives them {given}")
        if logged is not None and (logged.wards != wards or replace(logged, kinds=(), wards=()) != usual.decided):
            allowed = set()
            try:
                faults += _differences(self._world.before(event), logged, event.purpose)
            except TooLarge as error:
                faults.append(str(error))
        if event.outcome == "permit":
            if reason := self._precedents.denial_reason(event, allowed):
                faults.append(f"'{event.act}' by {event.actor} was permitted, but {reason}")
        # A refusal is logged after the fact and may have causes beyond the rules, so any may stand, if it did nothing.
        elif event.changes or event.released is not None:
            faults.append("a refusal changed or released something")
        elif logged is None and event.chain != ORGANISATION and event.act in ACTS and ACTS[event.act].action:
            faults.append("the refusal does not say what was decided")
        return faults

    def _founding_faults(self, event: e.Event, line: int) -> Iterator[str]:
        facts = event.chain, event.act, event.outcome, event.actor, event.decided, event.released
        founds = facts == (ORGANISATION, FOUNDING, "permit", OPERATOR, None, None)
        operator = e.AccountSet(OPERATOR, OPERATOR, e.HOME)
        match event.changes:
            case (e.OrganisationSet(e.HOME, "hospital"), one, e.PolicySet(1, text)) if founds and one == operator:
                if text != default_policy().text():
                    message = "the log begins with another policy than this verifier's default; read it on this line"
                    self._report.notices.add("policy", message, line, event)
            case _:
                yield "a log begins by founding the hospital, its operator and policy 1, and nothing else"


def _too_deep(provision: Provision, depth: int = 1) -> bool:
    return depth > DEEPEST_CONSENT or any(_too_deep(one, depth + 1) for one in provision.exceptions)


def _differences(context: DecisionContext, logged: e.Decided, purpose: str) -> Iterator[str]:
    if logged.engine != context.engine:
        yield f"it was decided by engine {logged.engine}, but the event has version {context.engine}"
        return
    check_size(context.request(logged.action, purpose), len(logged.verdicts))
    verdicts = context.verdicts(logged.action, purpose)
    verdicts.add_rows(frozenset(row.split()) for row in logged.verdicts)  # those that records made the gate work out
    right = context.decided(verdicts, logged.kinds)
    if logged.policy != right.policy:
        yield f"it was decided under policy {logged.policy}, but policy {right.policy} was in force"
    for what in ("ties", "wards", "consents"):
        if (used := getattr(logged, what)) != (true := getattr(right, what)):
            yield f"it was decided with the {what} {_listed(used)}, but the log gives {_listed(true)}"
    if difference := next(_verdict_differences(logged, right), None):
        yield difference
    elif logged.fields != right.fields:
        yield f"it released the fields {_listed(logged.fields)}, but the rules give {_listed(right.fields)}"
    elif logged.rules != right.rules:
        yield f"it cites the rules {_listed(logged.rules)}, but those that decide are {_listed(right.rules)}"


def _verdict_differences(logged: e.Decided, right: e.Decided) -> Iterator[str]:
    for selectors in sorted(logged.verdicts.keys() | right.verdicts.keys()):
        records = f"records that match '{selectors}'" if selectors else "records"
        if selectors not in logged.verdicts or selectors not in right.verdicts:
            yield f"its verdicts on {records} are missing or misnamed"
            continue
        for kind in KINDS:
            said, true = logged.verdicts[selectors].get(kind, 0), right.verdicts[selectors].get(kind, 0)
            if said & ~true:
                yield f"it permitted {kind} {records} labelled {_labels(said & ~true)}, which the rules deny"
            elif said != true:
                yield f"it denied {kind} {records} labelled {_labels(true & ~said)}, which the rules permit"


def _labels(mask: int) -> str:
    return _listed([label for bit, label in enumerate(LABELS) if mask >> bit & 1])


def _listed(names: Collection[str]) -> str:
    return f"[{', '.join(names)}]"
