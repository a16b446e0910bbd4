"""Unpacks what 0.1.0 stored, so that a test can open it. README.md says what each file holds."""

import gzip
import json
import os
import shutil
from pathlib import Path

from audit.tlog.checkpoints import Checkpoint
from audit.tlog.notes import Key, Use
from tests.installation import ROOT, Installation
from wardkey.verifier.anchors import Trust
from wardkey.verifier.verify import verify

FROZEN = Path(__file__).parent / "0.1.0"
MANIFEST = json.loads((FROZEN / "manifest.json").read_text())


def unpacked(name, folder):
    """The path of a copy of the compressed file `name`."""
    (copy := Path(folder) / Path(name).name).write_bytes(gzip.decompress((FROZEN / f"{name}.gz").read_bytes()))
    return copy


def frozen_home(home, name="home"):
    """An `Installation` on a copy of a frozen home, not yet upgraded. It is on SQLite, whatever DATABASE_URL says."""
    shutil.copytree(FROZEN / name, home, ignore=shutil.ignore_patterns("*.gz"))
    unpacked(f"{name}/wardkey.sqlite3", home)
    _keep_private(home)
    env = os.environ | {"WARDKEY_HOME": str(home), "PYTHONPATH": str(ROOT)}
    env.pop("DATABASE_URL", None)
    return Installation.over(env)


def frozen_keys(home):
    """An `Installation` with the frozen keys and an empty database, to restore into. Call its `remove` afterwards."""
    shutil.copytree(FROZEN / "home" / "keys", home / "keys")
    _keep_private(home)
    return Installation(home)


def _keep_private(home):
    """Git does not keep the modes that Wardkey gave these files."""
    for path in (home, *home.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)


def verified(export, key, since=None):
    """The verifier's report on an export."""
    key = Key.parse(key, Use.LOG)
    with Path(export).open("rb") as file:
        return verify(file, Trust(key, since and Checkpoint.open(since.read_text(), key)))
