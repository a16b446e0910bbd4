"""Adding a value set to a sensitive category, and bringing every chart's labels up to date with it."""

import hashlib
import json
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from audit.tlog.entry import ORGANISATION
from ehr import gate
from ehr.fhir.codec import TOO_DENSE, is_too_dense
from ehr.jobs.kinds import JobFailed, Progress, job
from ehr.jobs.models import FAILED, QUEUED, RUNNING, Job
from ehr.jobs.queue import enqueue, run_now
from ehr.metadata.labels import ValueSetError, read_value_set
from ehr.models import ValueSet
from policies import ledger
from policies.actors import Actor
from policies.ledger import Permissions
from privacy.keys.cipher import Unreadable
from privacy.models import DataKey

LARGEST_FILE = 24 * 2**20
MOST_CODES = 200_000
_STEP = 200
_JOB = "relabel"


class Relabelling(NamedTuple):
    """An unfinished relabelling. Until it ends, some charts lack the labels of the newest value set."""

    done: int
    total: int
    state: str  # queued, running or failed
    cause: str


def add_value_set(*, by: Actor, document: bytes, category: str, screen: bool = False, queue: bool = True) -> ValueSet:
    """New writes are labelled at once. Stored charts wait for the job that this queues, or for `relabel_now`."""
    if len(document) > LARGEST_FILE:
        raise ValueSetError(f"The file is larger than {LARGEST_FILE >> 20} MB.")
    if is_too_dense(document):
        raise ValueSetError(f"The file is not read: {TOO_DENSE}.")
    try:
        resource = json.loads(document)
    except (ValueError, RecursionError) as error:
        raise ValueSetError(f"The file is not JSON: {error}.") from None
    entries = read_value_set(resource, category, screen=screen)
    if len(entries) > MOST_CODES:
        raise ValueSetError(f"The ValueSet has more than {MOST_CODES:,} codes.")
    names = (resource.get(member) for member in ("title", "name", "url", "id"))
    printable = (one for one in names if isinstance(one, str) and one.isprintable() and one)
    name = " ".join(next(printable, "Unnamed").split())[:200]
    encoded = msgspec.json.encode(entries)
    # Every write checks the edition under the shared lock, so none can land on the old vocabulary after this commits.
    with ledger.organisation(by, change=True) as home:
        digest = hashlib.sha256(encoded).hexdigest()
        home.record("add-value-set", details={"name": name, "category": category, "sha256": digest})
        _act(home)
        if ValueSet.objects.filter(entries=encoded).exists():
            raise ValueSetError("These codes have been added to that category already.")
        if queue:
            enqueue(relabel, by)
        return ValueSet.objects.create(
            name=name, category=category, screen=screen, codes=len(entries), entries=encoded,
            added=home.context.time, added_by=by.id,
        )  # fmt: skip


def resume(*, by: Actor) -> None:
    """Queues the relabelling again if it has failed. It goes on from the last chart that was finished."""
    with ledger.organisation(by) as home:
        home.record("add-value-set", details={"relabelling resumed": True})
        if (work := unfinished()) and work.state == FAILED:
            enqueue(relabel, by)


def relabel_now(*, by: Actor, show: Progress) -> None:
    """Finishes the relabelling in this process. If that is killed, a worker takes over."""
    run_now(relabel, by, show)


def value_sets(*, by: Actor) -> list[ValueSet]:
    with ledger.organisation(by) as home:
        home.record("read-policy", details={"value sets": True})
    return list(ValueSet.objects.defer("entries").order_by("-id"))


def unfinished() -> Relabelling | None:
    """Reads the progress from the value set's row, so it outlasts the job and is the same for every officer."""
    newest = _newest()
    if newest is None or newest.relabelled:
        return None
    jobs = list(Job.objects.filter(kind=_JOB).order_by("created").values_list("state", "cause"))
    state = next((one for one in (RUNNING, QUEUED) if (one, "") in jobs), FAILED)
    return Relabelling(*_counts(newest), state, jobs[-1][1] if jobs and state == FAILED else "")


@job(_JOB)
def relabel(actor: Actor, progress: Progress) -> None:
    """Reports no counts: with a narrow value set, a count of changed charts would reveal who has a code."""
    while (newest := _newest()) and not newest.relabelled:
        act, (done, total) = _act(gate.permissions(actor)), _counts(newest)
        row, last, unreadable = ValueSet.objects.filter(id=newest.id), newest.relabelled_to, list[str]()
        while patients := list(_patients().filter(owner__gt=last)[:_STEP]):
            for last in patients:
                if not _relabel(actor, last, act):
                    unreadable.append(last)
                elif not unreadable:
                    row.filter(relabelled_to__lt=last).update(relabelled_to=last)
                done += 1
                progress(done, max(done, total))
        if unreadable:
            raise JobFailed(f"some charts can't be opened ({len(unreadable):,}); `wardkey audit compare` says which")
        row.update(relabelled=True)


def _relabel(actor: Actor, patient: str, act: str) -> bool:
    try:
        gate.write(actor, [gate.ResolveAgain(patient, act=act, relabel=True)])
    except gate.Refused:
        if _patients().filter(owner=patient).exists():  # or else erased in the meantime
            raise
    except gate.WriteContention:
        raise JobFailed("a chart kept changing while it was relabelled") from None
    except Unreadable:
        return False
    return True


def _act(home: Permissions) -> str:
    if home.powers.isdisjoint({"review", "import"}):
        home.refuse("add-value-set", "relabelling needs the power 'review' or 'import'")
    return "refile" if "review" in home.powers else "write"


def _newest() -> ValueSet | None:
    return ValueSet.objects.defer("entries").order_by("id").last()


def _patients() -> "QuerySet[DataKey, str]":
    return DataKey.objects.exclude(owner=ORGANISATION).order_by("owner").values_list("owner", flat=True)


def _counts(value_set: ValueSet) -> tuple[int, int]:
    return _patients().filter(owner__lte=value_set.relabelled_to).count(), _patients().count()
