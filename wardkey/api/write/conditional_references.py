"""Looks up a write's conditional references among the stored records.

They are searched as the caller sees them, so a write can't be used to learn whether a hidden record exists.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.bundle_references import Candidate, Resolver
from ehr.fhir.codec import Resource
from ehr.fhir.references import target_of
from ehr.fhir.types import CHART_TYPES, DIRECTORY_TYPES
from wardkey.api.caller import Caller


class StoredRecords:
    """Serves one request. It reads each type of each chart once, and only the records that may match."""

    def __init__(self, caller: Caller, references: Iterable[str]) -> None:
        """`references` are all those that the request will look up."""
        self._caller, self._sought = caller, defaultdict[str, list[str]](list)
        for target in map(target_of, references):
            self._sought[target.type].append(target.names[0])
        self._read: dict[tuple[str, str], Resolver] = {}

    def matches(self, reference: str, patient: str = "") -> set[str]:
        """Seeks a Patient among all whom the caller reaches, and any other here and in the directory."""
        name = target_of(reference).type
        if not self._caller.actor.may(name, "s"):
            return set()
        if name == "Patient":
            return self._among("", reference).matches(reference)
        owners = [patient] * (name in CHART_TYPES) + [ORGANISATION] * (name in DIRECTORY_TYPES)
        return {found for owner in owners for found in self._among(owner, name).matches(reference)}

    def _among(self, owner: str, sought: str) -> Resolver:
        if (owner, sought) not in self._read:
            records: list[Resource] = []
            with suppress(gate.Refused):
                records = self._records(owner, sought) if owner else self._patients(sought)
            self._read[owner, sought] = Resolver(
                Candidate(one, f"{one['resourceType']}/{one['id']}", one["id"]) for one in records
            )
        return self._read[owner, sought]

    def _records(self, owner: str, name: str) -> list[Resource]:
        sought = self._sought[name]
        if owner == ORGANISATION:
            return gate.read(self._caller.actor, gate.Directory([name], identifiers=sought)).resources
        return gate.read(self._caller.actor, gate.Search(owner, [name], identifiers=sought)).resources

    def _patients(self, reference: str) -> list[Resource]:
        target = target_of(reference)
        system, _, value = target.names[0].partition("?")[2].rpartition("|")
        criteria = (
            gate.Criteria(identifier=value, system=system or None) if value else gate.Criteria(among=(target.id,))
        )
        return list(gate.read(self._caller.actor, gate.Patients(criteria, count=2)).patients)
