"""Finds the stored or arriving patient whom each reference in a delivery means."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ehr.fhir.references import id_in, target_of
from ehr.fhir.subjects import listed_references, owner_references, replacements
from ehr.fhir.types import CHART_TYPES
from ehr.gate import source_lookups
from ehr.gate.store.shredding import ERASED, was_erased
from ehr.importers.operations import Merge, Put, Rejection
from ehr.metadata.ids import new_patient_id

UNKNOWN_PATIENT = "its patient is unknown: no such Patient is in this import or was imported from this source"
NEEDS_SOURCE = (
    "its Patient is not in this import, and another system could have given the same id to someone else;"
    ' include the Patient, or name the source of the ids (earlier imports that named none used "default")'
)
SEVERAL_PATIENTS = "it refers to more than one patient, or to an identifier that several share"
SEVERAL_MATCHES = "its condition matches more than one stored record"

_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)

Keys = tuple[str, ...]  # of references


class Patients:
    """The patients in a delivery, and the stored patients whom it refers to.

    Files with no `named` source may come from several systems, each with its own Patient/1. Their references are
    therefore believed only if they are unique, as a UUID is, or lead to a chart that this very import has `opened`.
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
        if other and merge.old in self.known.former:  # the same change of id has been stored before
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
            self.faults.append(Rejection(patient, SEVERAL_MATCHES))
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
            return Rejection(put, SEVERAL_PATIENTS)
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
