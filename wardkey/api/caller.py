"""Who is calling, and the border that everything crosses on its way to them or from them.

Every record that leaves passes `outgoing`, and every address given out is made from its result. Every id and reference
that arrives, in a path, a query or a body, passes `incoming`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.marks import Marker, recipient_of
from policies import ledger
from policies.actors import Actor
from wardkey.api.outcomes import Issue, Problem
from wardkey.web.disclosing import disclosure

Permission = Literal["c", "r", "u", "s"]  # create, read, update and search, as SMART's scopes spell them
ANY_TYPE = "*"


@dataclass(frozen=True)
class Caller:
    actor: Actor
    base: str  # the API's URL as they reach it, with no slash at the end
    # The permissions for each type. Scopes only narrow what the policy allows.
    scopes: Mapping[str, str] = field(default_factory=lambda: {ANY_TYPE: "crus"})

    is_authenticated = True  # DRF asks

    def may(self, name: str, permission: Permission) -> bool:
        return permission in self.scopes.get(name, "") + self.scopes.get(ANY_TYPE, "")

    def require(self, name: str, permission: Permission) -> None:
        """The refusal follows from the token alone, so it may say why."""
        if not self.may(name, permission):
            act = "write" if permission in "cu" else "read"
            refusal = ledger.Refused("outside the token's scopes", ORGANISATION, act, (), {"types": [name]})
            ledger.log_refusal(self.actor, refusal)
            raise Problem(403, Issue("forbidden", f"The token's scopes do not allow this on {name}."))

    @cached_property
    def marker(self) -> Marker:
        return Marker(recipient_of(self.actor))

    def outgoing(self, resource: Resource) -> Resource:
        """A record that the gate has released in this request, as this caller gets it."""
        released = resource.keys() > {"resourceType", "id"}  # or it is what the caller wrote and may not read
        logged = disclosure(self.actor.id, gate.owner_of(resource["id"])) if released else None
        return self.marker.mark(self._scoped(resource), logged)

    def _scoped(self, resource: Resource) -> Resource:
        if "contained" not in resource or self.may(ANY_TYPE, "r"):
            return resource
        kept = [one for one in elements(resource, "contained") if self.may(text(one, "resourceType"), "r")]
        rest = {name: value for name, value in resource.items() if name != "contained"}
        return {**rest, "contained": kept} if kept else rest

    def incoming(self, reference: str) -> str:
        """An id or a reference as this caller writes it, in the form in which the gate knows it."""
        return self.marker.plain(reference.removeprefix(f"{self.base}/"))

    def url_of(self, outgoing: Resource) -> str:
        return f"{self.base}/{outgoing['resourceType']}/{outgoing['id']}"
