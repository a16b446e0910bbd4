"""Throwaway installations and generated charts. No benchmark touches a real home, broker or key."""

import multiprocessing
import os
import secrets
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import django
import psycopg

from ehr.fhir.codec import encode
from wardkey.demo import synthetic

Environment = dict[str, str]
_T = TypeVar("_T")

WARDKEY, BASELINE = "wardkey.settings", "benchmarks.baseline.settings"


def database_name() -> str:
    return "PostgreSQL" if os.environ.get("DATABASE_URL") else "SQLite"


@contextmanager
def scratch_database(template: str = "") -> Iterator[str]:
    """The URL of a new database on the server that DATABASE_URL names. Empty, for SQLite, if it names none."""
    if not (server := os.environ.get("DATABASE_URL")):
        yield ""
        return
    name = f"wardkey_benchmark_{secrets.token_hex(8)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} TEMPLATE {template or 'DEFAULT'}")
        try:
            yield urlsplit(server)._replace(path=name).geturl()
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def installation(settings: str, template: str = "") -> Iterator[Environment]:
    """The environment for the processes of an empty installation, or of one with a copy of a PostgreSQL database."""
    with tempfile.TemporaryDirectory(prefix="wardkey-benchmark-") as home, scratch_database(template) as url:
        real = ("REDIS_URL", "WARDKEY_")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(real)}
        kept["WARDKEY_REQUESTS_PER_MINUTE"] = "100000000"  # one account makes all the requests
        kept["WARDKEY_NOTE_MODEL"] = "off"  # or a worker would scan the notes while something else is timed
        yield kept | {"WARDKEY_HOME": home, "DATABASE_URL": url, "DJANGO_SETTINGS_MODULE": settings}


def call(environment: Environment, function: Callable[..., _T], *arguments: Any) -> _T:
    """In a new process of that installation."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _enter, (environment,)) as pool:
        return pool.submit(function, *arguments).result()


def _enter(environment: Environment) -> None:
    os.environ.clear()
    os.environ.update(environment)
    django.setup()


@contextmanager
def generated_charts(patients: int) -> Iterator[Path]:
    """A folder with the synthetic hospital's directory and a bundle for each patient, the same on every run."""
    with tempfile.TemporaryDirectory(prefix="wardkey-benchmark-") as name:
        folder = Path(name)
        (folder / "directory.json").write_bytes(encode(synthetic.directory()))
        for chart in synthetic.charts(patients, today=date(2025, 1, 1)):
            (folder / f"{chart.patient}.json").write_bytes(encode(chart.bundle))
        yield folder
