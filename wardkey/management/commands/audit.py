"""`wardkey audit`. A subcommand is a method, and a line in `add_arguments`."""

from argparse import Namespace
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

from django.core.management.base import CommandError, CommandParser
from tqdm import tqdm

from audit import sequencer, signing, witnesses
from audit.export import export
from audit.keyfiles import drafting
from audit.models import Witness
from audit.tlog.checkpoints import Checkpoint
from ehr.gate.store.comparing import compare_with_log
from ehr.gate.store.shredding import forget_derived
from policies import ledger
from policies.actors import operator
from policies.ledger import reconciling
from wardkey import installation
from wardkey.backup.staff_numbers import log_staff_numbers
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.progress import Progress

_MOST_IN_JSON = 10_000
_EXPORT_OPENING = b'{"wardkey":"log"'


class Command(WardkeyCommand):
    help = "Print the log's key or a checkpoint, export the log, or compare the tables with it and rebuild them."
    needs_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        add = subcommands(parser)
        add("key", self.key)
        add("checkpoint", self.checkpoint)
        add("export", self.export).add_argument("file", metavar="FILE", type=Path)
        add("compare", self.compare).add_argument("--json", action="store_true", help="print the differences as JSON")
        add("rebuild", self.rebuild)
        add("restart", self.restart).add_argument("--yes", action="store_true", help="do replace the log's key")

    def run(self, options: Namespace) -> None:
        # A restore that was killed has left the log without a key, and an upgrade can't finish until it has one.
        installation.check(upgraded=options.run != self.restart)
        options.run(options)

    def key(self, options: Namespace) -> None:
        """Print the key that verifies the log. It is no secret."""
        sequencer.latest()  # raises if the key on disk is not this log's
        self.stdout.write(str(signing.signer().key))

    def checkpoint(self, options: Namespace) -> None:
        """Print a signed checkpoint of the whole log, for someone else to keep."""
        self.stdout.write(str(self._sequence()))

    def export(self, options: Namespace) -> None:
        """Write the whole log to FILE, with a signed checkpoint and one event a line."""
        path = options.file.resolve()
        _check_target(path)
        log_staff_numbers()
        with ledger.organisation(operator()) as home:
            home.record("read-log", details={"export": True})
        checkpoint = self._sequence()
        with drafting(path) as draft, draft.open("wb") as file:
            lines = export(checkpoint)
            file.writelines(tqdm(lines, total=checkpoint.size + 1, unit=" events", disable=None, leave=False))
        self.stdout.write(f"Wrote {checkpoint.size:,} events to {options.file}.")

    def compare(self, options: Namespace) -> None:
        """List each difference between the log and the tables or the stored records. Wardkey may be running."""
        count = 0
        with closing(Progress()) as progress:
            differences = compare_with_log(operator(), partial(progress, "Comparing"))
            if options.json:
                listed = [one._asdict() for one in islice(differences, _MOST_IN_JSON)]
                count = len(listed) + sum(1 for _ in differences)
                self.print_json({"ok": not count, "count": count, "differences": listed})
            for difference in differences:
                self.stdout.write(str(difference))
                count += 1
        if count:
            raise CommandError(f"differences from the log: {count:,}")
        if not options.json:
            self.stdout.write("The tables and the stored records agree with the log.")

    def rebuild(self, options: Namespace) -> None:
        """Bring the projection tables back to what the log says, and drop the views. Records are left as they are."""
        count = 0
        with closing(Progress()) as progress:
            for difference in reconciling.rebuild(by=operator(), progress=partial(progress, "Rebuilding")):
                self.stdout.write(f"Repaired {difference}")
                count += 1
        forget_derived()
        self.stdout.write(f"Rows repaired: {count:,}.")

    def restart(self, options: Namespace) -> None:
        """Go on under a new key, after restoring a backup or losing the key. Prints a statement for auditors."""
        if not options.yes:
            raise CommandError(
                "this ends the log's key, and every auditor and witness will need the new one; add --yes"
            )
        with ledger.organisation(operator()) as home:
            home.record("administer", details={"log restarted": True})
        self.stdout.write(sequencer.restart())
        self.notice(f"Give auditors that statement, and auditors and witnesses the new key: {signing.signer().key}")

    def _sequence(self) -> Checkpoint:
        checkpoint = sequencer.sequence_and_witness()
        for witness in Witness.objects.order_by("name"):
            if not witnesses.has_cosigned(witness, checkpoint):
                self.notice(f"The witness {witness.name} has not cosigned: {witness.trouble or 'try again'}.")
        return checkpoint


def _check_target(path: Path) -> None:
    if not path.parent.is_dir():
        raise CommandError(f"there is no folder {path.parent}")
    if path.exists():
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(_EXPORT_OPENING)) in (b"", _EXPORT_OPENING):
                    return
        raise CommandError(f"{path} exists and is not an earlier export; name another file")
