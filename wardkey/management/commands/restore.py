"""`wardkey restore`."""

from argparse import Namespace
from contextlib import closing
from io import StringIO
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.core.management.base import CommandParser

from audit import signing
from ehr.feeds.models import MLLP, Feed
from policies.actors import operator
from wardkey.backup.archive import BackupError
from wardkey.backup.restoring import Restored, restore
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.progress import Progress
from wardkey.cli.times import moment


class Command(WardkeyCommand):
    help = "Restore a backup into an empty database, SQLite or PostgreSQL. The log goes on under a new key."
    needs_installation = False
    expected = (BackupError,)

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", metavar="FILE", type=Path)
        add("--log", metavar="EXPORT", type=Path, help="the newest export, whose erasures and consents are applied")
        add("--checkpoint", metavar="FILE", type=Path, help="the newest checkpoint, which the restored log must reach")
        add("--accept-loss", action="store_true", help="restore even if later events are, or may be, missing")
        add("--yes", action="store_true", help="end the log's key even in a keys folder outside this home")

    def run(self, options: Namespace) -> None:
        if not (options.yes or settings.WARDKEY_KEYS.is_relative_to(settings.WARDKEY_HOME)):
            raise BackupError(
                f"a restore ends the log's key in {settings.WARDKEY_KEYS}, which stops any Wardkey that uses it."
                " If none does, add --yes. To rehearse, set WARDKEY_KEYS to a copy"
            )
        with closing(Progress()) as progress:
            restored = restore(
                by=operator(), path=options.file, export=options.log, checkpoint=options.checkpoint,
                accept_loss=options.accept_loss, progress=progress,
            )  # fmt: skip
        self._report(restored)
        self.notice(f"Give auditors this statement, and auditors and witnesses the new key: {signing.signer().key}")
        self.stdout.write(restored.statement)
        # A backup of an earlier version has its charts upgraded, as a home would. Standard output is the statement's.
        call_command("init", stdout=(said := StringIO()), stderr=said)
        self.notice(said.getvalue())

    def _report(self, restored: Restored) -> None:
        later = restored.caught_up
        self.notice(f"Restored the backup of {moment(restored.backup.time)}. Later events applied: {later.events:,}.")
        for what, patients in {
            "Erased again": later.erased,
            "Records written since the backup are lost, and must be entered again, for": later.records_lost,
            "Consent is enforced as it last stood, but the chart shows the older text, for": later.consents_changed,
            "Emergency access since the backup is in the log and not in the review queue, for": later.emergencies,
            "No longer merged, since the other chart was opened after the backup": later.unmerged,
            "These feeds were set up since the backup, and are stopped. Any HL7 sender must resend its messages, once"
            " you have run `wardkey feed add` again for": later.feeds,
        }.items():
            if patients:
                self.notice(f"{what}: {' '.join(sorted(patients))}")
        if senders := " ".join(Feed.objects.filter(kind=MLLP).order_by("name").values_list("name", flat=True)):
            self.notice(f"Have the senders of these feeds send all messages since the backup again: {senders}")
        if later.directory_lost:
            self.notice("Changes to practitioners, organisations or places since the backup are lost too.")
        for loss in restored.losses:
            self.notice(f"Warning: {loss}. Any later erasure or withdrawal is undone.")
