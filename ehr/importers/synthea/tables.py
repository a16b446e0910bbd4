"""Synthea's tables across its layouts, and how a header is recognised as one of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ehr.importers.synthea import cells
from ehr.importers.synthea.cells import Kind

_GENDER = cells.one_of("male", "female", "other", "unknown", m="male", f="female", o="other", u="unknown")
_KINDS: dict[str, Kind] = {
    "text": cells.text,
    "word": cells.word,
    "digits": cells.digits,
    "key": cells.key,
    "code": cells.code,
    "cvx": cells.vaccine_code,
    "uid": cells.uid,
    "number": cells.number,
    "amount": cells.amount,
    "count": cells.count,
    "day": cells.day,
    "moment": cells.moment,
    "year": cells.year_or_moment,
    "gender": _GENDER,
    "marital": cells.one_of("m", "s", "d", "w", married="m", single="s", divorced="d", widowed="w"),
    "allergy": cells.one_of("allergy", "intolerance"),
    "allergen": cells.one_of("food", "medication", "environment", "biologic", drug="medication"),
    "severity": cells.one_of("mild", "moderate", "severe"),
    "entry": cells.one_of("charge", "payment", "adjustment", "transferin", "transferout"),
}

_EVENT = "PATIENT:key! ENCOUNTER:key CODE:code! DESCRIPTION"
_SPAN = "START:moment! STOP:moment+"
_REASON = "REASONCODE:code REASONDESCRIPTION"
_PLACE = "ADDRESS CITY STATE ZIP:digits LAT:number LON:number"

# NAME|OTHER_NAME:kind, then a mark: ! needs a value in each row, + needs the column, ? is in some layouts only.
# Kind "skip" helps to recognise the table but is not read: run totals and the simulator's own bookkeeping.
_LAYOUTS = {
    "patients": f"""ID:key! BIRTHDATE:day+ DEATHDATE:day SSN:digits DRIVERS:digits PASSPORT:digits PREFIX FIRST+ MIDDLE?
        LAST+ SUFFIX MAIDEN MARITAL:marital RACE:word ETHNICITY:word GENDER:gender BIRTHPLACE {_PLACE} COUNTY?
        FIPS:skip? HEALTHCARE_EXPENSES:amount? HEALTHCARE_COVERAGE:amount? INCOME:amount?""",
    "organizations": f"ID:key! NAME! {_PLACE} PHONE REVENUE:skip UTILIZATION:skip",
    "providers": f"""ID:key! ORGANIZATION:key NAME! GENDER:gender SPECIALITY|SPECIALTY {_PLACE} UTILIZATION:skip?
        ENCOUNTERS:skip? PROCEDURES:skip?""",
    "payers": """ID:key! NAME! OWNERSHIP:skip? ADDRESS CITY STATE|STATE_HEADQUARTERED ZIP:digits PHONE
        AMOUNT_COVERED:skip AMOUNT_UNCOVERED:skip REVENUE:skip COVERED_ENCOUNTERS:skip UNIQUE_CUSTOMERS:skip
        QOLS_AVG:skip MEMBER_MONTHS:skip""",
    "payer_transitions": """PATIENT:key! MEMBERID:digits? START|START_DATE|START_YEAR:year! STOP|END_DATE|END_YEAR:year+
        PAYER:key! SECONDARY_PAYER:key? OWNERSHIP|PLAN_OWNERSHIP:word OWNER_NAME?""",
    "encounters": f"""ID:key! START|DATE:moment! STOP:moment {_EVENT.replace("ENCOUNTER:key", "")} ORGANIZATION:key?
        PROVIDER:key PAYER:key ENCOUNTERCLASS:word BASE_ENCOUNTER_COST:amount TOTAL_CLAIM_COST:amount
        PAYER_COVERAGE:amount {_REASON}""",
    "conditions": f"{_SPAN} {_EVENT} SYSTEM?",
    "allergies": f"""{_SPAN} {_EVENT} SYSTEM? TYPE:allergy? CATEGORY:allergen? REACTION1:code? DESCRIPTION1?
        SEVERITY1:severity? REACTION2:code? DESCRIPTION2? SEVERITY2:severity?""",
    "careplans": f"ID:key! {_SPAN} {_EVENT} SYSTEM? {_REASON}",
    "devices": f"{_SPAN} {_EVENT} SYSTEM? UDI",
    "medications": f"""{_SPAN} {_EVENT} SYSTEM? PAYER:key BASE_COST:amount PAYER_COVERAGE:amount DISPENSES:count
        TOTALCOST:amount {_REASON}""",
    "procedures": f"START|DATE:moment! STOP:moment? {_EVENT} SYSTEM? BASE_COST:amount {_REASON}",
    "immunizations": f"DATE:moment! {_EVENT.replace(':code', ':cvx')} BASE_COST|COST:amount",
    "supplies": f"DATE:moment! {_EVENT} SYSTEM? QUANTITY:count",
    "observations": f"DATE:moment! {_EVENT} SYSTEM? CATEGORY:word? VALUE+ UNITS+ TYPE:word",
    "imaging_studies": """ID:key! DATE:moment! PATIENT:key! ENCOUNTER:key SERIES_UID:uid? BODYSITE_CODE:code
        BODYSITE_DESCRIPTION MODALITY_CODE:code! MODALITY_DESCRIPTION INSTANCE_UID:uid? SOP_CODE:uid! SOP_DESCRIPTION
        PROCEDURE_CODE:code?""",
    "claims": f"""ID:key! PATIENT|PATIENTID:key! PROVIDERID:key PRIMARYPATIENTINSURANCEID:key+
        SECONDARYPATIENTINSURANCEID:key {" ".join(f"DIAGNOSIS{n}:code" for n in range(1, 9))} APPOINTMENTID:key
        SERVICEDATE:moment! STATUS1:word STATUS2:word STATUSP:word OUTSTANDING1:amount OUTSTANDING2:amount
        OUTSTANDINGP:amount""",
    "claims_transactions": f"""ID:key CLAIMID:key! CHARGEID:count PATIENT|PATIENTID:key! TYPE:entry! AMOUNT:amount+
        METHOD:word+ FROMDATE:moment TODATE:moment PLACEOFSERVICE:key PROCEDURECODE:code+ UNITS:count NOTES
        {" ".join(f"DIAGNOSISREF{n}:count" for n in range(1, 5))} UNITAMOUNT:amount TRANSFERTYPE:digits
        PAYMENTS:amount+ ADJUSTMENTS:amount""",
}


@dataclass(frozen=True)
class Column:
    name: str
    names: tuple[str, ...]
    kind: Kind | None
    needs_value: bool
    needed: bool
    in_every_layout: bool


def _column(spec: str) -> Column:
    spelled, _, kind = spec.rstrip("!+?").partition(":")
    names, mark = tuple(spelled.split("|")), spec[-1]
    read_as = None if kind == "skip" else _KINDS[kind or "text"]
    return Column(names[0], names, read_as, needs_value=mark == "!", needed=mark in "!+", in_every_layout=mark != "?")


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).upper()


TABLES = {table: tuple(map(_column, layout.split())) for table, layout in _LAYOUTS.items()}
_BY_NAME = {table: {_bare(name): c for c in columns for name in c.names} for table, columns in TABLES.items()}


def columns_of(table: str, header: Sequence[str]) -> list[tuple[int, Column]]:
    """The header's known columns and their places. Case, spaces and underscores in a name don't matter."""
    return [(place, column) for place, name in enumerate(header) if (column := _BY_NAME[table].get(_bare(name)))]


def _stem(file: str) -> str:
    return _bare(re.split(r"[/\\!:]", file)[-1].partition(".")[0])


def hinted_by(file: str) -> str | None:
    """The table that the file's name mentions, as in "Claims transactions (copy).csv"."""
    return max((table for table in TABLES if _bare(table) in _stem(file)), key=len, default=None)


def named_by(file: str) -> str | None:
    """The table whose very name the file has."""
    return next((table for table in TABLES if _bare(table) == _stem(file)), None)


def recognise(header: Sequence[str], file: str) -> list[str]:
    """The tables that fit the header best: none, one, or several that the file's name doesn't tell apart."""
    names = set(map(_bare, header))
    found, fit, likely = {}, {}, []
    for table, columns in TABLES.items():
        present = {column.name for name, column in _BY_NAME[table].items() if name in names}
        usual = {column.name for column in columns if column.in_every_layout}
        found[table] = len(present)
        fit[table] = len(present) - len(usual - present)
        if 3 * len(usual & present) >= 2 * len(usual):
            likely.append(table)
    best = [table for table in likely if fit[table] == max(fit[other] for other in likely)]
    hint = hinted_by(file)
    # The name decides unless the header has columns that only another table explains.
    if hint and found[hint] >= 3 and (hint in best or all(found[hint] >= found[table] for table in best)):
        return [hint]
    return best
