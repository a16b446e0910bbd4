"""`wardkey doctor`."""

from argparse import Namespace

from django.core.management.base import CommandError, CommandParser

from wardkey.cli.command import WardkeyCommand
from wardkey.operations.diagnosis import examine


class Command(WardkeyCommand):
    help = "Say what is misconfigured, and what to do about it. Fails on a fault, and not on a warning."
    needs_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="print the findings as JSON")

    def run(self, options: Namespace) -> None:
        findings = list(examine())
        faults = [one.text for one in findings if one.level == "fault"]
        if options.json:
            self.print_json({"ok": not faults, "findings": [one._asdict() for one in findings]})
        else:
            for one in findings:
                self.stdout.write(f"{one.level:<8} {one.subject:<13} {one.text}".rstrip())
        if faults:
            raise CommandError(faults[0])
