"""One pull of a mirror, and the schedule of pulls. The cursor moves only after what it passes has been stored."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import msgspec

from ehr.feeds import activity
from ehr.feeds.models import FHIR, Feed
from ehr.importers.documents import JsonDocument
from ehr.importers.importer import Progress, import_from
from ehr.importers.mirror import client, exporting
from ehr.importers.mirror.client import Declined, Postponed, PullError, Session, json_of
from ehr.importers.mirror.deletions import DeletionCheck
from ehr.importers.mirror.fetching import with_files, with_patients
from ehr.importers.mirror.retrying import Retries
from ehr.importers.mirror.searching import Search
from ehr.importers.mirror.settings import Cursor, Settings
from ehr.importers.report import Remark, Report
from ehr.importers.source import Source, is_worth_retrying
from ehr.jobs import kinds
from ehr.jobs.models import QUEUED, RUNNING, Job
from ehr.jobs.queue import enqueue
from policies import clock, ledger
from policies.actors import Actor

BATCH = 50_000  # records of a search, after which the cursor moves
_KIND = "mirror"
_SILENCE = 10 * 60_000  # after which a pull counts as dead, and the schedule begins another
_LONGEST_POLL = 10  # seconds that a scheduled pull keeps its worker, while an export is being made
_LONGEST_POSTPONEMENT = 86_400  # seconds


class Superseded(PullError):
    def __init__(self) -> None:
        super().__init__("another pull of this feed has begun, or the feed has been removed")


def pull(feed: Feed, progress: Progress) -> Report:
    """Stores what has changed on the server. Raises `PullError`, and is safe to kill and to repeat.

    It takes over from a pull that is under way, since that one may have been killed.
    """
    return _Pull(feed, progress, scheduled=False).run()


def schedule() -> None:
    """Queues a pull for each mirror that is due, unless it has one."""
    for feed in Feed.objects.filter(kind=FHIR):
        waiting = Job.objects.filter(kind=_KIND, actor=feed.account_id, state__in=[QUEUED, RUNNING])
        if _is_due(feed) and not waiting.exists():
            enqueue(follow, feed.actor, feed.name)


@kinds.job(_KIND)
def follow(actor: Actor, progress: kinds.Progress, name: str) -> dict[str, int]:
    feed = Feed.objects.filter(name=name, account=actor.id).first()
    if feed is None or not _is_due(feed):
        return {}
    try:
        return dict(_Pull(feed, lambda _, done, total: progress(done, total or 0), scheduled=True).run().outcomes)
    except (Postponed, Superseded):
        return {}
    except PullError as error:
        raise kinds.JobFailed(error.cause) from None


def _is_due(feed: Feed) -> bool:
    cursor, now = msgspec.convert(feed.cursor, Cursor), clock.now()
    is_new = cursor.extent != msgspec.convert(feed.settings, Settings).extent
    return is_new or not now < max(cursor.due, cursor.not_before) <= now + 2 * _LONGEST_POSTPONEMENT * 1000


class _Pull:
    def __init__(self, feed: Feed, progress: Progress, *, scheduled: bool) -> None:
        self._feed, self._show, self._scheduled = feed, progress, scheduled
        self._settings = settings = msgspec.convert(feed.settings, Settings)
        self._session = Session(settings.url, settings.credentials, origins=settings.origins, wait=self._wait)
        self._source, self._report = Source(feed.actor, feed.name, live=True), Report()
        self._cursor, self._saved = Cursor(), 0.0
        self._retries = Retries(feed.name, b"")
        self._may_resume = True
        self._polling_until: float | None = None

    def run(self) -> Report:
        began, cursor = clock.now(), self._take_turn()
        self._retries = Retries(self._feed.name, cursor.unplaced)
        try:
            if began < cursor.not_before <= began + _LONGEST_POSTPONEMENT * 1000:
                self._wait((cursor.not_before - began) / 1000)
            with ledger.organisation(self._feed.actor) as home:
                home.record("import", details={"source": self._feed.name})
            if self._settings.by == "search" or not self._by_export():
                self._by_search()
        except Superseded:
            raise
        except Postponed as postponed:
            cursor.finished = self._polling_until is not None and not self._may_resume  # it has stored nothing yet
            cursor.not_before = clock.now() + int(min(postponed.seconds, _LONGEST_POSTPONEMENT) * 1000)
            self._save(due=cursor.not_before)
            raise
        except (PullError, ledger.Refused) as error:
            activity.note_failure(self._feed, error.cause if isinstance(error, PullError) else error.reason)
            self._save(due=clock.now() + self._settings.every * 1000)
            raise
        cursor.finished = True
        self._save(due=clock.now() + self._settings.every * 1000)
        report = self._report
        report.rejected += self._retries.remarks.values()
        notice = min(report.notices).reason if report.notices else ""
        changed = report.outcomes.total() - report.outcomes["unchanged"]
        activity.note_success(self._feed, changed, as_of=began, notice=notice)
        if report.rejected:
            activity.note_failure(self._feed, f"{len(report.rejected):,} rejected; {min(report.rejected).reason}")
        return report

    def _by_export(self) -> bool:
        """Returns False if the server has no export. One that an earlier pull began is fetched first."""
        cursor, settings = self._cursor, self._settings
        if cursor.export and self._fetch_export(is_own=False) and self._scheduled:
            return True
        since = None if cursor.exported is None else cursor.exported - settings.overlap * 1000
        if (status := exporting.kick_off(self._session, settings, since)) is None:
            return False
        cursor.export = status
        self._save()
        return self._fetch_export(is_own=True)

    def _fetch_export(self, *, is_own: bool) -> bool:
        cursor, session, status = self._cursor, self._session, self._cursor.export
        try:
            self._polling_until = time.monotonic() + _LONGEST_POLL if self._scheduled else None
            while (answer := session.ask("GET", status, Accept="application/json")).status == 202:
                session.pause(answer)
            self._polling_until = None
            export = exporting.Export(session, json_of(answer, exporting.Manifest), self._report)
            if self._store(export.documents()) and export.is_whole:
                cursor.exported = export.time
        except (Postponed, Superseded):
            raise
        except PullError as error:
            self._drop_export()
            if is_own or not isinstance(error, Declined):
                raise
            return False  # it has expired
        self._drop_export()
        return True

    def _drop_export(self) -> None:
        status, self._cursor.export = self._cursor.export, ""
        self._save()
        exporting.release(self._session, status)

    def _by_search(self) -> None:
        search = Search(self._session, self._settings, self._cursor.marks, self._report)
        documents, failures, is_whole, count = search.documents(), list[PullError](), True, BATCH

        def batch() -> Iterator[JsonDocument]:
            """Ends quietly at a failure, so that what came before it is stored even if the server often fails."""
            nonlocal count
            try:
                for count, one in enumerate(islice(documents, BATCH), 1):  # noqa: B007
                    yield one
            except Superseded:
                raise
            except PullError as error:
                failures.append(error)

        while count == BATCH and not failures:
            count = 0
            if is_whole := self._store(batch(), may_retry=lambda: not failures) and is_whole:
                self._cursor.marks = dict(search.marks)
                self._save()
        if failures:
            raise failures[0]
        self._follow_deletions()

    def _follow_deletions(self) -> None:
        cursor, feed = self._cursor, self._feed
        check = DeletionCheck(self._session, feed.name, feed.account_id, cursor.marks.keys(), cursor.checked)
        deleted = import_from(self._source, check.deletions(self._report), self._progress, may_resume=False)
        self._report.add(deleted)
        self._report.rejected += deleted.rejected
        cursor.checked = check.last

    def _store(self, documents: Iterable[JsonDocument], may_retry: Callable[[], bool] = lambda: True) -> bool:
        """Returns whether the cursor may pass them all. A faulty record comes again when the server corrects it."""
        retries = self._retries
        retries.add(self._import(documents)[1])
        if retries.waiting and may_retry():
            retries.tried(*self._import(with_patients(self._session, retries.waiting)))
        if (sealed := retries.sealed()) is not None:
            self._cursor.unplaced = sealed
        return sealed is not None

    def _import(self, documents: Iterable[JsonDocument]) -> tuple[set[str], dict[str, Remark]]:
        """Returns the Type/id of those that had been rejected before, and the rejections that a retry may cure."""
        fetched, remarks = set[str](), self._retries.remarks

        def noted() -> Iterator[JsonDocument]:
            for one in with_files(self._session, documents, self._report):
                fetched.update([one.place.file] if one.place.file in remarks else ())
                yield one

        stored = import_from(self._source, noted(), self._progress, may_resume=self._may_resume)
        self._report.add(stored)
        self._report.rejected += (one for one in stored.rejected if not is_worth_retrying(one))
        return fetched, {one.file: one for one in stored.rejected if is_worth_retrying(one)}

    def _take_turn(self) -> Cursor:
        with ledger.organisation(self._feed.actor):
            self._feed.refresh_from_db(fields=["cursor"])
            if self._scheduled and not _is_due(self._feed):
                raise Superseded
            cursor = msgspec.convert(self._feed.cursor, Cursor)
            self._cursor = cursor if cursor.extent == self._settings.extent else Cursor(extent=self._settings.extent)
            self._may_resume, self._cursor.finished = not self._cursor.finished, False
            self._cursor.turn, self._cursor.due = f"t{secrets.token_hex(8)}", clock.now() + _SILENCE
            Feed.objects.filter(name=self._feed.name).update(cursor=msgspec.to_builtins(self._cursor))
        return self._cursor

    def _save(self, due: int | None = None) -> None:
        self._cursor.due, self._saved = clock.now() + _SILENCE if due is None else due, time.monotonic()
        own = Feed.objects.filter(name=self._feed.name, cursor__turn=self._cursor.turn)
        if not own.update(cursor=msgspec.to_builtins(self._cursor)):
            raise Superseded

    def _progress(self, stage: str, done: int, total: int | None) -> None:
        self._show(stage, done, total)
        if time.monotonic() - self._saved > 1:
            self._save()

    def _wait(self, seconds: float) -> None:
        if self._polling_until is not None and time.monotonic() + seconds > self._polling_until:
            raise Postponed(seconds)
        self._save()
        client.wait(seconds)
