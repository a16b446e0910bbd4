"""The state that the log implies, rebuilt without a database. It is to memory what `projection` is to the tables.

    world = World()
    for event in events:  # in tree order
        situation = world.before(event)  # what the event was judged against
        world.apply(event)

To learn who could see a patient on a past date, apply the events up to it and ask for each account's situation.
"""

from dataclasses import dataclass, field

from policies.engine import VERSION, Policy, Provision, read_policy
from policies.engine import events as e
from policies.engine.budget_rules import BudgetLedger
from policies.engine.context import DecisionContext

_NO_POLICY = Policy(roles={}, research="opt-in", emergency_minutes=0)


@dataclass(slots=True)
class Patient:
    relationships: dict[tuple[e.Bond, str], e.RelationshipSet] = field(default_factory=dict)  # by tie and holder
    consents: dict[str, Provision] = field(default_factory=dict)
    sealed_terms: dict[str, bytes] = field(default_factory=dict)
    held: bool = False
    erased_under: int | None = None
    settled: int = 0  # the length of the chain after its last change of consent

    def apply(self, change: e.Change) -> None:
        match change:
            case e.RelationshipSet():
                self.relationships[change.tie, change.holder] = change
            case e.RelationshipEnded():
                self.relationships.pop((change.tie, change.holder), None)
            case e.ConsentSet():
                self.consents[change.id], self.sealed_terms[change.id] = change.provision, change.sealed
            case e.ConsentEnded():
                self.consents.pop(change.id, None)
                self.sealed_terms.pop(change.id, None)
            case e.HoldSet():
                self.held = change.held
            case e.Erased():
                self.relationships, self.consents, self.sealed_terms = {}, {}, {}
                self.held, self.erased_under = False, change.master


_UNTOUCHED = Patient()


@dataclass(slots=True)
class World:
    policy: Policy = _NO_POLICY
    policy_version: int = 0
    proposals: dict[str, e.PolicyProposed] = field(default_factory=dict)  # by account
    organisations: dict[str, e.OrganisationSet] = field(default_factory=dict)
    accounts: dict[str, e.AccountSet] = field(default_factory=dict)
    account_requests: dict[str, e.WaitingRequest] = field(default_factory=dict)  # by the account to be changed
    patients: dict[str, Patient] = field(default_factory=dict)  # those whose chain has changed any such state
    budget_ledger: BudgetLedger = field(default_factory=BudgetLedger)

    def before(self, event: e.Event) -> DecisionContext:
        """What the event was judged against, under the rules of its own version."""
        return self.context(event.actor, event.chain, event.time, event.v)

    def context(self, actor: str, chain: str, time: int, engine: int = VERSION) -> DecisionContext:
        """A view of the state, not a copy: use it before the next `apply`."""
        patient = self.patients.get(chain, _UNTOUCHED)
        return DecisionContext(
            time, self.policy, self.policy_version, self.accounts.get(actor), patient.relationships.values(),
            patient.consents, patient.held, patient.erased_under is not None, self.proposals, self.budget_ledger,
            engine,
            self.accounts, self.account_requests,
        )  # fmt: skip

    def apply(self, event: e.Event) -> None:
        """Takes the event at its word, as the tables did. Raises `PolicyError` if it sets a policy that is none."""
        for change in event.changes:
            match change:
                case e.RecordsWritten() | e.MasterKeyChanged() | e.TransferSigned():
                    pass  # no decision depends on them
                case e.OrganisationSet():
                    self.organisations[change.id] = change
                case e.AccountSet():
                    self.accounts[change.id] = change
                    self.account_requests.pop(change.id, None)
                case e.CredentialsSet() | e.AccountRequestClosed():
                    self.account_requests.pop(change.account, None)
                case e.AccountRequested():
                    waiting = e.WaitingRequest(event.seq, event.actor, event.time, change)
                    self.account_requests[change.account.id] = waiting
                case e.PolicyProposed():
                    self.proposals[event.actor] = change
                case e.PolicySet():
                    self.policy, self.policy_version, self.proposals = read_policy(change.text), change.version, {}
                case _ if isinstance(change, e.BudgetChange):
                    self.budget_ledger.apply(change, event.actor)
                case _:
                    if event.chain not in self.patients:
                        self.patients[event.chain] = Patient()
                    self.patients[event.chain].apply(change)
                    if isinstance(change, e.ConsentSet | e.ConsentEnded):
                        self.patients[event.chain].settled = event.seq + 1
