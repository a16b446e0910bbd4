"""Answering what waits in a queue: a prescription, an unbilled encounter or a claim. Each is answered once.

Whether it still waits is read from the revision of the chart that the answer is published on. Of two who answer at
once, one is therefore redone, and finds that it no longer does.
"""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from ehr.fhir.codec import Resource
from ehr.fhir.systems import CONFIDENTIALITY
from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import Edit
from ehr.gate.changes.records import Change
from ehr.gate.reader import ChartReader
from ehr.gate.reading import Asked
from ehr.metadata.ids import owner_of
from ehr.metadata.queues import TYPES, Queue, denied_claims
from ehr.metadata.records import RecordMetadata
from ehr.metadata.submissions import Submission
from ehr.workflows.queues.listing import RULES, QueuedTask, Task
from policies.ledger import Chain

# The act, and the only type of record that it adds.
_ANSWERS: Mapping[Queue, tuple[str, str]] = {
    "prescriptions": ("dispense", "MedicationDispense"),
    "ward-orders": ("write", "MedicationDispense"),
    "unbilled": ("bill", "Claim"),
    "remainders": ("bill", "Claim"),
    "claims": ("adjudicate", "ExplanationOfBenefit"),
}


class NotWaiting(Exception):
    """It has been answered or withdrawn, or has changed since the actor read it. Nothing was stored."""


@dataclass
class Answer(Change):
    """Stores what `make` builds from the actor's view of version `after`. Raises `NotWaiting`.

    The answer must cite the record, and so takes its labels. `tell` commits with it, and is given the chain, the
    answer's id and the account that wrote the record.
    """

    queue: Queue
    record: str
    _: KW_ONLY
    after: int
    make: Callable[[Task], Resource]
    tell: Callable[[Chain, str, str], None]

    @property
    def asked(self) -> Asked:
        act, name = _ANSWERS[self.queue]
        return Asked(owner_of(self.record), act, kinds_of([name]), {"types": [name]})

    def apply(self, edit: Edit) -> None:
        chart, (act, name) = ChartReader(edit.chain, "read"), _ANSWERS[self.queue]
        if not (task := QueuedTask(self.queue, self.record).task(chart)):
            edit.chain.refuse(act, "no such record, or it is withheld", kinds=[RULES[self.queue].kind])
        edit.fetch(cited := [self.record, task.record["id"], *(one["id"] for one in task.diagnoses)])
        edit.answered = edit.before[self.record]
        if not task.waits or edit.answered.version != self.after:
            raise NotWaiting
        self._author = edit.answered.versions[0].by
        resource = self.make(task) | {"resourceType": name} | _level([edit.before[id_] for id_ in cited])
        # A new bill replaces the one that it corrects and those that were denied, or the visit would be charged twice.
        denied = denied_claims(chart.metadata(TYPES["claims"]), task.record["id"]) if self.queue == "unbilled" else []
        copies = chart.open([*(claim.id for claim in denied), *[self.record] * bool(task.replaces)])
        cancelled = [Submission(one.resource | {"status": "cancelled"}, "", record=one.id) for one in copies]
        edit.take([Submission(resource, secrets.token_hex(8)), *cancelled])

    def then(self, chain: Chain, ids: Sequence[str]) -> None:
        self.tell(chain, ids[0], self._author)


def _level(cited: list[RecordMetadata]) -> Resource:
    """Categories spread along links. A level of confidentiality does not, so it is copied."""
    level = next((level for level in ("V", "R") if any(one.marks.level == level for one in cited)), None)
    return {"meta": {"security": [{"system": CONFIDENTIALITY, "code": level}]}} if level else {}
