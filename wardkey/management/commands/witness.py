"""`wardkey witness`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management.base import CommandParser

from audit import signing, watching, witnesses
from audit.models import WatchedLog, Witness
from audit.tlog.checkpoints import Checkpoint
from audit.tlog.kept import key_or_file
from audit.tlog.notes import Key, NoteError, Use
from audit.witnesses import WitnessError
from policies import ledger
from policies.actors import operator
from wardkey.cli.command import WardkeyCommand, subcommands


class Command(WardkeyCommand):
    help = "Choose the witnesses that cosign this log, and the logs that this Wardkey witnesses."
    expected = (NoteError, WitnessError)

    def add_arguments(self, parser: CommandParser) -> None:
        add = subcommands(parser)
        adding = add("add", self.add)
        adding.add_argument("key", metavar="KEY", help="what `wardkey witness key` prints there, or a file of it")
        adding.add_argument("url", metavar="URL", help="for a Wardkey, https://HOST/witness")
        add("remove", self.remove).add_argument("name", metavar="NAME")
        add("key", self.key)
        add("watch", self.watch).add_argument(
            "key", metavar="KEY", help="what `wardkey audit key` prints there, or a file of it"
        )
        add("unwatch", self.unwatch).add_argument("name", metavar="NAME")
        add("list", self.show).add_argument("--json", action="store_true", help="with the signed checkpoints")

    def add(self, options: Namespace) -> None:
        """Ask this witness to cosign the log from now on."""
        key = key_or_file(options.key, Use.WITNESS)
        with _logged("witness added", f"{key} {options.url}"):
            witnesses.add(key, options.url)
        self.stdout.write(f"{key.name} will be asked. Try it with `wardkey audit checkpoint`.")

    def remove(self, options: Namespace) -> None:
        """Stop asking a witness."""
        with _logged("witness removed", name := options.name.partition("+")[0]):
            if not Witness.objects.filter(name=name).delete()[0]:
                raise WitnessError(f"there is no witness {name!r}; see `wardkey witness list`")

    def key(self, options: Namespace) -> None:
        """Print the key that verifies this Wardkey's cosignatures. It is no secret."""
        self.stdout.write(str(_own_key()))

    def watch(self, options: Namespace) -> None:
        """Cosign the checkpoints of the log that has this key."""
        key, own = key_or_file(options.key, Use.LOG), _own_key()
        with _logged("log watched", str(key)):
            watching.watch(key)
        self.stdout.write(f"Watching {key.name}. Its operator now runs:")
        self.stdout.write(f"  wardkey witness add {own} https://THIS-HOST/witness")

    def unwatch(self, options: Namespace) -> None:
        """Stop cosigning a log. Its last checkpoint is kept."""
        with _logged("log unwatched", name := options.name.partition("+")[0]):
            if not WatchedLog.objects.filter(origin=name).update(active=False):
                raise WitnessError(f"the log {name!r} is not watched; see `wardkey witness list`")

    def show(self, options: Namespace) -> None:
        """Show each witness and each watched log, and how far it has got."""
        asked, watched = Witness.objects.order_by("name"), WatchedLog.objects.order_by("origin")
        if options.json:
            self.print_json({"witnesses": list(asked.values()), "watched": list(watched.values())})
            return
        if not asked:
            self.stdout.write("This log has no witness: whoever holds its key and database could rewrite it unseen.")
        for witness in asked:
            size = Checkpoint.parse(witness.cosigned).size if witness.cosigned else 0
            trouble = f"; last time, {witness.trouble}" if witness.trouble else ""
            self.stdout.write(f"witness {witness.name} at {witness.url}: cosigned {size:,} events{trouble}")
        for log in watched:
            remarks = ("" if log.active else "; no longer watched") + ("; REFUSED a checkpoint" if log.refused else "")
            self.stdout.write(f"log {log.origin}: cosigned {log.size:,} events{remarks}")


def _own_key() -> Key:
    if not WatchedLog.objects.exists():  # after that, others rely on the key
        signing.create_key(Use.WITNESS)
    return signing.signer(Use.WITNESS).key


@contextmanager
def _logged(what: str, whom: str) -> Iterator[None]:
    with ledger.organisation(operator()) as home:
        home.record("administer", details={what: whom})
        yield
