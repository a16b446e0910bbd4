"""The people who reach a chart, real or supposed, each with the chain as it stands for them."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass

from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.consents import consent_name
from ehr.gate.oversight import oversees
from policies.actors import Actor
from policies.engine import Role
from policies.engine.events import HOME, AccountSet, RelationshipSet
from policies.engine.terms import Tie
from policies.ledger import Chain
from policies.models import Account, Organisation


@dataclass(frozen=True, slots=True)
class Onlooker:
    handle: str  # user:ID; org:ID:ROLE for its staff in that role; role:NAME for anyone who comes to have its ties
    name: str  # empty for a role
    role: str
    organisation: str
    chain: Chain

    @property
    def supposed(self) -> bool:
        return self.handle.startswith("role:")


class Onlookers:
    """One who does not oversee the chart is told of roles only, under the consents that they can see themselves."""

    def __init__(self, asker: ChartAccess) -> None:
        self._chain, self.whole = asker.chain, oversees(asker)
        self._situation = asker.chain.context
        self._roles = self._situation.policy.roles
        if not self.whole:
            stored = vault.by_type(asker.chain.keys, ["Consent"])
            seen = {consent_name(id_) for id_, record in stored.items() if asker.shows(record.metadata)}
            consents = {name: root for name, root in self._situation.consents.items() if name in seen}
            self._situation = self._situation._replace(relationships=(), consents=consents)

    def find(self, handle: str) -> Onlooker | None:
        match handle.split(":"):
            case ["role", role] if role in self._roles and not _ties(self._roles[role]) & {"self", "proxy"}:
                return self.in_role(role)
            case ["user", id_] if self.whole and id_.isprintable():
                return next(self._people([id_]), None)
            case ["org", id_, _] if self.whole and id_.isprintable():
                return next((one for one in self._staff_of([id_]) if one.handle == handle), None)
        return None

    def in_role(self, name: str, *, emergency: bool = False) -> Onlooker:
        role, handle = self._roles[name], f"role:{name}"
        ties: set[Tie] = {"emergency"} if emergency else _ties(role) - {"staff", "emergency"}
        standing = AccountSet("", name, HOME if role.organisation == "hospital" else None)
        chain = self._as(standing)
        chain.context = chain.context._replace(relationships=[RelationshipSet(tie, handle) for tie in ties])
        return Onlooker(handle, "", name, "", chain)

    def everyone(self) -> list[Onlooker]:
        """Those with a tie, those whom a consent names, and the roles that need no tie."""
        context = self._situation
        holders = {one.holder for one in context.relationships if one.holds_at(context.time) and one.tie != "self"}
        roles = [
            self.in_role(name)
            for name, role in self._roles.items()
            if (ties := _ties(role)) and (("staff" in ties) if self.whole else not ties & {"self", "proxy"})
        ]
        if not self.whole:
            return roles
        named = {handle for root in context.consents.values() for part in root.walk() for handle in part.recipients}
        people = self._people(_ids("user:", holders | named) + _members(set(_ids("group:", named))))
        return [*people, *self._staff_of(_ids("org:", holders)), *roles]

    def _people(self, ids: list[str]) -> Iterator[Onlooker]:
        for account in Account.objects.filter(id__in=ids, is_active=True).select_related("organisation"):
            employer = account.organisation.name if account.organisation else ""
            yield Onlooker(
                f"user:{account.id}", account.display_name, account.role, employer, self._as(account.standing)
            )

    def _staff_of(self, ids: list[str]) -> Iterator[Onlooker]:
        for organisation in Organisation.objects.filter(id__in=ids):
            for name, role in self._roles.items():
                if role.organisation == organisation.kind:
                    chain = self._as(AccountSet("", name, organisation.id))
                    yield Onlooker(f"org:{organisation.id}:{name}", organisation.name, name, "", chain)

    def _as(self, standing: AccountSet) -> Chain:
        """For asking the engine only: nothing is ever logged on it."""
        chain = copy(self._chain)
        chain.actor, chain.context = Actor(standing.id, "supposed"), self._situation._replace(actor=standing)
        return chain


def _ties(role: Role) -> set[Tie]:
    return {tie for rule in role.rules if "read" in rule.actions for tie in rule.ties}


def _members(groups: set[str]) -> list[str]:
    grouped = Account.objects.exclude(groups="").values_list("id", "groups") if groups else ()
    return [id_ for id_, own in grouped if not groups.isdisjoint(own.split())]


def _ids(prefix: str, handles: set[str]) -> list[str]:
    return [handle.removeprefix(prefix) for handle in handles if handle.startswith(prefix)]
