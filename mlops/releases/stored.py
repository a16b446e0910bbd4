"""A release as it is kept: its question, how far it has got, and its one signed answer."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

from msgspec import Struct

from ehr.jobs.models import QUEUED, RUNNING, Job
from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.models import StoredRelease, unseal
from mlops.releases.answers import Answer
from mlops.releases.queries import Query
from policies.models import Spending

State = Literal["waiting", "declined", "running", "failed", "released", "lost"]


class StoredRequest(Struct, frozen=True):
    format: Literal[1]
    dataset: str
    month: str
    query: Query
    reason: str = ""  # the requester's, for the officer
    reply: str = ""  # the officer's


class SignedAnswer(Struct, frozen=True):
    answer: Answer
    statement: str  # signed with the log's key


@dataclass(frozen=True)
class Release:
    id: str
    time: int
    by: str
    dataset: Dataset
    order: StoredRequest
    state: State
    cause: str  # of a failure; it never depends on the data

    @property
    def query(self) -> Query:
        return self.order.query

    @cached_property
    def outcome(self) -> SignedAnswer:
        """The answer of a finished release. `requesting` decides who may have it."""
        sealed = StoredRelease.objects.values_list("sealed_outcome", flat=True).get(id=self.id)
        return unseal(sealed, f"release/{self.id}/outcome", SignedAnswer)


def releases(ids: Iterable[str]) -> list[Release]:
    """Loads the releases, newest first. It checks no permission."""
    stored = list(StoredRelease.objects.filter(id__in=ids).defer("sealed_outcome").order_by("-time"))
    # Jobs are read first: one that ends in between has been released by then, and is not taken for a failure.
    jobs = Job.objects.only("state", "cause").in_bulk([one.job for one in stored])
    spending, dataset = Spending.objects.in_bulk([one.id for one in stored]), cache(catalogue.by_id)
    # A restore brings spending back from the log, and not an answer that was stored after the backup.
    released = [id_ for id_, one in spending.items() if one.stage == "released"]
    lost = set(StoredRelease.objects.filter(id__in=released, sealed_outcome=b"").values_list("id", flat=True))
    found = []
    for one in stored:
        order, job = unseal(one.sealed_order, f"release/{one.id}/order", StoredRequest), jobs.get(one.job)
        request = spending[one.id].as_logged
        state: State = "running" if job and job.state in (QUEUED, RUNNING) else "failed"
        state = "lost" if one.id in lost else state if request.stage == "charged" else request.stage
        cause = ((job and job.cause) or "it was cut off") if state == "failed" else ""
        found.append(Release(one.id, one.time, request.by, dataset(order.dataset), order, state, cause))
    return found
