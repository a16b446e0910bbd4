"""Reading again a chart that 0.1.0 stored, for what that version passed over. No record's content changes."""

from contextlib import suppress

from msgspec.structs import replace

from ehr.fhir.codec import decode
from ehr.fhir.modifiers import is_modified_medicine
from ehr.gate import linking, reviews, vault
from ehr.gate.consents import doubtful_purpose, stored_consent
from ehr.gate.edits import Edit
from ehr.gate.writing import edit_chart
from ehr.metadata.labels.handling import has_nopat
from ehr.provisions import purposes
from policies import ledger
from policies.actors import Actor
from policies.engine import Provision, links
from policies.engine.events import ConsentSet, RelationshipEnded
from privacy.keys.cipher import Unreadable

_ACT = "upgrade-chart"


def upgrade_chart(actor: Actor, patient: str) -> None:
    """Safe to repeat. A chart in which nothing changes gets no event."""
    _end_overlong_emergencies(actor, patient)
    _upgrade_consents(actor, patient)
    edit_chart(actor, patient, ["Patient"], _ACT, _reread, None)


def _reread(edit: Edit) -> None:
    """Finds the label NOPAT, and medicines with a modifier."""
    for id_, record in vault.by_type(edit.keys, None, bodies=True).items():
        with suppress(Unreadable):  # nobody can read that record, and it must not stop the others
            body = vault.open_body(edit.keys, record)
            if id_ in edit.records and b"nopat" in body.lower() and has_nopat(decode(body)):
                edit.records[id_] = replace(edit.records[id_], marks=replace(record.metadata.marks, nopat=True))
            if id_ in edit.records and record.metadata.type == "Medication" and is_modified_medicine(decode(body)):
                edit.records[id_] = replace(edit.records[id_], modified=True)


def _end_overlong_emergencies(actor: Actor, patient: str) -> None:
    """After a fast clock, 0.1.0 gave emergency access for as much longer as the clock had been ahead."""
    with ledger.transaction(actor, patient) as chains:
        context = chains[patient].context
        latest = context.time + context.policy.emergency_minutes * 60_000
        grants = (one for one in context.relationships if one.tie == "emergency" and (one.end or 0) > latest)
        if ended := [RelationshipEnded(one.tie, one.holder) for one in grants]:
            chains[patient].record(_ACT, changes=ended)


def _upgrade_consents(actor: Actor, patient: str) -> None:
    """Goes by the log, and not by the Consent's text, which can be older after a restore."""
    early = ledger.unlocked(actor, patient)[patient].context
    if not early.consents:
        return
    with ledger.transaction(actor, patient, *links.linked(early.relationships)) as chains:
        chain = chains[patient]
        stored = {name: root for name, root in chain.context.consents.items() if not root.borrowed}
        own = {name: purposes.with_research_refused(_as_now_read(root)) for name, root in stored.items()}
        changed = sorted(name for name, root in own.items() if root != chain.context.consents[name])
        if changed:
            chain.record(_ACT, changes=[ConsentSet(name, own[name], chain.sealed_terms[name]) for name in changed])
            linking.lend(chain, chains)
        for name, root in own.items():
            reason = doubtful_purpose(root, chain.context.policy)
            if reason and reviews.queue_stored_consent(chain, stored_consent(chain, name), reason):
                chain.record(_ACT, details={"queued for review": name})


def _as_now_read(provision: Provision) -> Provision:
    meant = purposes.enforced(provision.purposes, provision.effect)
    return replace(
        provision,
        purposes=frozenset(meant),
        actions=purposes.actions(provision.actions, meant),
        exceptions=tuple(map(_as_now_read, provision.exceptions)),
    )
