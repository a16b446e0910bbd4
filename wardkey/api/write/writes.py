"""One create, update, patch or delete of a request, and the stored record that it is about."""

from dataclasses import dataclass, field, replace
from typing import Any
from uuid import uuid4

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.conditions import Condition
from ehr.fhir.types import kinds_of
from ehr.gate.filters import within_filters
from policies import ledger
from wardkey.api.caller import Caller
from wardkey.api.outcomes import Issue, Problem

NEVER_DELETED = {
    "Patient": "A Patient is not deleted. Set `active` to false, or ask the privacy officer to erase the chart.",
    "Consent": "A Consent is not deleted. Withdraw it by saving it with the status inactive.",
}


@dataclass(eq=False)
class Write:
    resource: Resource
    where: str  # its FHIRPath in the request
    id: str | None = None  # of the record to update, as the caller knows it
    if_match: str = ""
    url: str = field(default_factory=lambda: f"urn:uuid:{uuid4()}")  # by which the request's other writes cite it
    sent_id: str = ""  # by which they may cite it too
    sent_url: str = ""  # its fullUrl, if the sender gave one
    method: str = ""  # POST, PUT, PATCH or DELETE; by default, as `id` implies
    condition: Condition | None = None  # if a record matches it, that one's id is put in `id`
    patch: list[Any] = field(default_factory=list)  # the operations of a PATCH, which will give it its resource
    patched_version: int | None = None  # that they were applied to

    def __post_init__(self) -> None:
        self.method = self.method or ("POST" if self.id is None else "PUT")

    @property
    def moves(self) -> bool:
        """Whether it may move its record to another patient. It must name the present one, to rule out a mistake."""
        return self.method == "PUT" and bool(self.id and self.condition and self.condition.patient)

    @property
    def has_nothing_to_do(self) -> bool:
        """True for a conditional create that has found a record, and a delete that has found none."""
        return self.method == "POST" if self.id else self.method == "DELETE"

    @property
    def type(self) -> str:
        name: str = self.resource["resourceType"]
        return name

    def problem(self, status: int, code: str, words: str) -> Problem:
        return Problem(status, Issue(code, words, self.where))


def stored_copy(caller: Caller, write: Write) -> Resource:
    """Returns the stored record as the caller's role sees it. It is for checks, and is never sent to the caller.

    The scopes are not applied, since a token may be allowed to update and not to read. Their filters are.
    """
    record = gate.Record(write.type, caller.incoming(write.id or ""))
    release = gate.read(replace(caller.actor, scopes=None), record)
    require_within_filters(caller, release.patient, release.resources[0], "d" if write.method == "DELETE" else "u")
    return release.resources[0]


def require_within_filters(caller: Caller, chart: str, resource: Resource, letter: str) -> None:
    """Refuses a record outside the token's filters, before another check could reveal something of it."""
    if not within_filters(caller.actor.on_chain(chart), resource, letter):
        refusal = gate.Refused("outside the token's scopes", chart, "write", kinds_of([resource["resourceType"]]), {})
        ledger.log_refusal(caller.actor, refusal)
        raise refusal
