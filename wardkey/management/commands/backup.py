"""`wardkey backup`."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.core.management.base import CommandParser

from policies.actors import operator
from wardkey import installation
from wardkey.backup.archive import BackupError
from wardkey.backup.making import back_up, verify
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.progress import Progress
from wardkey.cli.times import moment


class Command(WardkeyCommand):
    help = "Write the database to one encrypted file while Wardkey runs, and read it back. It holds no master key."
    needs_installation = False  # a backup can be verified wherever its keys are
    expected = (BackupError,)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path)
        parser.add_argument("--verify", action="store_true", help="only read back a backup that exists")

    def run(self, options: Namespace) -> None:
        with closing(Progress()) as progress:
            if options.verify:
                backup = verify(options.file, progress)
            else:
                installation.check()
                backup = back_up(by=operator(), path=options.file.resolve(), progress=progress)
        self.stdout.write(
            f"{options.file} is a verified backup of {moment(backup.time)}."
            f" Patients: {backup.patients:,}. Events: {backup.events:,}."
        )
        files = " and ".join(f"master-{version}.key" for version in backup.masters)
        self.stdout.write(f"A restore needs {files} from {settings.WARDKEY_KEYS}. Keep that folder apart from it.")
