"""What billing sees of an encounter: only what its claim would show, and only where that claim would be shown.

The encounter and its diagnoses are judged as records of the kind `claim`, with their own labels and selectors.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ehr.fhir.codec import Resource
from ehr.fhir.elements import texts
from ehr.fhir.modifiers import MODIFIER_ELEMENTS, unknown_modifiers
from ehr.filing.facts import Facts
from ehr.filing.ties import party_names
from ehr.gate import vault
from ehr.gate.readers import sight_of
from ehr.gate.sight import Sight
from policies.events import AccountSet, RelationshipSet
from policies.models import Organisation

_SHOWN = {"Encounter": ("class", "type", "period"), "Condition": ("code",)}


class Payer(NamedTuple):
    id: str  # of the organisation
    name: str
    coverage: str | None  # None where the chart states no coverage, and its latest claim names the insurer
    barred: bool  # the patient's consents, or the want of one, would keep the claim from this insurer


def billable(sight: Sight, facts: Facts) -> bool:
    return sight.shows(as_claim(facts)) and sight.permits(replace(as_claim(facts), type="Claim"))


def as_claim(facts: Facts) -> Facts:
    return replace(facts, kind="claim")


def excerpt(sight: Sight, record: vault.Sealed) -> Resource:
    shown = sight.show(as_claim(record.facts), vault.open_body(sight.chain.keys, record))
    names = MODIFIER_ELEMENTS.union(("resourceType", "id", "meta"), _SHOWN[record.facts.type])
    return {name: value for name, value in shown.items() if name in names}


def payers(sight: Sight, chart: Mapping[str, Facts], encounter: Facts) -> list[Payer]:
    """Those who insured the patient when the encounter began."""
    if "coverage" not in sight.verdicts.kinds:
        return []
    found = {holder: (name, coverage) for holder, name, coverage in _insurers(sight, chart, encounter)}
    return [
        Payer(holder.removeprefix("org:"), name, coverage, not _sees(sight, holder, encounter))
        for holder, (name, coverage) in sorted(found.items(), key=lambda item: item[1][0])
    ]


def diagnoses(sight: Sight, chart: Mapping[str, Facts], visit: Facts, to: Sequence[Payer]) -> list[vault.Sealed]:
    """Those that the insurers may see, since a claim would carry the code of a withheld one past the consent."""
    ids = [
        one.id
        for one in chart.values()
        if one.type == "Condition" and visit.id in one.encounters and billable(sight, one)
        if to and all(_sees(sight, f"org:{payer.id}", one) for payer in to)
    ]
    stored = vault.by_id(sight.chain.keys, ids, bodies=True)
    return [record for _, record in sorted(stored.items()) if _stands(sight, record)]


def _stands(sight: Sight, record: vault.Sealed) -> bool:
    shown = sight.show(as_claim(record.facts), vault.open_body(sight.chain.keys, record))
    struck = {"refuted", "entered-in-error"}.intersection(texts(shown, "verificationStatus.coding.code"))
    # A claim would carry the code without the modifier, which may say that the patient does not have it.
    return "code" in shown and not struck and not unknown_modifiers(shown)


def _insurers(sight: Sight, chart: Mapping[str, Facts], encounter: Facts) -> Iterator[tuple[str, str, str | None]]:
    situation, links = sight.chain.situation, {id_: record.links for id_, record in chart.items()}
    stated = [one for one in chart.values() if one.type == "Coverage" and not one.derived]
    if not stated:
        members = [one.holder.removeprefix("org:") for one in situation.relationships if one.tie == "member"]
        yield from ((f"org:{one.id}", one.name, None) for one in Organisation.objects.filter(id__in=members))
    began = (encounter.dates[0] if encounter.dates else None) or situation.time
    for coverage in stated:
        start, end = coverage.dates or (None, None)
        in_force = not coverage.void and (start is None or start <= began) and (end is None or began < end)
        if in_force and len(coverage.addressees) == 1 and sight.shows(coverage):
            yield coverage.addressees[0], next(party_names(coverage, chart, links)), coverage.id


def _sees(sight: Sight, insurer: str, facts: Facts) -> bool:
    roles = [name for name, role in sight.chain.situation.policy.roles.items() if role.organisation == "insurer"]
    staff = (AccountSet("", role, insurer.removeprefix("org:")) for role in roles)
    sent = replace(facts, addressees=(insurer,))
    return any(billable(sight_of(sight.chain, one, RelationshipSet("payer", insurer)), sent) for one in staff)
