"""A PostgreSQL cluster of the rehearsal's own, which it can kill."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

USER = "wardkey"
# PostgreSQL refuses to run as root.
OWNER = "postgres" if os.geteuid() == 0 else None
_INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
IS_INSTALLED = _INITDB is not None

_MACHINE = {"shared_buffers": "1GB", "max_wal_size": "4GB", "random_page_cost": "1.1"}  # small, with a solid-state disk
# Durability is PostgreSQL's default. Frequent checkpoints leave little to redo after a crash.
SERVING = _MACHINE | {"checkpoint_timeout": "1min"}
# A load that is cut off is taken up again, so it need not wait for the disk.
LOADING = _MACHINE | {"synchronous_commit": "off", "wal_level": "minimal", "max_wal_senders": "0"}


def create(data: Path) -> None:
    data.mkdir()
    if OWNER:
        shutil.chown(data, OWNER)
    options = ["--username", USER, "--auth", "trust", "--encoding", "UTF8", "--locale", "C.UTF-8", "--no-sync"]
    subprocess.run([_program("initdb"), *options, data], check=True, capture_output=True, cwd="/", user=OWNER)


def command(data: Path, port: int, settings: Mapping[str, str]) -> list[str]:
    options = [f"--{name}={value}" for name, value in settings.items()]
    return [_program("postgres"), "-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", "", *options]


def url(port: int) -> str:
    return f"postgresql://{USER}@127.0.0.1:{port}/postgres"


def _program(name: str) -> str:
    if _INITDB is None:
        raise SystemExit("PostgreSQL's server programs are not installed; install them, or pass --sqlite")
    return str(Path(_INITDB).resolve().with_name(name))
