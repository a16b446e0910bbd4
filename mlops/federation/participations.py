"""A site's state of the studies that it is invited to: an officer's decision, each round, and the outbox.

A share is stored in one transaction with the site's memory of having made it, and is only then sent. So a crash either
loses a share that nobody has seen, or sends the same one again. Neither spends epsilon.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from django.db.models import QuerySet

from ehr import gate
from ehr.jobs.kinds import JobFailed, Progress
from ehr.jobs.models import FAILED, Job
from ehr.jobs.queue import enqueue
from ehr.notifications import Link, notify, with_power
from mlops.datasets.schema import DatasetError, listed
from mlops.federation import peers
from mlops.federation.kinds import StudyKind
from mlops.federation.peers import FederationError
from mlops.federation.terms import MOST_OPEN, ProtocolError, Why
from mlops.models import Participation
from policies import ledger
from policies.actors import Actor
from policies.ledger import Chain, Details
from policies.models import Spending

OPEN = ("invited", "joined")


@dataclass(frozen=True)
class Participations:
    """This hospital's part in the studies of one kind."""

    kind: StudyKind
    actor: Actor  # who is logged for the steps that no person takes
    message_type: Any  # of all that this kind of study puts in the outbox
    leaving: Callable[[str, Why], object]  # makes the message with which the site leaves a study
    after_closing: Callable[[Chain, str], None] = lambda home, id_: None

    def all(self) -> QuerySet[Participation]:
        return Participation.objects.filter(kind=self.kind.name)

    def get(self, id_: str) -> Participation:
        if (found := self.all().filter(id=id_).first()) is None:
            raise FederationError(
                f"this hospital has no invitation to that {self.kind.noun}; one arrives only while `wardkey serve` runs"
            )
        return found

    def waiting(self) -> int:
        """Counts the invitations that wait for an officer."""
        return self.all().filter(state="invited").count()

    def last_rounds(self, coordinator: str) -> dict[str, int]:
        """For a poll: the last round that has arrived of each study that is open with this coordinator."""
        return dict(self._open_with(coordinator).values_list("id", "asked"))

    def receive_invitation(self, coordinator: str, id_: str, plan: object, details: Details) -> None:
        """Raises `ProtocolError`. A charge outlives a restore, so a study that was paid for once is never repeated."""
        with ledger.organisation(self.actor) as home:
            if self._open_with(coordinator).filter(id=id_).exists():
                return
            if Participation.objects.filter(id=id_).exists() or Spending.objects.filter(id=id_).exists():
                raise ProtocolError(f"this hospital has dealt with its {self.kind.noun} before")
            if self._open_with(coordinator).count() >= MOST_OPEN:
                raise ProtocolError(f"it has {MOST_OPEN} {self.kind.noun}s open here already")
            home.record("receive-plan", details={self.kind.name: id_, **details, "coordinator": coordinator})
            Participation.objects.create(
                id=id_, kind=self.kind.name, coordinator=coordinator, time=home.context.time, state="invited",
                sealed_plan=self.kind.seal("invitation", plan, id_),
            )  # fmt: skip
            text = f"A {self.kind.noun} waits for approval."
            notify(home, with_power(home, "budget"), text, Link(self.kind.name, (id_,)))

    def approve(self, by: Actor, id_: str, approval: object, offer: object, details: Details) -> None:
        """Stores the approval, and queues the message that offers this site's masking key."""
        with ledger.organisation(by) as home:
            home.record("approve-plan", details={self.kind.name: id_, **details})
            invited = self.all().filter(id=id_, state="invited")
            if not invited.update(state="joined", **self._approval_and_outbox(id_, approval, offer)):
                raise FederationError(f"the {self.kind.noun} no longer waits for approval")

    def decline(self, by: Actor, id_: str) -> None:
        """Declines an invitation, or withdraws from a study that is under way. What was charged stays charged."""
        with ledger.organisation(by) as home:
            home.record("decline-plan", details={self.kind.name: id_})
            if (state := self.get(id_).state) not in OPEN:
                raise FederationError(f"this hospital's part in the {self.kind.noun} has ended already")
            self.close(home, id_, "declined" if state == "invited" else "withdrew")

    def receive_round(
        self, coordinator: str, id_: str, number: int, round_: object, job: Callable[[Actor, Progress, str], None]
    ) -> None:
        """Queues the job that answers the round. It replaces any unanswered round, which the coordinator gave up."""
        due = self._open_with(coordinator).filter(id=id_, state="joined", asked__lt=number)
        with ledger.organisation(self.actor):
            if due.update(asked=number, sealed_inbox=self.kind.seal("round", round_, id_)):
                self.all().filter(id=id_).update(job=enqueue(job, self.actor, id_))

    def store_share(self, before: Participation, number: int, approval: object, share: object) -> bool:
        """Returns False if the part has ended or another job has answered since `before` was read."""
        unchanged = self.all().filter(id=before.id, state="joined", answered=before.answered)
        return bool(unchanged.update(answered=number, **self._approval_and_outbox(before.id, approval, share)))

    def send_outbox(self, coordinator: str, send: Callable[[Any], object]) -> bool:
        """Sends one waiting message, and returns False if there is none. If `send` raises, the message stays."""
        own = self.all().filter(coordinator=coordinator)
        for id_, sealed in own.exclude(sealed_outbox=b"").values_list("id", "sealed_outbox")[:1]:
            send(self.kind.unseal("outbox", sealed, tuple[self.message_type], id_)[0])  # type: ignore[name-defined]
            own.filter(id=id_, sealed_outbox=bytes(sealed)).update(sealed_outbox=b"")
            return True
        return False

    def receive_ending(self, coordinator: str, id_: str, state: Literal["ended", "done"], cause: str) -> None:
        with ledger.organisation(self.actor) as home:
            if self._open_with(coordinator).filter(id=id_).exists():
                self._leave(home, id_, state, cause)

    def leave_failed(self) -> None:
        """Leaves each study whose job has failed, so that the other sites need not wait for a deadline."""
        under_way = self.all().filter(state__in=("joined", "auditing"))
        for job, cause in Job.objects.filter(state=FAILED, id__in=under_way.values("job")).values_list("id", "cause"):
            with ledger.organisation(self.actor) as home:
                for id_ in under_way.filter(job=job).values_list("id", flat=True):
                    self._leave(home, id_, "failed", cause)

    def close(self, home: Chain, id_: str, state: Why | Literal["ended", "done"], cause: str = "") -> None:
        """Destroys the masking secret and any noisy sums that were kept, so no later round can be answered."""
        outbox = b"" if state == "ended" or state == "done" else self._outbox(id_, self.leaving(id_, state))
        self.all().filter(id=id_).update(
            state=state, cause=cause, sealed_approval=b"", sealed_inbox=b"", sealed_outbox=outbox
        )
        self.after_closing(home, id_)

    def _leave(self, home: Chain, id_: str, state: Literal["failed", "ended", "done"], cause: str) -> None:
        home.record("leave-run", details={self.kind.name: id_, "cause": cause})
        self.close(home, id_, state, cause)

    def _open_with(self, coordinator: str) -> QuerySet[Participation]:
        return self.all().filter(coordinator=coordinator, state__in=OPEN)

    def _approval_and_outbox(self, id_: str, approval: object, message: object) -> dict[str, bytes]:
        return {
            "sealed_approval": self.kind.seal("approval", approval, id_),
            "sealed_outbox": self._outbox(id_, message),
        }

    def _outbox(self, id_: str, message: object) -> bytes:
        return self.kind.seal("outbox", (message,), id_)


def require_introduced(names: Mapping[str, str]) -> None:
    """`names` are by key. A coordinator that could invent sites could unmask this site's share."""
    if strangers := sorted(names[key] for key in names.keys() - peers.everyone().keys()):
        raise FederationError(f"this hospital has not been introduced to {listed(strangers)}; see `wardkey peer add`")


@contextmanager
def failing_with_cause() -> Iterator[None]:
    """Fails the job with a cause that its officer can read. None of these errors says anything about a patient."""
    try:
        yield
    except (ProtocolError, DatasetError, ledger.Refused) as error:
        raise JobFailed(str(error)) from None
    except gate.WriteContention:
        raise JobFailed("the policy kept changing while the records were read") from None
