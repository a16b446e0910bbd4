"""Decides whose chart each submission goes to. Only a reference decides: a shared name or SSN joins nobody."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from ehr.fhir.elements import elements
from ehr.fhir.references import TooDeep, key_of, references_in, target_of
from ehr.fhir.subjects import listed_references, owner_references
from ehr.fhir.types import CHART_TYPES, SHARED_TYPES
from ehr.gate import ChartChanges
from ehr.gate.lookups import patients_by_reference
from ehr.gate.store.shredding import ERASED, was_erased
from ehr.metadata.ids import new_patient_id
from ehr.metadata.submissions import Fault, Submission

UNKNOWN_PATIENT = "its patient is unknown: no such Patient is in this import or was imported from this source"
NEEDS_SOURCE = (
    "its Patient is not in this import, and another system could have given the same id to someone else;"
    ' include the Patient, or name the source of the ids (earlier imports that named none used "default")'
)

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

Keys = tuple[str, ...]  # of references


class Routes(NamedTuple):
    changes: list[ChartChanges]
    directory: list[Submission]
    faults: list[Fault]
    matched: set[str]  # the stored charts that any submission names


def route(
    submissions: Sequence[Submission], source: str, *, together: bool, vouched_for: Callable[[str], bool]
) -> Routes:
    """Records that came `together` in one bundle may join a chart by their links alone, as a Medication does.

    A stored chart that is not `vouched_for` is reached only by a reference that no other system could share.
    """
    patients = _Patients(submissions, source, vouched_for)
    owners: dict[Submission, str] = {}
    routes, loose = Routes([], [], [], patients.matched), []
    for one in submissions:
        if one.type == "Patient":
            owners[one] = patients.ids[one.key]
        elif one.type not in CHART_TYPES:
            if one.type == "Group" and _lists_patients(one):
                routes.faults.append(Fault(one, "a Group of patients belongs in no one chart"))
            else:
                routes.directory.append(one)
        else:
            match patients.of(one):
                case Fault() as fault:
                    routes.faults.append(fault)
                case str(patient):
                    owners[one] = patient
                case None:
                    loose.append(one)
    if together and loose:
        _adopt(loose, owners)
    for one in loose:
        if one not in owners and one.type in SHARED_TYPES:
            routes.directory.append(one)
        elif one not in owners:
            named = [key for key in _references(one)[1] if target_of(key).type == "Patient"]
            routes.faults.append(Fault(one, patients.why_unknown(named[0]) if named else "it names no patient"))
    charts = defaultdict(list)
    for one, patient in owners.items():
        charts[patient].append(one)
    routes.changes.extend(ChartChanges(patient, some, patient in patients.new) for patient, some in charts.items())
    return routes


class _Patients:
    """The patients in the submissions, and the stored patients whom the submissions refer to."""

    def __init__(self, submissions: Sequence[Submission], source: str, vouched_for: Callable[[str], bool]) -> None:
        self._source, self._vouched_for = source, vouched_for
        self._reasons: dict[str, str] = {}
        self._decided: dict[tuple[Keys, Keys], str] = {}  # most records of a chart name their patient alike
        arriving = [one for one in submissions if one.type == "Patient"]
        self._references = {one: _references(one) for one in submissions if one.type in CHART_TYPES}
        wanted = {key for owners, listed in set(self._references.values()) for key in (*owners, *listed)}
        wanted = {key for key in wanted if target_of(key).type in ("Patient", "")}
        self._stored = patients_by_reference(source, wanted | {f"Patient/{one.key}" for one in arriving})
        self.ids = {key: (self._stored[f"Patient/{key}"] or [new_patient_id()])[0] for key in (o.key for o in arriving)}
        self.new = {id_ for key, id_ in self.ids.items() if not self._stored[f"Patient/{key}"]}
        self.matched = {id_ for found in self._stored.values() for id_ in found}
        self._arriving_charts = set(self.ids.values())
        self._arriving = defaultdict(set)
        for one in arriving:
            for name in one.names:
                self._arriving[name].add(self.ids[one.key])

    def meant_by(self, key: str) -> set[str]:
        arriving = next((self._arriving[name] for name in target_of(key).names if name in self._arriving), set())
        return arriving.union(self._stored.get(key, ()))

    def of(self, submission: Submission) -> str | Fault | None:
        """Returns the id of the submission's patient, a fault, or None if it names no patient."""
        references = self._references[submission]
        found = self._decided.get(references) or self._decide(submission, *references)
        if type(found) is str:
            self._decided[references] = found
        return found

    def _decide(self, submission: Submission, owners: Keys, listed: Keys) -> str | Fault | None:
        for key in owners:
            name = target_of(key).type
            if not key or key.startswith("#"):
                return Fault(submission, "its patient is only described in it, by a name or a contained resource")
            if name not in ("Patient", ""):
                return Fault(submission, "its subject is a group, a thing or another record, and not one patient")
            if not self.meant_by(key):
                return Fault(submission, self.why_unknown(key))
        found = {patient for key in (*owners, *listed) for patient in self.meant_by(key)}
        strangers = any(target_of(key).type == "Patient" and not self.meant_by(key) for key in listed)
        if len(found) + strangers > 1:
            return Fault(submission, "it refers to more than one patient, or to an identifier that several share")
        if not found:
            return None
        [patient] = found
        is_certain = any(_is_unique(key) for key in (*owners, *listed) if self.meant_by(key))
        if is_certain or patient in self._arriving_charts or self._vouched_for(patient):
            return patient
        return Fault(submission, NEEDS_SOURCE)

    def why_unknown(self, key: str) -> str:
        if key not in self._reasons:
            self._reasons[key] = ERASED if was_erased(self._source, _id_in(key)) else UNKNOWN_PATIENT
        return self._reasons[key]


def is_common_id(id_: str) -> bool:
    return not _UUID.fullmatch(id_)


def _id_in(key: str) -> str:
    return target_of(key).id or key.removeprefix("urn:uuid:")


def _is_unique(key: str) -> bool:
    """Whether the key means the same in every system, as a UUID or an identifier with its system does."""
    system, bar, _ = target_of(key).names[0].partition("?")[2].partition("|")
    return bool(system and bar) or not is_common_id(_id_in(key))


def _references(submission: Submission) -> tuple[Keys, Keys]:
    resource, meaning = submission.resource, submission.meaning
    return tuple(map(meaning, owner_references(resource))), tuple(map(meaning, listed_references(resource)))


def _lists_patients(group: Submission) -> bool:
    members = (key_of(entity) or "" for entity in elements(group.resource, "member.entity"))
    return any(target_of(group.meaning(key)).type in ("Patient", "") for key in members)


def _adopt(loose: Iterable[Submission], owners: dict[Submission, str]) -> None:
    """Gives each cluster of linked, patientless submissions to the one patient whose records it is linked with."""
    everyone = [*owners, *loose]
    named = {name: one for one in everyone for name in one.names}
    linked = defaultdict(set)
    for one in everyone:
        try:
            keys = [one.meaning(key) for _, key in references_in(one.resource)]
        except TooDeep:
            continue  # the gate refuses it
        for other in {named[name] for key in keys for name in target_of(key).names if name in named}:
            linked[one].add(other)
            linked[other].add(one)
    unvisited = set(loose)
    adopted: dict[Submission, str] = {}
    while unvisited:
        cluster, patients = [unvisited.pop()], set()
        for member in cluster:
            patients |= {owners[other] for other in linked[member] if other in owners}
            cluster += (reached := linked[member] & unvisited)
            unvisited -= reached
        if len(patients) == 1:
            adopted |= dict.fromkeys(cluster, patients.pop())
    owners.update((one, adopted[one]) for one in loose if one in adopted)
