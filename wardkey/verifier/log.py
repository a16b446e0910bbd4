"""Checking a whole log in one pass: its tree against each checkpoint, its chains, and every decision."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.entry import leaf_hash
from audit.tlog.merkle import Frontier
from wardkey.verifier.chains import ChainChecker
from wardkey.verifier.decisions import Replayer
from wardkey.verifier.report import Report

_BATCH = 4096
_BEYOND_REPLAY = (
    "That every access was logged: whoever holds the database and the keys can read around the gate.",
    "That logged facts were true, such as an event's time, who was signed in, or that a patient signed a consent.",
    "That only what a decision permitted was released: the log holds a commitment to the records, not the records.",
)


def check_log(
    lines: Iterable[tuple[int, bytes]], checkpoints: Sequence[Checkpoint], since: Checkpoint | None, report: Report
) -> None:
    tree, chains = _Tree(checkpoints, since, report), ChainChecker(report)
    replayer = Replayer(report, chains.length)
    for line, data in lines:
        tree.pending.append(digest := leaf_hash(data))
        report.events += 1
        if event := chains.follow(data, digest, line):
            replayer.replay(event, line)
        if report.events in tree.stops or len(tree.pending) == _BATCH:
            tree.compare(line)
    tree.finish()
    chains.finish()
    report.not_proved += _BEYOND_REPLAY


class _Tree:
    def __init__(self, checkpoints: Sequence[Checkpoint], since: Checkpoint | None, report: Report) -> None:
        self._report, self._since, self._size = report, since, checkpoints[-1].size
        self._frontier = Frontier()
        self._roots: dict[int, set[bytes]] = defaultdict(set)
        for checkpoint in checkpoints:
            self._roots[checkpoint.size].add(checkpoint.root)
        self.pending: list[bytes] = []  # leaves that are not in the frontier yet
        self.stops = {*self._roots, self._size + 1, *([since.size] if since else [])}
        self._sound_to: int | None = 1  # the last line that a checkpoint vouched for; None once one has not
        self.compare(1)

    def compare(self, line: int) -> None:
        """Must be called at each size in `stops`, with the line that has been reached."""
        self._frontier.extend(self.pending)
        self.pending.clear()
        size, root, problems = self._frontier.size, self._frontier.root(), self._report.problems
        if size == self._size + 1:
            problems.add("tree", f"the checkpoint covers {self._size:,} events, and the file goes on past them", line)
        if size in self._roots and self._sound_to is not None:
            if self._roots[size] == {root}:
                self._sound_to = line
            else:
                message = f"the events on lines {self._sound_to + 1} to {line} are not those that the log's key signed"
                problems.add("tree", message, min(self._sound_to + 1, line))
                self._sound_to = None  # every later root differs too, which says nothing new
        if self._since and size == self._since.size:
            if root == self._since.root:
                self._report.since = size
            else:
                message = f"the first {size:,} events are not those of your earlier checkpoint: the log was rewritten"
                problems.add("tree", message, line)

    def finish(self) -> None:
        found, signed, problems = self._report.events, max(self._roots), self._report.problems
        if found < signed:
            problems.add("tree", f"the log's key signed {signed:,} events, and the file has only {found:,}", 1)
        elif found == 0:
            problems.add("tree", "the log is empty, and every log begins with its founding event", 1)
        if self._since and found < self._since.size:
            message = f"your earlier checkpoint covers {self._since.size:,} events, and this log only {found:,}"
            problems.add("tree", f"{message}: it was cut short, or is an older export")
