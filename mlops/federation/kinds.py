"""The two kinds of study, and how the values that each one stores are encrypted."""

from dataclasses import dataclass
from typing import Literal, TypeVar

from mlops.models import seal, unseal

_T = TypeVar("_T")

# The coordinator stores the first four, and a site the rest.
Stored = Literal["plan", "progress", "offer", "share", "invitation", "approval", "round", "outbox", "model"]


@dataclass(frozen=True, eq=False)
class StudyKind:
    name: Literal["run", "joint"]  # also the key of a study's id in the log, and the route of its page
    noun: str
    # The associated data of each stored value, given the study's id and a site's key. Stored ciphertext depends on it.
    contexts: dict[Stored, str]

    def seal(self, what: Stored, value: object, *ids: str) -> bytes:
        return seal(value, self.contexts[what].format(*ids))

    def unseal(self, what: Stored, sealed: bytes | memoryview, shape: type[_T], *ids: str) -> _T:
        return unseal(sealed, self.contexts[what].format(*ids), shape)


RUN = StudyKind(
    "run",
    "training run",
    {
        "plan": "run/{}/plan",
        "progress": "run/{}/course",
        "offer": "run/{}/offer/{}",
        "share": "run/{}/share/{}",
        "invitation": "part/{}/plan",
        "approval": "part/{}/approval",
        "round": "part/{}/turn",
        "outbox": "part/{}/outbox",
        "model": "part/{}/package",
    },
)
JOINT = StudyKind(
    "joint",
    "joint statistic",
    {
        "plan": "joint/{}/order",
        "progress": "joint/{}/outcome",
        "offer": "joint/{}/offer/{}",
        "share": "joint/{}/share/{}",
        "invitation": "joint-part/{}/proposal",
        "approval": "joint-part/{}/approval",
        "round": "joint-part/{}/round",
        "outbox": "joint-part/{}/outbox",
    },
)
