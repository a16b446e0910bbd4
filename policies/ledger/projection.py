"""Applies an event's changes to the tables."""

import msgspec

from policies.engine import events as e
from policies.ledger import account_requests, budget_tables
from policies.models import Account, Consent, Organisation, PolicyVersion, Proposal, Relationship, Retention


def project(event: e.Event) -> None:
    for change in event.changes:
        _apply(change, event)


def _apply(change: e.Change, event: e.Event) -> None:
    patient = event.chain
    match change:
        case e.OrganisationSet():
            Organisation(change.id, change.kind, change.sealed).save()
        case e.AccountSet():
            standing = {
                "role": change.role,
                "organisation_id": change.organisation,
                "groups": " ".join(change.groups),
                "is_active": change.active,
            }
            if not Account.objects.filter(id=change.id).update(**standing):
                Account.objects.create(id=change.id, username=change.id, password="!", **standing)
            account_requests.project(change, event)
        case e.CredentialsSet() | e.AccountRequested() | e.AccountRequestClosed():
            account_requests.project(change, event)
        case e.PolicyProposed():
            Proposal(event.actor, change.base, change.text).save()
        case e.PolicySet():
            PolicyVersion.objects.create(
                version=change.version, text=change.text, published_by=event.actor, time=event.time
            )
            Proposal.objects.all().delete()
        case e.RelationshipSet():
            Relationship(patient, change.holder, change.tie, change.start, change.end).save()
        case e.RelationshipEnded():
            Relationship.objects.filter(patient=patient, holder=change.holder, tie=change.tie).delete()
        case e.ConsentSet():
            text = msgspec.json.encode(change.provision, order="deterministic").decode()
            Consent(patient, change.id, text, change.sealed, change.provision.end).save()
        case e.ConsentEnded():
            Consent.objects.filter(patient=patient, id=change.id).delete()
        case e.HoldSet():
            Retention(patient, change.held).save()
        case e.Erased():
            Relationship.objects.filter(patient=patient).delete()
            Consent.objects.filter(patient=patient).delete()
            Retention(patient, erased_under=change.master).save()
        case e.RecordsWritten() | e.MasterKeyChanged() | e.TransferSigned():
            pass  # commitments and announcements: the records and key files themselves are not projections
        case _:
            budget_tables.project(change, event)
