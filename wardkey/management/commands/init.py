"""`wardkey init`."""

from argparse import Namespace
from contextlib import closing

from django.conf import settings
from django.core.management.base import CommandParser

from wardkey import installation
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.progress import Progress


class Command(WardkeyCommand):
    help = "Create the keys and the database, or upgrade the database. Safe to repeat."
    needs_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--name", default="Hospital", help="the hospital's name, taken the first time only")

    def run(self, options: Namespace) -> None:
        with closing(Progress()) as progress:
            damaged = installation.create(options.name, progress)
        if damaged:
            self.notice(f"These charts are damaged and were not upgraded; see `wardkey audit compare`: {damaged}")
        self.stdout.write(f"Wardkey is ready in {settings.WARDKEY_HOME}.")
        self.stdout.write(f"Back up {settings.WARDKEY_KEYS} apart from the database: without it no record can be read.")
