"""Before the day: the wards, the staff and their rota, the outside organisations, and the patients in their beds."""

import json
import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from itertools import islice
from random import Random

from joserfc.jwk import ECKey

from benchmarks.hospital.clients import messages
from benchmarks.hospital.clients.web import PASSWORD, Browser, Program
from benchmarks.hospital.day import HANDOVER_SECONDS, Day, User
from benchmarks.hospital.model.facts import Fact
from benchmarks.hospital.model.population import INSURERS, LONGEST_CHART, PHARMACIES
from benchmarks.hospital.model.state import Chart, Duty, Reader
from benchmarks.hospital.scenes import apps, feeds, oversight, staffing

_DESKS = ("reception", "billing", "medical-records", "privacy-officer", "researcher")
_HOUR = 3600


def set_up(day: Day) -> None:
    site, run, rng = day.site, day.site.console.run, Random(day.plan.population.seed)
    run("ward", "add", *day.wards)
    run("feed", "add", "adt", "--mllp", site.ports["adt"], "--authority", messages.AUTHORITY, "--admits")
    run("feed", "add", "lab", "--mllp", site.ports["lab"], "--authority", messages.AUTHORITY)
    run("dataset", "budget", "records", "--epsilon", oversight.EPSILON, "--unreviewed", oversight.EPSILON)
    day.app = run("app", "add", "Trends", *apps.REGISTRATION).split()[-1]
    site.start_serving()

    _hire(day)
    _open_accounts_outside(day)
    inpatients = _choose_inpatients(day, rng)
    with_accounts = [chart for chart in inpatients if chart.person.categories][: day.plan.patients_with_accounts]
    to_be_erased = next(chart for chart in iter(lambda: day.anyone(rng), None) if chart not in inpatients)
    for chart in (*with_accounts, to_be_erased):
        _add_user(
            day, Reader(f"patient-{chart.person.number}", "patient", own_chart=chart), "--patient", day.id_of(chart)
        )
    day.to_be_erased = day.users["patient"].pop()
    _refer(day, [*with_accounts, to_be_erased], rng)
    for number, chart in enumerate(inpatients):
        day.inpatients.append(feeds.admit(day, chart, day.wards[number % len(day.wards)], rng))


def publish_rota(day: Day, start: float) -> None:
    """On each ward one shift ends and the next begins during the day. The rest of its staff work tomorrow."""
    rows = []
    for place, (ward, staff) in enumerate(day.ward_staff.items(), 1):
        change = int(start + day.plan.seconds * (0.2 + 0.6 * place / len(day.wards)))
        ending, beginning = change - HANDOVER_SECONDS, change + HANDOVER_SECONDS
        shifts = [
            (ending - 8 * _HOUR, ending),
            (beginning, beginning + 8 * _HOUR),
            (ending + 16 * _HOUR, ending + 24 * _HOUR),
        ]
        for number, user in enumerate(staff):
            first, last = shifts[number % 3]
            rows.append(
                (user.reader.name, ward, *(datetime.fromtimestamp(one, UTC).isoformat() for one in (first, last)))
            )
            user.reader.duties[0].is_on_shift.becomes(True, first - HANDOVER_SECONDS)
            user.reader.duties[0].is_on_shift.becomes(False, last + HANDOVER_SECONDS)
    _import(day, "rota", ("user", "ward", "start", "end"), rows)


def _hire(day: Day) -> None:
    """Everyone comes from the staff directory. Doctors then get the numbers by which admissions name them."""
    run, wards = day.site.console.run, day.wards
    readers = [Reader(f"{role}-1", role) for role in _DESKS]
    for number in range(day.plan.staff - len(_DESKS)):
        role = "doctor" if number // len(wards) % 4 == 1 else "nurse"
        readers.append(
            Reader(f"{role}-{number}", role, duties=[Duty(wards[number % len(wards)], Fact(True), Fact(False))])
        )
    groups: dict[str, list[str]] = {}
    for reader in readers:
        for group in (reader.role, *(duty.ward for duty in reader.duties)):
            groups.setdefault(group, []).append(reader.name)

    day.directory = Program(day.web, run("scim", "add", "directory"))
    staffing.provision(day, [reader.name for reader in readers], groups)
    for group in groups:
        run("scim", "map", group, "--ward" if group in wards else "--role", group)
    _import(day, "user", ("user", "role", "practitioner"), [(name, "doctor", name) for name in groups["doctor"]])

    ids = _account_ids(day)
    for reader in readers:
        user = _enlist(day, reader, ids[reader.name])
        colleagues = day.ward_staff[reader.duties[0].ward] if reader.duties else []
        colleagues.append(user)
        if len(colleagues) <= day.plan.signed_in_on_a_ward and reader.role != "researcher":
            user.browser = Browser(day.web)
            user.browser.take_up_invitation(
                reader.name, run("user", "invite", reader.name).partition(reader.name)[2].strip()
            )
            user.browser.sign_in(reader.name, second_factor=True)


def _open_accounts_outside(day: Day) -> None:
    _add_user(day, Reader("insurer-1", "insurer", INSURERS[0]), "--org", INSURERS[0])
    _add_user(day, Reader("pharmacist-1", "pharmacist", PHARMACIES[0]), "--org", PHARMACIES[0])
    key, file = ECKey.generate_key("P-384"), day.site.folder / "partner.pem"
    file.write_bytes(key.as_pem(private=False))
    day.partner_key = key.as_pem(private=True).decode()
    day.site.console.run("client", "add", "partner-1", "--role", "partner", "--org", "Riverside Clinic", "--key", file)
    _enlist(day, Reader("partner-1", "partner"), _account_ids(day)["partner-1"])


def _choose_inpatients(day: Day, rng: Random) -> list[Chart]:
    """Among them are two of the longest charts, if there are any, and enough patients with something to hide."""
    population = day.plan.population
    longest = [number for number in range(population.patients) if population.person(number).size == LONGEST_CHART]
    sensitive = (number for number in range(population.patients) if population.person(number).categories)
    chosen = [*longest[:2], *islice(sensitive, day.plan.patients_with_accounts)]
    numbers = dict.fromkeys([*chosen, *rng.sample(range(population.patients), day.plan.beds)])
    return [day.charts[number] for number in numbers][: day.plan.beds]


def _refer(day: Day, first: Sequence[Chart], rng: Random) -> None:
    others = [day.charts[number] for number in rng.sample(range(day.plan.population.patients), day.plan.referred)]
    day.referred = list(dict.fromkeys([*first, *others]))[: day.plan.referred]
    partner = day.one("partner").reader.name
    day.site.console.run("relate", partner, *map(day.id_of, day.referred))
    for chart in day.referred:
        chart.tie("referral", partner).becomes(True, time.time())


def _add_user(day: Day, reader: Reader, *options: str) -> None:
    day.site.console.run(
        "user", "add", reader.name, "--role", reader.role, "--password-stdin", *options, typed=PASSWORD
    )
    user = _enlist(day, reader, "")
    user.browser = Browser(day.web)
    user.browser.sign_in(reader.name, second_factor=reader.role != "patient")


def _enlist(day: Day, reader: Reader, account: str) -> User:
    token = day.site.console.run("token", reader.name, "--minutes", 600)
    day.users.setdefault(reader.role, []).append(user := User(reader, account, Program(day.web, token)))
    return user


def _account_ids(day: Day) -> dict[str, str]:
    return {one["name"]: one["id"] for one in json.loads(day.site.console.run("user", "list", "--json"))["users"]}


def _import(day: Day, what: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    file = day.site.folder / f"{what}.csv"
    file.write_text("".join(",".join(row) + "\n" for row in (header, *rows)))
    day.site.console.run(what, "import", file)
