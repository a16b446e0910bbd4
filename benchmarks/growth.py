"""How the latency of the API and the portal grows with a chart, the directory, the staff, a list or the consents.

Each row runs at each size on a new copy of a database that nobody has read, under `wardkey serve` with one web process.
A row about a chart warms that process up on another chart. The first request is reported apart from the median of
the later ones. Within a row the lines share the copy, so a line's first request comes after those of the lines above.
"""

import argparse
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from benchmarks.harness import scratch
from benchmarks.harness.clients import Answer, Client, Request
from benchmarks.harness.installations import PASSWORD, THIS_CHECKOUT
from benchmarks.inputs import charts
from benchmarks.steps import growth as hospitals
from benchmarks.steps.growth import Chart, Enlarge, Hospital


class Users:
    """The clients of one running hospital. Each session begins when a row first needs it."""

    def __init__(self, port: int, hospital: Hospital) -> None:
        self.api, self.doctor_id = Client(port, hospital.token), hospital.doctor
        self.portal: Callable[[str], Client] = cache(lambda user: Client(port).sign_in(user, PASSWORD))


Timed = Iterator[tuple[str, Answer]]  # each answer with the name of its line
Probe = Callable[[Users, Chart, int], Timed]  # the number counts the repeats from 0


def _write(users: Users, chart: Chart, repeat: int) -> Timed:
    search = f"/fhir/Observation?patient={chart.patient}&{charts.LATEST_WEIGHTS}"
    record = charts.weighing(chart.patient, chart.encounter) | {"effectiveDateTime": f"{2026 + repeat}-01-02"}
    for method in ("POST", "PUT"):
        yield f"{method} an Observation", (saved := users.api.save(record))
        yield f"Filtered search after {method}", (found := users.api.get(search))
        record = saved.json()
        if any(found.matches()[0][key] != record[key] for key in ("id", "valueQuantity")):
            raise SystemExit("the search did not find what was just written")
        record["valueQuantity"]["value"] += 1


def _everything(users: Users, chart: Chart, repeat: int) -> Timed:
    """Each repeat walks one page further, so the last page of each walk has never been asked for."""
    first, *later = islice(users.api.pages(f"/fhir/Patient/{chart.patient}/$everything?_count=200"), repeat + 2)
    yield "$everything, first page of 200", first
    if later:
        yield "$everything, a further page", later[-1]


def _practitioner(users: Users, chart: Chart, repeat: int) -> Timed:
    found = users.api.get(f"/fhir/Practitioner?identifier={hospitals.NPI}%7C{repeat:010}")
    if len(found.matches()) != 1:
        raise SystemExit("the search did not find its one practitioner")
    yield "Practitioner?identifier=", found


def _patient_list(users: Users, chart: Chart, repeat: int) -> Timed:
    yield "The doctor's list of patients", users.portal("doctor").get("/patients/")
    yield "Patient?_count=25", users.api.get("/fhir/Patient?_count=25")


def _pages(doctors: dict[str, str] | None = None, patients: dict[str, str] | None = None) -> Probe:
    """Pages below a chart's address, by name, that the doctor or the patient opens."""

    def probe(users: Users, chart: Chart, repeat: int) -> Timed:
        for user, pages in {"doctor": doctors, chart.user: patients}.items():
            for name, page in (pages or {}).items():
                path = page.format(result=chart.result, doctor=users.doctor_id)
                yield name, users.portal(user).get(f"/patients/{chart.patient}/{path}")

    return probe


def _picking(**typed: str) -> Probe:
    """The patient opens the Hide form, and types into these of its pickers."""

    def probe(users: Users, chart: Chart, repeat: int) -> Timed:
        client, path = users.portal(chart.user), f"/patients/{chart.patient}/privacy/hide/"
        yield "The Hide form", (form := client.get(path))
        token = re.findall(rb'name="csrfmiddlewaretoken" value="(\w+)', form.body)[0]
        for name, text in typed.items():
            body = urlencode({"csrfmiddlewaretoken": token, f"{name}.text": text, f"{name}.page": ""})
            yield f"Its search for {name}", client.send(Request(path, "", "POST", body), _FORM)

    return probe


class Row(NamedTuple):
    probe: Probe
    sizes: tuple[int, int] = (3_500, 35_000)
    of: str = "records"
    enlarge: Enlarge | None = None
    about_a_chart: bool = True
    target: str = "2"


_TABS = ("summary", "problems", "medicines", "results", "encounters", "notes", "care", "details")
_WHO, _FORM = {"Who can see what": "privacy/"}, "application/x-www-form-urlencoded"
ROWS = {
    "write": Row(_write, (500, 20_000), target="2, and 4 for a search"),
    "everything": Row(_everything),
    "record": Row(_pages({"One record's page": "records/Observation/{result}/"})),
    "tabs": Row(_pages({f"The {tab} tab": f"{tab}/" for tab in _TABS})),
    "hide": Row(_picking(visit="2020", record="weight", author="a")),
    "preview": Row(_pages(patients={"What the doctor would see": "privacy/preview/?of=user:{doctor}"})),
    "practitioners": Row(_practitioner, (5_000, 50_000), "practitioners", hospitals.add_practitioners, False),
    "staff": Row(_pages({"The referral form": "add/referral/"}, _WHO), (200, 2_000), "staff", hospitals.add_staff),
    "hide-staff": Row(_picking(other="nurse 19"), (200, 2_000), "staff", hospitals.add_staff),
    "patients": Row(_patient_list, (200, 2_000), "patients", hospitals.add_patients, False),
    "consents": Row(_pages(patients=_WHO), (20, 200), "consents", hospitals.add_consents),
}


class Measured(NamedTuple):
    lines: dict[str, list[Answer]]
    megabytes: int


def _measure(row: Row, hospital: Hospital, repeats: int) -> Measured:
    lines = defaultdict(list)
    with hospital.wardkey.copy() as copy, copy.serving(1) as server:
        users = Users(server.port, hospital)
        users.api.get(f"/fhir/Patient/{hospital.spare.patient}")
        if row.about_a_chart:
            list(row.probe(users, hospital.spare, 0))
        server.settle()
        for repeat in range(1 + repeats):
            for name, answer in row.probe(users, hospital.chart, repeat):
                lines[name].append(answer)
        return Measured(lines, server.web_megabytes())


def _report(small: Measured, large: Measured) -> None:
    for name, answers in small.lines.items():
        both = answers, large.lines[name]
        first = [one[0].milliseconds for one in both]
        later = [statistics.median(answer.milliseconds for answer in one[1:]) for one in both]
        times = "".join(f" {few:8,.1f} {many:8,.1f} {many / few:5.1f}" for few, many in (first, later))
        print(f"  {name:31}{times}", *(f"{len(one[-1].body) / 1000:6,.0f}" for one in both))
    print(f"  The web process peaked at {small.megabytes} and {large.megabytes} MB.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks growth", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=7, help="requests after the first")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size, for a quick look")
    parser.add_argument("--checkout", type=Path, default=THIS_CHECKOUT, help="measure the Wardkey in this folder")
    asked = parser.parse_args()
    if asked.repeats < 1 or asked.scale < 0.1:
        parser.error("--repeats is at least 1, and --scale at least 0.1")
    print(f"{scratch.database_name():33} {'first request, ms':>23} {'later requests, ms':>23} {'answer, KB':>13}")
    print(" " * 33 + f" {'small':>8} {'large':>8} ratio" * 2 + "  small  large")
    with ExitStack() as stack:

        @cache
        def hospital(enlarge: Enlarge | None, size: int) -> Hospital:
            return stack.enter_context(hospitals.hospital(asked.checkout, enlarge, size))

        for row in (ROWS[name] for name in asked.rows):
            sizes = [round(size * asked.scale) for size in row.sizes]
            print(f"{sizes[0]:,} and {sizes[1]:,} {row.of} (target: a ratio of {row.target})", flush=True)
            _report(*(_measure(row, hospital(row.enlarge, size), asked.repeats) for size in sizes))


if __name__ == "__main__":
    main()
