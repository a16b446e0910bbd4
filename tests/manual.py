"""Runs the commands of a page of the manual, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.installation import ROOT

_BETWEEN = "--- the next block ---\n"


def follow(page, folder, env):
    """Runs the page's `sh` blocks in one shell, which stops at a failure. Returns what each block printed.

    A `console` block holds what differs for each reader, so the caller gives that in `env`.
    """
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    ending = "trap 'test -z \"$!\" || { kill $!; wait $!; }' EXIT\n"  # of a server that the page has started
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", ending + f"printf -- '{_BETWEEN}'\n".join(blocks)],
        cwd=folder, env=env | {"PATH": path, "no_proxy": "*"}, capture_output=True, text=True, timeout=600,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split(_BETWEEN)
