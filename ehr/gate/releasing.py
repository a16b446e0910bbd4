"""Releasing to the patient a record that is labelled NOPAT."""

from ehr.gate import vault
from ehr.gate.edits import Edit
from ehr.gate.writing import edit_chart
from policies.actors import Actor
from policies.engine.terms import Kind
from policies.ledger import Chain

_OF_THE_DESKS: frozenset[Kind] = frozenset({"identity", "relative", "coverage", "claim"})  # no clinician writes these


def may_release(chain: Chain, kind: Kind) -> bool:
    """A clinician releases what they may write. Reception and billing release their own kinds of record."""
    role = chain.context.role
    return role is not None and (role.clinical or kind in _OF_THE_DESKS) and kind in chain.verdicts("write").kinds


def release_to_patient(actor: Actor, name: str, id_: str, after: int) -> None:
    """`after` is the version that the actor has read. Raises `Refused` or `Conflict`."""

    def release(edit: Edit) -> None:
        if id_ in edit.before and not may_release(edit.chain, edit.before[id_].kind):
            edit.chain.refuse("write", "only a clinician releases such a record")
        edit.release(name, id_, after)

    edit_chart(actor, vault.owner_of(id_), [name], "write", release, None)
