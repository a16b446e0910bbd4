"""The gate: the only code that decrypts a record.

Each function takes the actor first. In one transaction it locks the patient's chain, reads the rules in force, decides,
and appends an event; only then does it return redacted values. If the event can't be stored, nothing is released. A
refusal is logged and raised as `Refused`, which is the same for what is missing and for what is not allowed.
"""

from ehr.gate.access_log import LogEntry, LogPage, LogQuery, read_log, read_receipt
from ehr.gate.amending import amend
from ehr.gate.answering import NotWaiting, answer
from ehr.gate.audience import Audience, Reach, read_audience
from ehr.gate.browsing import Heading, LazyChart, browse
from ehr.gate.cohort import read_cohort
from ehr.gate.comparing import compare_with_log
from ehr.gate.directory import cited_in_directory, practitioner_id, read_directory, with_all_cited
from ehr.gate.endings import birth_date_for_proxy, ending_soon
from ehr.gate.explaining import Explanation, NoSuchRecord, explain
from ehr.gate.exporting import pack_chart, pack_directory, unpack
from ehr.gate.finding import Criteria, Found, TooOften, find_patients, look_up
from ehr.gate.households import shared_traits
from ehr.gate.index import patients_by_reference
from ehr.gate.linking import join, separate
from ehr.gate.previews import Preview, preview
from ehr.gate.proxy_ties import end_proxy_access, upgrade_proxies
from ehr.gate.queues import QueuePage, Task, read_queue, read_task
from ehr.gate.reach import patients_reached
from ehr.gate.readers import filed_as, patient_if_reader, readers
from ehr.gate.reading import read_chart, read_record
from ehr.gate.release import Release, Saved
from ehr.gate.releasing import may_release, release_to_patient
from ehr.gate.summaries import Recipe, forget_summaries
from ehr.gate.upgrading import upgrade_chart
from ehr.gate.vault import in_directory, new_patient_id, owner_of
from ehr.gate.writing import (
    Filed,
    WriteContention,
    awaiting_directory,
    correct_labels,
    file,
    refile,
    require_access,
    require_writer,
)
from policies.ledger import Refused

__all__ = [
    "Audience",
    "Criteria",
    "Explanation",
    "Filed",
    "Found",
    "Heading",
    "LazyChart",
    "LogEntry",
    "LogPage",
    "LogQuery",
    "NoSuchRecord",
    "NotWaiting",
    "Preview",
    "QueuePage",
    "Reach",
    "Recipe",
    "Refused",
    "Release",
    "Saved",
    "Task",
    "TooOften",
    "WriteContention",
    "amend",
    "answer",
    "awaiting_directory",
    "birth_date_for_proxy",
    "browse",
    "cited_in_directory",
    "compare_with_log",
    "correct_labels",
    "end_proxy_access",
    "ending_soon",
    "explain",
    "file",
    "filed_as",
    "find_patients",
    "forget_summaries",
    "in_directory",
    "join",
    "look_up",
    "may_release",
    "new_patient_id",
    "owner_of",
    "pack_chart",
    "pack_directory",
    "patient_if_reader",
    "patients_by_reference",
    "patients_reached",
    "practitioner_id",
    "preview",
    "read_audience",
    "read_chart",
    "read_cohort",
    "read_directory",
    "read_log",
    "read_queue",
    "read_receipt",
    "read_record",
    "read_task",
    "readers",
    "refile",
    "release_to_patient",
    "require_access",
    "require_writer",
    "separate",
    "shared_traits",
    "unpack",
    "upgrade_chart",
    "upgrade_proxies",
    "with_all_cited",
]
