"""Common terms, offered so that what is typed gets a code. Anything else is kept as free text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ehr.fhir.clinical.denials import NO_KNOWN_ALLERGY
from ehr.fhir.elements import Element, elements, text
from ehr.fhir.identifiers import bare
from ehr.fhir.orders.allergies import DRUG_ALLERGENS
from ehr.fhir.systems import HL7, ICD10CM, RXNORM, SNOMED


@dataclass(frozen=True)
class Vocabulary:
    system: str
    names: Mapping[str, str]  # by code

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.names.values()))

    def code(self, typed: str) -> str | None:
        """Finds a code by itself or by its name, ignoring letter case and punctuation."""
        typed = typed.strip()
        found = (code for code, name in self.names.items() if typed.upper() == code or bare(typed) == bare(name))
        return next(found, None)

    def concept(self, typed: str) -> Element:
        if code := self.code(typed):
            name = self.names[code]
            return {"coding": [{"system": self.system, "code": code, "display": name}], "text": name}
        return {"text": typed.strip()} if typed.strip() else {}

    def name(self, node: Any, path: str) -> str:
        """Returns the name of the concept at that path."""
        own = (text(one, "code") for one in elements(node, f"{path}.coding") if one.get("system") == self.system)
        known = next((self.names[code] for code in own if code in self.names), "")
        return known or text(node, f"{path}.text") or text(node, f"{path}.coding.display")


def hl7(system: str, code: str) -> Element:
    return {"coding": [{"system": HL7 + system, "code": code}]}


SERVICES = Vocabulary(
    SNOMED,
    {
        "185347001": "Encounter for problem",
        "390906007": "Follow-up visit",
        "162673000": "General examination",
        "410620009": "Well child visit",
        "424619006": "Prenatal visit",
        "50849002": "Emergency room admission",
        "32485007": "Hospital admission",
    },
)

DIAGNOSES = Vocabulary(
    ICD10CM,
    {
        "N30.00": "Acute cystitis",
        "H66.90": "Otitis media",
        "F10.20": "Alcohol dependence",
        "J45.909": "Asthma",
        "I48.91": "Atrial fibrillation",
        "A74.9": "Chlamydial infection",
        "N18.30": "Chronic kidney disease stage 3",
        "J44.9": "Chronic obstructive pulmonary disease",
        "I25.10": "Coronary artery disease",
        "U07.1": "COVID-19",
        "I10": "Essential hypertension",
        "K21.9": "Gastroesophageal reflux disease",
        "F41.1": "Generalized anxiety disorder",
        "I50.9": "Heart failure",
        "B20": "HIV disease",
        "E78.5": "Hyperlipidemia",
        "E03.9": "Hypothyroidism",
        "D50.9": "Iron deficiency anemia",
        "M54.50": "Low back pain",
        "F32.9": "Major depressive disorder, single episode",
        "G43.909": "Migraine",
        "Z34.90": "Normal pregnancy",
        "F11.20": "Opioid dependence",
        "J18.9": "Pneumonia",
        "J02.0": "Streptococcal pharyngitis",
        "E11.9": "Type 2 diabetes mellitus",
        "J06.9": "Upper respiratory infection",
    },
)

ALLERGENS = Vocabulary(
    SNOMED,
    {
        **DRUG_ALLERGENS,
        "256277009": "Grass pollen",
        "111088007": "Latex",
        NO_KNOWN_ALLERGY: "No known allergy",
        "762952008": "Peanut",
        "735029006": "Shellfish",
    },
)
REACTIONS = Vocabulary(
    SNOMED,
    {"39579001": "Anaphylaxis", "41291007": "Angioedema", "126485001": "Hives", "271807003": "Rash"}
    | {"76067001": "Sneezing", "56018004": "Wheezing"},
)

MEDICINES = Vocabulary(
    RXNORM,
    {
        "313782": "Acetaminophen 325 mg tablet",
        "197361": "Amlodipine 5 mg tablet",
        "308192": "Amoxicillin 500 mg tablet",
        "243670": "Aspirin 81 mg tablet",
        "617310": "Atorvastatin 20 mg tablet",
        "309362": "Clopidogrel 75 mg tablet",
        "1650143": "Doxycycline hyclate 100 mg tablet",
        "310325": "Ferrous sulfate 325 mg tablet",
        "310798": "Hydrochlorothiazide 25 mg tablet",
        "966221": "Levothyroxine 50 mcg tablet",
        "314076": "Lisinopril 10 mg tablet",
        "979492": "Losartan 50 mg tablet",
        "861004": "Metformin 1000 mg tablet",
        "849574": "Naproxen sodium 220 mg tablet",
        "311995": "Nitrofurantoin 50 mg capsule",
        "198051": "Omeprazole 20 mg capsule",
        "312941": "Sertraline 50 mg tablet",
    },
)
