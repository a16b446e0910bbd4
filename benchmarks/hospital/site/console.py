"""Runs the operator's `wardkey` commands one after another in one process, which saves a second's start for each."""

import io
import json
import subprocess
import sys
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout, suppress


class CommandFailed(Exception):
    pass


class Console:
    def __init__(self, environment: Mapping[str, str]) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        self._process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def run(self, *arguments: object, typed: str = "") -> str:
        """Returns what the command printed."""
        assert self._process.stdin and self._process.stdout
        print(json.dumps([list(map(str, arguments)), typed]), file=self._process.stdin, flush=True)
        status, printed, complaint = json.loads(self._process.stdout.readline())
        if status:
            raise CommandFailed(f"`wardkey {' '.join(map(str, arguments[:2]))}` failed: {complaint[-2000:]}")
        return str(printed).strip()

    def close(self) -> None:
        self._process.kill()
        with suppress(BrokenPipeError):
            self._process.communicate()


def _serve() -> None:
    from wardkey.cli.main import main

    for line in sys.stdin:
        arguments, typed = json.loads(line)
        sys.argv, sys.stdin, status = ["wardkey", *arguments], io.StringIO(typed), None
        with redirect_stdout(io.StringIO()) as printed, redirect_stderr(io.StringIO()) as complaint:
            try:
                main()
            except SystemExit as ended:
                status = ended.code
        print(json.dumps([status, printed.getvalue(), complaint.getvalue()]), flush=True)


if __name__ == "__main__":
    _serve()
