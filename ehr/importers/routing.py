"""Decides whose chart each record goes to. Only references count, never a shared name or SSN."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from audit.tlog.entry import ORGANISATION
from ehr.fhir.elements import elements, text
from ehr.fhir.references import TooDeep, id_in, key_of, references_in, target_of
from ehr.fhir.subjects import listed_references
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES, SHARED_TYPES
from ehr.gate import source_lookups
from ehr.importers.operations import Put, Rejection
from ehr.importers.patients import NEEDS_SOURCE, SEVERAL_MATCHES, SEVERAL_PATIENTS, UNKNOWN_PATIENT, Patients
from ehr.importers.shared_ids import SharedIds

NO_PATIENT = "it names no patient"
UNCITED_FILE = f"{NO_PATIENT}, and no stored record cites it; send it with or after its document"
MAY_COME_LATER = (UNKNOWN_PATIENT, NEEDS_SOURCE, NO_PATIENT, UNCITED_FILE)
_SEVERAL_HOLDERS = "several patients' records have this id; put the deletion in a bundle with its Patient"
_UNPLACED_DELETION = "its condition is searched in one chart; delete by id, or put it in a bundle with its Patient"
_MOST_CLUES = 20  # references by which a record that names no patient is placed


@dataclass
class Routes:
    patients: Patients
    shared: SharedIds
    owners: dict[Put, str] = field(default_factory=dict)  # a chart, or the organisation for the directory
    homes: dict[Put, str] = field(
        default_factory=dict
    )  # the retired chart that a record names, if it goes to the survivor
    keys: dict[Put, str] = field(
        default_factory=dict
    )  # the source's id of the stored record that a condition has matched
    renamed: dict[str, str] = field(default_factory=dict)  # references that lead to a record with another id
    faults: list[Rejection] = field(default_factory=list)
    passed_over: list[Put] = field(default_factory=list)  # deletions of what no chart holds, and the like


def route(puts: Sequence[Put], patients: Patients, shared: SharedIds, *, together: bool) -> Routes:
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
        """The charts that hold every stored one of them. A common id, such as 1, can be in several charts."""
        each = [{chart for name in _names(key) for chart in held.get(name, ())} for key in references]
        return set.intersection(*found) or set().union(*found) if (found := list(filter(None, each))) else set()

    for one, cited in clues.items():
        citing = awaited.get(one.key, ()) if one.type == "Binary" else ()
        charts = charts_of(cited) or set(citing) or charts_of([_own(one)])
        if named := [
            key for key in map(one.meaning, listed_references(one.resource)) if target_of(key).type == "Patient"
        ]:
            routes.faults.append(Rejection(one, patients.why_unknown(named[0])))
        elif len(charts) > 1:
            routes.faults.append(Rejection(one, SEVERAL_PATIENTS))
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
                routes.faults.append(Rejection(one, SEVERAL_MATCHES))
            else:
                [routes.keys[one]] = keys
                routes.renamed[_own(one)] = f"{one.type}/{routes.keys[one]}"
