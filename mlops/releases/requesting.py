"""Asking for releases, reviewing them and reading them. A refusal follows from the query and the budget alone."""

from typing import NamedTuple

import msgspec
from django.db.models import Q
from django.utils.timezone import localdate
from msgspec.structs import replace

from ehr.jobs.kinds import Progress
from ehr.jobs.queue import enqueue, run_now
from ehr.notifications import Link, notify, with_power
from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.models import StoredRelease, seal
from mlops.releases.job import compute
from mlops.releases.queries import Query, QueryError
from mlops.releases.stored import Release, StoredRequest, releases
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.events import Requested
from policies.ledger import Chain, Permissions
from policies.models import Account, Spending
from privacy.models import organisation_keys

PAGE = 50
LONGEST_REASON = 1000
MOST_WAITING = 20  # of one account's requests


class AskResult(NamedTuple):
    release: Release
    charged: int  # by this call: nothing for a repeat, or for a request that waits for approval


class Quote(NamedTuple):
    remaining: int
    affordable: bool
    needs_approval: bool
    earlier: str | None  # the id of the release that answers it for nothing


def quote(by: Actor, dataset: Dataset, query: Query) -> Quote:
    """Says what the query would cost and whether it needs approval. It spends nothing and reads no row."""
    catalogue.require(by, "release")
    asked = _request(by, dataset, query, _month())
    now = budgets.quote(by, asked)
    earlier = Spending.objects.filter(id=asked.id).exclude(stage="declined").exists()
    return Quote(now.remaining.epsilon, not now.shortfall, now.needs_approval, asked.id if earlier else None)


def ask(*, by: Actor, dataset: Dataset, query: Query, reason: str = "", here: Progress | None = None) -> AskResult:
    """Charges for the query and queues it; with `here`, runs it in this process. Raises `Refused` or `QueryError`.

    The same query in the same month is the same release, and is free. If its job failed, it is tried again.
    """
    order = StoredRequest(1, dataset.id, _month(), query, short_reason(reason))
    asked, charged = _request(by, dataset, query, order.month), 0
    details = {"dataset": dataset.name, "question": str(query), "release": asked.id}
    with ledger.organisation(by) as home:
        earlier = next((one for one in releases([asked.id]) if one.state != "declined"), None)
        if earlier:
            home.record("read-release", details=details)
            runner = earlier.by if earlier.state == "failed" or (here and earlier.state == "running") else None
        else:
            charged = query.epsilon if budgets.request(home, asked, details) else 0
            StoredRelease(asked.id, dataset.id, home.context.time, "", _sealed(asked.id, order)).save()
            runner = by.id if charged else None
            if not charged:
                _send_for_review(home)
        # Whoever asks again, a release is computed with the authority and under the consents of the one who paid.
        as_payer = by if runner == by.id else Actor(runner or "", f"a repeat of the question by account {by.id}")
        if runner and not here:
            _queue(asked.id, as_payer)
        [release] = releases([asked.id])  # before the commit, so that a charge is never answered with an error
    if runner and here:
        run_now(compute, as_payer, here, asked.id)
        [release] = releases([asked.id])
    return AskResult(release, charged)


def review(*, by: Actor, release_id: str, approve: bool, reply: str = "") -> None:
    """Approval charges the requester, and queues the release."""
    with ledger.organisation(by) as home:
        release = _find(home, release_id, "review-request")
        budgets.review(home, release.id, approve=approve, details={"reply": short_reason(reply)})
        if approve and (reason := why_only_declined(home, release)):
            raise QueryError(f"{reason}, so the request can only be declined")
        order = replace(release.order, reply=short_reason(reply))
        StoredRelease.objects.filter(id=release.id).update(sealed_order=_sealed(release.id, order))
        if approve:
            _queue(release.id, Actor(release.by, f"the approval of account {by.id}"))
        text = f"Your request for a release was {'approved' if approve else 'declined'}."
        notify(home, [release.by], text, Link("release", (release.id,)))


def why_only_declined(home: Permissions, release: Release) -> str:
    """Why a request that waits could never be computed, if so. Its charge would never be given back."""
    if release.dataset.removed:
        return "the dataset has been removed"
    requester = home.as_each(Account.objects.filter(id=release.by)).get(release.by)
    return "" if requester and "release" in requester.powers else "the account that asked is no longer a researcher's"


def read(by: Actor, release_id: str) -> Release:
    """A statistic is open to every researcher, and an extract only to the one it was approved for."""
    with ledger.organisation(by) as home:
        release = _find(home, release_id, "read-release")
        if "release" not in home.powers or (release.by != by.id and release.query.statistic == "extract"):
            home.refuse("read-release", "there is no such release, or it is someone else's")
        if release.state == "released":  # polling an unfinished release shows nothing, and is not logged
            home.record("read-release", details={"release": release.id})
    return release


def recent(by: Actor, *, start: int = 0, count: int = PAGE) -> list[Release]:
    """The actor's own requests, and the statistics that others have released."""
    catalogue.require(by, "release")
    open_to = Spending.objects.filter(Q(by=by.id) | Q(use="statistic", stage="released"))
    newest = StoredRelease.objects.filter(id__in=open_to.values("id")).order_by("-time")
    return releases(list(newest.values_list("id", flat=True)[start : start + count]))


def waiting(by: Actor) -> list[Release]:
    catalogue.require(by, "budget")
    return releases(list(Spending.objects.filter(stage="waiting").values_list("id", flat=True)))


def _month() -> str:
    return f"{localdate():%Y-%m}"


def _request(by: Actor, dataset: Dataset, query: Query, month: str) -> Requested:
    """The id is made of public things only. If it changed with the data, a new answer would point at a patient."""
    extract = query.statistic == "extract"
    canonical = msgspec.json.encode([dataset.id, month, query, by.id if extract else None]).decode()
    id_ = organisation_keys().pseudonym("release", canonical)[:12].hex()
    return Requested(id_, dataset.population, "extract" if extract else "statistic", *query.cost)


def _find(home: Chain, release_id: str, act: str) -> Release:
    found = releases([release_id] if release_id.isalnum() else [])
    return found[0] if found else home.refuse(act, "there is no such release, or it is someone else's")


def _send_for_review(home: Chain) -> None:
    if Spending.objects.filter(by=home.actor.id, stage="waiting").count() > MOST_WAITING:
        raise QueryError(f"you have {MOST_WAITING} requests waiting for an officer already")
    notify(home, with_power(home, "budget"), "A request for a release waits for approval.", Link("budgets"))


def _queue(release_id: str, by: Actor) -> None:
    StoredRelease.objects.filter(id=release_id).update(job=enqueue(compute, by, release_id))


def _sealed(release_id: str, order: StoredRequest) -> bytes:
    return seal(order, f"release/{release_id}/order")


def short_reason(text: str) -> str:
    if len(text) > LONGEST_REASON:
        raise QueryError(f"a reason has at most {LONGEST_REASON:,} characters")
    return " ".join(text.split())
