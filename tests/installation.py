"""A Wardkey of its own, driven through its real commands in real processes."""

import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import django
import psycopg
from django.db import connections

from tests import forking
from wardkey.garbage import collect_less_often

ROOT = Path(__file__).resolve().parent.parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def fetch(url, token=None, body=None, headers=None):
    """The status and the bytes of the answer."""
    signed = {"Authorization": f"Bearer {token}"} if token else {}
    headers = {"Content-Type": "application/fhir+json"} | signed | (headers or {})
    request = urllib.request.Request(url, body and json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()


def _manage(*arguments):
    sys.argv = [str(ROOT / "manage.py"), *arguments]
    runpy.run_path(sys.argv[0], run_name="__main__")


def _call(file, name, arguments):
    collect_less_often()
    django.setup()
    print(json.dumps(runpy.run_path(file)[name](*json.loads(arguments))))
    connections.close_all()  # a forked process ends without closing them, which would leave SQLite's log on disk


def _checked(done, check=True):
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


class Installation:
    """On SQLite, or on a new database of the PostgreSQL server that DATABASE_URL names."""

    def __init__(self, home, copy_of=None):
        """It is empty until `run("init")`, unless it is a copy. A copy has the keys of its original."""
        self.home = home
        self.log = home.parent / f"{home.name}.log"
        self.env = os.environ | {
            "WARDKEY_HOME": str(home),
            "DJANGO_SETTINGS_MODULE": "wardkey.settings",
            "PYTHONPATH": str(ROOT),
        }
        self.database = None
        if copy_of:
            shutil.copytree(copy_of.home, home)
        if server := os.environ.get("DATABASE_URL"):
            self.database = f"wardkey_{uuid.uuid4().hex}"
            self._on_server(f"CREATE DATABASE {self.database} TEMPLATE {copy_of.database if copy_of else 'DEFAULT'}")
            self.env["DATABASE_URL"] = urlsplit(server)._replace(path=self.database).geturl()

    @classmethod
    def over(cls, env):
        """One whose database is the caller's to make, with these variables and no others."""
        wardkey = cls.__new__(cls)
        wardkey.home, wardkey.database = Path(env["WARDKEY_HOME"]), None
        wardkey.log = wardkey.home.with_suffix(".log")
        wardkey.env = env | {"DJANGO_SETTINGS_MODULE": "wardkey.settings"}
        return wardkey

    def _on_server(self, sql):
        with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as connection:
            connection.execute(sql)

    def remove(self):
        if self.database:
            self._on_server(f"DROP DATABASE {self.database} WITH (FORCE)")

    def python(self, *arguments, check=True):
        command = [sys.executable, *map(str, arguments)]
        return _checked(subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=600), check)

    def run(self, *arguments, check=True):
        """`wardkey ARGUMENTS`."""
        return _checked(forking.run(_manage, *map(str, arguments), env=self.env, timeout=600), check)

    def json(self, *arguments, check=True):
        return json.loads(self.run(*arguments, "--json", check=check).stdout)

    def call(self, function, *arguments):
        """Calls a test module's function in a process of this installation. Arguments and result go as JSON."""
        named = function.__code__.co_filename, function.__name__
        done = _checked(forking.run(_call, *named, json.dumps(arguments), env=self.env, timeout=600))
        return json.loads(done.stdout.splitlines()[-1])

    @contextmanager
    def serve(self, command="serve", *arguments):
        """Yields the base URL once /health says ready. All that the processes print goes to `self.log`."""
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        with self.log.open("ab") as log:
            self.server = subprocess.Popen(
                [sys.executable, ROOT / "manage.py", command, "--port", str(port), *arguments],
                env=self.env,
                stdout=log,
                stderr=log,
            )

        def ready():
            assert self.server.poll() is None, self.log.read_text()
            try:
                return fetch(f"{url}/health")[0] == 200
            except OSError:
                return False

        try:
            wait_for(ready, 300)
            yield url
        finally:
            self.server.terminate()
            self.server.wait(60)
