"""The options of `wardkey demo`. They are read before Django is set up, since the command starts itself again."""

from argparse import ArgumentError, ArgumentParser, Namespace
from contextlib import suppress

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from wardkey.demo import home
from wardkey.demo.home import DemoError
from wardkey.serving.ports import DEFAULT_PORT, check_port

FEWEST_PATIENTS, MOST_PATIENTS = 5, 10_000


def add_to(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, metavar="N", help="default: %(default)s")
    parser.add_argument("--patients", type=int, default=200, metavar="N", help="of a new demo (default: 200)")
    parser.add_argument("--reset", action="store_true", help="discard the last demo and what was done in it")
    parser.add_argument("--federation", action="store_true", help="train two models with two more hospitals")


def check_and_move_in(options: Namespace) -> None:
    """Returns only in the demo's own home."""
    if not FEWEST_PATIENTS <= options.patients <= MOST_PATIENTS:
        raise DemoError(f"--patients must be between {FEWEST_PATIENTS} and {MOST_PATIENTS:,}")
    check_port(options.port)
    if not settings.WARDKEY_DEMO:
        flags = [f"--{name}" for name in ("reset", "federation") if getattr(options, name)]
        home.move_in(options.port, ["demo", f"--port={options.port}", f"--patients={options.patients}", *flags])


def move_in_early(arguments: list[str]) -> None:
    """Saves loading all of Wardkey twice. After any error it returns, and the command then reports that error."""
    add_to(parser := ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False))
    with suppress(ArgumentError, ImproperlyConfigured, DemoError, OSError):
        options, others = parser.parse_known_args(arguments)
        if not others:
            check_and_move_in(options)
