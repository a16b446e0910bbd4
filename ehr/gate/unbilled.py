"""What billing sees of an encounter: only what its claim would show, and only where that claim would be shown.

The encounter and its diagnoses are judged as records of the kind `claim`, with their own labels and selectors.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ehr.fhir.codec import Resource
from ehr.fhir.elements import texts
from ehr.fhir.modifiers import MODIFIER_ELEMENTS, unknown_modifiers
from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.readers import access_of
from ehr.metadata.records import RecordMetadata
from ehr.metadata.ties import party_names
from policies.engine.events import AccountSet, RelationshipSet
from policies.models import Organisation

_SHOWN = {"Encounter": ("class", "type", "period"), "Condition": ("code",)}


class Payer(NamedTuple):
    id: str  # of the organisation
    name: str
    coverage: str | None  # None where the chart states no coverage, and its latest claim names the insurer
    barred: bool  # the patient's consents, or the want of one, would keep the claim from this insurer


def billable(access: ChartAccess, metadata: RecordMetadata) -> bool:
    return access.shows(as_claim(metadata)) and access.permits(replace(as_claim(metadata), type="Claim"))


def as_claim(metadata: RecordMetadata) -> RecordMetadata:
    return replace(metadata, kind="claim")


def excerpt(access: ChartAccess, record: vault.Sealed) -> Resource:
    shown = access.show(as_claim(record.metadata), vault.open_body(access.chain.keys, record))
    names = MODIFIER_ELEMENTS.union(("resourceType", "id", "meta"), _SHOWN[record.metadata.type])
    return {name: value for name, value in shown.items() if name in names}


def payers(access: ChartAccess, chart: Mapping[str, RecordMetadata], encounter: RecordMetadata) -> list[Payer]:
    """Those who insured the patient when the encounter began."""
    if "coverage" not in access.verdicts.kinds:
        return []
    found = {holder: (name, coverage) for holder, name, coverage in _insurers(access, chart, encounter)}
    return [
        Payer(holder.removeprefix("org:"), name, coverage, not _sees(access, holder, encounter))
        for holder, (name, coverage) in sorted(found.items(), key=lambda item: item[1][0])
    ]


def diagnoses(
    access: ChartAccess, chart: Mapping[str, RecordMetadata], visit: RecordMetadata, to: Sequence[Payer]
) -> list[vault.Sealed]:
    """Those that the insurers may see, since a claim would carry the code of a withheld one past the consent."""
    ids = [
        one.id
        for one in chart.values()
        if one.type == "Condition" and visit.id in one.encounters and billable(access, one)
        if to and all(_sees(access, f"org:{payer.id}", one) for payer in to)
    ]
    stored = vault.by_id(access.chain.keys, ids, bodies=True)
    return [record for _, record in sorted(stored.items()) if _stands(access, record)]


def _stands(access: ChartAccess, record: vault.Sealed) -> bool:
    shown = access.show(as_claim(record.metadata), vault.open_body(access.chain.keys, record))
    struck = {"refuted", "entered-in-error"}.intersection(texts(shown, "verificationStatus.coding.code"))
    # A claim would carry the code without the modifier, which may say that the patient does not have it.
    return "code" in shown and not struck and not unknown_modifiers(shown)


def _insurers(
    access: ChartAccess, chart: Mapping[str, RecordMetadata], encounter: RecordMetadata
) -> Iterator[tuple[str, str, str | None]]:
    context, links = access.chain.context, {id_: record.links for id_, record in chart.items()}
    stated = [one for one in chart.values() if one.type == "Coverage" and not one.derived]
    if not stated:
        members = [one.holder.removeprefix("org:") for one in context.relationships if one.tie == "member"]
        yield from ((f"org:{one.id}", one.name, None) for one in Organisation.objects.filter(id__in=members))
    began = (encounter.dates[0] if encounter.dates else None) or context.time
    for coverage in stated:
        start, end = coverage.dates or (None, None)
        in_force = not coverage.void and (start is None or start <= began) and (end is None or began < end)
        if in_force and len(coverage.addressees) == 1 and access.shows(coverage):
            yield coverage.addressees[0], next(party_names(coverage, chart, links)), coverage.id


def _sees(access: ChartAccess, insurer: str, metadata: RecordMetadata) -> bool:
    roles = [name for name, role in access.chain.context.policy.roles.items() if role.organisation == "insurer"]
    staff = (AccountSet("", role, insurer.removeprefix("org:")) for role in roles)
    sent = replace(metadata, addressees=(insurer,))
    return any(billable(access_of(access.chain, one, RelationshipSet("payer", insurer)), sent) for one in staff)
