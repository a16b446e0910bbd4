"""The caller of a request, and the translation of records and ids on their way to and from that caller.

Every record that leaves passes `outgoing`. Every id and reference that arrives, in a path, a query or a body, passes
`incoming`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NoReturn

from msgspec import Raw, Struct

from audit.tlog.entry import ORGANISATION
from ehr.fhir.codec import Resource, encode
from ehr.gate.rendering import ReleasedRecord
from ehr.marks import Marker, recipient_of
from ehr.metadata.ids import owner_of
from policies import ledger
from policies.actors import Actor
from wardkey.api.outcomes import Issue, Problem
from wardkey.web.disclosing import disclosure

Permission = Literal["c", "r", "u", "d", "s"]  # create, read, update, delete and search, as SMART's scopes spell them


class Outgoing(Struct, frozen=True, gc=False):
    path: str  # Type/id, as the caller knows it
    json: Raw


@dataclass(frozen=True)
class Caller:
    actor: Actor
    base: str  # the API's URL as they reach it, with no slash at the end
    _tags: dict[str, bytes] = field(default_factory=dict)  # the disclosure reference for each chart

    is_authenticated = True  # DRF asks

    def require(self, name: str, permission: Permission) -> None:
        """Answers 403 unless the token's scopes have this permission for the type. The gate would refuse too."""
        if not self.actor.may(name, permission):
            act = "write" if permission in "cud" else "read"
            self.refuse([name], act, f"The token's scopes do not allow this on {name}.")

    def refuse(self, types: Sequence[str], act: str, message: str) -> NoReturn:
        """Logs a refusal and answers 403. It follows from the token alone, so the message may say why."""
        refusal = ledger.Refused("outside the token's scopes", ORGANISATION, act, (), {"types": list(types)})
        ledger.log_refusal(self.actor, refusal)
        raise Problem(403, Issue("forbidden", message))

    @cached_property
    def marker(self) -> Marker:
        return Marker(recipient_of(self.actor))

    def outgoing(self, record: ReleasedRecord) -> Outgoing:
        """Adds the disclosure reference to a record that a `marked` query has released in this request."""
        if (owner := owner_of(record.id)) not in self._tags:
            logged = disclosure(self.actor.id, owner)
            self._tags[owner] = encode(self.marker.tag(logged)) if logged else b""
        return Outgoing(f"{record.type}/{record.alias}", Raw(record.tagged(self._tags[owner])))

    def outgoing_event(self, audit_event: Resource) -> Outgoing:
        marked = self.marker.mark(audit_event, disclosure(self.actor.id, owner_of(audit_event["id"])))
        return Outgoing(f"AuditEvent/{marked['id']}", Raw(encode(marked)))

    def incoming(self, reference: str) -> str:
        """Translates an id or a reference from the caller's ids to the gate's."""
        return self.marker.plain(reference.removeprefix(f"{self.base}/"))
