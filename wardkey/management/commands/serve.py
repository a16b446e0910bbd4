"""`wardkey serve`."""

from argparse import Namespace

from django.core.management.base import CommandParser

from wardkey import installation
from wardkey.cli.command import WardkeyCommand
from wardkey.serving.ports import DEFAULT_PORT
from wardkey.serving.supervisor import serve


class Command(WardkeyCommand):
    help = "Run the web server, the worker, the scheduler and every feed, on the loopback address."
    needs_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--port", type=int, default=DEFAULT_PORT, metavar="N", help="default: %(default)s")
        parser.add_argument("--web-processes", type=int, metavar="N", help="default: one for each core, from 2 to 8")

    def run(self, options: Namespace) -> None:
        installation.check_for_serving()
        serve(options.port, self._announce, options.web_processes)

    def _announce(self, url: str) -> None:
        self.stdout.write(f"Wardkey is ready at {url}/ (Ctrl-C stops it).")
        self.stdout.flush()
