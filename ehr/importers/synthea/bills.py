"""What was charged and who paid, read from the claims tables or, without them, from the clinical tables' costs."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal

from ehr.fhir.codec import Resource
from ehr.fhir.systems import CVX
from ehr.importers.report import Remark
from ehr.importers.synthea.chart import Chart, code_of
from ehr.importers.synthea.codes import billed_system
from ehr.importers.synthea.elements import concept, decimal
from ehr.importers.synthea.identity import derived_id
from ehr.importers.synthea.rows import Row

_PARTIES = {"1": "primary", "2": "secondary", "p": "patient"}
_PATIENT_METHODS = frozenset({"copay", "cash", "check", "cc"})


@dataclass
class Charge:
    service: Resource
    net: Decimal | None
    start: str | None = None
    end: str | None = None
    quantity: Decimal | None = None
    unit_price: Decimal | None = None
    diagnoses: list[int] = field(default_factory=list)
    settled: defaultdict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))
    """Amounts by "primary", "secondary", "patient" and "adjustment"."""


@dataclass
class Bill:
    id: str
    row: Row
    encounter: str | None
    start: str
    payers: tuple[str | None, str | None]
    diagnoses: dict[int, str]
    charges: list[Charge]
    practitioner: str | None = None
    place: str | None = None
    prescription: str | None = None
    outstanding: Decimal | None = None
    closed: bool = True


def bills(chart: Chart) -> Iterator[Bill | Remark]:
    ledgers = defaultdict(list)
    for row in dict(chart.tables["claims_transactions"]).values():  # an entry that two exports hold counts once
        ledgers[row.cells["CLAIMID"]].append(row)
    for id_, row in chart.tables["claims"]:
        yield _claimed(id_, row, ledgers.get(id_, []), chart)
    for id_ in sorted(ledgers.keys() - dict(chart.tables["claims"]).keys()):
        for row in ledgers[id_]:
            yield Remark(row.file, row.line, "CLAIMID is none of this patient's claims in this import")
    if not chart.tables["claims"]:
        yield from _implied(chart)


def _charge(cells: dict[str, str], chart: Chart) -> Charge:
    code = cells.get("PROCEDURECODE", "")
    system = billed_system(code)
    code = code.zfill(2) if code and system == CVX else code
    service = chart.concepts.get(code) or concept(system, code, cells.get("NOTES", None if code else "Not stated"))
    return Charge(
        service,
        Decimal(cells["AMOUNT"]),
        start=cells.get("FROMDATE"),
        end=cells.get("TODATE"),
        quantity=decimal(cells.get("UNITS")),
        unit_price=decimal(cells.get("UNITAMOUNT")),
        diagnoses=[int(place) for n in range(1, 5) if (place := cells.get(f"DIAGNOSISREF{n}"))],
    )


def _claimed(id_: str, row: Row, ledger: list[Row], chart: Chart) -> Bill | Remark:
    """The ledger runs in CHARGEID order: a charge, then the payments and transfers that settle it."""
    charges: list[Charge] = []
    codes, payer = [], "primary"
    for entry in sorted(ledger, key=lambda entry: (int(entry.cells.get("CHARGEID", 0)), entry.line)):
        cells, kind = entry.cells, entry.cells["TYPE"]
        if column := {"charge": "AMOUNT", "payment": "PAYMENTS", "adjustment": "ADJUSTMENTS"}.get(kind):
            if column not in cells:
                return Remark(entry.file, entry.line, f"{column} is empty in a {kind}, so its claim was not imported")
            if kind != "charge" and not charges:
                return Remark(entry.file, entry.line, f"no charge precedes this {kind}, so its claim was not imported")
        if kind in ("charge", "transferin"):
            payer = _PARTIES.get(cells.get("TRANSFERTYPE", "1").lower(), "primary")
        if kind == "charge":
            charges.append(_charge(cells, chart))
            codes.append(cells.get("PROCEDURECODE"))
        elif kind == "payment":
            party = "patient" if cells.get("METHOD") in _PATIENT_METHODS else payer
            charges[-1].settled[party] += Decimal(cells["PAYMENTS"])
        elif kind == "adjustment":
            charges[-1].settled["adjustment"] += Decimal(cells["ADJUSTMENTS"])
    cells = row.cells
    encounter = cells.get("APPOINTMENTID")
    prescriptions = chart.prescriptions.get((encounter, codes[0]), []) if len(codes) == 1 else []
    owed = [Decimal(amount) for party in "12P" if (amount := cells.get(f"OUTSTANDING{party}"))]
    return Bill(
        id_,
        row,
        encounter,
        cells["SERVICEDATE"],
        payers=(cells.get("PRIMARYPATIENTINSURANCEID"), cells.get("SECONDARYPATIENTINSURANCEID")),
        diagnoses={n: code for n in range(1, 9) if (code := cells.get(f"DIAGNOSIS{n}"))},
        charges=charges,
        practitioner=cells.get("PROVIDERID"),
        place=min((entry.cells["PLACEOFSERVICE"] for entry in ledger if "PLACEOFSERVICE" in entry.cells), default=None),
        prescription=prescriptions[0] if len(prescriptions) == 1 else None,
        outstanding=sum(owed, Decimal()) if owed else None,
        closed=all(cells.get(f"STATUS{party}", "closed") == "closed" for party in "12P"),
    )


def _implied(chart: Chart) -> Iterator[Bill]:
    """One bill for each encounter and each medicine that has a cost."""
    for table, total in (("encounters", "TOTAL_CLAIM_COST"), ("medications", "TOTALCOST")):
        for id_, row in chart.tables[table]:
            cells, medicine = row.cells, table == "medications"
            if total not in cells:
                continue
            diagnoses = {1: cells["REASONCODE"]} if "REASONCODE" in cells else {}
            charge = Charge(code_of(row), Decimal(cells[total]), cells["START"], cells.get("STOP"))
            charge.diagnoses = list(diagnoses)
            charge.quantity, charge.unit_price = decimal(cells.get("DISPENSES")), decimal(cells.get("BASE_COST"))
            if "PAYER_COVERAGE" in cells:
                charge.settled["primary"] = Decimal(cells["PAYER_COVERAGE"])
            yield Bill(
                derived_id("claim", id_),
                row,
                cells.get("ENCOUNTER") if medicine else id_,
                cells["START"],
                payers=(cells.get("PAYER"), None),
                diagnoses=diagnoses,
                charges=[charge],
                prescription=id_ if medicine else None,
            )
