"""What one row needs to know of the others: the directory's names, and the rest of its patient's rows."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ehr.fhir.codec import Resource
from ehr.fhir.systems import CVX, LOINC, RXNORM, SNOMED
from ehr.importers.synthea.codes import system_of
from ehr.importers.synthea.elements import concept, reference
from ehr.importers.synthea.rows import Row

NO_INSURANCE = "NO_INSURANCE"

_USUAL_SYSTEM = {"medications": RXNORM, "immunizations": CVX, "observations": LOINC}


def system_for(row: Row) -> str:
    drug = row.table == "allergies" and row.cells.get("CATEGORY") == "medication"
    usual = RXNORM if drug else _USUAL_SYSTEM.get(row.table, SNOMED)
    return system_of(row.cells["CODE"], usual, row.cells.get("SYSTEM", ""))


def code_of(row: Row) -> Resource:
    return concept(system_for(row), row.cells["CODE"], row.cells.get("DESCRIPTION"))


def reason_of(row: Row) -> Resource:
    code = row.cells.get("REASONCODE")
    return concept(system_of(code or "", SNOMED), code, row.cells.get("REASONDESCRIPTION"))


@dataclass
class Directory:
    """Names by source id. An id that is not here still gets its reference, without a display."""

    organizations: dict[str, str] = field(default_factory=dict)
    practitioners: dict[str, str] = field(default_factory=dict)

    def organization(self, id_: str | None) -> Resource | None:
        return reference("Organization", id_, self.organizations.get(id_ or ""))

    def practitioner(self, id_: str | None) -> Resource | None:
        return reference("Practitioner", id_, self.practitioners.get(id_ or ""))

    def payer(self, id_: str | None) -> Resource | None:
        """Some layouts write 0 for no payer."""
        return None if id_ == "0" else self.organization(id_)


class Chart:
    def __init__(self, rows: Iterable[tuple[str, Row]], directory: Directory) -> None:
        self.directory = directory
        self.tables: defaultdict[str, list[tuple[str, Row]]] = defaultdict(list)
        for id_, row in rows:
            self.tables[row.table].append((id_, row))
        self._encounters = {id_: row.cells for id_, row in self.tables["encounters"]}

    def encounter(self, id_: str | None) -> dict[str, str]:
        return self._encounters.get(id_ or "", {})

    def providers(self, encounter_id: str | None) -> tuple[Resource | None, Resource | None]:
        """An encounter's organisation and practitioner. In layouts without ORGANIZATION, PROVIDER held the former."""
        cells = self.encounter(encounter_id)
        organization, provider = cells.get("ORGANIZATION"), cells.get("PROVIDER")
        if organization is None and provider not in self.directory.practitioners:
            organization, provider = provider, None
        return self.directory.organization(organization), self.directory.practitioner(provider)

    @cached_property
    def concepts(self) -> dict[str, Resource]:
        """The system and wording of each code that the chart uses, for tables that give a code alone."""
        known = {}
        for table in ("careplans", "encounters", "procedures", "medications", "immunizations", "conditions"):
            for _, row in self.tables[table]:
                if "REASONCODE" in row.cells and "REASONDESCRIPTION" in row.cells:
                    known[row.cells["REASONCODE"]] = reason_of(row)
                known[row.cells["CODE"]] = code_of(row)
        return known

    def described(self, code: str | None) -> Resource | None:
        return self.concepts.get(code) or concept(system_of(code, SNOMED), code) if code else None

    @cached_property
    def _onsets(self) -> dict[str, list[tuple[str, str]]]:
        onsets = defaultdict(list)
        for id_, row in self.tables["conditions"]:
            onsets[row.cells["CODE"]].append((row.cells["START"][:10], id_))
        return onsets

    def condition_behind(self, row: Row) -> Resource | None:
        """The latest condition with the row's reason code that had begun by then."""
        onsets = self._onsets.get(row.cells.get("REASONCODE", ""), [])
        begun = [onset for onset in onsets if onset[0] <= row.cells["START"][:10]]
        return reference("Condition", max(begun)[1], row.cells.get("REASONDESCRIPTION")) if begun else None

    @cached_property
    def prescriptions(self) -> dict[tuple[str | None, str | None], list[str]]:
        """MedicationRequest ids by encounter and code."""
        found: dict[tuple[str | None, str | None], list[str]] = {}
        for id_, row in self.tables["medications"]:
            found.setdefault((row.cells.get("ENCOUNTER"), row.cells["CODE"]), []).append(id_)
        return found
