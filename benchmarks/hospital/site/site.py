"""An installation in a folder, with every part a process of its own on the loopback address."""

import os
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psycopg

from benchmarks.hospital.site import postgres
from benchmarks.hospital.site.console import Console
from benchmarks.hospital.site.processes import Part, wait_until

ADDRESS = "127.0.0.1"
WEB_SERVERS = ("web-1", "web-2")
FEEDS = ("adt", "lab")
_CHECKOUT = Path(__file__).parents[3]


class Site:
    def __init__(self, folder: Path, settings: Mapping[str, str]) -> None:
        self.folder, self.has_postgres = folder, (folder / "postgres").exists()
        self.ports = _free_ports([*WEB_SERVERS, *FEEDS, "postgres", "redis"])
        real = ("WARDKEY_", "DATABASE_URL", "REDIS_URL", "EMAIL_URL", "OIDC_", "VAULT_", "DJANGO_")
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith(real)}
        self.environment |= {"PYTHONPATH": str(_CHECKOUT), "WARDKEY_HOME": str(folder / "home")}
        self.environment |= {"WARDKEY_NOTE_MODEL": "off", **settings}
        if self.has_postgres:
            self.environment["DATABASE_URL"] = postgres.url(self.ports["postgres"])
            self.environment["REDIS_URL"] = f"redis://{ADDRESS}:{self.ports['redis']}/0"
        self.parts: dict[str, Part] = {}
        self.console = Console(self.environment)

    def start_database(self, settings: Mapping[str, str]) -> None:
        if self.has_postgres:
            command = postgres.command(self.folder / "postgres", self.ports["postgres"], settings)
            self._start("postgres", command, postgres.OWNER)
            wait_until(self._database_answers, f"PostgreSQL; see {self.parts['postgres'].log}")

    def start_serving(self) -> None:
        if self.has_postgres:
            self._start("redis", ["redis-server", "--bind", ADDRESS, "--port", str(self.ports["redis"]), "--save", ""])
        run = [sys.executable, "-P", "-m", "wardkey", "run"]
        for name in WEB_SERVERS:
            self._start(name, [*run, "web", "--processes", "1", "--port", str(self.ports[name])])
        for name in ("worker", "scheduler", "listener"):
            self._start(name, [*run, name])
        wait_until(self._has_started, f"Wardkey to start; see the logs in {self.folder}")

    def answers(self, path: str) -> bool:
        """Whether every web server answers 200."""
        try:
            for name in WEB_SERVERS:
                build_opener(ProxyHandler({})).open(f"http://{ADDRESS}:{self.ports[name]}{path}", timeout=60).close()
        except OSError:
            return False
        return True

    def sql(self, statement: str) -> list[tuple[int]]:
        with psycopg.connect(self.environment["DATABASE_URL"], autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def database_bytes(self) -> int:
        if self.has_postgres:
            return self.sql("SELECT pg_database_size(current_database())")[0][0]
        return sum(file.stat().st_size for file in (self.folder / "home").glob("wardkey.sqlite3*"))

    def close(self) -> None:
        """Only PostgreSQL is given time, so that the folder is fit to be copied."""
        self.console.close()
        for name, part in reversed(self.parts.items()):
            part.close(gently=name == "postgres")

    def _start(self, name: str, command: Sequence[str], user: str | None = None) -> None:
        self.parts[name] = Part(command, self.environment, self.folder / f"{name}.log", user)

    def _has_started(self) -> bool:
        for name, part in self.parts.items():
            if not part.is_running:
                raise RuntimeError(f"{name} did not start: {part.log.read_text()[-2000:]}")
        return self.answers("/health")

    def _database_answers(self) -> bool:
        with suppress(psycopg.OperationalError):
            return bool(self.sql("SELECT 1"))
        return False


@contextmanager
def opened(folder: Path, database_settings: Mapping[str, str], settings: Mapping[str, str]) -> Iterator[Site]:
    with closing(Site(folder, settings)) as site:
        site.start_database(database_settings)
        yield site


def _free_ports(names: Sequence[str]) -> dict[str, int]:
    """They lie below the range from which the kernel hands ports out, so none is taken while its part is down."""
    first = 10_000 + os.getpid() % 2000 * 10
    ports = (port for port in range(first, 32_768) if _is_free(port))
    return dict(zip(names, ports, strict=False))


def _is_free(port: int) -> bool:
    with suppress(OSError), socket.create_server((ADDRESS, port)):
        return True
    return False
