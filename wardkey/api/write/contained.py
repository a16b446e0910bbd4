"""Keeps the contained resources that a token's scopes left out of the copy that it now saves.

The gate puts back what a role may not see. What only the scopes hide is put back here, before the gate gets the record.
"""

from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.gate.filters import is_within_scopes
from ehr.metadata.ids import owner_of
from ehr.redaction.clashes import cited_ids, contained_ids, rename_contained
from policies.actors import ANY_TYPE
from wardkey.api.caller import Caller
from wardkey.api.write.writes import Write, stored_copy

_ID_TAKEN = "Not stored: the record already cites the id of a new contained resource. Give the new one another id."


def keep_unread_parts(caller: Caller, write: Write) -> None:
    """Adds them to the write's resource. Whether this raises `Problem` depends on the token's own copy alone."""
    if write.id is None:
        return
    actor = caller.actor.on_chain(owner_of(caller.incoming(write.id)))
    if not actor.may(write.type, "rs") or (actor.may(ANY_TYPE, "r") and not actor.filters):
        return
    stored, sent = stored_copy(caller, write), elements(write.resource, "contained")
    copy = stored | {"contained": [one for one in elements(stored, "contained") if is_within_scopes(actor, one)]}
    # A program that may not read a type can still send its own resource of that type again.
    resent = {_name(one) for one in sent if not actor.may(text(one, "resourceType"), "r")}
    if {text(one, "id") for one in sent if _name(one) not in resent} & (cited_ids(copy) - contained_ids(copy)):
        raise write.problem(422, "duplicate", _ID_TAKEN)
    unread = (one for one in elements(stored, "contained") if not is_within_scopes(actor, one))
    if kept := [one for one in unread if _name(one) not in resent]:
        holder = {"contained": kept}
        rename_contained(holder, contained_ids(holder) & contained_ids(write.resource))
        write.resource["contained"] = sent + kept


def _name(resource: Resource) -> tuple[str, str]:
    return text(resource, "resourceType"), text(resource, "id")
