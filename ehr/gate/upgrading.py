"""Reading again a chart that 0.1.0 stored, for what that version passed over. No record's content changes."""

from contextlib import suppress

from msgspec.structs import replace

from ehr.consents import purposes
from ehr.fhir.codec import Resource, decode
from ehr.fhir.modifiers import is_modified_medicine
from ehr.gate import linking, reviews, vault
from ehr.gate.consents import consent_name, unknown_purpose
from ehr.gate.edits import Edit
from ehr.gate.writing import edit_chart
from ehr.labels.handling import has_nopat
from policies import ledger, links
from policies.actors import Actor
from policies.engine import Provision
from policies.events import ConsentSet
from policies.ledger import Chain
from privacy.cipher import Unreadable

_ACT = "upgrade-chart"


def upgrade_chart(actor: Actor, patient: str) -> None:
    """Safe to repeat. A chart in which nothing changes gets no event."""
    _upgrade_consents(actor, patient)
    edit_chart(actor, patient, ["Patient"], _ACT, _reread, None)


def _reread(edit: Edit) -> None:
    """Finds the label NOPAT, and medicines with a modifier."""
    for id_, record in vault.by_type(edit.keys, None, bodies=True).items():
        with suppress(Unreadable):  # nobody can read that record, and it must not stop the others
            body = vault.open_body(edit.keys, record)
            if id_ in edit.records and b"nopat" in body.lower() and has_nopat(decode(body)):
                edit.records[id_] = replace(edit.records[id_], marks=replace(record.facts.marks, nopat=True))
            if id_ in edit.records and record.facts.type == "Medication" and is_modified_medicine(decode(body)):
                edit.records[id_] = replace(edit.records[id_], modified=True)


def _upgrade_consents(actor: Actor, patient: str) -> None:
    """Goes by the log, and not by the Consent's text, which can be older after a restore."""
    early = ledger.unlocked(actor, patient)[patient].situation
    if not early.consents:
        return
    with ledger.transaction(actor, patient, *links.linked(early.relationships)) as chains:
        chain = chains[patient]
        own = {name: _as_now_read(root) for name, root in chain.situation.consents.items() if not root.borrowed}
        changed = sorted(name for name, root in own.items() if root != chain.situation.consents[name])
        if changed:
            chain.record(_ACT, changes=[ConsentSet(name, own[name], chain.sealed_terms[name]) for name in changed])
            linking.lend(chain, chains)
        for name, root in own.items():
            reason = unknown_purpose(root, chain.situation.policy)
            if reason and reviews.queue_stored_consent(chain, _text_of(chain, name), reason):
                chain.record(_ACT, details={"queued for review": name})


def _as_now_read(provision: Provision) -> Provision:
    meant = purposes.enforced(provision.purposes, provision.effect)
    return replace(
        provision,
        purposes=frozenset(meant),
        actions=purposes.actions(provision.actions, meant),
        exceptions=tuple(map(_as_now_read, provision.exceptions)),
    )


def _text_of(chain: Chain, name: str) -> Resource:
    stored = vault.by_type(chain.keys, ["Consent"], bodies=True)
    bodies = (vault.open_body(chain.keys, record) for id_, record in stored.items() if consent_name(id_) == name)
    return next(map(decode, bodies), {"resourceType": "Consent", "id": name})
