"""Random records for one chart, which cite each other in every way that a real source does, rightly or not."""

from ehr.metadata.submissions import Submission
from tests import ward
from tests.ward import ref

KEYS = {
    "Encounter": "e1 e2 e3", "Condition": "c1 c2 c3", "Observation": "o1 o2 o3 o4 o5 o6", "DiagnosticReport": "r1 r2",
    "Medication": "m1 m2", "MedicationRequest": "q1 q2 q3", "MedicationDispense": "d1 d2", "Claim": "b1 b2",
    "ExplanationOfBenefit": "x1", "Coverage": "v1 v2", "DocumentReference": "n1 n2", "Binary": "f1",
    "AllergyIntolerance": "a1", "Provenance": "t1",
}  # fmt: skip
KEYS = {name: keys.split() for name, keys in KEYS.items()}
SCREENING = ward.concept("http://loinc.org", "44261-6", "Patient Health Questionnaire 9 item (PHQ-9) total score")
DAYS = ["2021-03-01", "2022-06-02", "2023-05-17"]
SSNS = [ward.SSN, "999-00-1111", "999-55-2222"]


class Source:
    def __init__(self, chance, name):
        self.chance, self.name = chance, name
        self.labelled = chance.choice([0.05, 0.15, 0.4])  # few labels show how far each spreads

    def submission(self):
        pick = self.chance.choice
        name = pick([*KEYS, "Observation", "Encounter", "Condition", "Patient"])
        key = pick(KEYS.get(name, ["p"]))
        made = getattr(self, f"_{name.lower()}")(key)
        if name != "Patient" and self.sometimes():
            made["identifier"] = [{"system": "urn:x", "value": pick(KEYS[name]).upper()}]
        if name != "Patient" and self.sometimes(self.labelled / 3):
            made["meta"] = {"security": [{"code": pick(["NOPAT", "NOPAT", "R", "V"])}]}
        derived = name in ("Observation", "Condition", "MedicationRequest") and key in ("o5", "o6", "c3", "q3")
        return Submission(made, key, self.name, derived=derived)

    def sometimes(self, share=0.3):
        return self.chance.random() < share

    def code(self):
        return (
            self.chance.choice([ward.HIV, ward.DEPRESSION, SCREENING]) if self.sometimes(self.labelled) else ward.ASTHMA
        )

    def to(self, name):
        key = self.chance.choice(KEYS[name])
        others = [f"urn:uuid:{key}", f"{name}?identifier=urn:x|{key.upper()}", key.upper(), f"{name}/{key.upper()}"]
        return ref(self.chance.choice(others) if self.sometimes() else f"{name}/{key}")

    def maybe(self, name):
        return self.to(name) if self.sometimes(0.6) else None

    def some(self, name):
        return [self.to(name) for _ in range(self.chance.randrange(3))] or None

    def _patient(self, key):
        return ward.patient(ssn=self.chance.choice(SSNS))

    def _encounter(self, key):
        day, doctor = self.chance.choice(DAYS), ref(f"Practitioner/{self.chance.choice('ab')}")
        return ward.encounter(
            key, period={"start": day, "end": day}, reasonReference=self.some("Condition"),
            reasonCode=[self.code()], participant=[{"individual": doctor}] if self.sometimes() else None,
            partOf=self.to("Encounter") if self.sometimes(0.1) else None,
        )  # fmt: skip

    def _condition(self, key):
        return ward.condition(key, self.code(), encounter=self.maybe("Encounter"))

    def _observation(self, key):
        if self.sometimes(0.4):  # one that a record of another format may state too
            return ward.observation(key, self.chance.choice([70, 71]))
        return ward.observation(
            key, code=self.code(), encounter=self.maybe("Encounter"),
            effectiveDateTime=self.chance.choice(DAYS),
            hasMember=self.some("Observation") if self.sometimes() else None,
            note=[{"text": f"SSN {self.chance.choice(SSNS)}"}],
        )  # fmt: skip

    def _diagnosticreport(self, key):
        more = {"result": self.some("Observation"), "encounter": self.maybe("Encounter")}
        return ward.record("DiagnosticReport", key, status="final", code=self.code(), **more)

    def _medication(self, key):
        return ward.resource("Medication", key, code=self.chance.choice([ward.ALBUTEROL, ward.DOLUTEGRAVIR]))

    def _medicationrequest(self, key):
        cited = self.maybe("Medication")
        return ward.prescription(
            key, None if cited else ward.ALBUTEROL, self.chance.choice([ward.PHARMACY, "Other Pharmacy", None]),
            medicationReference=cited, reasonReference=self.some("Condition"),
            status=self.chance.choice(["active", "active", "stopped", "cancelled"]),
        )  # fmt: skip

    def _medicationdispense(self, key):
        more = {"authorizingPrescription": self.some("MedicationRequest"), "medicationReference": self.to("Medication")}
        return ward.record("MedicationDispense", key, status="completed", **more)

    def _claim(self, key):
        bill = ward.claim(key, self.chance.choice([ward.INSURER, "Other Health"]), day=self.chance.choice(DAYS))
        bill["item"][0]["encounter"] = [self.to("Encounter")]
        if self.sometimes():
            del bill["insurer"]
            bill["insurance"] = [{"focal": True, "coverage": self.to("Coverage")}]
        return bill

    def _explanationofbenefit(self, key):
        more = {"insurer": {"display": ward.INSURER}, "claim": self.to("Claim"), "outcome": "complete"}
        return ward.resource("ExplanationOfBenefit", key, patient=ref("Patient/p"), **more)

    def _coverage(self, key):
        payer, status = self.chance.choice([ward.INSURER, "Other Health"]), self.chance.choice(["active", "cancelled"])
        return ward.coverage(key, payer, status=status)

    def _documentreference(self, key):
        attached = {"url": "Binary/f1"} if self.sometimes() else ward.attachment(f"SSN {self.chance.choice(SSNS)}")
        return ward.note(key, content=[{"attachment": attached}], context={"encounter": [self.to("Encounter")]})

    def _binary(self, key):
        return ward.resource("Binary", key, **ward.attachment(self.chance.choice(DAYS)))

    def _allergyintolerance(self, key):
        return ward.allergy(key, encounter=self.maybe("Encounter"))

    def _provenance(self, key):
        return ward.resource("Provenance", key, target=[self.to(name) for name in KEYS if self.sometimes()])
