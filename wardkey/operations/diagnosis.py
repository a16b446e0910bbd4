"""What `wardkey doctor` looks at. It changes nothing."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from django.conf import settings
from django.db import Error, connection
from django.db.models import Count, Max

from audit import sequencer
from audit.keyfiles import KeyFileError
from audit.models import Event, Witness
from audit.tree import LogDamaged
from ehr.jobs import broker
from ehr.jobs.models import FAILED, Job
from ehr.notes import scanning
from policies.clock import SKEW_MS, now
from policies.models import Account
from privacy.keys import masters
from privacy.keys.cipher import Unreadable
from privacy.models import DataKey
from wardkey import installation
from wardkey.backup.making import last_finished
from wardkey.operations import connections, feeds
from wardkey.operations.safety import hazards
from wardkey.serving.health import LONGEST_LAG_MS, sequencer_lag_ms
from wardkey.serving.presence import is_present
from wardkey.serving.storage import write_failure

Level = Literal["ok", "warning", "fault"]
_Results = Iterator[tuple[Level, str]]

_DAY_MS = 24 * 3600 * 1000
_LEAST_FREE_BYTES = 2**30


class Diagnostic(NamedTuple):
    subject: str
    level: Level
    text: str


def examine() -> Iterator[Diagnostic]:
    for subject, look in _SUBJECTS.items():
        try:
            said = list(look())
        except (installation.NotReady, KeyFileError, LogDamaged, Unreadable, OSError) as error:
            said = [("fault", str(error))]
        except Error as error:
            said = [("fault", f"the database can't be used: {str(error).splitlines()[0]}")]
        yield from (Diagnostic(subject, level, text) for level, text in said or [("ok", "")])
        if said and look is _installation:  # all else needs the database and the master key
            return


def _storage() -> _Results:
    if _has_database() and (failure := write_failure()):
        yield "fault", f"{failure}; no chart is served, since no read can be logged"


def _has_database() -> bool:
    if connection.vendor == "sqlite":
        return settings.WARDKEY_HOME.is_dir()
    return Event._meta.db_table in connection.introspection.table_names()


def _installation() -> _Results:
    installation.check()
    yield from ()


def _settings() -> _Results:
    if settings.WARDKEY_PRODUCTION:
        yield from (("fault", hazard) for hazard in hazards())
    else:
        yield "warning", "WARDKEY_PRODUCTION is off, so cookies may travel without HTTPS; set it before real use"
    if os.geteuid() == 0:
        yield "warning", "Wardkey runs as root; give it a user of its own"
    if not settings.WARDKEY_MAIL:
        yield "warning", "EMAIL_URL is not set, so no notification or password reset is mailed"


def _keys() -> _Results:
    for version in DataKey.objects.values_list("master", flat=True).distinct():
        DataKey.objects.filter(master=version)[0].unwrap()
    if len(masters.versions()) > 1:
        advice = "an earlier master key is still on disk, so erasures under it are not final; see `wardkey keys`"
        yield "warning", advice


def _log() -> _Results:
    sequencer.check()
    if (waited := sequencer_lag_ms()) > LONGEST_LAG_MS:
        yield "fault", f"an event has waited {waited // 1000:,} seconds to be sequenced; start the scheduler"
    witnesses = list(Witness.objects.order_by("name"))
    if not witnesses:
        yield "warning", "no witness cosigns the log, so whoever owns the database and keys could rewrite it"
    yield from (("warning", f"witness {one.name}: {one.trouble}") for one in witnesses if one.trouble)


def _jobs() -> _Results:
    if not broker.is_reachable():
        yield "fault", "the broker can't be reached, so jobs wait; check REDIS_URL, and that Redis runs"
    for part in ("worker", "trainer", "scheduler"):
        if not is_present(part):
            yield "warning", f"no {part} is running; `wardkey serve` or `wardkey run {part}` starts one"
    if failed := Job.objects.filter(state=FAILED, due__gt=now() - _DAY_MS).order_by("-due"):
        yield "warning", f"jobs failed in the last day: {len(failed)}; the latest, {failed[0].kind}: {failed[0].cause}"


def _notes() -> _Results:
    yield from (("warning", trouble) for trouble in scanning.troubles())


def _machine() -> _Results:
    if settings.WARDKEY_HOME.is_dir() and (free := shutil.disk_usage(settings.WARDKEY_HOME).free) < _LEAST_FREE_BYTES:
        yield "warning", f"the disk of {settings.WARDKEY_HOME} has {free >> 20} MB left"
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT extract(epoch FROM clock_timestamp())")
            drift = abs(float(cursor.fetchone()[0]) - time.time())
        if drift * 1000 > SKEW_MS:
            yield "fault", f"this machine's clock is {drift:.0f} seconds from the database's; consents end by the clock"


def _clock() -> _Results:
    ahead = Event.objects.filter(time__gt=now() + SKEW_MS).aggregate(
        events=Count("id"), chains=Count("chain", distinct=True), latest=Max("time")
    )
    if ahead["events"]:
        yield (
            "warning",
            f"the log has events dated up to {(ahead['latest'] - now()) / 3_600_000:,.1f} hours ahead of this"
            f" machine's clock ({ahead['events']:,}, in {ahead['chains']:,} of its chains). Either a clock ran fast"
            " and has been corrected, or this one is slow: check it. Rules follow this clock, and tokens and emergency"
            " access that were granted under a fast one must be asked for again",
        )


def _upkeep() -> _Results:
    if 1000 * last_finished() < now() - 7 * _DAY_MS:
        yield "warning", "`wardkey backup` has not finished on this machine in the last week"
    if not Account.objects.filter(role="privacy-officer", is_active=True).exists():
        yield "warning", "no privacy officer is active, so nobody reviews emergency access or alerts"


_SUBJECTS: dict[str, Callable[[], _Results]] = {
    "storage": _storage,  # first, since on a full disk SQLite may not even open
    "installation": _installation,
    "settings": _settings,
    "keys": _keys,
    "log": _log,
    "jobs": _jobs,
    "notes": _notes,
    "feeds": feeds.findings,
    "connections": connections.findings,
    "machine": _machine,
    "clock": _clock,
    "upkeep": _upkeep,
}
