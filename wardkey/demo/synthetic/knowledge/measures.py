"""What gets measured (LOINC, UCUM), how it varies in healthy people, and the panels that it is ordered in."""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Measure:
    loinc: str
    name: str
    unit: str
    places: int = 0
    typical: float = 0  # a healthy woman's; 0 where the value is computed from others
    spread: float = 0  # standard deviation of the logarithm
    low: float | None = None
    high: float | None = None
    male: float = 1  # scales a man's typical value and reference range
    per_bmi: float = 0  # relative change for each BMI point over 25
    per_decade: float = 0  # relative change for each ten years over 45
    ceiling: float | None = None
    detection_limit: float | None = None
    category: str = "laboratory"


@dataclass(frozen=True, eq=False)
class Assay:
    """A test whose answer is "detected" or "not detected"."""

    loinc: str
    name: str


@dataclass(frozen=True, eq=False)
class Panel:
    """One order, billed as one item and reported together."""

    loinc: str
    name: str
    price: int
    members: tuple[Measure | Assay, ...]


def _alone(test: Measure | Assay, price: int) -> Panel:
    return Panel(test.loinc, test.name, price, (test,))


VITAL, SURVEY = "vital-signs", "survey"

HEIGHT = Measure("8302-2", "Body height", "cm", 1, category=VITAL)
WEIGHT = Measure("29463-7", "Body weight", "kg", 1, category=VITAL)
BMI = Measure("39156-5", "Body mass index", "kg/m2", 1, spread=0.012, category=VITAL)
SYSTOLIC = Measure(
    "8480-6", "Systolic blood pressure", "mm[Hg]", 0, 117, 0.035, 90, 139, per_bmi=0.003, per_decade=0.015,
    category=VITAL,
)  # fmt: skip
DIASTOLIC = Measure("8462-4", "Diastolic blood pressure", "mm[Hg]", 0, 74, 0.04, 60, 89, per_bmi=0.003, category=VITAL)
PULSE = Measure("8867-4", "Heart rate", "/min", 0, 73, 0.1, 60, 100, category=VITAL)
BREATHS = Measure("9279-1", "Respiratory rate", "/min", 0, 15, 0.1, 12, 20, category=VITAL)
TEMPERATURE = Measure("8310-5", "Body temperature", "Cel", 1, 36.8, 0.008, 36.1, 37.5, category=VITAL)
OXYGEN = Measure("2708-6", "Oxygen saturation", "%", 0, 98, 0.01, 95, ceiling=100, category=VITAL)

HBA1C = Measure("4548-4", "Hemoglobin A1c", "%", 1, 5.2, 0.035, 4.0, 5.6, per_bmi=0.004, per_decade=0.01)
CHOLESTEROL = Measure("2093-3", "Total cholesterol", "mg/dL", high=199)
LDL = Measure("18262-6", "LDL cholesterol", "mg/dL", 0, 100, 0.09, high=99, per_bmi=0.006)
HDL = Measure("2085-9", "HDL cholesterol", "mg/dL", 0, 60, 0.13, 50, male=0.8, per_bmi=-0.012)
TRIGLYCERIDES = Measure("2571-8", "Triglycerides", "mg/dL", 0, 105, 0.22, high=149, per_bmi=0.025)
CREATININE = Measure("2160-0", "Creatinine", "mg/dL", 2, 0.76, 0.07, 0.56, 1.04, male=1.25, per_decade=0.02)
EGFR = Measure("98979-8", "eGFR (CKD-EPI 2021)", "mL/min/{1.73_m2}", low=60)
POTASSIUM = Measure("2823-3", "Potassium", "mmol/L", 1, 4.2, 0.06, 3.5, 5.1)
TSH = Measure("3016-3", "Thyrotropin (TSH)", "m[IU]/L", 2, 1.8, 0.2, 0.4, 4.5)
HEMOGLOBIN = Measure("718-7", "Hemoglobin", "g/dL", 1, 13.5, 0.05, 12.0, 15.5, male=1.12)
LEUKOCYTES = Measure("6690-2", "Leukocytes", "10*3/uL", 1, 6.9, 0.25, 4.0, 11.0)
LYMPHOCYTES = Measure("731-0", "Lymphocytes", "10*3/uL", 2, 1.9, 0.25, 1.0, 4.0, per_decade=-0.03)
PLATELETS = Measure("777-3", "Platelets", "10*3/uL", 0, 255, 0.22, 150, 400)
CRP = Measure("1988-5", "C-reactive protein", "mg/L", 1, 2, 0.6, high=8, per_bmi=0.02, ceiling=350)
LDH = Measure("2532-0", "Lactate dehydrogenase", "U/L", 0, 180, 0.22, 120, 250)
ALT = Measure("1742-6", "Alanine aminotransferase", "U/L", 0, 19, 0.28, 7, 35, male=1.3, per_bmi=0.015)
AST = Measure("1920-8", "Aspartate aminotransferase", "U/L", 0, 22, 0.22, 10, 40)
CD4 = Measure("24467-3", "CD4 cell count", "/uL", 0, 900, 0.12, 500, 1500)
VIRAL_LOAD = Measure("20447-9", "HIV-1 RNA viral load", "{copies}/mL", 0, 40_000, 0.5, high=20, detection_limit=20)

PHQ2 = Measure("55758-7", "PHQ-2 depression screen score", "{score}", 0, 0.5, 0.6, high=2, ceiling=6, category=SURVEY)
PHQ9 = Measure("44261-6", "PHQ-9 depression score", "{score}", 0, 2, 0.15, high=4, ceiling=27, category=SURVEY)
GAD7 = Measure("70274-6", "GAD-7 anxiety score", "{score}", 0, 2, 0.15, high=4, ceiling=21, category=SURVEY)
AUDIT_C = Measure(
    "75626-2", "AUDIT-C alcohol screen score", "{score}", 0, 1.2, 0.4, high=2, male=1.4, ceiling=12, category=SURVEY
)
HARK = Measure("76504-0", "HARK partner abuse score", "{score}", 0, 0.1, 0.2, high=0, ceiling=4, category=SURVEY)

SARS_COV_2 = Assay("94500-6", "SARS-CoV-2 (COVID-19) RNA by PCR")
INFLUENZA_A = Assay("92142-9", "Influenza A RNA by PCR")
CHLAMYDIA_DNA = Assay("21613-5", "Chlamydia trachomatis DNA by NAA")

A1C_TEST = _alone(HBA1C, 48)
THYROID_TEST = _alone(TSH, 62)
CD4_TEST = _alone(CD4, 140)
VIRAL_LOAD_TEST = _alone(VIRAL_LOAD, 260)
COVID_TEST = _alone(SARS_COV_2, 125)
FLU_TEST = _alone(INFLUENZA_A, 95)
CHLAMYDIA_TEST = _alone(CHLAMYDIA_DNA, 88)
CRP_TEST = _alone(CRP, 36)
LDH_TEST = _alone(LDH, 28)
LIPID_PANEL = Panel("57698-3", "Lipid panel", 74, (CHOLESTEROL, LDL, HDL, TRIGLYCERIDES))
RENAL_PANEL = Panel("24362-6", "Renal function panel", 52, (CREATININE, EGFR, POTASSIUM))
LIVER_PANEL = Panel("24325-3", "Hepatic function panel", 49, (ALT, AST))
BLOOD_COUNT = Panel("57021-8", "Complete blood count", 41, (HEMOGLOBIN, LEUKOCYTES, LYMPHOCYTES, PLATELETS))

# Roughly the median child: age in years, height in cm, BMI.
GROWTH = {
    "female": ((2, 85, 16.4), (5, 108, 15.2), (9, 133, 16.3), (12, 151, 18.1), (15, 162, 19.9), (20, 163, 21.7)),
    "male": ((2, 87, 16.6), (5, 109, 15.4), (9, 134, 16.2), (12, 149, 17.8), (16, 173, 20.5), (20, 177, 23.0)),
}
