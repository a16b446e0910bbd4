"""The entry point of `wardkey-verify`."""

import argparse
import gc
import json
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.kept import key_or_file, read_pasted
from audit.tlog.notes import Key, NoteError, Use
from wardkey.verifier.anchors import Trust
from wardkey.verifier.page import page
from wardkey.verifier.report import FindingList, Report, moment, printable
from wardkey.verifier.verify import verify


class _BadArgument(Exception):
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    gc.disable()  # replay makes no cycles, and looking for them among all its patients takes a fifth of its time
    try:
        trust = _trust(options)
        with options.file.open("rb", buffering=2**20) as file:
            report = verify(file, trust)
    except (_BadArgument, OSError) as error:
        report = Report()
        cause = f"{error.filename} can't be read: {error.strerror}" if isinstance(error, OSError) else str(error)
        report.problems.add("format", cause)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.enable()
    _print(json.dumps(report.as_json(), indent=2) if options.json else "\n".join(_text(report)))
    if options.html:
        _save_page(report, options)
    sys.exit(0 if report.ok else 1)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="wardkey-verify",
        description="Check offline that a Wardkey log is whole and that each decision in it followed the rules.",
        epilog="The exit status is 0 if no problem was found, and 1 otherwise.",
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help="an export, a receipt or a signed statement")
    add("--key", required=True, help="what `wardkey audit key` prints, or a file that holds it")
    add("--since", metavar="CHECKPOINT_FILE", type=Path, help="an earlier checkpoint, which the log must extend")
    add("--witness", metavar="KEY", action="append", default=[], help="require this witness's cosignature; repeatable")
    add("--json", action="store_true", help="print the report as JSON")
    add("--html", metavar="FILE", type=Path, help="also write the report as a page")
    return parser


def _trust(options: argparse.Namespace) -> Trust:
    key = _key("--key", options.key, Use.LOG)
    witnesses = [_key("--witness", one, Use.WITNESS) for one in options.witness]
    try:
        return Trust(key, Checkpoint.open(read_pasted(options.since), key) if options.since else None, witnesses)
    except NoteError as error:
        raise _BadArgument(f"--since {options.since}: {error}") from None


def _key(option: str, value: str, use: Use) -> Key:
    try:
        return key_or_file(value, use)
    except NoteError as error:
        raise _BadArgument(f"{option} is neither a key nor a file that holds one: {error}") from None


def _print(text: str) -> None:
    """The exit status tells of the file, whatever the terminal can show and however early a pipe is closed."""
    encoding = sys.stdout.encoding
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits


def _text(report: Report) -> Iterator[str]:
    yield report.verdict()
    yield from _listed(report.problems)
    yield from report.facts()
    if report.statement:
        yield from ("", *(f"  {printable(line, len(line))}" for line in report.statement["body"].splitlines()))
    if report.notices:
        yield from ("", "Worth a look:", *_listed(report.notices))
    if report.not_proved:
        yield from ("", "Not proved:", *(f"  - {limit}" for limit in report.not_proved))


def _listed(findings: FindingList) -> Iterator[str]:
    yield from (f"  {one}" for one in findings.listed)
    if more := len(findings) - len(findings.listed):
        yield f"  and {more:,} more"


def _save_page(report: Report, options: argparse.Namespace) -> None:
    given = (options.file, options.since, options.key, *options.witness)
    evidence = [one for one in given if one and os.path.isfile(one)]  # noqa: PTH113 (a key may be too long a path)
    try:
        if options.html.exists() and any(map(options.html.samefile, evidence)):
            sys.exit(f"wardkey-verify: the report would overwrite the evidence in {options.html}; name another file")
        options.html.write_text(page(report, options.file.name, moment(int(time.time() * 1000))), encoding="utf-8")
    except OSError as error:
        sys.exit(f"wardkey-verify: {options.html} can't be written: {error.strerror}")
