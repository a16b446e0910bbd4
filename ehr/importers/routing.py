"""Decides whose chart each record goes to. Only a reference decides: a shared name or SSN joins nobody."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from audit.tlog.entry import ORGANISATION
from ehr.fhir.elements import elements, text
from ehr.fhir.references import TooDeep, id_in, key_of, references_in, target_of
from ehr.fhir.subjects import listed_references, owner_references, replacements
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, SHARED_TYPES
from ehr.gate import source_lookups
from ehr.gate.store.shredding import ERASED, was_erased
from ehr.importers.operations import Merge, Put, Rejection
from ehr.importers.shared_ids import SharedIds
from ehr.metadata.ids import new_patient_id

UNKNOWN_PATIENT = "its patient is unknown: no such Patient is in this import or was imported from this source"
NEEDS_SOURCE = (
    "its Patient is not in this import, and another system could have given the same id to someone else;"
    ' include the Patient, or name the source of the ids (earlier imports that named none used "default")'
)
NO_PATIENT = "it names no patient"
UNCITED_FILE = f"{NO_PATIENT}, and no stored record cites it; send it with or after its document"
MAY_COME_LATER = (UNKNOWN_PATIENT, NEEDS_SOURCE, NO_PATIENT, UNCITED_FILE)
_SEVERAL_PATIENTS = "it refers to more than one patient, or to an identifier that several share"
_SEVERAL_MATCHES = "its condition matches more than one stored record"
_SEVERAL_HOLDERS = "several patients' records have this id; put the deletion in a bundle with its Patient"
_UNPLACED_DELETION = "its condition is searched in one chart; delete by id, or put it in a bundle with its Patient"
_MOST_CLUES = 20  # references by which a record that names no patient is placed

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

Keys = tuple[str, ...]  # of references


@dataclass
class Routes:
    patients: "Patients"
    shared: SharedIds
    owners: dict[Put, str] = field(default_factory=dict)  # a chart, or the organisation for the directory
    homes: dict[Put, str] = field(default_factory=dict)  # the retired chart that a record names
    keys: dict[Put, str] = field(default_factory=dict)  # of the stored record that a condition has matched
    renamed: dict[str, str] = field(default_factory=dict)  # what a reference means, where it is not what it says
    faults: list[Rejection] = field(default_factory=list)
    passed_over: list[Put] = field(default_factory=list)  # deletions of what no chart holds, and the like


def route(puts: Sequence[Put], patients: "Patients", shared: SharedIds, *, together: bool) -> Routes:
    """Records that came `together` in one bundle may join a chart by their links alone, as a Medication does."""
    routes, loose = Routes(patients, shared, faults=list(patients.faults)), []
    owners = routes.owners
    for one in puts:
        if one.is_bare_deletion:
            continue
        if one.type == "Patient":
            owners[one] = patients.ids[one.key]
        elif one.type not in CHART_TYPES:
            if one.type == "Group" and _lists_patients(one):
                routes.faults.append(Rejection(one, "a Group of patients belongs in no one chart"))
            else:
                owners[one] = ORGANISATION
        else:
            match patients.of(one):
                case Rejection() as fault:
                    routes.faults.append(fault)
                case str(patient):
                    # A consent stays with the chart that it was given for, from which the survivor borrows it.
                    owners[one] = patient if one.type == "Consent" else patients.known.survivor_of(patient)
                    if owners[one] != patient:
                        routes.homes[one] = patient
                case None:
                    loose.append(one)
    if together and loose:
        _adopt(loose, owners)
    _place_by_stored_records([one for one in loose if one not in owners], routes)
    _place_deletions([one for one in puts if one.is_bare_deletion], routes)
    _match_conditions(routes)
    routes.renamed |= patients.renamed()
    return routes


class Patients:
    """The patients in a delivery, and the stored patients whom it refers to.

    Unless the source is `named`, a stored chart that it has not `opened` itself is reached only by a reference that no
    other system could share.
    """

    def __init__(
        self, source: str, puts: Sequence[Put], merges: Sequence[Merge], opened: Collection[str], *, named: bool
    ) -> None:
        self.source, self.source_is_named, self._opened = source, named, opened
        self._reasons: dict[str, str] = {}
        self._decided: dict[tuple[Keys, Keys], str] = {}  # most records of a chart name their patient alike
        arriving = [one for one in puts if one.type == "Patient" and not one.is_bare_deletion]
        self._references = {one: _references(one) for one in puts if one.type in CHART_TYPES}
        wanted = {key for owners, listed in set(self._references.values()) for key in (*owners, *listed)}
        wanted.update(one.meaning(key) for one in arriving for key, _ in replacements(one.resource))
        wanted = {key for key in wanted if target_of(key).type in ("Patient", "")}
        keys = {one.key for one in puts if one.type == "Patient"}.union(one.survivor for one in merges)
        keys.update(one.old for one in merges if not one.old_source)
        wanted.update(
            (f"Patient/{key}" for key in keys),
            (one.condition for one in puts if one.condition and one.type == "Patient"),
        )
        self.known = source_lookups.patients(source, wanted, keys)
        self.matched = {id_ for found in self.known.charts.values() for id_ in found}
        self.renumberings = [
            (chart, one) for one in merges if not one.old_source and (chart := self._renumbered_by(one))
        ]
        self.faults: list[Rejection] = []
        self.new: set[str] = set()
        self.ids = {one.key: self._chart_for(one) for one in {one.key: one for one in arriving}.values()}
        self._arriving_charts = set(self.ids.values())
        self._arriving = defaultdict(set)
        for one in arriving:
            for name in one.names:
                self._arriving[name].add(self.ids[one.key])

    def stored(self, key: str) -> str | None:
        """The chart that had the Patient with this id before the delivery."""
        return next(iter(self.known.charts[f"Patient/{key}"]), None)

    def stored_by(self, source: str, key: str) -> str | None:
        """Like `stored`, for a Patient of another source."""
        theirs = source_lookups.patients(source, [reference := f"Patient/{key}"], ())
        self.known.survivors.update(theirs.survivors)
        return next(iter(theirs.charts[reference]), None)

    def is_alias(self, key: str) -> bool:
        return f"Patient/{key}" in self.known.aliases

    def meant_by(self, key: str) -> set[str]:
        arriving = next((self._arriving[name] for name in target_of(key).names if name in self._arriving), set())
        return arriving.union(self.known.charts.get(key, ()))

    def of(self, put: Put) -> str | Rejection | None:
        """Returns the id of the chart that the record names, a fault, or None if it names no patient."""
        references = self._references[put]
        found = self._decided.get(references) or self._decide(put, *references)
        if type(found) is str:
            self._decided[references] = found
        return found

    def trusts(self, chart: str, references: Iterable[str]) -> bool:
        is_here = chart in self._arriving_charts or chart in self._opened
        return self.source_is_named or is_here or any(map(is_unique, references))

    def renamed(self) -> dict[str, str]:
        """The references to a patient that would find no Patient in the chart that their records go to."""
        found = ((key, self.meant_by(key)) for key in self.known.charts)
        survivors = ((key, charts, set(map(self.known.survivor_of, charts))) for key, charts in found)
        return {
            key: f"Patient/{min(into)}"
            for key, charts, into in survivors
            if len(into) == 1 and (key in self.known.aliases or charts != into)
        }

    def why_unknown(self, key: str) -> str:
        if key not in self._reasons:
            self._reasons[key] = ERASED if was_erased(self.source, id_in(key)) else UNKNOWN_PATIENT
        return self._reasons[key]

    def _renumbered_by(self, merge: Merge) -> str | None:
        """The chart that takes the survivor's id, if there is no other chart to merge it with."""
        chart, other = self.stored(merge.old), self.stored(merge.survivor)
        if chart is None or other not in (None, chart) or merge.old == merge.survivor:
            return None
        if other and merge.old in self.known.former:  # it has been said before
            return None
        if other is None:
            self._alias(merge.survivor, chart)
        self.known.former.discard(merge.survivor)
        return chart

    def _alias(self, key: str, chart: str) -> None:
        self.known.charts[f"Patient/{key}"] = [chart]
        self.known.aliases.add(f"Patient/{key}")

    def _chart_for(self, patient: Put) -> str:
        matches = self.known.charts[patient.condition] if patient.condition else []
        matches = [one for one in matches if self.known.survivor_of(one) == one] or matches
        if len(matches) > 1 and self.stored(patient.key) not in matches:
            self.faults.append(Rejection(patient, _SEVERAL_MATCHES))
        elif matches and self.stored(patient.key) is None:
            self._alias(patient.key, matches[0])
        if (chart := self.stored(patient.key)) is None:
            self.new.add(chart := new_patient_id())
        return chart

    def _decide(self, put: Put, owners: Keys, listed: Keys) -> str | Rejection | None:
        for key in owners:
            name = target_of(key).type
            if not key or key.startswith("#"):
                return Rejection(put, "its patient is only described in it, by a name or a contained resource")
            if name not in ("Patient", ""):
                return Rejection(put, "its subject is a group, a thing or another record, and not one patient")
            if not self.meant_by(key):
                return Rejection(put, self.why_unknown(key))
        found = {patient for key in (*owners, *listed) for patient in self.meant_by(key)}
        people = set(map(self.known.survivor_of, found))
        strangers = any(target_of(key).type == "Patient" and not self.meant_by(key) for key in listed)
        if len(people) + strangers > 1:
            return Rejection(put, _SEVERAL_PATIENTS)
        if not found:
            return None
        [patient] = found if len(found) == 1 else people
        if self.trusts(patient, (key for key in (*owners, *listed) if self.meant_by(key))):
            return patient
        return Rejection(put, NEEDS_SOURCE)


def is_common_id(id_: str) -> bool:
    return not _UUID.fullmatch(id_)


def is_unique(reference: str) -> bool:
    """Whether it means the same in every system, as a UUID or an identifier with its system does."""
    system, bar, _ = target_of(reference).names[0].partition("?")[2].partition("|")
    return bool(system and bar) or not is_common_id(id_in(reference))


def _references(put: Put) -> tuple[Keys, Keys]:
    resource, meaning = put.resource, put.meaning
    return tuple(map(meaning, owner_references(resource))), tuple(map(meaning, listed_references(resource)))


def _lists_patients(group: Put) -> bool:
    members = (key_of(entity) or "" for entity in elements(group.resource, "member.entity"))
    return any(target_of(group.meaning(key)).type in ("Patient", "") for key in members)


def _cited(put: Put) -> list[str]:
    try:
        return [put.meaning(key) for _, key in references_in(put.resource)]
    except TooDeep:
        return []  # the gate refuses it


def _adopt(loose: Iterable[Put], owners: dict[Put, str]) -> None:
    """Gives each cluster of linked, patientless records to the one patient whose records it is linked with."""
    everyone = [*(one for one, owner in owners.items() if owner != ORGANISATION), *loose]
    named = {name: one for one in everyone for name in one.names}
    linked = defaultdict(set)
    for one in everyone:
        for other in {named[name] for key in _cited(one) for name in target_of(key).names if name in named}:
            linked[one].add(other)
            linked[other].add(one)
    unvisited = set(loose)
    adopted: dict[Put, str] = {}
    while unvisited:
        cluster, patients = [unvisited.pop()], set()
        for member in cluster:
            patients |= {owners[other] for other in linked[member] if other in owners}
            cluster += (reached := linked[member] & unvisited)
            unvisited -= reached
        if len(patients) == 1:
            adopted |= dict.fromkeys(cluster, patients.pop())
    owners.update((one, adopted[one]) for one in loose if one in adopted)


def _place_by_stored_records(loose: Collection[Put], routes: Routes) -> None:
    """A record that names no patient takes the one of the stored records that it cites, or of those that cite it."""
    patients = routes.patients
    routes.owners.update((one, ORGANISATION) for one in loose if one.type in SHARED_TYPES)
    clues = {one: list(islice(_clues(one), _MOST_CLUES)) for one in loose if one.type not in SHARED_TYPES}
    names = {name for one, some in clues.items() for key in (*some, _own(one)) for name in _names(key)}
    held = source_lookups.holders(patients.source, names)
    awaited = source_lookups.charts_awaiting(patients.source, [one.key for one in clues if one.type == "Binary"])

    def charts_of(references: Iterable[str]) -> set[str]:
        """Those that hold all of them that are stored, since a common id can be in several."""
        each = [{chart for name in _names(key) for chart in held.get(name, ())} for key in references]
        return set.intersection(*found) or set().union(*found) if (found := list(filter(None, each))) else set()

    for one, cited in clues.items():
        citing = awaited.get(one.key, ()) if one.type == "Binary" else ()
        charts = charts_of(cited) or set(citing) or charts_of([_own(one)])
        if named := [key for key in _references(one)[1] if target_of(key).type == "Patient"]:
            routes.faults.append(Rejection(one, patients.why_unknown(named[0])))
        elif len(charts) > 1:
            routes.faults.append(Rejection(one, _SEVERAL_PATIENTS))
        elif charts and not patients.trusts(min(charts), cited or [_own(one)]):
            routes.faults.append(Rejection(one, NEEDS_SOURCE))
        elif charts:
            routes.owners[one] = min(charts)
        elif _is_about_the_directory(one):
            routes.passed_over.append(one)
        else:
            routes.faults.append(Rejection(one, UNCITED_FILE if one.type == "Binary" else NO_PATIENT))


def _own(put: Put) -> str:
    return f"{put.type}/{put.key}"


def _clues(put: Put) -> Iterator[str]:
    for key in dict.fromkeys(_cited(put)):
        name, id_, _ = target_of(key)
        if key.startswith("urn:uuid:") or (id_ and name in CHART_TYPES and name not in SHARED_TYPES):
            yield key


def _names(reference: str) -> list[tuple[str, str]]:
    name = target_of(reference).type
    return [(one, id_in(reference)) for one in ([name] if name else CHART_TYPES)]


def _is_about_the_directory(put: Put) -> bool:
    targets = [text(target, "reference") for target in elements(put.resource, "target")]
    is_about = targets and all(target_of(put.meaning(key)).type in DIRECTORY_TYPES for key in targets)
    return put.type == "Provenance" and bool(is_about)


def _place_deletions(deletions: Collection[Put], routes: Routes) -> None:
    patients, present = routes.patients, set(routes.owners.values())
    arriving = {(one.type, one.key): owner for one, owner in routes.owners.items()} if deletions else {}
    held = source_lookups.holders(patients.source, {(one.type, one.key) for one in deletions})
    for one in deletions:
        name = one.type, one.key
        charts = {arriving[name]} if name in arriving else {*held.get(name, ()), *routes.shared.holders(name)}
        if one.type == "Patient":
            charts = patients.meant_by(_own(one))
        charts = (charts & present or charts) - {ORGANISATION}
        if one.condition and not charts and one.type in CHART_TYPES:
            charts = patients.meant_by(one.condition) if one.type == "Patient" else present - {ORGANISATION}
            if not charts:
                routes.faults.append(Rejection(one, _UNPLACED_DELETION))
                continue
        if not charts:
            routes.passed_over.append(one)
        elif len(charts) > 1:
            routes.faults.append(Rejection(one, _SEVERAL_HOLDERS))
        elif not patients.trusts(min(charts), [_own(one)]):
            routes.faults.append(Rejection(one, NEEDS_SOURCE))
        else:
            routes.owners[one] = min(charts)


def _match_conditions(routes: Routes) -> None:
    """Patients' conditions have been matched already, since they decide the charts."""
    conditional = defaultdict(list)
    for one, owner in routes.owners.items():
        if one.condition and one.type != "Patient" and owner not in routes.patients.new:
            conditional[owner].append(one)
    for owner, some in conditional.items():
        matches = source_lookups.keys_matching(routes.patients.source, owner, {one.condition for one in some})
        for one in some:
            if not (keys := matches.get(one.condition, set())) or (one.key in keys and "id" in one.resource):
                continue
            if len(keys) > 1:
                routes.faults.append(Rejection(one, _SEVERAL_MATCHES))
            else:
                [routes.keys[one]] = keys
                routes.renamed[_own(one)] = f"{one.type}/{routes.keys[one]}"
