"""`Patient/$summary`: an International Patient Summary, made of what the reader may see."""

import re
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from uuid import uuid4

from django.template.loader import render_to_string
from django.utils.timezone import get_default_timezone, localdate

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.fhir.elements import Element, elements, text
from ehr.fhir.search import BadQuery, parse
from ehr.fhir.systems import CONFIDENTIALITY
from ehr.fhir.types import DIRECTORY_TYPES
from ehr.gate.queries.browsing import LazyChart
from policies import clock
from wardkey.api.caller import Caller
from wardkey.api.operations.sections import DEVICES, TYPES, Section, says_none, sections_of
from wardkey.api.outcomes import NOT_FOUND, Issue, Problem
from wardkey.api.search.paging import Paging
from wardkey.api.search.searching import narrowed
from wardkey.portal.present.chart import Chart, key
from wardkey.web.disclosing import disclosure

_LOINC, _IPS = "http://loinc.org", "http://hl7.org/fhir/uv/ips/StructureDefinition"
DOCUMENT_TYPE = {"coding": [{"system": _LOINC, "code": "60591-5", "display": "Patient summary Document"}]}
_PROFILES = frozenset({f"{_IPS}/Bundle-uv-ips", f"{_IPS}/Composition-uv-ips"})

_EMPTY_REASON = "http://terminology.hl7.org/CodeSystem/list-empty-reason"
_NOT_KNOWN = {
    "extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": "unknown"}]
}
_LEVELS = "ULMNRV"  # of confidentiality, from the lowest
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def document(paging: Paging, patient: str | None) -> Resource:
    """Returns the summary's Bundle. One event in the patient's log covers all of it."""
    caller, given = paging.caller, paging.options("profile", *["identifier"] * (patient is None))
    caller.require("Patient", "r")
    check_profiles(given["profile"])
    patient = _identified(caller, given["identifier"]) if patient is None else caller.incoming(patient)

    def present(lazy: LazyChart) -> tuple[list[Section], set[str]]:
        chart = Chart((), readable=lazy.readable, today=localdate(), lazy=lazy)
        if not chart.fetch([("Patient", patient)]):
            return [], set()
        sections = sections_of(chart, lazy.is_known_whole)
        listed = {key(one) for section in sections for one in section.records}
        return sections, {key(one) for one in list(chart.resources) if key(one) not in listed and says_none(chart, one)}

    citing = [name for name in DIRECTORY_TYPES if caller.actor.may(name, "r")]
    release, (sections, untrue) = gate.read(caller.actor, gate.Browse(patient, TYPES, present, citing))
    if not sections:
        raise Problem(404, NOT_FOUND)
    records = [one.resource for one in (*release.records, *release.cited) if f"{one.type}/{one.id}" not in untrue]
    return _Document(caller, patient, release).bundle(sections, records)


def check_profiles(asked: Sequence[str]) -> None:
    if not _PROFILES.issuperset(asked):
        raise BadQuery("parameter 'profile': only the International Patient Summary's is supported")


def as_disclosed(caller: Caller, patient: str, resource: Resource) -> Resource:
    """Returns the resource with the caller's ids, and the disclosure reference of this request's read."""
    return caller.marker.mark(resource, disclosure(caller.actor.id, patient))


def _identified(caller: Caller, identifiers: Sequence[str]) -> str:
    if len(identifiers) != 1:
        raise BadQuery("name the patient in the URL, or by one `identifier`")
    caller.require("Patient", "s")
    query = parse("Patient", [("identifier", identifiers[0])], get_default_timezone(), caller.incoming)
    with suppress(gate.Refused):
        found = gate.read(caller.actor, gate.Patients(narrowed(query), where=query, count=1))
        if found.total > 1:
            raise Problem(412, Issue("multiple-matches", "More than one patient has that identifier."))
        for record in found.records:
            return record.id
    raise Problem(404, NOT_FOUND)


class _Document:
    """Builds the Bundle. A resource that is made for it has a urn:uuid, and cites stored records by full URLs."""

    def __init__(self, caller: Caller, patient: str, release: gate.Release) -> None:
        self._caller, self._patient, self._release, self._now = caller, patient, release, instant(clock.now())
        self._subject = {"reference": self._url({"resourceType": "Patient", "id": patient})}
        self._made: list[Resource] = []

    def bundle(self, sections: Sequence[Section], records: Sequence[Resource]) -> Resource:
        labels = {"security": _labels_of(records)}
        software = {"name": "Wardkey", "type": "manufacturer-name"}
        author = self._make("Device", deviceName=[software], version=[{"value": version("wardkey")}])
        self._make(
            "Composition",
            meta=labels,
            text=_narrative("api/summary/cover.html", {"restricted": self._release.restricted}),
            status="final",
            type=DOCUMENT_TYPE,
            subject=self._subject,
            date=self._now,
            author=[author],
            title="International Patient Summary",
            section=list(map(self._section, sections)),
        )
        made = [(f"urn:uuid:{one['id']}", one) for one in reversed(self._made)]  # the Composition first
        stored = [(self._url(one), one) for one in sorted(records, key=lambda one: one["id"] != self._patient)]
        entries = made[:1] + stored + made[1:]
        return {
            "resourceType": "Bundle",
            "meta": labels,
            "identifier": {"system": "urn:ietf:rfc:3986", "value": uuid4().urn},
            "type": "document",
            "timestamp": self._now,
            "entry": [
                {"fullUrl": url, "resource": as_disclosed(self._caller, self._patient, one)} for url, one in entries
            ],
        }

    def _section(self, section: Section) -> Element:
        heading = section.heading
        described = {
            "title": heading.title,
            "code": {"coding": [{"system": _LOINC, "code": heading.loinc}]},
            "text": _narrative(
                "api/summary/section.html", {"section": section, "has_status": section.table.has_status}
            ),
        }
        entries = [{"reference": self._url(one)} for one in section.records]
        if heading is DEVICES:  # the guide lists a device by a statement of its use
            use = {"status": "active", "subject": self._subject, "_timingDateTime": _NOT_KNOWN}
            entries = [self._make("DeviceUseStatement", **use, device=one) for one in entries]
        if entries:
            return described | {"entry": entries}
        # Never "nilknown": that no record is there does not say that anyone asked.
        is_withheld = self._release.restricted or self._release.readable.isdisjoint(heading.types)
        reason = {"system": _EMPTY_REASON, "code": "withheld" if is_withheld else "unavailable"}
        return described | {"emptyReason": {"coding": [reason]}}

    def _make(self, name: str, **members: object) -> Element:
        self._made.append({"resourceType": name, "id": str(id_ := uuid4()), **members})
        return {"reference": id_.urn}

    def _url(self, resource: Resource) -> str:
        return f"{self._caller.base}/{resource['resourceType']}/{self._caller.marker.id_of(resource['id'])}"


def _narrative(template: str, context: dict[str, object]) -> Element:
    xhtml = re.sub(r">\s*\n\s*", ">", render_to_string(template, context).strip())
    return {"status": "generated", "div": _NOT_IN_XML.sub("", xhtml)}


def _labels_of(records: Sequence[Resource]) -> list[Element]:
    """Returns all the records' labels and their highest confidentiality, since the narratives repeat the records."""
    labels = {
        (text(one, "system"), text(one, "code")): one for record in records for one in elements(record, "meta.security")
    }
    level = max((code for system, code in labels if system == CONFIDENTIALITY), key=_LEVELS.find, default="N")
    others = [labels[one] for one in sorted(labels) if one[0] != CONFIDENTIALITY]
    return [{"system": CONFIDENTIALITY, "code": level}, *others]
