"""`wardkey rota`."""

from argparse import Namespace
from pathlib import Path

from django.core.management.base import CommandError, CommandParser

from ehr.sheets.sheet import SheetError
from ehr.workflows.wards.rota_files import import_rota
from policies.actors import operator
from wardkey.cli.command import WardkeyCommand, subcommands

_MOST_SHOWN = 100


class Command(WardkeyCommand):
    help = "Import shifts. Someone who is on a ward's rota reaches its patients only during a shift and its handover."

    def add_arguments(self, parser: CommandParser) -> None:
        importing = subcommands(parser)("import", self.import_)
        importing.add_argument("file", metavar="FILE", type=Path)
        importing.add_argument("--add", action="store_true", help="add to the stored shifts, and replace none")
        importing.add_argument("--json", action="store_true")

    def import_(self, options: Namespace) -> None:
        """Import shifts from CSV or xlsx, with the columns user, ward, start and end, in the hospital's time zone."""
        path = options.file
        try:
            with path.open("rb") as file:
                report = import_rota(by=operator(), file=file, add=options.add)
        except SheetError as error:
            raise CommandError(f"{path}: {error}") from None
        for remark in (report.notices if options.json else report.notices + report.rejected)[:_MOST_SHOWN]:
            self.notice(f"{path}, {remark}")
        if options.json:
            counts = {name: report.outcomes[name] for name in ("created", "unchanged", "removed", "past")}
            rejected = [{"file": str(path), "line": one.line, "reason": one.reason} for one in report.rejected]
            self.print_json({**counts, "staff": report.people, "rejected": rejected})
        else:
            self.stdout.write(report.summary)
        if report.rejected:
            raise CommandError(f"{len(report.rejected):,} rejected, the first at {path}, {report.rejected[0]}")
