"""Consents as a page shows them. A record that one names is called by its title only for a reader who may see it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.utils.timezone import get_default_timezone

from ehr import gate
from ehr.consent.recording import version_of
from ehr.consent.wording import describe
from ehr.fhir import dates
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text, texts
from ehr.fhir.references import references_in
from ehr.provisions import codes
from ehr.provisions.proxy_cards import proxy_of
from policies import clock
from policies.models import Account, Organisation, Ward
from wardkey.portal.consent import words
from wardkey.portal.consent.choosing.records import named
from wardkey.portal.consent.opening import Privacy
from wardkey.portal.present.dates import when


@dataclass(frozen=True, slots=True)
class Described:
    id: str
    version: int
    topic: str
    state: str
    current: bool  # in force, or due to be
    sentences: list[str]
    signed: str
    scan_url: str
    change_url: str
    proxy_gone: bool = False  # the proxy's card is in force, but their access was ended, as from a linked chart

    @property
    def summary(self) -> str:
        """Its main sentence. The wording of a withdrawn consent opens with a sentence on its status."""
        return self.sentences[0 if self.current or self.state == "Ended" else 1]


class Describer:
    def __init__(self, privacy: Privacy, consents: Iterable[Resource]) -> None:
        """Reads, through the gate, the records and practitioners that these consents name."""
        self._privacy = privacy
        cited = {reference for one in consents for _, reference in references_in(one)}
        found = named(privacy, cited)
        self._names = {
            one.value: one.label if one.value.startswith("Practitioner/") else f"“{one.label}”" for one in found
        }

    def sentences(self, consent: Resource) -> list[str]:
        return describe(consent, self._name)

    def described(self, consent: Resource) -> Described:
        url, state, version = self._privacy.url, _state(consent), version_of(consent)
        change = url("consent-change", consent=consent["id"])
        topic = "Sharing" if text(consent, "provision.type") == "permit" else "Hiding"
        if proxy := proxy_of(consent):
            topic, change = "Proxy", url("proxies")
        elif "research" in texts(consent, "scope.coding.code"):
            topic, change = "Research", url("consent-research")
        elif codes.SELF_PAY in texts(consent, "policyRule.coding.code"):
            topic, change = "Self-paid care", ""
        scan = url("attachment", name="Consent", record=consent["id"], number=0) + f"?version={version}"
        return Described(
            id=consent["id"],
            version=version,
            topic=topic,
            state=state,
            current=state in ("In force", "Not yet started"),
            sentences=self.sentences(consent),
            signed=when(consent, "dateTime").day,
            scan_url=scan if text(consent, "sourceAttachment.data") else "",
            change_url=change,
            proxy_gone=state == "In force" and bool(proxy) and f"user:{proxy}" not in self._proxies,
        )

    @cached_property
    def _proxies(self) -> set[str]:
        context = gate.permissions(self._privacy.actor, self._privacy.patient).context
        return {one.holder for one in context.relationships if one.tie == "proxy" and one.holds_at(context.time)}

    def _name(self, reference: dict[str, Any]) -> str:
        if text(reference, "identifier.system") != codes.RECIPIENT or text(reference, "display"):
            return self._names.get(text(reference, "reference"), "")
        match text(reference, "identifier.value").partition(":"):
            case "user", _, id_:
                return next((one.display_name for one in Account.objects.filter(id=id_)), "")
            case "org", _, id_:
                return next((one.name for one in Organisation.objects.filter(id=id_)), "")
            case "ward", _, id_:
                return next((one.name for one in Ward.objects.filter(id=id_)), "")
            case "role", _, name:
                return f"all {words.everyone_in(name)}"
            case _, _, name:
                return f"the team {name}"
        return ""


def _state(consent: Resource) -> str:
    if consent.get("status") != "active":
        return "Withdrawn" if consent.get("status") == "inactive" else "Not in force"
    start, end = dates.period(next(iter(elements(consent, "provision.period")), {}), get_default_timezone())
    now = clock.now()
    return "Ended" if end is not None and end <= now else "Not yet started" if start and now < start else "In force"
