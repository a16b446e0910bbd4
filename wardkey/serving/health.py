"""`GET /health`: 200 when every part is ready, otherwise 503. It only reports; no other route depends on it."""

from django.db import Error
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.http import require_safe

from audit.keyfiles import KeyFileError
from audit.models import Event, Unsealed
from audit.tlog.entry import ORGANISATION
from policies.ledger import now
from privacy import masters
from privacy.models import DataKey
from wardkey.access import public
from wardkey.serving.presence import is_present

LONGEST_UNSEALED_MS = 60_000


def readiness() -> dict[str, bool]:
    try:
        key = DataKey.objects.filter(owner=ORGANISATION).first()
        # The sequencer outlasts its failures, so only the age of the backlog shows whether it does its work.
        oldest = Event.objects.filter(id__in=Unsealed.objects.order_by("event_id").values("event_id")[:1])
        sealing = not oldest.filter(time__lt=now() - LONGEST_UNSEALED_MS).exists()
    except Error:
        key, sealing = None, False
    return {
        "database": key is not None,
        "keys": key is not None and _opens(key),
        "worker": is_present("worker"),
        "sequencer": sealing and is_present("sequencer"),
    }


def _opens(key: DataKey) -> bool:
    try:
        key.unwrap()
    except KeyFileError:
        return False
    return key.master in masters.versions()  # a master key that is only in memory would not survive a restart


@public
@require_safe
def health(request: HttpRequest) -> JsonResponse:
    parts = readiness()
    response = JsonResponse(parts, status=200 if all(parts.values()) else 503)
    response._has_been_logged = True  # type: ignore[attr-defined]  # or Django logs each early probe as a failure
    return response


urlpatterns = [path("health", health, name="health")]
