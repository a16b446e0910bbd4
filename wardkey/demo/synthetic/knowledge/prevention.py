"""Vaccines (CVX), allergies and smoking status (SNOMED CT), and routine screening."""

from dataclasses import dataclass
from datetime import date

from wardkey.demo.synthetic.knowledge import measures as m


@dataclass(frozen=True)
class Term:
    snomed: str
    name: str


@dataclass(frozen=True)
class Vaccine:
    cvx: str
    name: str
    ages: tuple[float, ...] = ()  # when each dose is due, in years


@dataclass(frozen=True)
class Allergy:
    substance: Term
    category: str
    reaction: Term
    severity: str
    share: float


SCHEDULE = (
    Vaccine("20", "DTaP", (0.17, 0.33, 0.5, 1.3, 4.5)),
    Vaccine("10", "Polio (IPV)", (0.17, 0.33, 0.5, 4.5)),
    Vaccine("08", "Hepatitis B vaccine, pediatric", (0, 0.17, 0.5)),
    Vaccine("03", "MMR", (1, 4.5)),
    Vaccine("21", "Varicella", (1, 4.5)),
    Vaccine("165", "HPV, 9-valent", (11, 11.6)),
    Vaccine("114", "Meningococcal ACWY", (11, 16)),
    Vaccine("115", "Tdap", (11, 21, 31, 41, 51, 61, 71, 81)),
    Vaccine("187", "Zoster, recombinant", (55, 55.3)),
    Vaccine("33", "Pneumococcal polysaccharide, 23-valent", (65,)),
)
FLU_VACCINE = Vaccine("140", "Influenza, seasonal")
COVID_VACCINE = Vaccine("208", "COVID-19 mRNA vaccine, 30 mcg")
COVID_TESTS_BEGAN = date(2020, 4, 1)
COVID_VACCINES_BEGAN = date(2021, 4, 1)

HIVES = Term("126485001", "Hives")
ANAPHYLAXIS = Term("39579001", "Anaphylaxis")
PENICILLIN_ALLERGY = Allergy(Term("764146007", "Penicillin"), "medication", HIVES, "moderate", 0.08)
ASPIRIN_ALLERGY = Allergy(Term("387458008", "Aspirin"), "medication", Term("41291007", "Angioedema"), "severe", 0.02)
PEANUT_ALLERGY = Allergy(Term("762952008", "Peanut"), "food", ANAPHYLAXIS, "severe", 0.03)
POLLEN_ALLERGY = Allergy(Term("256277009", "Grass pollen"), "environment", Term("76067001", "Sneezing"), "mild", 0.12)
ALLERGIES = (
    PENICILLIN_ALLERGY,
    ASPIRIN_ALLERGY,
    PEANUT_ALLERGY,
    POLLEN_ALLERGY,
    Allergy(Term("111088007", "Latex"), "environment", Term("271807003", "Rash"), "mild", 0.03),
)

NEVER_SMOKED = Term("266919005", "Never smoked tobacco")
EX_SMOKER = Term("8517006", "Ex-smoker")
SMOKER = Term("449868002", "Smokes tobacco daily")

# What is screened for, from what age, and at what share of check-ups.
QUESTIONNAIRES = ((m.PHQ2, 12, 0.3), (m.AUDIT_C, 18, 0.25))
BLOOD_SCREENS = ((m.LIPID_PANEL, 40, 0.3), (m.A1C_TEST, 35, 0.3))
