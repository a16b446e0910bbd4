"""How many requests an account may make. Each one can add to the log, which is never shortened.

The counts are in one file that all of a machine's web processes share, so counting costs no database statement. It
takes no lock, which a frozen process could keep, so two requests at the same instant may count as one.
"""

import hashlib
import os
import struct
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings
from django.http import HttpRequest

from ehr.workflows.emergency import running_grants
from policies import clock
from policies.actors import Actor

MINUTE, DAY = 60, 86_400
USUAL_PER_MINUTE = 3_000
PERSONAL_PER_DAY = 10_000  # for patients and proxies, who have no employer to hold them to account
EMERGENCY_PER_MINUTE = 120

_SLOTS = 2**20
_SLOT = struct.Struct("8sqq")  # whose it is, the period's number, and the count in that period
_EMERGENCY_ROUTES = ("/emergency/", "/emergency/unidentified/", "/$break-glass")


class TooOften(Exception):
    def __init__(self, limit: int, period: int) -> None:
        unit = "minute" if period == MINUTE else "day"
        super().__init__(f"This account may make {limit:,} requests a {unit}.")
        self.retry_after = period - clock.now() // 1000 % period


def admit(request: HttpRequest, actor: Actor, *, employed: bool) -> None:
    """Counts a request to the portal or an API, whatever its answer will be. Raises `TooOften`."""
    try:
        spend(actor.id, employed=employed)
    except TooOften:
        # A runaway script or a stolen token must not keep a clinician from an emergency.
        reserve = employed and _emergency_reserve(request, actor)
        if not (reserve and within(f"{actor.id}/{reserve}", EMERGENCY_PER_MINUTE, MINUTE)):
            raise


def spend(key: str, *, employed: bool) -> None:
    per_minute = settings.WARDKEY_REQUESTS_PER_MINUTE or USUAL_PER_MINUTE
    if not within(key, per_minute, MINUTE):
        raise TooOften(per_minute, MINUTE)
    if not employed and not within(key, per_day := max(PERSONAL_PER_DAY, per_minute), DAY):
        raise TooOften(per_day, DAY)


def within(key: str, limit: int, period: int) -> bool:
    """Counts one use in this period of the clock, unless there have been `limit` already."""
    digest = hashlib.blake2s(f"{settings.SECRET_KEY}/{period}/{key}".encode(errors="surrogatepass")).digest()
    owner, place = digest[:8], int.from_bytes(digest[8:12]) % _SLOTS * _SLOT.size
    now = clock.now() // 1000 // period
    with suppress(OSError):  # the disk is full, which must not be one more reason to refuse
        table = _table(settings.WARDKEY_HOME)
        whose, when, count = _SLOT.unpack(os.pread(table, _SLOT.size, place).ljust(_SLOT.size, b"\0"))
        if (whose, when) != (owner, now):  # keys that share a slot restart each other's count, and refuse nobody
            count = 0
        if count >= limit:
            return False
        os.pwrite(table, _SLOT.pack(owner, now, count + 1), place)
    return True


@cache
def _table(home: Path) -> int:
    (home / "run").mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.open(home / "run" / "rates", os.O_CREAT | os.O_RDWR, 0o600)


def _emergency_reserve(request: HttpRequest, actor: Actor) -> str | None:
    """Breaking the glass has a reserve of its own, and so has each chart that it has opened."""
    if request.path.endswith(_EMERGENCY_ROUTES):
        return "emergency"
    address = request.get_full_path()
    return next((grant.patient for grant in running_grants(actor) if grant.patient in address), None)
