"""`wardkey init`."""

from argparse import Namespace

from django.conf import settings
from django.core.management.base import CommandParser

from wardkey import installation
from wardkey.cli.command import WardkeyCommand


class Command(WardkeyCommand):
    help = "Create the keys and the database, or upgrade the database. Safe to repeat."
    needs_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--name", default="Hospital", help="the hospital's name, taken the first time only")

    def run(self, options: Namespace) -> None:
        installation.create(options.name)
        self.stdout.write(f"Wardkey is ready in {settings.WARDKEY_HOME}.")
        self.stdout.write(f"Back up {settings.WARDKEY_KEYS} apart from the database: without it no record can be read.")
