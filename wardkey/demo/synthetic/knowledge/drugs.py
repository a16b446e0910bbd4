"""Medicines (RxNorm): how each is taken, what it changes, and what is given when it doesn't suit."""

from dataclasses import dataclass, field

from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.knowledge.prevention import ASPIRIN_ALLERGY, PENICILLIN_ALLERGY, Allergy


@dataclass(frozen=True, eq=False)
class Drug:
    rxnorm: str
    name: str
    dosage: str
    effects: dict[m.Measure, float] = field(default_factory=dict)  # the factor on each measure, at full effect
    days: int | None = None  # the length of a course; None for as long as the illness lasts
    takes: int = 60  # days to full effect
    from_age: int = 12
    replaces: "Drug | None" = None
    allergy: Allergy | None = None  # rules it out
    side_effect: str | None = None  # makes some people stop it
    instead: "Drug | None" = None


DAILY = "Take 1 tablet by mouth once daily"

METFORMIN_LOW = Drug(
    "860975",
    "Metformin 500 mg extended-release tablet",
    "Take 1 tablet by mouth daily with the evening meal",
    {m.HBA1C: 0.89},
    takes=90,
)
METFORMIN = Drug(
    "861004",
    "Metformin 1000 mg tablet",
    "Take 1 tablet by mouth twice daily with meals",
    {m.HBA1C: 0.8, m.BMI: 0.98},
    takes=90,
    replaces=METFORMIN_LOW,
)
EMPAGLIFLOZIN = Drug(
    "1545658",
    "Empagliflozin 10 mg tablet",
    "Take 1 tablet by mouth every morning",
    {m.HBA1C: 0.87, m.BMI: 0.95, m.SYSTOLIC: 0.98},
    takes=150,
)
LOSARTAN = Drug("979492", "Losartan 50 mg tablet", DAILY, {m.SYSTOLIC: 0.91, m.DIASTOLIC: 0.91, m.POTASSIUM: 1.04})
LISINOPRIL = Drug(
    "314076", "Lisinopril 10 mg tablet", DAILY, LOSARTAN.effects, side_effect="a dry cough", instead=LOSARTAN
)
AMLODIPINE = Drug("197361", "Amlodipine 5 mg tablet", DAILY, {m.SYSTOLIC: 0.92, m.DIASTOLIC: 0.93})
THIAZIDE = Drug(
    "310798", "Hydrochlorothiazide 25 mg tablet", DAILY, {m.SYSTOLIC: 0.94, m.DIASTOLIC: 0.95, m.POTASSIUM: 0.93}
)
ATORVASTATIN_LOW = Drug("617310", "Atorvastatin 20 mg tablet", DAILY, {m.LDL: 0.58, m.TRIGLYCERIDES: 0.82})
ATORVASTATIN = Drug(
    "617311", "Atorvastatin 40 mg tablet", DAILY, {m.LDL: 0.48, m.TRIGLYCERIDES: 0.75}, replaces=ATORVASTATIN_LOW
)
CLOPIDOGREL = Drug("309362", "Clopidogrel 75 mg tablet", DAILY)
ASPIRIN = Drug("243670", "Aspirin 81 mg tablet", DAILY, allergy=ASPIRIN_ALLERGY, instead=CLOPIDOGREL)
METOPROLOL = Drug(
    "866412", "Metoprolol succinate 100 mg extended-release tablet", DAILY, {m.PULSE: 0.85, m.SYSTOLIC: 0.96}
)
NITROGLYCERIN = Drug("705129", "Nitroglycerin 0.4 mg spray", "1 spray under the tongue as needed for chest pain")
LEVOTHYROXINE = Drug("966221", "Levothyroxine 50 mcg tablet", f"{DAILY}, before breakfast", {m.TSH: 0.21})
OMEPRAZOLE = Drug("198051", "Omeprazole 20 mg capsule", "Take 1 capsule by mouth daily before breakfast")
IRON = Drug("310325", "Ferrous sulfate 325 mg tablet", "Take 1 tablet by mouth every other day", {m.HEMOGLOBIN: 1.25})
ALBUTEROL = Drug("859088", "Albuterol 90 mcg inhaler", "Inhale 2 puffs every 4 hours as needed for wheeze", from_age=4)
FLUTICASONE = Drug("895996", "Fluticasone 44 mcg inhaler", "Inhale 2 puffs twice daily, then rinse mouth", from_age=4)
TIOTROPIUM = Drug("485032", "Tiotropium 18 mcg inhalation powder", "Inhale the contents of 1 capsule once daily")

ACETAMINOPHEN = Drug(
    "313782", "Acetaminophen 325 mg tablet", "Take 2 tablets by mouth every 6 hours as needed for pain or fever", days=7
)
DEXAMETHASONE = Drug("197583", "Dexamethasone 6 mg tablet", DAILY, days=10)
NAPROXEN = Drug(
    "849574",
    "Naproxen sodium 220 mg tablet",
    "Take 1 tablet by mouth twice daily with food",
    days=10,
    allergy=ASPIRIN_ALLERGY,
    instead=ACETAMINOPHEN,
)
DOXYCYCLINE = Drug("1650143", "Doxycycline hyclate 100 mg tablet", "Take 1 tablet by mouth twice daily", days=7)
AMOXICILLIN = Drug(
    "308192",
    "Amoxicillin 500 mg tablet",
    "Take 2 tablets by mouth three times daily",
    days=7,
    allergy=PENICILLIN_ALLERGY,
    instead=DOXYCYCLINE,
)
AZITHROMYCIN_LIQUID = Drug(
    "141963", "Azithromycin 200 mg/5 mL suspension", "Give 10 mg/kg by mouth once daily", days=3, from_age=1
)
AMOXICILLIN_LIQUID = Drug(
    "308189",
    "Amoxicillin 400 mg/5 mL suspension",
    "Give 45 mg/kg by mouth twice daily",
    days=7,
    from_age=1,
    allergy=PENICILLIN_ALLERGY,
    instead=AZITHROMYCIN_LIQUID,
)
NITROFURANTOIN = Drug("311995", "Nitrofurantoin 50 mg capsule", "Take 1 capsule by mouth four times daily", days=7)

SERTRALINE = Drug("312941", "Sertraline 50 mg tablet", DAILY, {m.PHQ9: 0.22, m.PHQ2: 0.25}, takes=120)
ESCITALOPRAM = Drug("349332", "Escitalopram 10 mg tablet", DAILY, {m.GAD7: 0.3}, takes=120)
BICTEGRAVIR = Drug(
    "1999667",
    "Bictegravir 50 mg / emtricitabine 200 mg / tenofovir alafenamide 25 mg tablet",
    DAILY,
    {m.VIRAL_LOAD: 0.0001, m.CD4: 1.8},
    takes=150,
)
BUPRENORPHINE = Drug(
    "351267", "Buprenorphine 8 mg / naloxone 2 mg sublingual tablet", "Dissolve 2 tablets under the tongue once daily"
)
NALTREXONE = Drug("1483744", "Naltrexone 50 mg tablet", DAILY, {m.AUDIT_C: 0.4, m.AST: 0.5, m.ALT: 0.65}, takes=150)
COMBINED_PILL = Drug("748879", "Levora 0.15/30 (levonorgestrel / ethinyl estradiol) 28-day pack", DAILY)
FOLIC_ACID = Drug("198640", "Folic acid 0.4 mg tablet", DAILY)
