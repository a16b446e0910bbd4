"""Throwaway installations that are driven by commands and HTTP alone, so that any release can be measured.

The figures of a running server come from /proc, so they need Linux.
"""

import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

import psycopg

from benchmarks.harness import scratch
from benchmarks.harness.clients import ADDRESS

THIS_CHECKOUT = Path(__file__).parents[2]
PASSWORD = "only for a benchmark"
_PATIENCE_SECONDS = 300


class Loaded(NamedTuple):
    seconds: float  # of the whole command, with its start
    records: int
    patients: list[str]


class Server(NamedTuple):
    port: int
    pid: int

    def settle(self) -> None:
        """Waits until the server is idle, so that a backlog of its sequencer is not worked off in someone's time."""
        deadline, busy = time.monotonic() + _PATIENCE_SECONDS, True
        while busy:
            if time.monotonic() > deadline:
                raise SystemExit("a server did not come to rest")
            before = self._cpu_seconds()
            time.sleep(0.3)
            busy = self._cpu_seconds() - before > 0.025

    def web_megabytes(self) -> int:
        """The most resident memory that any of Wardkey's web processes has held."""
        web = [pid for pid in _family(self.pid) if "\0web\0" in Path(f"/proc/{pid}/cmdline").read_text()]
        return max(int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) for pid in web) >> 10

    def _cpu_seconds(self) -> float:
        return sum(_family(self.pid).values())


def _family(root: int) -> dict[int, float]:
    """The CPU seconds of a process and of each of its descendants."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has just ended
            stats[int(path.name)] = (path / "stat").read_text().rpartition(")")[2].split()
    family = [root]
    for parent in family:
        family += [pid for pid, fields in stats.items() if int(fields[1]) == parent]
    return {pid: (int(stats[pid][11]) + int(stats[pid][12])) / os.sysconf("SC_CLK_TCK") for pid in family}


@dataclass(frozen=True)
class Installation:
    """What Wardkey and the baseline have in common: a home, a database, and Python processes that use them."""

    environment: scratch.Environment

    def python(self, *arguments: object, typed: str = "") -> str:
        command = [sys.executable, "-P", *map(str, arguments)]
        done = subprocess.run(command, env=self.environment, input=typed, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"`python {' '.join(command[2:6])}` failed:\n{done.stderr}")
        return done.stdout.strip()

    def analyze(self) -> None:
        """Does at once what autovacuum would do soon. Until then PostgreSQL plans as if the tables were empty."""
        if url := self.environment["DATABASE_URL"]:
            with psycopg.connect(url, autocommit=True) as connection:
                connection.execute("VACUUM ANALYZE")

    def database_bytes(self) -> int:
        if url := self.environment["DATABASE_URL"]:
            with psycopg.connect(url) as connection:
                return int(connection.execute("SELECT pg_database_size(current_database())").fetchall()[0][0])
        with closing(sqlite3.connect(Path(self.environment["WARDKEY_HOME"], "wardkey.sqlite3"))) as file:
            return int(
                file.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0]
            )

    @contextmanager
    def copy(self) -> Iterator[Self]:
        """The same keys and data in another home and database. The original must not be running."""
        mine = self.environment
        with scratch.installation(mine["DJANGO_SETTINGS_MODULE"], urlsplit(mine["DATABASE_URL"]).path[1:]) as new:
            shutil.copytree(mine["WARDKEY_HOME"], new["WARDKEY_HOME"], dirs_exist_ok=True)
            yield replace(self, environment=new | {"PYTHONPATH": mine["PYTHONPATH"]})

    def load(self, path: Path) -> Loaded:
        start = time.perf_counter()
        report = json.loads(self.python(*self._import_command(), path))
        return Loaded(time.perf_counter() - start, report["created"], report["patients"])

    @contextmanager
    def serving(self, processes: int) -> Iterator[Server]:
        with socket.create_server((ADDRESS, 0)) as probe:
            port = probe.getsockname()[1]
        command = [sys.executable, "-P", *self._serve_command(), str(processes), "--port", str(port)]
        with subprocess.Popen(command, env=self.environment, stdout=subprocess.DEVNULL) as process:
            try:
                deadline = time.monotonic() + _PATIENCE_SECONDS
                while not _listens(port):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise SystemExit("a server did not start")
                    time.sleep(0.1)
                (server := Server(port, process.pid)).settle()
                yield server
            finally:
                process.terminate()

    def _import_command(self) -> Sequence[str]:
        raise NotImplementedError

    def _serve_command(self) -> Sequence[str]:
        """The number of web processes will follow it."""
        raise NotImplementedError


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((ADDRESS, port)) == 0


class Wardkey(Installation):
    def run(self, *arguments: object, typed: str = "") -> str:
        return self.python("-m", "wardkey", *arguments, typed=typed)

    def add_user(self, name: str, role: str, *options: str, patients: Sequence[str] = ()) -> str:
        """Returns the user's Authorization header."""
        self.run("user", "add", name, "--role", role, "--password-stdin", *options, typed=PASSWORD)
        if patients:
            self.run("relate", name, *patients)
        return f"Bearer {self.run('token', name, '--minutes', 600)}"

    def _import_command(self) -> Sequence[str]:
        return "-m", "wardkey", "import", "--json"

    def _serve_command(self) -> Sequence[str]:
        return "-m", "wardkey", "serve", "--web-processes"


class Baseline(Installation):
    def _import_command(self) -> Sequence[str]:
        return "-m", "benchmarks.baseline"

    def _serve_command(self) -> Sequence[str]:
        return "-m", "granian", "wardkey.wsgi:application", "--interface=wsgi", "--blocking-threads=1", "--workers"


@contextmanager
def new_wardkey(checkout: Path = THIS_CHECKOUT) -> Iterator[Wardkey]:
    if not (checkout / "wardkey/__main__.py").is_file():  # Python would quietly run the installed one
        raise SystemExit(f"{checkout} is not a checkout of Wardkey")
    with scratch.installation(scratch.WARDKEY) as environment:
        wardkey = Wardkey(environment | {"PYTHONPATH": str(checkout.resolve())})
        wardkey.run("init", "--name", "Benchmark Hospital")
        yield wardkey


@contextmanager
def new_baseline() -> Iterator[tuple[Baseline, str]]:
    """Also gives the Authorization header of its one user."""
    with scratch.installation(scratch.BASELINE) as environment:
        baseline = Baseline(environment | {"PYTHONPATH": str(THIS_CHECKOUT)})
        yield baseline, f"Token {baseline.python('-m', 'benchmarks.baseline')}"
