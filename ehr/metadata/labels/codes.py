"""Look a code up under any name of its system, and by prefix where the system is a hierarchy."""

import re
from collections.abc import Iterator

from ehr.metadata.labels.marks import bit

_NAMES = {
    "snomed": ("snomed.info/sct", "2.16.840.1.113883.6.96", "snomed-ct", "sct"),
    "loinc": ("loinc.org", "2.16.840.1.113883.6.1", "ln"),
    "rxnorm": ("www.nlm.nih.gov/research/umls/rxnorm", "2.16.840.1.113883.6.88"),
    "cvx": ("hl7.org/fhir/sid/cvx", "2.16.840.1.113883.12.292", "2.16.840.1.113883.6.59"),
    "cpt": ("www.ama-assn.org/go/cpt", "2.16.840.1.113883.6.12"),
    "atc": ("www.whocc.no/atc", "2.16.840.1.113883.6.73"),
    "icd10": ("hl7.org/fhir/sid/icd-10", "2.16.840.1.113883.6.3", "2.16.840.1.113883.6.90", "icd-10", "icd-10-cm"),
    "icd10pcs": ("www.cms.gov/medicare/coding/icd10", "hl7.org/fhir/sid/icd-10-pcs", "2.16.840.1.113883.6.4"),
    "icd9": ("hl7.org/fhir/sid/icd-9", "hl7.org/fhir/sid/icd-9-cm", "2.16.840.1.113883.6.103", "2.16.840.1.113883.6.2"),
    "actcode": ("terminology.hl7.org/codesystem/v3-actcode", "hl7.org/fhir/v3/actcode", "2.16.840.1.113883.5.4"),
    "confidentiality": (
        "terminology.hl7.org/codesystem/v3-confidentiality",
        "hl7.org/fhir/v3/confidentiality",
        "2.16.840.1.113883.5.25",
    ),
}
_SYSTEMS = {name: system for system, names in _NAMES.items() for name in names}
_FAMILIES = {"hl7.org/fhir/sid/icd-10-": "icd10", "snomed.info/sct/": "snomed"}  # national editions
_HIERARCHIES = frozenset({"icd10", "icd10pcs", "icd9", "atc"})
_LONGEST_CODE = 8
# A code that comes with no system is tried where its shape is distinctive.
_GUESSES = ("snomed", "loinc", "icd10")
# ICD-10-CM folds the intent of a poisoning into one character of its code. ICD-10 has a code for each intent.
_POISONING = re.compile(r"T(?:3[6-9]|[45][0-9]|6[0-5]|71)(?:..([23])|.([23])X)")
_INTENTS = {"2": "X84", "3": "Y09"}  # self-harm, assault


def system_name(system: str) -> str:
    name = system.strip().lower().removeprefix("urn:oid:").removeprefix("http://").removeprefix("https://").rstrip("/")
    return _SYSTEMS.get(name) or next((short for start, short in _FAMILIES.items() if name.startswith(start)), name)


def _plain(system: str, code: str) -> str:
    code = code.strip().upper()
    # ICD-9 procedures keep their dot: 31.1 is a tracheostomy, 311 is depression.
    if system not in _HIERARCHIES or (system == "icd9" and code[2:3] == "."):
        return code
    return code.replace(".", "")


def expand(system: str, listed: str) -> Iterator[str]:
    """In a hierarchy, "F10-F16" is each of its seven prefixes."""
    first, dash, last = _plain(system, listed).partition("-")
    if not dash or system not in _HIERARCHIES:
        yield listed
        return
    letters = first.rstrip("0123456789")
    for number in range(int(first.removeprefix(letters)), int(last.removeprefix(letters)) + 1):
        yield f"{letters}{number:0{len(first) - len(letters)}}"


class CodeTable:
    """In a hierarchy a code covers those below it, and the longest listed prefix decides each category."""

    def __init__(self, base: "CodeTable | None" = None) -> None:
        self._adds: dict[tuple[str, str], int] = dict(base._adds) if base else {}
        self._drops: dict[tuple[str, str], int] = dict(base._drops) if base else {}

    def add(self, system: str, code: str, category: str, *, screen: bool = False) -> None:
        key = self._key(system, code)
        self._adds[key] = self._adds.get(key, 0) | bit(category, screen=screen)

    def carve_out(self, system: str, code: str, category: str) -> None:
        """Take a code, and those below it, out of a range or prefix that was added before."""
        key = self._key(system, code)
        self._drops[key] = self._drops.get(key, 0) | bit(category) | bit(category, screen=True)
        self._adds[key] = self._adds.get(key, 0) & ~self._drops[key]

    def find(self, system: str, code: str) -> int:
        if not system:
            return next(filter(None, (self.find(guess, code) for guess in _GUESSES)), 0)
        system, code = self._key(system, code)
        if system not in _HIERARCHIES:
            return self._adds.get((system, code), 0)
        found = 0
        for length in range(1, min(len(code), _LONGEST_CODE) + 1):
            key = (system, code[:length])
            found = found & ~self._drops.get(key, 0) | self._adds.get(key, 0)
        if system == "icd10" and (poisoning := _POISONING.match(code)):
            found |= self.find(system, _INTENTS[poisoning[1] or poisoning[2]])
        return found

    @staticmethod
    def _key(system: str, code: str) -> tuple[str, str]:
        name = system_name(system)
        return name, _plain(name, code)
