"""A run as this hospital sees it, whether it coordinates, takes part, or both."""

from dataclasses import dataclass
from typing import NamedTuple

from mlops.datasets import catalogue
from mlops.federation import listing, peers, studies
from mlops.federation.kinds import RUN
from mlops.federation.peers import FederationError, Hospital
from mlops.models import Participation, RegisteredModel, Study, StudySite
from mlops.training import coordinating, participation
from mlops.training.protocol.plan import Plan, Site
from mlops.training.protocol.turns import Point
from policies.actors import Actor
from policies.clock import now

_SILENT_MS = 15_000
_AS_A_RUN = {
    "invited": "gathering",
    "joined": "running",
    "auditing": "running",
    "declined": "ended",
    "withdrew": "ended",
}


class SiteStatus(NamedTuple):
    key: str
    name: str  # as it was introduced here, whatever the plan calls it
    trains: bool
    status: str


@dataclass(frozen=True)
class RunStatus:
    plan: Plan
    time: int
    state: str  # gathering, running, done, failed, cancelled or ended
    cause: str
    step: str
    coordinator: str
    started_by: str  # empty unless this hospital coordinates
    part: str  # this hospital's state as a site, if it is one
    sites: list[SiteStatus]
    curve: tuple[Point, ...]  # which only the coordinator has
    has_model: bool

    @property
    def id(self) -> str:
        return self.plan.id

    @property
    def asked_by(self) -> str:
        return ", ".join(filter(None, (self.plan.researcher, self.coordinator)))

    @property
    def open(self) -> bool:
        return self.state in studies.OPEN


def runs(by: Actor) -> list[RunStatus]:
    """Lists every open run, and the latest of the others."""
    catalogue.require(by, "release", "budget")
    known = peers.everyone()
    return [_run_status(id_, known) for id_ in listing.recent_ids(RUN)]


def find(by: Actor, run: str) -> RunStatus:
    """Finds a run by its id, or by the first eight or more digits of its id."""
    catalogue.require(by, "release", "budget")
    if (id_ := listing.full_id(RUN, run)) is None:
        raise FederationError(f"there is no single run {run[:40]!r}; `wardkey federate list` shows them")
    return _run_status(id_, peers.everyone())


def _run_status(id_: str, known: dict[str, Hospital]) -> RunStatus:
    def name(site: Site) -> str:
        return known[site.key].name if site.key in known else f"{site.name} (not introduced)"

    part, run = Participation.objects.filter(id=id_).first(), Study.objects.filter(id=id_).first()
    curve: tuple[Point, ...] = ()
    if run:
        plan, progress = coordinating.plan_of(run), coordinating.state_of(run)
        time, state, cause, curve = run.time, run.state, run.cause, progress.curve if progress else ()
        step: str = progress.turn.stage if progress and progress.turn else "waiting for the sites' officers"
        step = f"round {progress.rounds} of {plan.recipe.settings.rounds}" if progress and step == "train" else step
        statuses = {site.key: _site_status(run, site) for site in run.sites.defer("sealed_share")}
        if part and state == "done" and part.state in ("joined", "auditing"):
            state, step = "running", "audit"
        if part and part.state == "failed":
            cause = f"{cause or 'this hospital left'} (here: {part.cause})"
    else:
        assert part is not None
        plan, time, cause = participation.plan_of(part), part.time, part.cause
        state, statuses = _AS_A_RUN.get(part.state, part.state), {peers.identity().key: part.state}
        step = f"turn {part.asked}" if part.asked else "waiting for the other sites"
        step = {"invited": "waiting for an officer", "auditing": "audit"}.get(part.state, step)
    return RunStatus(
        plan, time, state, cause, step if state in studies.OPEN else "", name(plan.coordinator),
        run.by if run else "", part.state if part else "",
        [SiteStatus(one.key, name(one), one.trains, statuses.get(one.key, "")) for one in plan.sites],
        curve, RegisteredModel.objects.filter(id=id_).exists(),
    )  # fmt: skip


def _site_status(run: Study, site: StudySite) -> str:
    if run.state not in studies.OPEN or site.state not in studies.TAKING_PART:
        return site.state
    if site.heard < now() - _SILENT_MS:
        return "silent" if site.heard else "not heard from yet"
    if site.state == "invited":
        return "waits for its officer"
    return "working" if site.answered < site.asked == run.round else "ready"
