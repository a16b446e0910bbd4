"""Reception's admissions, transfers and discharges. They write a stay's Encounter, which reception can't read."""

from abc import abstractmethod
from dataclasses import dataclass
from datetime import datetime

from ehr.fhir import stays
from ehr.fhir.codec import Resource, encode
from ehr.fhir.digests import digest_of
from ehr.fhir.elements import Element, elements
from ehr.fhir.systems import HL7
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
from ehr.gate.reading import Asked
from ehr.metadata.submissions import Submission
from policies.engine.events import WARD, AssignmentSet
from policies.ledger import Permissions, permissions
from policies.models import Ward


class StayChanged(Exception):
    """The patient is no longer where the one who asked believed. Nothing was stored."""


def present_stays(chart: Permissions) -> list[AssignmentSet]:
    """On wards, whether or not those have been added yet. An outpatient's visit, which runs out, is no stay."""
    found = (one for one in chart.context.assignments if one.holder.startswith(WARD) and one.end is None)
    return sorted(found, key=lambda one: (one.since, one.holder))


@dataclass
class _ByReception(Change):
    patient: str

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "admit", ["identity"], {"movement": type(self).__name__.lower()})

    def _present(self, edit: Edit) -> list[AssignmentSet]:
        # Read after the edit's revision, so that of two who act at once, one is redone and meets the other's change.
        return present_stays(permissions(edit.chain.actor, self.patient))


@dataclass
class Admission(_ByReception):
    """`encounter` is new, and gains its class, its start and its ward."""

    encounter: Submission
    ward: Ward

    def apply(self, edit: Edit) -> None:
        if self._present(edit):
            raise StayChanged
        self.encounter.resource.update(
            {
                "status": "in-progress",
                "class": {"system": f"{HL7}v3-ActCode", "code": "IMP", "display": "inpatient encounter"},
                "period": {"start": _now(edit)},
                "location": [_location(self.ward, _now(edit))],
            }
        )
        edit.take([self.encounter])


@dataclass
class _Movement(_ByReception):
    """A new version of the Encounter of a present stay, wherever that came from."""

    record: str

    @abstractmethod
    def move(self, encounter: Resource, now: str) -> None: ...

    def apply(self, edit: Edit) -> None:
        edit.fetch([self.record])
        if self.record not in edit.before or not any(one.record == self.record for one in self._present(edit)):
            raise StayChanged
        earlier = edit.before[self.record]
        encounter, now = edit.content(earlier), _now(edit)
        for entry in stays.present_locations(encounter, edit.chain.context.time, edit.extractor.zone):
            entry.update(status="completed", period=_until(entry, now))
        self.move(encounter, now)
        meanings = {link.key: link.means for link in earlier.links}
        submission = Submission(encounter, "", neighbours=meanings, record=self.record, labels=earlier.corrected)
        edit.add_version(self.record, submission, encode(encounter), digest_of(encounter))
        edit.written[self.record], edit.contents[self.record] = submission, encounter


@dataclass
class Transfer(_Movement):
    ward: Ward

    def move(self, encounter: Resource, now: str) -> None:
        encounter["location"] = [*elements(encounter, "location"), _location(self.ward, now)]


@dataclass
class Discharge(_Movement):
    def move(self, encounter: Resource, now: str) -> None:
        encounter.update(status="finished", period=_until(encounter, now))


@dataclass
class Cancellation(_Movement):
    """Of an admission that was a mistake. It ends access with no handover."""

    def move(self, encounter: Resource, now: str) -> None:
        encounter["status"] = "entered-in-error"


def _now(edit: Edit) -> str:
    return datetime.fromtimestamp(edit.chain.context.time // 1000, edit.extractor.zone).isoformat()


def _until(element: Element, now: str) -> Element:
    return next(iter(elements(element, "period")), {}) | {"end": now}


def _location(ward: Ward, now: str) -> Element:
    return {
        "location": {"type": "Location", "identifier": {"value": ward.code}, "display": ward.name},
        "status": "active",
        "physicalType": {"coding": [{"system": f"{HL7}location-physical-type", "code": "wa"}]},
        "period": {"start": now},
    }
