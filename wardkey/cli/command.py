"""What all commands share: a ready installation, and a failure that is one line and a non-zero status."""

import argparse
import json
from collections.abc import Callable
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import OperationalError

from audit.keyfiles import KeyFileError
from audit.tree import LogDamaged
from ehr.gate.lookups import UnknownPatient
from policies.accounts.users import AccountError
from policies.ledger import Refused
from policies.wards.wards import WardError
from privacy.keys.cipher import Unreadable
from wardkey import installation

Subcommand = Callable[[argparse.Namespace], None]

_EXPLAINED: tuple[type[Exception], ...] = (
    AccountError, WardError, UnknownPatient, KeyFileError, LogDamaged, Unreadable, OSError, installation.NotReady,
)  # fmt: skip


class WardkeyCommand(BaseCommand):
    """Subclasses implement `run`, or give each subcommand's parser a `run` default."""

    requires_system_checks = []
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color",
    }  # fmt: skip
    needs_installation = True
    expected: tuple[type[Exception], ...] = ()  # exceptions whose message is shown to the operator as it is

    def run(self, options: argparse.Namespace) -> None:
        options.run(options)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            if options.get("needs_installation", self.needs_installation):  # a subcommand can differ
                installation.check()
            self.run(argparse.Namespace(**options))
        except Refused as refusal:
            patient = f" ({refusal.chain})" if refusal.reason == "no such patient" else ""
            raise CommandError(f"refused: {refusal.reason}{patient}") from None
        except _EXPLAINED + self.expected as error:
            raise CommandError(error) from None
        except OperationalError as error:
            raise CommandError(f"the database can't be used: {str(error).splitlines()[0]}") from None
        except KeyboardInterrupt:
            raise CommandError("interrupted", returncode=130) from None

    def print_json(self, value: object) -> None:
        self.stdout.write(json.dumps(value, indent=2))

    def notice(self, text: str) -> None:
        self.stderr.write(text, style_func=str)


def subcommands(parser: CommandParser) -> Callable[[str, Subcommand], argparse.ArgumentParser]:
    """Returns a function that adds a subcommand, whose help is its function's docstring."""
    group = parser.add_subparsers(required=True, metavar="ACTION")

    def add(name: str, run: Subcommand) -> argparse.ArgumentParser:
        subparser: argparse.ArgumentParser = group.add_parser(name, help=run.__doc__, description=run.__doc__)
        subparser.set_defaults(run=run)
        return subparser

    return add
