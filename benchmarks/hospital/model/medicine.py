"""The diagnoses, medicines and tests that the rehearsal's charts are made of, each with its true category."""

from typing import NamedTuple

CATEGORIES = ("ETH", "HIV", "SEX", "PSY", "SDV")


class Code(NamedTuple):
    code: str
    display: str


class Illness(NamedTuple):
    diagnosis: Code  # ICD-10-CM
    medicine: Code  # RxNorm
    sentence: str  # how a note tells of it


class Measurement(NamedTuple):
    code: str  # LOINC
    display: str
    unit: str
    low: float
    high: float


ORDINARY = (
    Illness(
        Code("I10", "Essential hypertension"), Code("314076", "Lisinopril 10 MG Oral Tablet"), "Blood pressure is high."
    ),
    Illness(
        Code("E11.9", "Type 2 diabetes mellitus"), Code("861007", "Metformin 500 MG Oral Tablet"), "Sugars run high."
    ),
    Illness(
        Code("E78.5", "Hyperlipidemia"), Code("617312", "Atorvastatin 10 MG Oral Tablet"), "Cholesterol is raised."
    ),
    Illness(Code("J20.9", "Acute bronchitis"), Code("308182", "Amoxicillin 250 MG Oral Capsule"), "Coughs at night."),
    Illness(
        Code("K21.9", "Gastro-esophageal reflux"), Code("198051", "Omeprazole 20 MG Oral Capsule"), "Has heartburn."
    ),
    Illness(
        Code("M17.9", "Osteoarthritis of knee"), Code("198013", "Naproxen 250 MG Oral Tablet"), "The knee is stiff."
    ),
)
SENSITIVE = {
    "ETH": Illness(
        Code("F11.20", "Opioid dependence"),
        Code("351264", "Buprenorphine 2 MG Sublingual Tablet"),
        "Injects heroin on most days.",
    ),
    "HIV": Illness(
        Code("B20", "Human immunodeficiency virus disease"),
        Code("1433873", "Dolutegravir 50 MG Oral Tablet"),
        "The HIV viral load is undetectable.",
    ),
    "SEX": Illness(
        Code("A54.9", "Gonococcal infection"),
        Code("483325", "Levonorgestrel 1.5 MG Oral Tablet"),
        "Was treated for gonorrhea in spring.",
    ),
    "PSY": Illness(
        Code("F32.9", "Major depressive disorder"),
        Code("312941", "Sertraline 50 MG Oral Tablet"),
        "Has had suicidal thoughts this month.",
    ),
    # The medicine is an ordinary one, so it is sensitive only because it cites the diagnosis.
    "SDV": Illness(
        Code("T74.11XA", "Adult physical abuse"),
        Code("197696", "Flurbiprofen 100 MG Oral Tablet"),
        "Reports domestic violence at home.",
    ),
}

VITALS = (
    Measurement("29463-7", "Body weight", "kg", 50, 110),
    Measurement("8302-2", "Body height", "cm", 150, 195),
    Measurement("8867-4", "Heart rate", "/min", 55, 100),
    Measurement("9279-1", "Respiratory rate", "/min", 12, 20),
    Measurement("8310-5", "Body temperature", "Cel", 36, 38),
    Measurement("2708-6", "Oxygen saturation in Arterial blood", "%", 93, 100),
)
PANEL = Code("51990-0", "Basic metabolic panel - Blood")
ANALYTES = (
    Measurement("2339-0", "Glucose [Mass/volume] in Blood", "mg/dL", 70, 140),
    Measurement("6299-2", "Urea nitrogen [Mass/volume] in Blood", "mg/dL", 7, 20),
    Measurement("38483-4", "Creatinine [Mass/volume] in Blood", "mg/dL", 0.6, 1.3),
    Measurement("49765-1", "Calcium [Mass/volume] in Blood", "mg/dL", 8.5, 10.2),
    Measurement("2947-0", "Sodium [Moles/volume] in Blood", "mmol/L", 135, 145),
    Measurement("6298-4", "Potassium [Moles/volume] in Blood", "mmol/L", 3.6, 5.2),
    Measurement("2069-3", "Chloride [Moles/volume] in Blood", "mmol/L", 98, 108),
    Measurement("20565-8", "Carbon dioxide, total [Moles/volume] in Blood", "mmol/L", 21, 29),
)
VIRAL_LOAD = Measurement("20447-9", "HIV 1 RNA [#/volume] in Serum or Plasma", "{copies}/mL", 20, 900)
PROCEDURE = Code("29303009", "Electrocardiographic procedure")  # SNOMED CT
VACCINE = Code("140", "Influenza, seasonal, injectable, preservative free")  # CVX
ALLERGEN = Code("7980", "Penicillin G")  # RxNorm
SENSITIVE_ALLERGEN = Code("190521", "Abacavir")  # an antiretroviral, so the allergy is in the category HIV
CHARGE_IN_NOTES = "$135.00"
