"""Long-term illnesses, reviewed at each check-up. An illness comes after those that its risk names."""

from wardkey.demo.synthetic.knowledge import drugs as d
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.knowledge.care import Illness, Risk

HYPERTENSION = Illness(
    "59621000", "I10", "Essential hypertension",
    Risk(0.24, (30, 100), per_decade=1.45, per_5_bmi=1.5, smoking=1.2),
    "Home blood pressure readings have been high for several weeks. No headache or chest pain.",
    "Keep salt low and bring home readings next time.",
    levels={m.SYSTOLIC: 153, m.DIASTOLIC: 94}, yearly={m.SYSTOLIC: 1.004},
    tests=(m.RENAL_PANEL,),
    drugs=(d.LISINOPRIL,), target=(m.SYSTOLIC, 138), step_up=(d.AMLODIPINE, d.THIAZIDE),
)  # fmt: skip
DIABETES = Illness(
    "44054006", "E11.9", "Type 2 diabetes mellitus",
    Risk(0.08, (30, 100), per_decade=1.4, per_5_bmi=2, smoking=1.3),
    "Three months of thirst, tiredness and passing urine at night.",
    "Went over diet, daily walking and foot care.",
    levels={m.HBA1C: 8.5, m.TRIGLYCERIDES: 135}, yearly={m.HBA1C: 1.022, m.CREATININE: 1.025},
    tests=(m.A1C_TEST, m.RENAL_PANEL),
    drugs=(d.METFORMIN_LOW,), target=(m.HBA1C, 7.4), step_up=(d.METFORMIN, d.EMPAGLIFLOZIN),
    follow_ups=(95,), referral="Diabetic eye examination",
)  # fmt: skip
HYPERLIPIDEMIA = Illness(
    "55822004", "E78.5", "Hyperlipidemia",
    Risk(0.17, (40, 100), per_decade=1.45, per_5_bmi=1.3, smoking=1.2),
    "Here to discuss cardiovascular risk after a high cholesterol reading.",
    "Less saturated fat; report any muscle pain.",
    levels={m.LDL: 162, m.TRIGLYCERIDES: 120},
    tests=(m.LIPID_PANEL,),
    drugs=(d.ATORVASTATIN_LOW,), target=(m.LDL, 100), step_up=(d.ATORVASTATIN,),
)  # fmt: skip
CORONARY_DISEASE = Illness(
    "53741008", "I25.10", "Coronary artery disease",
    Risk(0.08, (48, 100), per_decade=1.5, per_5_bmi=1.2, smoking=2.5, needs=HYPERLIPIDEMIA),
    "Chest tightness on hills that eases with rest. Stress test showed inducible ischemia.",
    "Call an ambulance for chest pain that lasts over five minutes.",
    examine=(m.PULSE,), drugs=(d.ASPIRIN, d.METOPROLOL, d.NITROGLYCERIN), referral="Cardiology assessment",
)  # fmt: skip
KIDNEY_DISEASE = Illness(
    "433144002", "N18.30", "Chronic kidney disease stage 3",
    Risk(0.05, (58, 100), per_decade=1.5, needs=HYPERTENSION, never_with=(DIABETES,)),
    "Kidney function has been reduced on two tests, three months apart.",
    "Avoid anti-inflammatory painkillers.",
    levels={m.CREATININE: 1.25}, yearly={m.CREATININE: 1.01},
    tests=(m.RENAL_PANEL,), referral="Nephrology assessment",
)  # fmt: skip
ASTHMA = Illness(
    "195967001", "J45.30", "Asthma",
    Risk(0.08, (5, 40), per_5_bmi=1.15),
    "Wheeze and night cough several times a week, worse with exercise.",
    "Checked inhaler technique and updated the action plan.",
    drugs=(d.ALBUTEROL, d.FLUTICASONE),
)  # fmt: skip
COPD = Illness(
    "13645005", "J44.9", "Chronic obstructive pulmonary disease",
    Risk(0.005, (48, 100), per_decade=1.6, smoking=25, never_with=(ASTHMA,)),
    "Breathless on stairs, with a morning cough. Spirometry shows fixed obstruction.",
    "Stay clear of smoke; pulmonary rehabilitation offered.",
    levels={m.OXYGEN: 94.5}, examine=(m.OXYGEN,),
    drugs=(d.TIOTROPIUM, d.ALBUTEROL), referral="Pulmonary rehabilitation",
)  # fmt: skip
HYPOTHYROIDISM = Illness(
    "40930008", "E03.9", "Hypothyroidism",
    Risk(0.05, (25, 100), per_decade=1.25),
    "Tired and cold for months, with dry skin.",
    "Take levothyroxine apart from calcium and iron.",
    levels={m.TSH: 11.5}, tests=(m.THYROID_TEST,), drugs=(d.LEVOTHYROXINE,), follow_ups=(56,),
)  # fmt: skip
REFLUX = Illness(
    "235595009", "K21.9", "Gastroesophageal reflux disease",
    Risk(0.08, (25, 100), per_5_bmi=1.4, smoking=1.4),
    "Heartburn most evenings. No weight loss or trouble swallowing.",
    "Smaller meals, and none late at night.",
    drugs=(d.OMEPRAZOLE,), referral="Upper endoscopy",
)  # fmt: skip
ANEMIA = Illness(
    "87522002", "D50.9", "Iron deficiency anemia",
    Risk(0.07, (16, 50), "female"),
    "Tired and short of breath on exertion. Pale conjunctivae.",
    "More iron-rich food.",
    lasts=200, levels={m.HEMOGLOBIN: 10.1}, tests=(m.BLOOD_COUNT,), drugs=(d.IRON,), follow_ups=(90,),
)  # fmt: skip

CHRONIC = (
    HYPERTENSION, DIABETES, HYPERLIPIDEMIA, CORONARY_DISEASE, KIDNEY_DISEASE, ASTHMA, COPD, HYPOTHYROIDISM, REFLUX,
    ANEMIA,
)  # fmt: skip
