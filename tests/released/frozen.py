"""Unpacks what a release stored, so that a test can open it. README.md says what each file holds."""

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


class Frozen:
    """The files of one release."""

    def __init__(self, version):
        self.folder = Path(__file__).parent / version
        self.manifest = json.loads((self.folder / "manifest.json").read_text())

    def read(self, name):
        """The content of the compressed file `name`."""
        return gzip.decompress((self.folder / f"{name}.gz").read_bytes())

    def unpacked(self, name, folder):
        """The path of a copy of the compressed file `name`."""
        (copy := Path(folder) / Path(name).name).write_bytes(self.read(name))
        return copy

    def home(self, home, name="home"):
        """An `Installation` on a copy of a home, not yet upgraded. It is on SQLite, whatever DATABASE_URL says."""
        shutil.copytree(self.folder / name, home, ignore=shutil.ignore_patterns("*.gz"))
        self.unpacked(f"{name}/wardkey.sqlite3", home)
        _keep_private(home)
        env = os.environ | {"WARDKEY_HOME": str(home), "PYTHONPATH": str(ROOT)}
        env.pop("DATABASE_URL", None)
        return Installation.over(env)

    def keys(self, home):
        """An `Installation` with the keys and an empty database, to restore into. Call its `remove` afterwards."""
        shutil.copytree(self.folder / "home" / "keys", home / "keys")
        _keep_private(home)
        return Installation(home)


V0_1_0, V0_2_0, V0_3_0, V0_4_0 = RELEASES = tuple(map(Frozen, ("0.1.0", "0.2.0", "0.3.0", "0.4.0")))


def _keep_private(home):
    """Git does not keep the modes that Wardkey gave these files."""
    for path in (home, *home.rglob("*")):
        path.chmod(0o700 if path.is_dir() else 0o600)


def verified(export, key, since=None):
    """The verifier's report on an export."""
    key = Key.parse(key, Use.LOG)
    with Path(export).open("rb") as file:
        return verify(file, Trust(key, since and Checkpoint.open(since.read_text(), key)))
