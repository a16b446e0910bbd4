"""Imports the population into a hospital that is kept, and copies that hospital for a day."""

import json
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from benchmarks.hospital.clients import resources
from benchmarks.hospital.model.population import Population
from benchmarks.hospital.site import postgres
from benchmarks.hospital.site.site import Site, opened

_CHARTS_AT_ONCE = 500


@dataclass
class Loaded:
    """How far the load has come. It is saved in the hospital's folder after each import."""

    seed: int
    median_records: int
    patients: int = 0
    records: int = 0
    bytes: int = 0
    seconds: float = 0


def load(folder: Path, population: Population, *, use_postgres: bool) -> Loaded:
    """Takes up a load that was cut off, and upgrades a hospital that an earlier version loaded."""
    loaded = _begin(folder, population, use_postgres)
    with opened(folder, postgres.LOADING, {}) as site:
        site.console.run("init", "--name", "General Hospital")
        site.console.run("labels", "relabel")
        while loaded.patients < population.patients:
            _import_more(site, population, loaded)
            _progress(folder).write_text(json.dumps(asdict(loaded)))
            print(f"Loaded {loaded.patients:,} of {population.patients:,} charts.", file=sys.stderr)
        if site.has_postgres:
            site.sql("VACUUM ANALYZE")  # autovacuum would have done it long before the day
    return loaded


def copy_for_a_day(folder: Path) -> Path:
    day = folder / "day"
    if day.exists():
        shutil.rmtree(day)
    day.mkdir()
    stored = [path for path in (folder / "home", folder / "postgres") if path.exists()]
    subprocess.run(["cp", "--archive", "--reflink=auto", *stored, day], check=True)  # it keeps PostgreSQL's owner
    subprocess.run(["sync", "--file-system", day], check=True)  # or the day's commits would queue behind the copy
    return day


def _progress(folder: Path) -> Path:
    return folder / "loaded.json"


def _begin(folder: Path, population: Population, use_postgres: bool) -> Loaded:
    if not _progress(folder).exists():
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SystemExit(f"{folder} is neither empty nor a hospital that the rehearsal has loaded")
        if use_postgres:
            folder.chmod(folder.stat().st_mode | stat.S_IXGRP | stat.S_IXOTH)  # PostgreSQL may run as another user
            postgres.create(folder / "postgres")
        _progress(folder).write_text(json.dumps(asdict(Loaded(population.seed, population.median_records))))
    loaded = Loaded(**json.loads(_progress(folder).read_text()))
    is_same = (loaded.seed, loaded.median_records) == (population.seed, population.median_records)
    if not is_same or loaded.patients > population.patients or use_postgres != (folder / "postgres").exists():
        raise SystemExit(f"{folder} holds a hospital with another database or other patients; see its loaded.json")
    return loaded


def _import_more(site: Site, population: Population, loaded: Loaded) -> None:
    numbers = range(loaded.patients, min(loaded.patients + _CHARTS_AT_ONCE, population.patients))
    with tempfile.TemporaryDirectory(dir=site.folder) as files:
        if not loaded.patients:
            Path(files, "0.json").write_bytes(msgspec.json.encode(resources.directory()))
        for number in numbers:
            bundle = msgspec.json.encode(resources.bundle(population.person(number)))
            loaded.bytes += Path(files, f"chart-{number:07}.json").write_bytes(bundle)
        start = time.monotonic()
        report = json.loads(site.console.run("import", files, "--source", "ehr", "--json"))
    loaded.seconds += time.monotonic() - start
    loaded.records += report["created"] + report["unchanged"]
    loaded.patients = numbers.stop
