"""The gate: the only code that decrypts a record.

Each function takes the actor first. In one transaction it locks the patient's chain, reads the rules in force, decides,
and appends an event; only then does it return redacted values. If the event can't be stored, nothing is released. A
refusal is logged and raised as `Refused`, which is the same for what is missing and for what is not allowed.
"""

from ehr.gate.directory import practitioner_id, read_directory
from ehr.gate.finding import Criteria, Found, TooOften, find_patients, look_up
from ehr.gate.index import patients_by_reference
from ehr.gate.reading import read_chart, read_record
from ehr.gate.release import Release, Saved
from ehr.gate.vault import in_directory, new_patient_id, owner_of
from ehr.gate.writing import Filed, Overtaken, awaiting_directory, correct_labels, file, refile
from policies.ledger import Refused

__all__ = [
    "Criteria",
    "Filed",
    "Found",
    "Overtaken",
    "Refused",
    "Release",
    "Saved",
    "TooOften",
    "awaiting_directory",
    "correct_labels",
    "file",
    "find_patients",
    "in_directory",
    "look_up",
    "new_patient_id",
    "owner_of",
    "patients_by_reference",
    "practitioner_id",
    "read_chart",
    "read_directory",
    "read_record",
    "refile",
]
