"""Illnesses that come and go. The three chest infections get one work-up, so only its results tell them apart."""

from wardkey.demo.synthetic.hospital import EMERGENCY_DOCTOR
from wardkey.demo.synthetic.knowledge import drugs as d
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.knowledge.care import EMERGENCY, Illness, Risk
from wardkey.demo.synthetic.knowledge.chronic import CORONARY_DISEASE, HYPERTENSION, KIDNEY_DISEASE

ADMIT_BELOW = 93  # oxygen saturation, per cent
VITALS = (m.TEMPERATURE, m.PULSE, m.BREATHS, m.OXYGEN)
WORK_UP = (m.COVID_TEST, m.FLU_TEST, m.BLOOD_COUNT, m.RENAL_PANEL, m.LIVER_PANEL, m.CRP_TEST, m.LDH_TEST)

COVID = Illness(
    "840539006", "U07.1", "COVID-19",
    Risk(0.24, (16, 100), per_decade=1.05, per_5_bmi=1.1),
    "Five days of fever, dry cough and aching, with a poor sense of smell.",
    "Isolate, drink plenty, and come back if more breathless.",
    lasts=18, detected_by=m.SARS_COV_2, if_admitted=(d.DEXAMETHASONE,),
    levels={
        m.TEMPERATURE: 38.2, m.PULSE: 93, m.BREATHS: 20, m.OXYGEN: 94.5,
        m.LEUKOCYTES: 5.7, m.LYMPHOCYTES: 1.05, m.PLATELETS: 205, m.CRP: 32, m.LDH: 290, m.AST: 36, m.ALT: 28,
    },
    examine=VITALS, tests=WORK_UP, drugs=(d.ACETAMINOPHEN,), service=EMERGENCY, specialist=EMERGENCY_DOCTOR,
)  # fmt: skip
INFLUENZA = Illness(
    "442438000", "J10.1", "Influenza A",
    Risk(0.28, (16, 100)),
    "Three days of fever, chills, cough and muscle pain that came on suddenly.",
    "Rest, drink plenty, and come back if more breathless.",
    lasts=10, months=(11, 12, 1, 2, 3), detected_by=m.INFLUENZA_A,
    levels={
        m.TEMPERATURE: 38.6, m.PULSE: 96, m.BREATHS: 18, m.OXYGEN: 96.5,
        m.LYMPHOCYTES: 1.3, m.PLATELETS: 230, m.CRP: 18, m.LDH: 210,
    },
    examine=VITALS, tests=WORK_UP, drugs=(d.ACETAMINOPHEN,), service=EMERGENCY, specialist=EMERGENCY_DOCTOR,
)  # fmt: skip
PNEUMONIA = Illness(
    "233604007", "J18.9", "Pneumonia",
    Risk(0.07, (16, 100), per_decade=1.3, smoking=2.2),
    "Fever and a productive cough. Crackles at the right base, with consolidation on the chest film.",
    "Finish the antibiotic, and come back if more breathless.",
    lasts=21,
    levels={
        m.TEMPERATURE: 38.5, m.PULSE: 98, m.BREATHS: 21, m.OXYGEN: 94,
        m.LEUKOCYTES: 12.5, m.LYMPHOCYTES: 1.5, m.PLATELETS: 285, m.CRP: 60, m.LDH: 225,
    },
    examine=VITALS, tests=WORK_UP, drugs=(d.AMOXICILLIN,), service=EMERGENCY, specialist=EMERGENCY_DOCTOR,
)  # fmt: skip
COMMON_COLD = Illness(
    "54150009", "J06.9", "Upper respiratory infection",
    Risk(0.25, (2, 100), per_decade=0.85),
    "Runny nose, sore throat and cough for four days. Chest clear.",
    "Likely viral, so no antibiotic. Fluids and rest.",
    lasts=10, levels={m.TEMPERATURE: 37.6}, examine=(m.TEMPERATURE,), drugs=(d.ACETAMINOPHEN,),
)  # fmt: skip
OTITIS = Illness(
    "3110003", "H66.90", "Acute otitis media",
    Risk(0.5, (2, 7)),
    "Two nights of earache and fever. The eardrum is red and bulging.",
    "Come back if no better in three days.",
    lasts=10, levels={m.TEMPERATURE: 38.6}, examine=(m.TEMPERATURE,), drugs=(d.AMOXICILLIN_LIQUID,),
)  # fmt: skip
CYSTITIS = Illness(
    "68226007", "N30.00", "Acute cystitis",
    Risk(0.18, (16, 100), "female", never_with=(KIDNEY_DISEASE,)),
    "Two days of burning and frequency. No fever or flank pain.",
    "Drink plenty, and call if a fever starts.",
    lasts=7, examine=(m.TEMPERATURE,), drugs=(d.NITROFURANTOIN,),
)  # fmt: skip
BACK_PAIN = Illness(
    "279039007", "M54.50", "Low back pain",
    Risk(0.18, (22, 70), per_5_bmi=1.25, never_with=(HYPERTENSION, CORONARY_DISEASE)),
    "Low back pain since lifting boxes. No weakness, numbness or bladder symptoms.",
    "Stay active; no imaging needed.",
    lasts=28, drugs=(d.NAPROXEN,),
)  # fmt: skip
ANKLE_SPRAIN = Illness(
    "44465007", "S93.409A", "Sprain of ankle",
    Risk(0.08, (8, 70), per_decade=0.8),
    "Turned an ankle on a step. Swollen, but can bear weight, with no bony tenderness.",
    "Ice, elevation and a support bandage.",
    lasts=24, drugs=(d.ACETAMINOPHEN,), service=EMERGENCY, specialist=EMERGENCY_DOCTOR,
)  # fmt: skip

ACUTE = (COVID, INFLUENZA, PNEUMONIA, COMMON_COLD, OTITIS, CYSTITIS, BACK_PAIN, ANKLE_SPRAIN)
