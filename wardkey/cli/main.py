"""The entry point of `wardkey` and `manage.py`."""

import os
import pkgutil
import sys
from importlib import import_module
from importlib.metadata import version

import django
from django.core.management import execute_from_command_line

from wardkey.garbage import collect_less_often
from wardkey.management import commands


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "wardkey.settings")
    os.umask(0o077)
    collect_less_often()
    match sys.argv[1:]:
        case [] | ["-h" | "--help" | "help"]:
            print(_overview())
        case ["--version"]:
            print(version("wardkey"))
        case ["demo", *arguments]:
            from wardkey.demo.arguments import move_in_early

            move_in_early(arguments)
            execute_from_command_line()
        case _:
            execute_from_command_line()


def _overview() -> str:
    django.setup()
    names = sorted(module.name for module in pkgutil.iter_modules(commands.__path__))
    rows = (f"  {name:<9} {import_module(f'{commands.__name__}.{name}').Command.help}" for name in names)
    return "\n".join(["usage: wardkey COMMAND [--help]", "", *rows])
