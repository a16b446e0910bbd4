"""The signed-in user, as menus and buttons need them. It grants nothing, since the gate decides every request."""

from dataclasses import dataclass

from django.http import HttpRequest

from ehr import gate
from ehr.workflows.queues.listing import queues_of
from policies.actors import Actor
from policies.engine import Role
from policies.engine.terms import Action, Kind, Power, Tie
from policies.models import Account

_NO_ROLE = Role(purposes=("",))


@dataclass(frozen=True, slots=True)
class Viewer:
    account: Account
    role: Role  # one that allows nothing, if the policy no longer has the account's
    has_rota: bool = False

    @property
    def actor(self) -> Actor:
        return Actor(self.account.id, "portal")

    @property
    def has_desk(self) -> bool:
        """Whether patients' work can wait for this role."""
        return bool(queues_of(self.role)) or (self.has("relate") and self.may("read", "identity", "staff"))

    @property
    def works_on_a_ward(self) -> bool:
        return bool(self.account.wards or self.has_rota) and self.may("read", "identity", "care")

    @property
    def deals_with_wards(self) -> bool:
        return self.has("relate") or self.has("administer") or self.may("read", "identity", "inpatient")

    def has(self, power: Power) -> bool:
        return power in self.role.powers

    def ties(self, action: Action, kind: Kind) -> frozenset[Tie]:
        """The ties to a patient through which the role may do that. Empty if it never may."""
        return self.role.ties_for(action, [kind])

    def may(self, action: Action, kind: Kind, through: Tie | None = None) -> bool:
        ties = self.ties(action, kind)
        return through in ties if through else bool(ties)


def viewer_of(request: HttpRequest) -> Viewer:
    """For a request that is signed in. The policy is read once for each request."""
    known = vars(request)
    if "viewer" not in known:
        account = request.user
        if not isinstance(account, Account):
            raise LookupError("nobody is signed in")
        home = gate.permissions(Actor(account.id, "portal"))
        known["viewer"] = Viewer(account, home.context.role or _NO_ROLE, home.context.rota is not None)
    viewer: Viewer = known["viewer"]
    return viewer
