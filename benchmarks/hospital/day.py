"""What the scenes share: the installation, the model, the people, and the way in which an answer is checked."""

import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple, TypeVar

from benchmarks.hospital.clients.mllp import NotStored, Sender
from benchmarks.hospital.clients.resources import MRN_SYSTEM
from benchmarks.hospital.clients.web import (
    PAUSE_SECONDS,
    Browser,
    Interrupted,
    LoadBalancer,
    Program,
    Refused,
    Unexpected,
)
from benchmarks.hospital.model import rules
from benchmarks.hospital.model.facts import Fact, Span, since
from benchmarks.hospital.model.judging import Expectation, judge
from benchmarks.hospital.model.state import Chart, Charts, Choice, Reader
from benchmarks.hospital.plan import Plan
from benchmarks.hospital.site.site import FEEDS, Site
from benchmarks.hospital.tally import Tally

_T = TypeVar("_T")

HANDOVER_SECONDS = 30 * 60  # of the default policy
_MOST_AT_ONCE = 1000  # so many that an outage holds no request back from being sent and timed


class Turn(NamedTuple):
    """One playing of a scene."""

    number: int
    due: float
    rng: Random


@dataclass(eq=False)
class User:
    reader: Reader
    id: str  # of the account
    api: Program
    browser: Browser | None = None

    @property
    def portal(self) -> Browser:
        assert self.browser, f"{self.reader.name} is not signed in"
        return self.browser


@dataclass(eq=False)
class Stay:
    chart: Chart
    visit: str
    attending: User
    wards: list[str] = field(default_factory=list)  # in the order in which the patient was on them
    ties: list[Fact[bool]] = field(default_factory=list)  # the attending doctor's, and then one for each ward
    status: str = "in-progress"


class Day:
    """Making it changes nothing. `scenes.morning` fills in the people."""

    directory: Program  # the staff directory's SCIM client
    scim_ids: dict[str, str]  # of users and groups, by name
    app: str  # its client id
    partner_key: str
    to_be_erased: User

    def __init__(self, site: Site, plan: Plan) -> None:
        self.site, self.plan, self.tally = site, plan, Tally()
        self.charts, self.web = Charts(plan.population), LoadBalancer(site, self.tally)
        self.feeds = {name: Sender(site.ports[name], self.tally) for name in FEEDS}
        self.wards = [f"W{number:02}" for number in range(1, plan.wards + 1)]
        self.users: dict[str, list[User]] = {}  # by role
        self.ward_staff: dict[str, list[User]] = {ward: [] for ward in self.wards}  # as the day begins
        self.stays: list[Stay] = []
        self.inpatients: list[Stay] = []
        self.referred: list[Chart] = []
        self.apps: deque[User] = deque(maxlen=100)  # each is a clinician's launch of the app
        self.given: dict[tuple[User, Choice], str] = {}  # the id of each consent that is in force
        self.record_ids: dict[Chart, dict[str, str]] = {}  # Wardkey's ids of some records, by item
        self.serial = count(1)
        self.newcomers = count(plan.population.patients)
        self._chart_ids: dict[Chart, str] = {}
        self._crowd = ThreadPoolExecutor(_MOST_AT_ONCE)
        self._begun: list[Future[None]] = []

    def one(self, role: str) -> User:
        return self.users[role][0]

    def anyone(self, rng: Random) -> Chart:
        return self.charts[rng.randrange(self.plan.population.patients)]

    def id_of(self, chart: Chart) -> str:
        """Wardkey's id of a chart, which reception looks up by record number."""
        if chart not in self._chart_ids:
            found = self.one("reception").api.get(f"/fhir/Patient?identifier={MRN_SYSTEM}%7C{chart.person.mrn}")
            if len(entries := found.expect(200).json().get("entry", ())) != 1:
                raise Unexpected(f"reception found {len(entries)} charts with the number {chart.person.mrn}")
            self._chart_ids[chart] = entries[0]["resource"]["id"]
        return self._chart_ids[chart]

    def check(
        self, user: User, chart: Chart, asked: str, span: Span, expected: Expectation, items: set[str], text: str = ""
    ) -> None:
        verdict = judge(chart.person, rules.views(user.reader, chart, span), expected, items, text)
        self.tally.count("answers checked")
        self.tally.count("answers that held nothing", not items)
        self.tally.count("answers that a change in flight left open", verdict.was_open_to_doubt)
        self.tally.count("items checked", len(items))
        about = f"{user.reader.name} asked for {asked} of {chart.person.mrn}"
        if verdict.leaked:
            self.tally.miss("leaks", f"{about}, and got {_some(verdict.leaked)}")
        if verdict.withheld:
            self.tally.miss("wrong refusals", f"{about}, and did not get {_some(verdict.withheld)}")

    @contextmanager
    def acting(self, user: User, chart: Chart, asked: str) -> Iterator[None]:
        """For an act that is allowed exactly if the user reaches the chart. A refusal ends the block."""
        start, items = time.time(), {"leave to do it"}
        try:
            yield
        except Refused as refusal:
            items, asked = set(), f"{asked} ({refusal})"
        self.check(user, chart, asked, since(start), lambda view: ["leave to do it"] if view.records else [], items)

    def begin(self, action: Callable[[], object], lane: ThreadPoolExecutor | None = None) -> None:
        """Runs the action at once, or in its lane after those before it. Whatever it raises is a finding."""
        self._begun.append((lane or self._crowd).submit(self._guarded, action, time.time()))

    def wait(self) -> None:
        while self._begun:
            self._begun.pop().result()

    def close(self) -> None:
        self._crowd.shutdown(wait=False, cancel_futures=True)
        for sender in self.feeds.values():
            sender.close()

    def _guarded(self, action: Callable[[], object], begun: float) -> None:
        self.tally.waiting_since(begun)
        try:
            action()
        except NotStored as error:
            self.tally.miss("lost messages", str(error))
        except Refused as error:
            self.tally.miss("wrong refusals", str(error))
        except Unexpected as error:
            self.tally.miss("errors", str(error))
        except Exception:
            self.tally.miss("errors", traceback.format_exc(-3))


def persistently(steps: Callable[[], _T]) -> _T:
    """Starts again from the first page whenever a form is cut off by an outage, as a person would."""
    while True:
        try:
            return steps()
        except Interrupted:
            time.sleep(PAUSE_SECONDS)


def _some(items: set[str]) -> str:
    return ", ".join(sorted(items)[:4]) + (f" and {len(items) - 4} more" if len(items) > 4 else "")
