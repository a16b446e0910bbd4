"""After the day: every message is looked for in the charts, the processes' logs are read, and the log is replayed."""

import json
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from benchmarks.hospital.day import Day, Stay, User
from benchmarks.hospital.model import medicine
from benchmarks.hospital.model.facts import since
from benchmarks.hospital.model.judging import item_of
from benchmarks.hospital.model.state import Chart
from benchmarks.hospital.scenes import api, emergency

_PATIENT_DATA = re.compile(
    "|".join([r"\bM\d{7}\b|\b9\d\d-\d\d-\d{4}\b", *(one.diagnosis.display for one in medicine.SENSITIVE.values())])
)


class Replay(NamedTuple):
    ok: bool
    events: int
    problems: list[str]
    seconds: float


def count_messages(day: Day) -> None:
    """A doctor opens every chart that had a stay, by emergency access so that no consent hides a result."""
    stays: dict[Chart, list[Stay]] = defaultdict(list)
    for stay in day.stays:
        stays[stay.chart].append(stay)
    for doctor, (chart, own) in zip(cycle(day.users["doctor"]), stays.items()):
        count_in_chart(day, doctor, chart, own)
    for feed in day.feeds:
        for failed in json.loads(day.site.console.run("feed", "failed", feed, "--json"))["failed"]:
            day.tally.miss("errors", f"the feed {feed} holds a failed message: {failed}")


def count_in_chart(day: Day, doctor: User, chart: Chart, stays: Sequence[Stay]) -> None:
    emergency.through_api(day, doctor, chart)
    queries = (
        f"/fhir/{type_}?patient={day.id_of(chart)}&date=ge2025-02&_count=1000"
        for type_ in ("Encounter", "Observation", "DiagnosticReport")
    )
    entries = [one for query in queries for _, bundle in doctor.api.pages(query) for one in bundle.get("entry", ())]
    stored = defaultdict(list)
    for entry in entries:
        stored[api.item_in(entry["resource"])].append(entry["resource"])

    now = since(time.time())
    sent = (one for addition in chart.additions if addition.stored.during(now) == {True} for one in addition.records)
    for record in (one for one in sent if one.type != "Consent"):
        copies, what = stored[item_of(record)], f"{item_of(record)} of {chart.person.mrn}"
        day.tally.count("records of the day that were looked for")
        if not copies:
            day.tally.miss("lost messages", f"{what} is not stored")
        elif len(copies) > 1 or (record.type != "Encounter" and copies[0]["meta"]["versionId"] != "1"):
            day.tally.miss("doubled messages", f"{what} was stored more than once")
    for stay in stays:
        for visit in stored[f"Encounter {stay.visit}"]:
            wards = [place["location"]["display"].partition(",")[0] for place in visit.get("location", ())]
            if (visit["status"], wards) != (stay.status, stay.wards):
                what = f"visit {stay.visit} is {visit['status']} after {wards}, not {stay.status} after {stay.wards}"
                day.tally.miss("doubled messages" if len(wards) > len(stay.wards) else "lost messages", what)


def read_process_logs(day: Day) -> None:
    """No part may have ended by itself, or have written anything about a patient."""
    for name, part in day.site.parts.items():
        if not part.is_running:
            day.tally.miss("errors", f"{name} has ended; see {part.log}")
        if _PATIENT_DATA.search(part.log.read_text()):
            day.tally.miss("leaks", f"{part.log} holds patient data")


def replay(day: Day, checkpoint: str) -> Replay:
    """The log must also extend the checkpoint that was taken before any part was killed."""
    run, log, earlier = day.site.console.run, day.site.folder / "log.txt", day.site.folder / "checkpoint.txt"
    earlier.write_text(checkpoint + "\n")
    run("audit", "export", log)
    options = ["--key", run("audit", "key"), "--since", str(earlier), "--json"]
    command = [str(Path(sys.executable).with_name("wardkey-verify")), str(log), *options]
    start = time.monotonic()
    report = json.loads(subprocess.run(command, env=day.site.environment, stdout=subprocess.PIPE).stdout)
    problems = [one["message"] for one in report["problems"]]
    return Replay(report["ok"], report["events"], problems, time.monotonic() - start)
