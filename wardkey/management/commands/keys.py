"""`wardkey keys`."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.core.management.base import CommandError, CommandParser

from ehr.oversight.erasure.register import read_register
from policies.actors import operator
from policies.keys.master_keys import KeyState, KeyStateError, key_state, plan_retirement, retire, rotate
from wardkey.backup.archive import BackupError
from wardkey.backup.making import verify
from wardkey.cli.command import WardkeyCommand, subcommands
from wardkey.cli.progress import Progress
from wardkey.cli.times import moment


class Command(WardkeyCommand):
    help = "Show, rotate or retire the master keys."
    expected = (KeyStateError, BackupError)

    def add_arguments(self, parser: CommandParser) -> None:
        add = subcommands(parser)
        add("status", self.status).add_argument("--json", action="store_true")
        add("rotate", self.rotate)
        retiring = add("retire", self.retire)
        retiring.add_argument("--backup", metavar="FILE", type=Path, required=True, help="made since the rotation")
        retiring.add_argument("--yes", action="store_true", help="do destroy the keys")

    def status(self, options: Namespace) -> None:
        """List the master keys, and say what is left to do."""
        state = key_state()
        waiting = [one for one in read_register(by=operator()).erasures if not one.final]
        keys = [
            {"version": version, "state": _state_of(state, version), "wraps": state.wrapping.get(version, 0)}
            for version in range(1, state.newest + 1)
        ]
        if options.json:
            return self.print_json({"current": state.current, "keys": keys, "erasures_not_final": len(waiting)})
        for key in keys:
            self.stdout.write(f"Master key {key['version']}: {key['state']}. Data keys under it: {key['wraps']:,}.")
        self.stdout.write(f"Erasures that are not final: {len(waiting):,}.")
        if state.behind or any(max(one.surviving) >= state.current for one in waiting):
            self.stdout.write("Next: wardkey keys rotate")
        elif state.surviving(state.current - 1):
            self.stdout.write("Next: wardkey backup FILE, then wardkey keys retire --backup FILE")
        return None

    def rotate(self, options: Namespace) -> None:
        """Wrap every data key under a new master key, while Wardkey runs. If it is cut off, run it again."""
        with closing(Progress()) as progress:
            version = rotate(by=operator(), progress=lambda done, total: progress("Wrapping", done, total))
        self.stdout.write(f"Every data key is under master key {version}.")
        self.stdout.write(f"Copy {settings.WARDKEY_KEYS / f'master-{version}.key'} to where you keep the keys, now.")

    def retire(self, options: Namespace) -> None:
        """Destroy the old master keys. That makes erasures final, and older backups unreadable."""
        with closing(Progress()) as progress:
            backup = verify(options.backup, progress)
        plan = retire(by=operator(), verified=backup.id) if options.yes else plan_retirement(backup.id)
        files = ", ".join(f"master-{version}.key" for version in plan.versions)
        self.stdout.write(f"{'Destroyed' if options.yes else 'This would destroy'} {files}.")
        for ended in plan.ends:
            self.stdout.write(f"It ends the backup of {moment(ended.time)}, written to {ended.path}")
        if not options.yes:
            raise CommandError("nothing was destroyed; add --yes")
        self.stdout.write("Destroy every other copy of those files too: an erasure is only as final as that.")


def _state_of(state: KeyState, version: int) -> str:
    if version not in state.on_disk:
        return "destroyed" if version in state.retired else "missing"
    if version == state.current:
        return "in use"
    return "retired, but its file is there" if version in state.retired else "not in use"
