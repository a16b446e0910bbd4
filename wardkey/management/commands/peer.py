"""`wardkey peer`."""

from argparse import Namespace

from django.core.management.base import CommandParser

from mlops.federation import peers
from policies.actors import operator
from wardkey.cli.command import WardkeyCommand, subcommands


class Command(WardkeyCommand):
    help = "Introduce the hospitals that this one may run statistics and train models with."
    expected = (peers.FederationError,)

    def add_arguments(self, parser: CommandParser) -> None:
        action = subcommands(parser)
        action("key", self.key)
        add = action("add", self.add)
        add.add_argument("name", metavar="NAME")
        add.add_argument("key", metavar="KEY", help="as `wardkey peer key` prints it there")
        add.add_argument("--url", default="", help="its address, which lets it invite this hospital")
        action("remove", self.remove).add_argument("name", metavar="NAME")
        action("list", self.list).add_argument("--json", action="store_true")

    def key(self, options: Namespace) -> None:
        """Print this hospital's public key. Hand it over by a way that the other hospital trusts."""
        self.stdout.write(peers.identity().key)

    def add(self, options: Namespace) -> None:
        """Introduce a hospital, or change its name or address."""
        peer = peers.introduce(by=operator(), name=options.name, key=options.key, url=options.url)
        self.stdout.write(f"Introduced {peer.name}.")

    def remove(self, options: Namespace) -> None:
        """Refuse a hospital's calls, and stop calling it."""
        peers.remove(by=operator(), name=options.name)
        self.stdout.write(f"Removed {options.name}.")

    def list(self, options: Namespace) -> None:
        """Show the hospitals, and why the last call to one failed."""
        troubles = peers.troubles()
        found = [
            {"name": one.name, "key": one.key, "url": one.url, "trouble": troubles.get(one.key, "")}
            for one in peers.others()
        ]
        if options.json:
            self.print_json({"peers": found})
        else:
            lines = ("  ".join(filter(None, one.values())) for one in found)
            self.stdout.write("\n".join(lines) or "No hospital has been introduced.")
