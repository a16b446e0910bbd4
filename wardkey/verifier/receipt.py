"""Checking a receipt: one whole chain, each event of it in the signed tree."""

from collections.abc import Iterable

import msgspec

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.entry import leaf_hash
from audit.tlog.files import RECEIPT, Extent, Included
from audit.tlog.merkle import proves_inclusion
from audit.tlog.statements import Statement
from wardkey.verifier.anchors import Trust
from wardkey.verifier.chains import MALFORMED, ChainChecker, explain
from wardkey.verifier.report import Report

_BEYOND_A_RECEIPT = (
    "That the decisions followed the rules. Replaying them takes the whole log, which an auditor can ask for.",
    "That no later event is left out. The receipt holds the hospital's signed word for it, which the whole log could"
    " refute.",
    "That every access was logged.",
)


def check_receipt(
    lines: Iterable[tuple[int, bytes]], statement: str, checkpoint: Checkpoint, trust: Trust, report: Report
) -> None:
    problems, chains = report.problems, ChainChecker(report)
    try:
        kind, body = Statement.open(statement, trust.key)
        extent = msgspec.json.decode(body, type=Extent)
        if (kind, extent.size) != (RECEIPT, checkpoint.size):
            raise ValueError("it belongs to another file")
    except MALFORMED as error:
        problems.add("signature", f"the receipt's statement can't be trusted: {explain(error)}", 1)
        return
    for line, data in lines:
        report.events += 1
        try:
            included = msgspec.json.decode(data, type=Included)
        except MALFORMED as error:
            problems.add("format", f"this is not an event with its proof: {explain(error)}", line)
            continue
        digest = leaf_hash(stored := bytes(included.event))
        event = chains.follow(stored, digest, line)
        if not proves_inclusion(included.proof, digest, included.position, checkpoint.size, checkpoint.root):
            problems.add("tree", "the event is not shown to be in the signed log", line, event)
        if event and event.chain != extent.chain:
            problems.add("chain", f"the receipt is for the chain {extent.chain}", line, event)
    chains.finish()
    if report.events != extent.events:
        problems.add("chain", f"the receipt was signed for {extent.events:,} events, and has {report.events:,}", 1)
    report.not_proved += _BEYOND_A_RECEIPT
