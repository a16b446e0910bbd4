"""Answering what waits in a queue: a prescription, an unbilled encounter or a claim. Each is answered once.

Whether it still waits is read from the revision of the chart that the answer is published on. Of two who answer at
once, one is therefore redone, and finds that it no longer does.
"""

import secrets
from collections.abc import Callable, Mapping

from ehr.fhir.codec import Resource
from ehr.gate import vault
from ehr.gate.access import ChartAccess
from ehr.gate.edits import Edit
from ehr.gate.queues import DESKS, Task, task_in
from ehr.gate.readers import filed_as
from ehr.gate.writing import edit_chart
from ehr.metadata.queues import Queue, denied_claims
from ehr.metadata.records import RecordMetadata
from ehr.metadata.submissions import Submission
from ehr.redaction.stamp import CONFIDENTIALITY
from policies.actors import Actor
from policies.ledger import Chain

# The act, and the only type of record that it adds.
_ANSWERS: Mapping[Queue, tuple[str, str]] = {
    "prescriptions": ("dispense", "MedicationDispense"),
    "unbilled": ("bill", "Claim"),
    "claims": ("adjudicate", "ExplanationOfBenefit"),
}


class NotWaiting(Exception):
    """It has been answered or withdrawn, or has changed since the actor read it. Nothing was stored."""


def answer(
    actor: Actor,
    queue: Queue,
    record: str,
    *,
    after: int,
    make: Callable[[Task], Resource],
    then: Callable[[Chain, str, str], None],
) -> str:
    """Files what `make` builds from the actor's view of version `after`, and returns its id. Raises `Refused`.

    The answer must cite the record, and so takes its labels. `then` commits with it, and is given the chain, the
    answer's id and the account that wrote the record.
    """
    patient, (act, name) = vault.owner_of(record), _ANSWERS[queue]
    made: list[tuple[Submission, str]] = []

    def change(edit: Edit) -> None:
        access = ChartAccess(edit.chain, "read")
        access.know(edit.before.values())
        if not (task := task_in(access, queue, edit.before, record)):
            edit.chain.refuse(act, "no such record, or it is withheld", kinds=[DESKS[queue].kind])
        edit.answered = metadata = edit.before[record]
        if not task.waits or metadata.version != after:
            raise NotWaiting
        resource = make(task) | {"resourceType": name}
        cited = [metadata, *(edit.before[one["id"]] for one in task.diagnoses)]
        made.append((Submission(resource | _level(cited), secrets.token_hex(8)), metadata.versions[0].by))
        edit.take([made[-1][0], *_cancellations(edit, access, record)])

    def finish(chains: Mapping[str, Chain]) -> None:
        submission, author = made[-1]
        then(chains[patient], filed_as(chains[patient], submission), author)

    return edit_chart(actor, patient, [name], act, change, finish).records[0]


def _level(cited: list[RecordMetadata]) -> Resource:
    """Categories spread along links. A level of confidentiality does not, so it is copied."""
    level = next((level for level in ("V", "R") if any(one.marks.level == level for one in cited)), None)
    return {"meta": {"security": [{"system": CONFIDENTIALITY, "code": level}]}} if level else {}


def _cancellations(edit: Edit, access: ChartAccess, encounter: str) -> list[Submission]:
    """A new claim replaces those that were denied, or the encounter would be charged twice."""
    denied = filter(access.shows, denied_claims(edit.before, encounter))
    copies = (access.show(one, vault.open_version(edit.keys, one, one.version)) for one in denied)
    return [Submission(copy | {"status": "cancelled"}, "", record=copy["id"]) for copy in copies]
