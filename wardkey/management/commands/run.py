"""`wardkey run`. Each part is imported when it is asked for, so that no process carries another's libraries."""

import logging
from argparse import Namespace

from django.core.management.base import CommandError, CommandParser
from django.db import connection

from ehr.jobs import broker
from privacy.keys import masters
from wardkey import installation
from wardkey.cli.command import WardkeyCommand
from wardkey.serving.ports import ADDRESS, DEFAULT_PORT, check_port
from wardkey.serving.presence import is_present
from wardkey.serving.supervisor import count_web_processes


class Command(WardkeyCommand):
    help = "Run one part in the foreground, under a container engine or a service manager."
    needs_installation = False

    def add_arguments(self, parser: CommandParser) -> None:
        parts = parser.add_subparsers(required=True, dest="part")
        web = parts.add_parser("web", help="the portal and the API")
        web.add_argument("--address", default=ADDRESS, help="to listen on; default: %(default)s")
        web.add_argument("--port", type=int, default=DEFAULT_PORT, metavar="N", help="default: %(default)s")
        web.add_argument("--processes", type=int, metavar="N", help="default: one for each core, from 2 to 8")
        others = {"worker": "short jobs", "trainer": "training jobs", "scheduler": "the sequencer, sweeps and mail"}
        for name, does in (others | {"listener": "HL7 v2 feeds"}).items():
            part = parts.add_parser(name, help=does)
            part.add_argument("--probe", action="store_true", help="start nothing, and fail unless one is running")
        part.add_argument("--address", default=ADDRESS, help="for the feeds that have TLS; default: %(default)s")

    def run(self, options: Namespace) -> None:
        if options.part != "web" and options.probe:
            if not is_present(options.part):
                raise CommandError(f"no {options.part} is running")
            return
        installation.check_for_serving()
        masters.keep_loaded()
        if options.part == "web":
            options.processes = count_web_processes(options.processes)
            check_port(options.port, options.address)
        broker.tidy()
        connection.close()  # the web server's first process only spawns the others, and needs no connection
        try:
            _start(options)
        except Exception:
            logging.getLogger("wardkey.serving").exception("the %s process failed", options.part)
            raise SystemExit(1) from None


def _start(options: Namespace) -> None:
    if options.part == "web":
        from wardkey.serving import web

        web.run(options.address, options.port, options.processes)
    elif options.part == "listener":
        from wardkey.serving.mllp import listener

        listener.run(options.address)
    elif options.part == "scheduler":
        from wardkey.serving import scheduler

        scheduler.run()
    else:
        from wardkey import celery

        celery.run("training" if options.part == "trainer" else "short")
