"""Display texts for common codes that senders give without one."""

import re

from django.conf.locale import LANG_INFO

from ehr.fhir.clinical.analytes import BY_CODE
from ehr.fhir.clinical.flags import FLAGS
from ehr.workflows.entries import terms


def _table(written: str) -> dict[str, str]:
    return dict(entry.strip().split(" ", 1) for entry in written.split(";"))


def _names(*vocabularies: terms.Vocabulary) -> dict[str, str]:
    return {code: name for one in vocabularies for code, name in one.names.items()}


SETTINGS = _table(
    """AMB Outpatient; EMER Emergency; IMP Inpatient; ACUTE Inpatient; NONAC Inpatient, not acute; HH Home; VR Virtual;
    OBSENC Observation; PRENC Before admission; SS Short stay; FLD In the field"""
)
_FLAGS = {code: flag.words for code, flag in FLAGS.items()}
_ROUTES = _table(
    """26643006 Oral; 47625008 Intravenous; 78421000 Intramuscular; 34206005 Subcutaneous; 6064005 Topical;
    37839007 Sublingual; 37161004 Rectal; 46713006 Nasal; 45890007 Transdermal; 447694001 Inhaled"""
)
_HL7_ROUTES = _table(
    """PO Oral; IV Intravenous; IM Intramuscular; SC Subcutaneous; SQ Subcutaneous; ID Intradermal; SL Sublingual;
    PR Rectal; NS Nasal; TP Topical; TD Transdermal; TRNSDERM Transdermal; IH Inhaled; NG Nasogastric"""
)
_RELATIVES = _table(
    """MTH Mother; FTH Father; PAR Parent; PRN Parent; CHD Child; CHILD Child; SON Son; DAU Daughter; DAUC Daughter;
    SPO Spouse; SPS Spouse; HUSB Husband; WIFE Wife; DOM Partner; DOMPART Partner; SIGOTHR Partner; SIB Sibling;
    BRO Brother; SIS Sister; GRD Guardian; GUARD Guardian; FND Friend; FRND Friend; SEL Self; ONESELF Self;
    EMC Emergency contact; ECON Emergency contact; NOK Next of kin"""
)
_MARITAL = _table(
    "M Married; S Never married; D Divorced; W Widowed; L Legally separated; T Domestic partner; U Unmarried"
)

# By the last part of the code system's address.
_WORDS = {
    "v3-ObservationInterpretation": _FLAGS,
    "v2-0078": _FLAGS,
    "v3-ActCode": SETTINGS | _table("EHCPOL Extended health care; PUBLICPOL Public health care; SPT Sporting accident"),
    "coverage-selfpay": {"pay": "Self-pay"},
    "v3-AdministrativeGender": _table("F Female; M Male; UN Undifferentiated; UNK Unknown"),
    "v2-0004": _table("I Inpatient; O Outpatient; E Emergency; P Before admission; R Recurring; B Obstetrics"),
    "v3-ActPriority": _table("R Routine; UR Urgent; EM Emergency; EL Elective; S At once; A As soon as possible"),
    "v2-0074": _table(
        """LAB Laboratory; RAD Radiology; CH Chemistry; HM Hematology; MB Microbiology; SP Surgical pathology;
        BG Blood gases; BLB Blood bank; CP Cytopathology; GE Genetics; IMM Immunology; SR Serology; TX Toxicology;
        VR Virology; CT CT scan; NMR MRI; EC Electrocardiogram"""
    ),
    "v2-0131": _table("C Emergency contact; N Next of kin; E Employer; I Insurer; U Unknown"),
    "v2-0203": _table(
        """MR Medical record number; SS Social Security number; DL Driving licence number; PPN Passport number;
        PI Patient number; PT Patient number; MB Member number; MC Medicare number; VN Visit number; AN Account number;
        PLAC Order number; FILL Laboratory number; PGN Order group number; FGN Laboratory group number;
        ACSN Accession number; NPI National provider identifier"""
    ),
    "v3-ParticipationType": _table(
        """PPRF Main performer; SPRF Assisting; PART Participant; ATND Attending; ADM Admitting; DIS Discharging;
        CON Consulting; REF Referring"""
    ),
    "v3-RoleCode": _RELATIVES,
    "v2-0063": _RELATIVES,
    "v3-MaritalStatus": _MARITAL,
    "v3-NullFlavor": _table(
        "UNK Unknown; ASKU Asked, but unknown; NASK Not asked; NI No information; NA Not applicable; OTH Other"
    ),
    "v3-GTSAbbreviation": _table(
        """QD Once a day; BID Twice a day; TID 3 times a day; QID 4 times a day; QOD Every other day; AM Every morning;
        PM Every afternoon; BED At bedtime; WK Once a week; MO Once a month; Q1H Every hour"""
    )
    | {f"Q{hours}H": f"Every {hours} hours" for hours in (2, 3, 4, 6, 8, 12)},
    "v2-0162": _HL7_ROUTES,
    "v3-RouteOfAdministration": _HL7_ROUTES,
    "loinc.org": {code: analyte.name for code, analyte in BY_CODE.items()},
    "sct": _ROUTES | _names(terms.SERVICES, terms.ALLERGENS, terms.REACTIONS),
    "icd-10-cm": _names(terms.DIAGNOSES),
    "rxnorm": _names(terms.MEDICINES),
}
_LANGUAGES = {code: str(about.get("name", "")) for code, about in LANG_INFO.items()}
# The systems that these elements imply, for a code that names none.
_IMPLIED = {"interpretation": "v2-0078", "class": "v3-ActCode", "route": "v2-0162", "timing.code": "v3-GTSAbbreviation"}
_IMPLIED |= {"birthsex": "v3-AdministrativeGender"}
_SYSTEMS = {"snomed": "SNOMED CT", "loinc": "LOINC", "rxnorm": "RxNorm", "icd-10": "ICD-10", "cvx": "CVX", "cpt": "CPT"}


def meaning(system: str, code: str, element: str = "") -> str:
    """The empty string if the code is not known here."""
    if system == "urn:ietf:bcp:47":
        return _LANGUAGES.get(re.split("[-_]", code.lower())[0], "")
    return _WORDS.get(system.rstrip("/").rpartition("/")[2] or _IMPLIED.get(element, ""), {}).get(code, "")


def system_name(system: str) -> str:
    """Of the terminologies that a clinician knows by name."""
    return next((name for mark, name in _SYSTEMS.items() if mark in system), "")
