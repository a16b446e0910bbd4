"""`wardkey trace`."""

from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, cast

from django.core.management.base import CommandParser
from tqdm import tqdm

from audit.tlog.entry import ORGANISATION
from ehr.disclosure.copies import NotText
from ehr.disclosure.tracing import Disclosed, Match, trace
from policies.actors import operator
from wardkey.cli.command import WardkeyCommand
from wardkey.portal.tracing import words

_LISTED = 10


class Command(WardkeyCommand):
    help = "Say whose copy a leaked file was, from its watermarks."
    expected = (NotText,)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", metavar="FILE", type=Path, help="text of any kind: JSON, CSV, HTML, an excerpt")
        parser.add_argument("--json", action="store_true", help="print the result as JSON")

    def run(self, options: Namespace) -> None:
        size = options.file.stat().st_size
        with options.file.open("rb") as file, tqdm.wrapattr(file, "read", size, delay=2, disable=None) as copy:
            matches = trace(by=operator(), copy=cast(IO[bytes], copy))
        if options.json:
            self.print_json({"matches": [_as_json(match) for match in matches]})
        else:
            self.stdout.write("\n\n".join("\n".join(_lines(match)) for match in matches) or words.NO_MATCH)


def _as_json(match: Match) -> dict[str, Any]:
    return {
        "recipient": match.recipient,
        "marks": match.marks,
        "strength": match.strength,
        "disclosures": [
            {
                "time": _when(one),
                "user": one.account.username,
                "role": one.role,
                "patient": None if one.chain == ORGANISATION else one.chain,
                "seq": one.seq,
                "obligations": {
                    "purpose": one.purpose,
                    "kinds": one.kinds,
                    "fields": one.fields,
                    "on_restricted_records": ["NORDSCLCD", "NOREUSE"] if one.outside else [],
                },
            }
            for one in match.disclosures
        ],
        "transfers": [
            {"id": leak.transfer.id, "positions": len(leak.positions), "standing": leak.standing}
            for leak in match.leaks
        ],
    }


def _lines(match: Match) -> Iterator[str]:
    yield f"{match.recipient}: {match.marks:,} mark{'s' * (match.marks != 1)}. {words.STRENGTHS[match.strength]}"
    for one in match.disclosures[:_LISTED]:
        yield f"  {_when(one)}  {one.account.display_name} ({one.role}). {words.terms(one)}"
    if more := len(match.disclosures[_LISTED:]):
        yield f"  and {more:,} more disclosures, which --json lists"
    yield from (f"  {words.leak(one)}" for one in match.leaks)


def _when(disclosed: Disclosed) -> str:
    return datetime.fromtimestamp(disclosed.time / 1000, UTC).isoformat("T", "seconds")
