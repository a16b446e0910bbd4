"""Care in the sensitive categories: mental health, substance use, HIV, sexual and reproductive health, and abuse."""

from wardkey.demo.synthetic.hospital import GYNECOLOGIST, INTERNIST, PSYCHIATRIST
from wardkey.demo.synthetic.knowledge import drugs as d
from wardkey.demo.synthetic.knowledge import measures as m
from wardkey.demo.synthetic.knowledge.acute import BACK_PAIN
from wardkey.demo.synthetic.knowledge.care import PRENATAL, Illness, Risk
from wardkey.demo.synthetic.knowledge.chronic import DIABETES, HYPERLIPIDEMIA, HYPERTENSION

DEPRESSION = Illness(
    "370143000", "F32.1", "Major depressive disorder",
    Risk(0.055, (18, 100), smoking=1.6),
    "Two months of low mood, early waking and loss of interest. No thoughts of self-harm.",
    "Weekly talking therapy; knows how to reach the crisis line.",
    ongoing="Continue treatment. No thoughts of self-harm; has the crisis line's number.",
    lasts=900, levels={m.PHQ9: 15, m.PHQ2: 4}, examine=(m.PHQ9,), drugs=(d.SERTRALINE,),
    follow_ups=(42, 130, 480, 850), sensitive=True,
)  # fmt: skip
ANXIETY = Illness(
    "21897009", "F41.1", "Generalized anxiety disorder",
    Risk(0.04, (18, 70), never_with=(DEPRESSION,)),
    "Worries on most days for over six months, with poor sleep and muscle tension.",
    "Cognitive behavioral therapy, and less caffeine.",
    levels={m.GAD7: 14}, examine=(m.GAD7,), drugs=(d.ESCITALOPRAM,),
    specialist=PSYCHIATRIST, follow_ups=(45,), sensitive=True,
)  # fmt: skip
OPIOID_DEPENDENCE = Illness(
    "75544000", "F11.20", "Opioid dependence",
    Risk(0.006, (20, 60), smoking=3),
    "Taking oxycodone daily since an injury, with withdrawal on stopping. Asks for help.",
    "Weekly addiction counseling. Carries a naloxone kit.",
    ongoing="No cravings or other opioid use. Continue the same dose and counseling; naloxone kit in date.",
    examine=(m.PULSE,), drugs=(d.BUPRENORPHINE,), specialist=PSYCHIATRIST, follow_ups=(7, 35, 120), sensitive=True,
)  # fmt: skip
ALCOHOL_DEPENDENCE = Illness(
    "66590003", "F10.20", "Alcohol dependence",
    Risk(0.015, (23, 70), smoking=2.5, never_with=(OPIOID_DEPENDENCE,)),
    "Drinks six or more on most days and has failed to cut down alone. No withdrawal seizures.",
    "Addiction counseling and a peer support group.",
    levels={m.AUDIT_C: 8, m.AST: 70, m.ALT: 42}, examine=(m.AUDIT_C,), tests=(m.LIVER_PANEL,), drugs=(d.NALTREXONE,),
    specialist=PSYCHIATRIST, follow_ups=(60,), sensitive=True,
)  # fmt: skip
HIV = Illness(
    "86406008", "B20", "HIV infection",
    Risk(0.008, (20, 65)),
    "A reactive HIV screen has been confirmed. Some weight loss and night sweats.",
    "Went over taking every dose, and testing for partners.",
    ongoing="No missed doses or side effects. Continue the same regimen.",
    levels={m.CD4: 340}, tests=(m.CD4_TEST, m.VIRAL_LOAD_TEST), drugs=(d.BICTEGRAVIR,),
    specialist=INTERNIST, follow_ups=(42, 180), sensitive=True,
)  # fmt: skip
CONTRACEPTION = Illness(
    "389095005", "Z30.9", "Contraception care",
    Risk(0.22, (16, 34), "female", smoking=0.1, never_with=(HYPERTENSION,)),
    "Seen alone, and asks about contraception. No migraine with aura or history of clots.",
    "Went over missed pills and condoms. This visit is confidential.",
    examine=(m.SYSTOLIC, m.DIASTOLIC), drugs=(d.COMBINED_PILL,), diagnosis=False, sensitive=True,
)  # fmt: skip
PREGNANCY = Illness(
    "72892002", "Z34.90", "Normal pregnancy",
    Risk(0.22, (20, 39), "female", never_with=(
        CONTRACEPTION, HYPERTENSION, DIABETES, HYPERLIPIDEMIA, BACK_PAIN, ALCOHOL_DEPENDENCE, OPIOID_DEPENDENCE, HIV,
    )),
    "Eight weeks since the last period, with a positive home test and mild nausea.",
    "Routine prenatal care. Went over warning signs.",
    lasts=224, yearly={m.BMI: 1.33}, examine=(m.WEIGHT, m.SYSTOLIC, m.DIASTOLIC), drugs=(d.FOLIC_ACID,),
    service=PRENATAL, review=PRENATAL, specialist=GYNECOLOGIST, follow_ups=(84, 140, 196), sensitive=True,
)  # fmt: skip
CHLAMYDIA = Illness(
    "105629000", "A74.9", "Chlamydial infection",
    Risk(0.05, (18, 35), never_with=(PREGNANCY,)),
    "A partner has tested positive for chlamydia. Mild burning on passing urine.",
    "No sex for a week, and partners need treatment too.",
    lasts=14, detected_by=m.CHLAMYDIA_DNA, tests=(m.CHLAMYDIA_TEST,), drugs=(d.DOXYCYCLINE,), sensitive=True,
)  # fmt: skip
PARTNER_ABUSE = Illness(
    "706893006", "T74.11XA", "Victim of intimate partner abuse",
    Risk(0.01, (20, 65)),
    "Seen alone. Describes being pushed and threatened by a partner. Bruising on the upper arm.",
    "Made a safety plan with the advocate. Send no letters or messages to the home.",
    ongoing="Went over the safety plan; still sees the advocate. Send no letters or messages to the home.",
    lasts=700, levels={m.HARK: 3}, examine=(m.HARK,), follow_ups=(14, 70), sensitive=True,
)  # fmt: skip

SENSITIVE = (
    DEPRESSION, ANXIETY, OPIOID_DEPENDENCE, ALCOHOL_DEPENDENCE, HIV, CONTRACEPTION, PREGNANCY, CHLAMYDIA, PARTNER_ABUSE,
)  # fmt: skip
