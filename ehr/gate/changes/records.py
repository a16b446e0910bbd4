"""The plain changes: storing records, releasing one to the patient, and resolving a chart again."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ehr.fhir.codec import encode
from ehr.fhir.digests import digest_of
from ehr.fhir.types import kinds_of
from ehr.gate.changes.edits import Edit
from ehr.gate.reading import Asked
from ehr.metadata.ids import owner_of
from ehr.metadata.labels.handling import drop_nopat
from ehr.metadata.submissions import Conflict, Fault, Submission
from policies.engine.terms import Kind
from policies.ledger import Chain, Permissions

_NOT_CLINICAL: frozenset[Kind] = frozenset({"identity", "relative", "coverage", "claim"})


class Change(ABC):
    """A change that `gate.write` makes to one chart, or to the directory."""

    new = False  # whether it opens the chart

    @property
    @abstractmethod
    def asked(self) -> Asked: ...

    @property
    def others(self) -> Collection[str]:
        """The other charts that it may change, through `Edit.peers`. They are admitted and locked with its own."""
        return ()

    @abstractmethod
    def apply(self, edit: Edit) -> None:
        """It runs with no lock held, and again if another write gets in first."""

    def then(self, chain: Chain, ids: Sequence[str]) -> None:  # noqa: B027
        """A step that commits with it. It is given the chain as the write left it, and the submissions' ids."""

    def across(self, chains: Mapping[str, Chain]) -> None:  # noqa: B027
        """Like `then`, for a step that concerns its `others` too."""


@dataclass
class ChartChanges(Change):
    """New records and new versions, for a patient or for the directory. A new chart's must include its Patient."""

    patient: str
    submissions: list[Submission]
    new: bool = False

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, "write", kinds_of({one.type for one in self.submissions}), {})

    def apply(self, edit: Edit) -> None:
        if self.new and not any(one.type == "Patient" for one in self.submissions):
            raise ValueError("a new chart needs its Patient")
        edit.take(self.submissions)


@dataclass
class ReleaseToPatient(Change):
    """Stores version `after` again without its label NOPAT, so that the history shows who released it."""

    type: str
    id: str
    after: int

    @staticmethod
    def is_allowed(permissions: Permissions, kind: Kind) -> bool:
        """A clinician releases what they may write. Reception and billing release their own kinds of record."""
        role = permissions.context.role
        return role is not None and (role.clinical or kind in _NOT_CLINICAL) and permissions.can("write", kind)

    @property
    def asked(self) -> Asked:
        return Asked(owner_of(self.id), "write", kinds_of([self.type]), {"types": [self.type]})

    def apply(self, edit: Edit) -> None:
        earlier = edit.shown(self.type, self.id)
        if not self.is_allowed(edit.chain, earlier.kind):
            edit.chain.refuse("write", "only a clinician releases such a record")
        resource, meanings = edit.content(earlier), {link.key: link.means for link in earlier.links}
        submission = Submission(resource, "", neighbours=meanings, record=self.id, labels=earlier.corrected)
        if earlier.version != self.after or not earlier.marks.nopat:
            raise Conflict(Fault(submission, "the record has changed, or has been released already"))
        drop_nopat(resource)
        edit.add_version(self.id, submission, encode(resource), digest_of(resource))
        edit.written[self.id] = None


@dataclass
class ResolveAgain(Change):
    """Brings a chart's links up to date with the directory."""

    patient: str
    act: str  # "refile" for an officer, and "write" for whoever imports

    @property
    def asked(self) -> Asked:
        return Asked(self.patient, self.act, kinds_of(["Patient"]), {"refiled": "links"})

    def apply(self, edit: Edit) -> None:
        edit.fetch_all()
