"""Starting a demo, and finding its home and its sign-ins."""

import os
import re

from tests.installation import ROOT, Installation, wait_for

_SIGN_IN = re.compile(r"^  (\w+) +([0-9a-f-]{27})  (\S+)", re.MULTILINE)


def demo_runner(home):
    """An `Installation` to serve the demo from. A demo is on SQLite, whatever DATABASE_URL says."""
    env = os.environ | {"WARDKEY_HOME": str(home), "PYTHONPATH": str(ROOT)}
    env.pop("DATABASE_URL", None)
    return Installation.over(env)


def printed_sign_ins(installation):
    """Each user's password and role."""
    wait_for(lambda: "To run other commands" in installation.log.read_text())
    return {user: (password, role) for user, password, role in _SIGN_IN.findall(installation.log.read_text())}


def in_its_home(installation, name="demo"):
    """An `Installation` for running other commands on the demo, as its last line tells a visitor to."""
    return Installation.over(installation.env | {"WARDKEY_HOME": str(installation.home / name)})
