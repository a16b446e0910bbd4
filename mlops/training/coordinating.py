"""Starting, advancing and ending the runs that this hospital coordinates. All of a run's state is in the database."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.transaction import atomic
from msgspec.structs import replace

from ehr.jobs.kinds import JobFailed, Progress, job
from ehr.jobs.queue import enqueue
from mlops.datasets import catalogue
from mlops.datasets.schema import Schema, listed
from mlops.federation import peers
from mlops.federation.kinds import RUN
from mlops.federation.peers import FederationError
from mlops.federation.studies import GATHERING_MS, Studies
from mlops.modelling.recipe import Recipe, check_continues, inherited, make_recipe, mismatch
from mlops.models import Participation, Study, StudySite
from mlops.registry import registered
from mlops.registry.cards import Card, Package, pack
from mlops.registry.registered import ModelVersion
from mlops.training.protocol.plan import OUTDATED, Plan, Site, new_plan
from mlops.training.protocol.turns import Offer, RunState, Share
from policies import clock, ledger
from policies.actors import Actor
from policies.engine.policy import OPERATOR
from policies.models import Account

RUNS = Studies(RUN, Actor(OPERATOR, "the coordinator of a run"))
_LOOK_AGAIN_MS = 30_000


def start(
    *,
    by: Actor,
    name: str,
    settings: Mapping[str, Any],
    dataset: str = "",
    sites: Sequence[str] = (),
    validators: Sequence[str] = (),
    parent: str = "",
) -> Plan:
    """Invites the sites, which are every known hospital unless named. Raises `Refused` or `DatasetError`.

    With `parent` it continues that model, and with this hospital as the only site that is fine-tuning.
    """
    catalogue.require(by, "release")
    earlier = registered.find(by, parent) if parent else None
    source = catalogue.by_id(earlier.dataset) if earlier and not dataset else catalogue.find(by, dataset)
    recipe = _continued(earlier, source.schema, settings) if earlier else make_recipe(source.schema, settings)
    if not recipe.private:
        raise FederationError("a run on patients' data always adds noise, since no budget covers one without")
    validating = [peers.named(one) for one in validators]
    training = [peers.named(one) for one in sites] or [
        one for one in peers.everyone().values() if one not in validating
    ]
    roster = [Site(one.key, one.name) for one in training] + [Site(one.key, one.name, False) for one in validating]
    lineage = earlier.card.plan.as_parent if earlier else None
    us, researcher = peers.ourselves(), Account.objects.get(id=by.id).display_name
    plan = new_plan(name.lower(), source.name, recipe, Site(us.key, us.name), roster, lineage, _printable(researcher))
    details = {"model": plan.name, "sites": [one.name for one in roster]}
    with ledger.organisation(by) as home:
        RUNS.start(home, plan.id, source.id, plan, [one.key for one in roster], details)
    return plan


def _printable(name: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in name)[:200]


def _continued(earlier: ModelVersion, schema: Schema, settings: Mapping[str, Any]) -> Recipe:
    before = earlier.card.plan.recipe
    if fault := mismatch(before, schema):
        raise FederationError(f"the dataset does not fit {earlier.label}: {fault}")
    recipe = make_recipe(before.schema, inherited(before) | dict(settings))
    check_continues(recipe, before)
    return recipe


def cancel(*, by: Actor, run: str) -> None:
    """Cancels a run, for whoever started it or for an officer."""
    RUNS.cancel(by, run)


def plan_of(run: Study) -> Plan:
    return RUN.unseal("plan", run.sealed_plan, Plan, run.id)


def state_of(run: Study) -> RunState | None:
    return RUN.unseal("progress", run.sealed_progress, RunState, run.id) if run.sealed_progress else None


def offer_of(site: StudySite) -> Offer:
    return RUN.unseal("offer", site.sealed_offer, Offer, site.study_id, site.key)


def wake(run: str) -> None:
    """Queues the job that advances the run. Call it in the transaction that changed the run."""
    RUNS.all().filter(id=run).update(job=enqueue(advance, RUNS.actor, run), due=clock.now() + _LOOK_AGAIN_MS)


def schedule() -> None:
    """Ends the runs whose job has failed, and wakes those whose deadline has come."""
    RUNS.end_failed()
    for id_ in RUNS.overdue().values_list("id", flat=True):
        with atomic():
            wake(id_)


@job("advance-run")
def advance(actor: Actor, progress: Progress, run_id: str) -> None:
    """Advances the run as far as it can without waiting. If two such jobs race, only one stores its result."""
    while run := RUNS.open().filter(id=run_id).first():
        plan, sites, before = plan_of(run), list(run.sites.all()), state_of(run)
        if plan.outdated:
            raise JobFailed(OUTDATED)
        state = _advanced(plan, before, sites) if before else _begun(plan, run, sites)
        if state is None or (state.turn and state.turn.number == run.round):
            due = state.opened + 1000 * plan.recipe.settings.deadline if state else run.time + GATHERING_MS
            if due > clock.now():
                RUNS.all().filter(id=run.id, round=run.round).update(due=due)
            return
        if _store(actor, run, plan, state):
            return


def _begun(plan: Plan, run: Study, sites: list[StudySite]) -> RunState | None:
    # Every process imports this module to name the job. Only the one that runs it needs NumPy.
    from mlops.modelling.model import Model
    from mlops.training.protocol.coordinator import begin

    awaited = ("invited",) if clock.now() < run.time + GATHERING_MS else ()
    absent = [one.key for one in sites if one.state not in ("joined", *awaited)]
    if len(set(plan.trainers) - set(absent)) < plan.quorum:
        cause = f"{listed(map(plan.name_of, absent))} did not join, and the run needs {plan.quorum} to train"
        return RunState(offers=(), model=b"", failure=cause)
    if any(one.state in awaited for one in sites):
        return None
    parent = Model.load(plan.recipe, registered.by_id(plan.parent.id).package.weights) if plan.parent else None
    return begin(plan, [offer_of(one) for one in sites if one.state == "joined"], clock.now(), parent)


def _advanced(plan: Plan, state: RunState, sites: list[StudySite]) -> RunState:
    from mlops.training.protocol.coordinator import advance

    shares = {
        one.key: RUN.unseal("share", one.sealed_share, Share, plan.id, one.key)
        for one in sites
        if state.turn and one.answered == state.turn.number and one.sealed_share
    }
    back = {one.key for one in sites if one.heard > state.opened}
    gone = [one.key for one in sites if one.state != "joined"]
    return advance(plan, replace(state, away=state.away - back), shares, clock.now(), gone)


def _store(actor: Actor, run: Study, plan: Plan, state: RunState) -> bool:
    turn, sealed = state.turn, RUN.seal("progress", state, run.id)
    package = None if turn or state.failure else _package(plan, state, run)
    with ledger.organisation(actor) as home:
        if not RUNS.open().filter(id=run.id, round=run.round).update(sealed_progress=sealed):
            return False
        home.record("close-round", details={"run": run.id, "turn": run.round, "failure": state.failure})
        if turn:
            due = state.opened + 1000 * plan.recipe.settings.deadline
            RUNS.open_round(run, turn.number, turn.sites, "running", due)
        else:
            RUNS.end(home, run, "done" if package else "failed", state.failure)
        if package:
            audits = Participation.objects.filter(id=run.id, state="joined").exists()
            registered.register(home, run.id, package, run.dataset, "auditing" if audits else "waiting")
    return True


def _package(plan: Plan, state: RunState, run: Study) -> Package:
    from mlops.modelling.model import Model

    weights = Model.load(plan.recipe, state.model, plan.recipe.copies).alone().dump()
    took_part = tuple(run.sites.filter(answered__gt=0).order_by("id").values_list("key", flat=True))
    digest = hashlib.sha256(weights).hexdigest()
    card = Card(1, plan, digest, took_part, state.curve, state.threshold, state.score, state.validation)
    return pack(card, weights, peers.identity())
