"""Refuses a new contained resource whose id the record already cites.

A token's scopes can leave a contained resource out of its copy and keep the references to it. The gate puts that
resource back on a save, and those references must not come to mean the new one.
"""

from ehr.fhir.elements import elements, text
from ehr.gate.filters import is_within_scopes, unread_contained
from ehr.metadata.ids import owner_of
from ehr.redaction.clashes import cited_ids, contained_ids
from wardkey.api.caller import Caller
from wardkey.api.write.writes import Write, stored_copy

_ID_TAKEN = "Not stored: the record already cites the id of a new contained resource. Give the new one another id."


def check_contained_ids(caller: Caller, write: Write) -> None:
    """Whether this raises `Problem` depends on the token's own copy alone."""
    if write.id is None or not (sent := elements(write.resource, "contained")):
        return
    actor = caller.actor.on_chain(owner_of(caller.incoming(write.id)))
    if unread_contained(actor, write.resource) is None:
        return
    stored = stored_copy(caller, write)
    copy = stored | {"contained": [one for one in elements(stored, "contained") if is_within_scopes(actor, one)]}
    new = {text(one, "id") for one in sent if actor.may(text(one, "resourceType"), "r")}
    if new & (cited_ids(copy) - contained_ids(copy)):
        raise write.problem(422, "duplicate", _ID_TAKEN)
