"""Saving for every workflow. A correction overwrites no other, and a check can't be outdated by a concurrent write."""

import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar, Self

from django.utils.timezone import localtime

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import Element
from ehr.fhir.modifiers import unknown_modifiers
from ehr.fhir.status import is_in_error
from ehr.gate import ChartChanges
from ehr.metadata.ids import owner_of
from ehr.metadata.submissions import Conflict, InvalidRecord, Submission
from policies.actors import Actor
from policies.ledger import Chain
from policies.models import Account

Step = Callable[[Chain, Sequence[str]], None]  # given the ids of the records that were saved
Check = Callable[[], None]  # reads the chart, and raises `CareError` if the write must not be made


class CareError(ValueError):
    """Nothing was stored. The message is for the one who asked, and `field` names the input at fault."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class Changed(CareError):
    def __init__(self) -> None:
        super().__init__("Someone else has changed this record since you opened it.")


@dataclass(frozen=True, kw_only=True)
class FormEntry:
    """The part of a record that one form shows, as plain values."""

    TYPE: ClassVar[str]

    @classmethod
    def of(cls, record: Resource) -> Self:
        """Reads the form's fields from a record, which may come from anywhere and hold more."""
        raise NotImplementedError

    def write(self, record: Resource, changed: Collection[str]) -> None:
        """Puts these of its fields into the record, and leaves all else as it is. Raises `CareError`."""
        raise NotImplementedError

    def check(self, by: Actor, patient: str, changed: Collection[str]) -> None:
        """Raises `CareError` if these of its fields can't be true, given the rest of the patient's chart."""

    @property
    def labels(self) -> frozenset[str] | None:
        return None

    @property
    def field_names(self) -> list[str]:
        return [field.name for field in fields(self)]

    def into(self, record: Resource) -> Resource:
        self.write(record, self.field_names)
        return {"resourceType": self.TYPE, **record}

    def differences(self, other: "FormEntry") -> list[str]:
        return [name for name in self.field_names if getattr(self, name) != getattr(other, name)]


def correct(*, by: Actor, record: str, after: int, entry: FormEntry) -> None:
    """Saves a new version with the fields in which `entry` differs from version `after`. The old one is kept."""
    [copy] = gate.read(by, gate.Record(entry.TYPE, record, after)).resources
    if is_in_error(copy):
        raise CareError("This record is marked as entered in error. Make a new one instead.")
    if not (changed := entry.differences(entry.of(copy))):
        raise CareError("Nothing has been changed.")
    modifiers = unknown_modifiers(copy)
    entry.write(copy, changed)
    if unknown_modifiers(copy) != modifiers:  # a form shows none, so its author can't mean to remove one
        raise CareError("This change would remove a modifier. Mark the record as entered in error, and make a new one.")
    if entry.TYPE == "Observation" and copy.get("status") == "final":
        copy["status"] = "corrected"
    amend(by, copy, labels=entry.labels, check=partial(entry.check, by, owner_of(record), changed))


def latest(by: Actor, name: str, record: str, after: int) -> Resource:
    [copy] = gate.read(by, gate.Record(name, record)).resources
    if version_of(copy) != after:
        raise Changed
    return copy


def version_of(record: Resource) -> int:
    return int(record["meta"]["versionId"])


def new(resource: Resource, labels: frozenset[str] | None = None) -> Submission:
    return Submission(resource, f"care-{secrets.token_hex(8)}", after=0, labels=labels)


def add(
    by: Actor, patient: str, submissions: Sequence[Submission], step: Step | None = None, *, check: Check | None = None
) -> list[str]:
    """Saves new records and returns their ids. `step` runs in the same transaction."""
    return _write(by, _CheckedChanges(patient, list(submissions), check=check), step)


def amend(by: Actor, copy: Resource, *, labels: frozenset[str] | None = None, check: Check | None = None) -> None:
    """Saves the edited copy as the record's next version. Raises `Changed` if the copy is not of the latest one."""
    submission = Submission(copy, "", record=copy["id"], after=version_of(copy), labels=labels)
    _write(by, _CheckedChanges(owner_of(copy["id"]), [submission], check=check), None)


@dataclass
class _CheckedChanges(ChartChanges):
    """The gate calls `apply` again if another write commits first, so the check holds for the chart that is written."""

    check: Check | None = None

    def apply(self, edit: Any) -> None:
        if self.check:
            self.check()
        super().apply(edit)


def _write(by: Actor, changes: ChartChanges, step: Step | None) -> list[str]:
    try:
        then = (lambda chains, ids: step(chains[changes.patient], ids)) if step else None
        return gate.write(by, [changes], then=then).records
    except Conflict:
        raise Changed from None
    except InvalidRecord as invalid:
        raise CareError(f"Nothing was saved: {invalid}.") from None
    except gate.WriteContention:
        raise CareError("Other people are changing this chart, so nothing was saved. Try again.") from None


def put(record: Resource, **elements: Any) -> Resource:
    """Sets these elements, and removes those that are empty, which FHIR does not allow."""
    for name, value in elements.items():
        if value is None or value in ("", [], {}):
            record.pop(name, None)
        else:
            record[name] = value
    return record


def reference(name: str, id_: str) -> Element:
    return {"reference": f"{name}/{id_}"}


def signature(by: Actor) -> Element:
    """Returns a reference to the actor, for a record to name as its author."""
    account = Account.objects.get(id=by.id)
    practitioner = reference("Practitioner", account.practitioner) if account.practitioner else {}
    return practitioner | {"display": account.display_name}


def now() -> str:
    return localtime().isoformat(timespec="seconds")
