"""What billing sees of an encounter: only what its claim would show, and only where that claim would be shown.

The encounter and its diagnoses are judged as records of the kind `claim`, with their own labels and selectors.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ehr.fhir.codec import Resource
from ehr.fhir.modifiers import MODIFIER_ELEMENTS, unknown_modifiers
from ehr.fhir.status import struck_as
from ehr.gate.access import ChartAccess
from ehr.gate.reader import ChartReader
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


def excerpts(chart: ChartReader, ids: Sequence[str]) -> list[Resource]:
    return [_excerpt(record.resource) for record in chart.open(ids, judged_as="claim")]


def _excerpt(shown: Resource) -> Resource:
    names = MODIFIER_ELEMENTS.union(("resourceType", "id", "meta"), _SHOWN[shown["resourceType"]])
    return {name: value for name, value in shown.items() if name in names}


def payers(access: ChartAccess, chart: Mapping[str, RecordMetadata], encounter: RecordMetadata) -> list[Payer]:
    """Returns the insurers that covered the patient when the encounter began."""
    if "coverage" not in access.verdicts.kinds:
        return []
    found = {holder: (name, coverage) for holder, name, coverage in _insurers(access, chart, encounter)}
    return [
        Payer(holder.removeprefix("org:"), name, coverage, not _sees(access, holder, encounter))
        for holder, (name, coverage) in sorted(found.items(), key=lambda item: item[1][0])
    ]


def diagnoses(
    chart: ChartReader, records: Mapping[str, RecordMetadata], visit: RecordMetadata, to: Sequence[Payer]
) -> list[Resource]:
    """Returns the diagnoses that the insurers may see. A claim with any other would bypass the patient's consent."""
    ids = [
        one.id
        for one in records.values()
        if one.type == "Condition" and visit.id in one.encounters and billable(chart.access, one)
        if to and all(_sees(chart.access, f"org:{payer.id}", one) for payer in to)
    ]
    shown = (record.resource for record in chart.open(sorted(ids), judged_as="claim"))
    return [_excerpt(one) for one in shown if _stands(one)]


def _stands(shown: Resource) -> bool:
    # A claim would carry the code without the modifier, which may say that the patient does not have it.
    return "code" in shown and not struck_as(shown) and not unknown_modifiers(shown)


def _insurers(
    access: ChartAccess, chart: Mapping[str, RecordMetadata], encounter: RecordMetadata
) -> Iterator[tuple[str, str, str | None]]:
    context, links = access.permissions.context, {id_: record.links for id_, record in chart.items()}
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
    roles = [name for name, role in access.permissions.context.policy.roles.items() if role.organisation == "insurer"]
    staff = (AccountSet("", role, insurer.removeprefix("org:")) for role in roles)
    sent = replace(metadata, addressees=(insurer,))
    context = access.permissions.context
    tied = context._replace(relationships=[*context.relationships, RelationshipSet("payer", insurer)])
    return any(billable(access.of(access.permissions.supposing(tied._replace(actor=one))), sent) for one in staff)
