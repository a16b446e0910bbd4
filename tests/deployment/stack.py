"""The services of docker-compose.yml, as processes with the same commands and settings, but no containers.

Paths move into a folder, and hosts and ports to free ones on the loopback address.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from tests.installation import ROOT, Installation, fetch, free_port, wait_for

SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
PARTS = ("web", "worker", "trainer", "scheduler")
HOST = "wardkey.test"
AS_PROXY = {"Host": HOST, "X-Forwarded-Proto": "https", "X-Forwarded-For": "127.0.0.1"}

_INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
CAN_RUN = bool(_INITDB and shutil.which("redis-server"))


class Stack:
    def __init__(self, folder, database_folder):
        self._folder, self._database = folder, database_folder / "postgres"
        self._ports = {name: str(free_port()) for name in ("web", "postgres", "redis")}
        self._running = {}
        self.url = f"http://127.0.0.1:{self._ports['web']}"
        path = os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / "deploy"), os.environ["PATH"]])
        settings = {name: self._moved(value) for name, value in SERVICES["web"]["environment"].items()}
        own = {"PATH": path, "PYTHONPATH": str(ROOT), "WARDKEY_JOB_LEASE_SECONDS": "4"}
        self.wardkey = Installation.over(settings | own)

    def _moved(self, text):
        text = re.sub(r"\$\{WARDKEY_HOST[^}]*}", HOST, text)
        text = re.sub(r"\$\{\w+:-([^}]*)}", r"\1", text)
        text = text.replace("0.0.0.0", "127.0.0.1").replace("8000", self._ports["web"])
        return re.sub(r"^/(secrets|var/lib)", rf"{self._folder}/\1", text)

    def _run(self, words, **options):
        command = [*map(self._moved, words)]
        return subprocess.run(command, env=self.wardkey.env, capture_output=True, text=True, timeout=300, **options)

    def up(self):
        secrets = self._folder / "secrets"
        for name in ("postgres", "redis", "wardkey"):
            (secrets / name).mkdir(parents=True)
        self.wardkey.home.mkdir(parents=True)
        self._run(SERVICES["secrets"]["command"], check=True)
        for name, port in {"database": "postgres", "redis": "redis"}.items():
            url = secrets / "wardkey" / f"{name}-url"
            url.write_text(re.sub(rf"@{port}:\d+", f"@127.0.0.1:{self._ports[port]}", url.read_text()))
        self._create_database()
        done = self._run(SERVICES["init"]["command"])
        assert done.returncode == 0, done.stderr
        self.recover()

    def _create_database(self):
        """What the postgres image does on its first start."""
        own = SERVICES["postgres"]["environment"]
        self._database.mkdir()
        password = shutil.copy(self._moved(own["POSTGRES_PASSWORD_FILE"]), self._database.parent / "password")
        if _owner():
            shutil.chown(self._database, "postgres")
        options = ["--username", own["POSTGRES_USER"], "--pwfile", password, "--auth", "scram-sha-256", "-E", "UTF8"]
        as_owner = {"check": True, "capture_output": True, "cwd": "/", "user": _owner()}
        subprocess.run([_INITDB, "--no-sync", "--locale", "C", *options, self._database], **as_owner)
        create = f"CREATE DATABASE {own['POSTGRES_USER']}".encode()
        subprocess.run([_postgres(), "--single", "-D", self._database, "postgres"], input=create, **as_owner)
        self.start("postgres")
        ready = [*SERVICES["postgres"]["healthcheck"]["test"][2:], "--port", self._ports["postgres"]]
        wait_for(lambda: self._run([str(Path(_INITDB).with_name("pg_isready")), *ready]).returncode == 0)

    def start(self, name):
        if name == "postgres":
            command = [_postgres(), "-D", self._database, "-h", "127.0.0.1", "-p", self._ports[name], "-k", ""]
        else:
            command = [*map(self._moved, SERVICES[name]["command"])]
        if name == "redis":
            command += ["--bind", "127.0.0.1", "--port", self._ports[name]]
        with (self.wardkey.log if name in PARTS else self._folder / f"{name}.log").open("ab") as log:
            self._running[name] = subprocess.Popen(
                command, env=self.wardkey.env, cwd="/", stdout=log, stderr=log, start_new_session=True,
                user=_owner() if name == "postgres" else None,
            )  # fmt: skip

    def kill(self, name):
        """As when its container dies. PostgreSQL's children leave its process group, so it is told to end them."""
        process = self._running.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGQUIT if name == "postgres" else signal.SIGKILL)
        process.wait(60)

    def recover(self):
        """Starts what is not running, as `restart: unless-stopped` would, until all is ready."""

        def ready():
            for name in ("postgres", "redis", *PARTS):
                if name not in self._running or self._running[name].poll() is not None:
                    self.start(name)
            with suppress(OSError):
                return fetch(f"{self.url}/health", headers={"Host": "localhost"})[0] == 200

        wait_for(ready, 300)

    def is_healthy(self, part):
        return self._run(SERVICES[part]["healthcheck"]["test"][1:]).returncode == 0

    def down(self):
        for name in list(self._running):
            self.kill(name)


def _postgres():
    return Path(_INITDB).with_name("postgres")


def _owner():
    return "postgres" if os.geteuid() == 0 else None
