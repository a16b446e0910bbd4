"""The gate: the only code that decrypts a record. It has three doors, and each takes the actor first.

    release = gate.read(actor, gate.Search(patient, ["Condition"]))
    written = gate.write(actor, [gate.ChartChanges(patient, submissions)])
    may_prescribe = gate.permissions(actor, patient).can("prescribe", "medicine")

`read` and `write` return only once their event is in the log. A refusal is logged and raised as `Refused`, which is the
same for what is missing and for what is not allowed. `permissions` holds no key, and releases nothing.
docs/explanation/gate.md follows one read and one write.
"""

from ehr.gate.changes.records import ChartChanges, ReleaseToPatient, ResolveAgain
from ehr.gate.cohorts.reading import Cohort
from ehr.gate.labelling.correcting import CorrectLabels
from ehr.gate.labelling.relabelling import Relabel
from ehr.gate.labelling.unknown_codes import UnknownCodes
from ehr.gate.merges.moving import MoveRecords, SourceChanges
from ehr.gate.queries.browsing import Browse
from ehr.gate.queries.patients import Criteria, LookUp, Patients
from ehr.gate.queries.reach import ChartsReached
from ehr.gate.queries.records import Directory, Record, Release, Search
from ehr.gate.reading import read
from ehr.gate.writing import WriteContention, write
from policies.ledger import Refused, permissions

__all__ = [  # noqa: RUF022
    "read", "write", "permissions", "Refused", "WriteContention",
    # What can be read. Queues, explanations, alerts and exports define queries of their own.
    "Record", "Search", "Directory", "Browse", "Patients", "LookUp", "Criteria", "ChartsReached", "Cohort", "Release",
    "UnknownCodes",
    # What can be written.
    "ChartChanges", "SourceChanges", "MoveRecords", "CorrectLabels", "ReleaseToPatient", "ResolveAgain", "Relabel",
]  # fmt: skip
