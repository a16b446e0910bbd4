"""`GET /health` is 200 when every part is ready, and `/health/ready` when charts can be served. Otherwise 503."""

from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_safe

from audit.keyfiles import KeyFileError
from audit.models import Event, Unsealed
from audit.tlog.entry import ORGANISATION
from ehr.feeds.models import MLLP, Feed
from policies.clock import now
from privacy.keys import masters
from privacy.models import DataKey
from wardkey.serving.presence import is_present
from wardkey.serving.storage import write_failure
from wardkey.web.access import public

LONGEST_LAG_MS = 60_000


def sequencer_lag_ms() -> int:
    """The sequencer keeps running after a failure, so only the age of its backlog shows whether it works."""
    oldest = Event.objects.filter(id__in=Unsealed.objects.order_by("event_id").values("event_id")[:1])
    return max((now() - time for time in oldest.values_list("time", flat=True)), default=0)


def readiness() -> dict[str, bool]:
    try:
        key = DataKey.objects.filter(owner=ORGANISATION).first()
        working, sequencing = is_present("worker"), is_present("scheduler") and sequencer_lag_ms() <= LONGEST_LAG_MS
        listener = {"listener": is_present("listener")} if Feed.objects.filter(kind=MLLP).exists() else {}
    except Error:
        key, working, sequencing, listener = None, False, False, {}
    return {
        "database": key is not None and write_failure() is None,
        "keys": key is not None and _opens(key),
        "worker": working,
        "sequencer": sequencing,
        **listener,
    }


def _opens(key: DataKey) -> bool:
    try:
        key.unwrap()
    except KeyFileError:
        return False
    return key.master in masters.versions()  # a master key that is only in memory would not survive a restart


@public
@require_safe
def health(request: HttpRequest, only: tuple[str, ...] = ()) -> JsonResponse:
    parts = {name: ready for name, ready in readiness().items() if name in only or not only}
    response = JsonResponse(parts, status=200 if all(parts.values()) else 503)
    response._has_been_logged = True  # type: ignore[attr-defined]  # or Django logs each early probe as a failure
    return response


urlpatterns = [
    path("health", health, name="health"),
    path("health/ready", health, {"only": ("database", "keys")}),
]
