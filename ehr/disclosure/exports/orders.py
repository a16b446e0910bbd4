"""Starts, finds, cancels and deletes exports. Only the account that requested an export can find it."""

import secrets

from audit.tlog.entry import ORGANISATION
from ehr.disclosure.exports.models import KEPT_MS, Export, Order, Parcel
from ehr.disclosure.exports.packing import pack
from ehr.jobs.models import QUEUED, RUNNING, Job
from ehr.jobs.queue import enqueue
from policies import clock, ledger
from policies.actors import Actor

MOST_UNDER_WAY, MOST_KEPT = 3, 30  # for each account
_AT_ONCE = 50  # parcels to a statement, so that deleting holds up no request


class TooManyExports(Exception):
    """The account has reached a limit on its exports. The message says which."""


class NotForApps(ledger.Refused):
    """An app has asked for an export. That refusal follows from the token alone, so the caller may be told why."""


def order_export(by: Actor, order: Order) -> Export:
    """Logs the request and queues its job. The job asks the gate about each chart when it runs."""
    _refuse_apps(by)
    if not order.is_within_filters(by):
        raise ledger.Refused("a bulk export must keep its token's filters", ORGANISATION, "export", (), {})
    export = Export(id=secrets.token_hex(16), account=by.id, expires=clock.now() + KEPT_MS)
    export.seal(order)
    with ledger.organisation(by) as home:
        export.event = home.record("export", details={"export": export.id, "since": order.since}).seq
        jobs = list(Export.objects.filter(account=by.id, expires__gt=clock.now()).values_list("job", flat=True))
        if len(jobs) >= MOST_KEPT:
            raise TooManyExports(f"an account keeps at most {MOST_KEPT} exports; delete one that you have fetched")
        if Job.objects.filter(id__in=jobs, state__in=[QUEUED, RUNNING]).count() >= MOST_UNDER_WAY:
            raise TooManyExports(
                f"an account has at most {MOST_UNDER_WAY} exports under way; wait for one, or delete it"
            )
        export.job = enqueue(pack, by, export.id)
        export.save(force_insert=True)
    return export


def find_export(by: Actor, export: str) -> Export:
    """Raises the same `Refused` whether the export is another account's, has expired or never existed."""
    _refuse_apps(by)
    own = Export.objects.filter(account=by.id, expires__gt=clock.now())
    found = own.filter(id=export).first() if export.isalnum() else None
    if found is None:
        refusal = ledger.Refused("no such export of this account", ORGANISATION, "export", (), {"export": export[:32]})
        ledger.log_refusal(by, refusal)
        raise refusal
    return found


def _refuse_apps(by: Actor) -> None:
    """An export keeps its token's scopes but no grant, so it would give more than an app's user has approved."""
    if by.app:
        refusal = NotForApps(
            "a bulk export is for a backend service, and not for an app", ORGANISATION, "export", (), {}
        )
        ledger.log_refusal(by, refusal)
        raise refusal


def cancel_export(by: Actor, export: Export) -> None:
    with ledger.organisation(by) as home:
        home.record("export", details={"deleted": export.id})
        Export.objects.filter(id=export.id, account=by.id).update(expires=0)


def clear_expired() -> None:
    """Deletes the files of expired exports, which nobody can fetch any more."""
    for export in Export.objects.filter(expires__lte=clock.now()):
        if not Job.objects.filter(id=export.job, state=RUNNING).exists():
            while ids := list(Parcel.objects.filter(export=export.id).values_list("id", flat=True)[:_AT_ONCE]):
                Parcel.objects.filter(id__in=ids).delete()
            export.delete()
