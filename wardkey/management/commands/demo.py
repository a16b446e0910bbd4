"""`wardkey demo`."""

import shlex
import threading
from argparse import Namespace
from contextlib import closing

from django.conf import settings
from django.core.management.base import CommandParser
from django.utils.timezone import localtime

from wardkey import installation
from wardkey.cli.command import WardkeyCommand
from wardkey.cli.progress import Progress
from wardkey.demo import arguments, home
from wardkey.demo.home import Cast, DemoError
from wardkey.demo.live import feeds, running
from wardkey.demo.synthetic import HOSPITAL


class Command(WardkeyCommand):
    help = "Serve a synthetic hospital from a home of its own, and print its sign-ins."
    needs_installation = False
    expected = (DemoError,)

    def add_arguments(self, parser: CommandParser) -> None:
        arguments.add_to(parser)

    def run(self, options: Namespace) -> None:
        arguments.check_and_move_in(options)
        home.occupy()
        cast = None if options.reset else home.read_cast()
        if cast is None:
            cast = self._build(options.patients)
        else:
            self._upgrade()
        running.run(options.port, lambda url: self._announce(url, cast, options.federation))

    def _build(self, patients: int) -> Cast:
        from wardkey.demo.building.seeding import seed  # a later start needs none of what it imports

        self.notice(f"Building a synthetic hospital with {patients:,} patients in {settings.WARDKEY_HOME} ...")
        home.clear()
        with closing(Progress(in_bytes=("Reading", "Storing"))) as progress:
            cast = seed(patients, localtime(), progress)
        home.write_cast(cast)
        return cast

    def _upgrade(self) -> None:
        try:
            installation.check()
        except installation.NotReady:
            installation.create(HOSPITAL)
        if not feeds.has_sender():
            self.notice("An earlier Wardkey built this demo, with no wards or history. --reset builds a new one.")

    def _announce(self, url: str, cast: Cast, federation: bool) -> None:
        if federation:
            from wardkey.demo.federation import federate

            threading.Thread(target=federate, args=[url], daemon=True).start()
        rows = (f"  {one.user:<12} {cast.password}  {one.role:<20} {one.who}" for one in cast.sign_ins)
        lines = [
            f"\n{HOSPITAL} is ready at {url}/ (Ctrl-C stops it). Everyone in it is synthetic.\n",
            f"  {'User':<12} {'Password':<{len(cast.password)}}  {'Role':<20} Who",
            *rows,
            "\nOpen Elena Márquez as doctor and as insurer, then sign in as patient to see who looked.",
            *["Three hospitals now train two models: watch as researcher, under Models."] * federation,
            f"To run other commands on the demo: export WARDKEY_HOME={shlex.quote(str(settings.WARDKEY_HOME))}",
        ]
        self.stdout.write("\n".join(lines))
        self.stdout.flush()
