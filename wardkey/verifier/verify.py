"""Tells an export from a receipt or a statement, and reads it once, within limits. Nothing in the file is trusted."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from functools import partial
from typing import IO

import msgspec

from audit.tlog import statements
from audit.tlog.files import LONGEST_LINE, LogHeader, ReceiptHeader
from audit.tlog.statements import Statement
from wardkey.verifier.anchors import Trust, open_checkpoints
from wardkey.verifier.chains import MALFORMED, explain
from wardkey.verifier.log import check_log
from wardkey.verifier.receipt import check_receipt
from wardkey.verifier.report import Report

_decode_header = msgspec.json.Decoder(LogHeader | ReceiptHeader).decode
_WRAPPINGS = {
    b"\x1f\x8b": "compressed; unpack it first",
    b"PK": "a zip archive; unpack it first",
    BOM_UTF16_LE: "saved as UTF-16; use it as Wardkey wrote it",
    BOM_UTF16_BE: "saved as UTF-16; use it as Wardkey wrote it",
}


def verify(file: IO[bytes], trust: Trust) -> Report:
    report = Report(key=str(trust.key))
    first = file.readline(LONGEST_LINE).removeprefix(BOM_UTF8)
    if first.rstrip() == statements.OPENING.encode().rstrip():
        _check_statement(first + file.read(statements.LONGEST * 2), trust, report)
    elif wrapping := _WRAPPINGS.get(first[:2]):
        report.problems.add("format", f"the file is {wrapping}")
    else:
        _check_events(first, _lines(file, report), trust, report)
    return report


def _lines(file: IO[bytes], report: Report) -> Iterator[tuple[int, bytes]]:
    """No event holds a line break, so a file whose line ends were changed in transit still has the same events."""
    for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE + 1), b""), 2):
        if len(line) > LONGEST_LINE:
            report.problems.add("format", f"the line is over {LONGEST_LINE >> 20} MiB; reading stops here", number)
            return
        if not line.isspace():
            yield number, line.rstrip(b"\r\n")


def _check_events(first: bytes, lines: Iterator[tuple[int, bytes]], trust: Trust, report: Report) -> None:
    try:
        header = _decode_header(first)
    except MALFORMED as error:
        cause = explain(error) if first else "it is empty"
        report.problems.add("format", f"the file does not begin as a Wardkey export or receipt of format 1: {cause}", 1)
        return
    report.file = "log" if isinstance(header, LogHeader) else "receipt"
    if trust.since and report.file == "receipt":
        report.problems.add("tree", "only a whole log can be checked against an earlier checkpoint")
    elif checkpoints := open_checkpoints(header.checkpoints, trust, report):
        if isinstance(header, LogHeader):
            check_log(lines, checkpoints, trust.since, report)
        else:
            check_receipt(lines, header.statement, checkpoints[-1], trust, report)


def _check_statement(data: bytes, trust: Trust, report: Report) -> None:
    report.file = "statement"
    if trust.since or trust.witnesses:
        report.problems.add("witness", "a statement has no checkpoint to compare, and witnesses do not cosign it")
    try:
        note = data.decode().replace("\r\n", "\n").rstrip() + "\n"  # as signed, a note has no carriage return
        report.statement = Statement.open(note, trust.key)._asdict()
    except ValueError as error:
        report.problems.add("signature", f"the statement can't be trusted: {error}")
    report.not_proved.append("That what it says is true. It is the word of whoever holds the log's key.")
