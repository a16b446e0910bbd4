"""Tells the consent translator who and what a Consent's references mean in this hospital."""

import re
from datetime import tzinfo
from typing import get_args

from django.utils.timezone import get_default_timezone

from ehr.fhir.elements import Element, text
from ehr.fhir.references import key_of, target_of
from ehr.fhir.types import CHART_TYPES
from ehr.gate.consent_terms import category_tokens
from ehr.gate.stays.practitioners import handles_of
from ehr.gate.store.directory import Directory
from ehr.metadata.ids import in_directory, record_id
from ehr.metadata.records import Link, RecordMetadata
from ehr.provisions.codes import RECIPIENT
from policies.accounts.organisations import organisation_id
from policies.engine import Provision
from policies.engine.events import HOME
from policies.engine.terms import OrganisationKind
from policies.ledger import Chain
from policies.models import Account, Organisation, Ward

_NOBODY: frozenset[str] = frozenset()
_NAME = re.compile(r"[A-Za-z0-9.-]{1,64}")


class ConsentContext:
    """A practitioner is known by a group that their account joins when it is linked, so the order doesn't matter."""

    def __init__(self, chain: Chain, consent: RecordMetadata, identity: RecordMetadata, directory: Directory) -> None:
        self._chain, self._directory = chain, directory
        self._links = {link.key: link for link in consent.links}
        # A consent sent through the API may cite things by the ids that they had in the patient's source.
        self._source = consent.source or identity.source
        self._named: list[frozenset[str]] = []

    @property
    def zone(self) -> tzinfo:
        return get_default_timezone()

    def token(self, category: str) -> str:
        return category_tokens(self._chain.keys)[category]

    def record(self, reference: Element) -> str | None:
        link = self._link(reference)
        if link.found:
            return None if in_directory(link.id) else link.id
        name, key, _ = target_of(link.means)
        # An id of Wardkey's own that is not in the chart is a mistake; a source's may be yet to come.
        if not key or name not in CHART_TYPES or name == "Patient" or re.fullmatch(r"[0-9a-f]{16}-[0-9a-f]{16}", key):
            return None
        return record_id(self._chain.keys, self._source, name, key)

    def authors(self, reference: Element) -> frozenset[str]:
        if handles := self._handle(reference):
            accounts = Account.objects.filter(id__in=[handle.removeprefix("user:") for handle in handles])
            return handles.union(filter(None, accounts.values_list("practitioner", flat=True)))
        link, entry = self._link(reference), self._entry(reference)
        if entry is None:
            return frozenset({link.id}) if link.found else _NOBODY
        accounts = Account.objects.filter(practitioner=entry.id)
        return frozenset({entry.id, *(f"user:{id_}" for id_ in accounts.values_list("id", flat=True))})

    def recipients(self, reference: Element) -> frozenset[str]:
        handles = self._handle(reference) or self._recipients(reference)
        self._named.append(handles)
        return handles

    def bars_a_stranger(self, provision: Provision) -> bool:
        """Whether a deny names someone whom no account stands for yet. They might be using one that is not linked."""
        barred = _NOBODY.union(*(part.recipients for part in provision.walk() if part.effect == "deny"))
        named = [handles for handles in self._named if handles <= barred]
        linked = Account.objects.exclude(groups="", staff_number="") if named else ()
        held = _NOBODY.union(*(account.as_logged.handles for account in linked))
        held |= {f"org:{id_}" for id_ in Organisation.objects.values_list("id", flat=True)}
        known = ("role:", "user:", "ward:")
        return any(held.isdisjoint(handles) and not min(handles).startswith(known) for handles in named)

    def _link(self, reference: Element) -> Link:
        key = key_of(reference) or ""
        return self._links.get(key) or Link("", key, key)

    def _entry(self, reference: Element) -> RecordMetadata | None:
        wanted = (self._source, self._link(reference).means)
        return self._directory.look_up([wanted]).get(wanted)

    def _handle(self, reference: Element) -> frozenset[str]:
        if text(reference, "identifier.system") != RECIPIENT:
            return _NOBODY
        handle = text(reference, "identifier.value")
        what, _, name = handle.partition(":")
        known = _NAME.fullmatch(name) and (
            (what == "user" and Account.objects.filter(id=name).exists())
            or (what == "org" and Organisation.objects.filter(id=name).exists())
            or (what == "role" and name in self._chain.context.policy.roles)
            or (what == "ward" and Ward.objects.filter(id=name).exists())
            or what == "group"
        )
        return frozenset({handle}) if known else _NOBODY

    def _recipients(self, reference: Element) -> frozenset[str]:
        link = self._link(reference)
        if link.found and link.type == "Patient":
            return frozenset({"role:patient"})
        if entry := self._entry(reference):
            return self._standing_for(entry)
        name, key, _ = target_of(link.means)
        if name == "Group" and _NAME.fullmatch(key):
            in_use = any(
                key in groups.split() for groups in Account.objects.values_list("groups", flat=True).distinct()
            )
            return frozenset({f"group:{key}"}) if in_use else _NOBODY
        only_named = not link.means and text(reference, "type") in ("", "Organization")
        if (name == "Organization" or only_named) and (display := text(reference, "display")):
            known = Organisation.objects.filter(id__in=_organisation_ids(display)).values_list("id", flat=True)
            return frozenset(f"org:{id_}" for id_ in known)
        return _NOBODY

    def _standing_for(self, entry: RecordMetadata) -> frozenset[str]:
        if entry.type == "Practitioner":
            return frozenset(handles_of(entry))
        if entry.type == "Organization" and entry.name:
            return frozenset(f"org:{id_}" for id_ in _organisation_ids(entry.name))
        if entry.type not in ("Group", "PractitionerRole"):
            return _NOBODY
        members = [link for link in self._directory.links([entry])[0] if link.found and link.type == "Practitioner"]
        own = [entry.key] if entry.type == "Group" and _NAME.fullmatch(entry.key) else []
        people = self._directory.look_up([(entry.source, f"Practitioner/{member.id}") for member in members])
        return frozenset(f"group:{name}" for name in own).union(*map(handles_of, people.values()))


def _organisation_ids(name: str) -> list[str]:
    """An organisation of that name, of whatever kind it is or turns out to be."""
    ids = [organisation_id(kind, name) for kind in get_args(OrganisationKind) if kind != "hospital"]
    home = Organisation.objects.get(id=HOME).name
    return [*ids, HOME] if organisation_id("hospital", home) == organisation_id("hospital", name) else ids
