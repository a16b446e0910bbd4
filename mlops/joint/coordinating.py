"""This hospital as the one that asks: inviting the sites, opening rounds, and adding up their masked sums.

A statistic is gathering, then collecting, then adding, and ends as released, failed or cancelled. Every step is taken
under the lock of the organisation's chain.
"""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Literal

import msgspec
from django.db.models import QuerySet
from django.utils.timezone import localdate
from msgspec import Struct
from msgspec.structs import replace

from ehr.jobs.kinds import Progress, job
from ehr.jobs.queue import enqueue
from mlops.datasets import catalogue
from mlops.datasets.catalogue import Dataset
from mlops.datasets.schema import listed
from mlops.federation import peers
from mlops.federation.kinds import JOINT
from mlops.federation.peers import FederationError
from mlops.federation.studies import TAKING_PART, Ended, InvitationDue, RoundDue, Studies
from mlops.federation.terms import FEWEST_SITES
from mlops.joint import messages
from mlops.joint.messages import Ending, Invitation, JointCall, Leaving, Offer, Round
from mlops.models import Study, StudySite
from mlops.releases.job import signed
from mlops.releases.pricing import priced
from mlops.releases.queries import SUMMED, Query, Question
from mlops.releases.requesting import short_reason
from mlops.releases.stored import SignedAnswer
from policies import budgets, ledger
from policies.actors import Actor
from policies.engine.events import Requested
from policies.engine.policy import OPERATOR
from policies.ledger import Chain
from policies.models import Account
from privacy.models import organisation_keys

STATISTICS = Studies(JOINT, Actor(OPERATOR, "the coordinator of a joint statistic"))
_WAITING = ("gathering", "collecting")  # for the sites
ROUND_MS = 3_600_000


class StoredPlan(Struct, frozen=True):
    format: Literal[1]
    proposal: messages.Proposal
    query: Query
    names: dict[str, str]  # of the sites, by key, as they were when it was asked


def query_for(by: Actor, dataset: Dataset, question: Question, sites: int) -> Query:
    """Every site adds noise, so a wanted error takes more epsilon than it would at one."""
    query = priced(by, dataset, replace(question, error=question.error and question.error / sites**0.5))
    if query.statistic not in SUMMED:
        raise FederationError(f"hospitals can add up {listed(SUMMED)}, and not {question.statistic}")
    return query


def chosen_sites(names: Sequence[str]) -> dict[str, str]:
    """This hospital and the named ones, or else every peer."""
    others = [peers.named(one) for one in names] or peers.others()
    sites = {one.key: one.name for one in (peers.ourselves(), *others)}
    if len(sites) < FEWEST_SITES:
        raise FederationError(
            f"a joint statistic needs {FEWEST_SITES} hospitals or more, this one included, so that none can work out"
            " another's figures; see `wardkey peer add`"
        )
    return sites


def ask(*, by: Actor, dataset: Dataset, question: Question, sites: Sequence[str] = (), reason: str = "") -> str:
    """Invites the sites, and returns the statistic's id. Nothing is charged until enough of them have agreed.

    The same query to the same sites in the same month is the same statistic, unless that one gave no answer.
    """
    catalogue.require(by, "release")
    names = chosen_sites(sites)
    query = query_for(by, dataset, question, len(names))
    proposal = messages.Proposal(
        1, secrets.token_hex(16), peers.identity().key, tuple(sorted(names)), dataset.name,
        Question(**{name: getattr(question, name) for name in Question.__struct_fields__}), query.epsilon, query.rho,
        messages.wording_of(query), messages.meaning_of(query, dataset.schema),
        Account.objects.get(id=by.id).display_name, short_reason(reason),
    )  # fmt: skip
    try:  # as the sites will read it, so that the id is the same there and nothing is sent that they would refuse
        proposal = msgspec.msgpack.decode(msgspec.msgpack.encode(proposal), type=messages.Proposal)
    except (msgspec.ValidationError, OverflowError):
        raise FederationError("the reason or the question holds characters or numbers that can't be sent") from None
    canonical = msgspec.json.encode([dataset.id, f"{localdate():%Y-%m}", query, proposal.sites]).decode()
    same = organisation_keys().pseudonym("joint statistic", canonical)[:16].hex()
    short = budgets.quote(by, Requested(proposal.id, dataset.population, "statistic", *query.cost)).shortfall
    with ledger.organisation(by) as home:
        if earlier := STATISTICS.all().filter(query=same).exclude(state__in=("failed", "cancelled")).first():
            return earlier.id
        if short:
            raise FederationError("it costs more than this hospital's budget has left for you")
        plan, details = StoredPlan(1, proposal, query, names), {"question": str(query), "sites": list(names.values())}
        STATISTICS.start(home, proposal.id, dataset.id, plan, proposal.sites, details, same)
    return proposal.id


def proceed(*, by: Actor, id_: str) -> None:
    """Goes on now, without the sites that have not answered. For whoever asked, or an officer."""
    officer = budgets.sets_budgets(by)
    with ledger.organisation(by) as home:
        statistic = STATISTICS.authorise_step(home, id_, "proceed", officer=officer)
        if len(_ready(statistic)) < FEWEST_SITES:
            raise FederationError(f"fewer than {FEWEST_SITES} hospitals have answered so far")
        STATISTICS.all().filter(id=id_).update(due=0)
    schedule()


def cancel(*, by: Actor, id_: str) -> None:
    """Cancels a statistic, for whoever asked or for an officer."""
    STATISTICS.cancel(by, id_)


def plan_of(statistic: Study) -> StoredPlan:
    return JOINT.unseal("plan", statistic.sealed_plan, StoredPlan, statistic.id)


def outcome_of(id_: str) -> SignedAnswer:
    return JOINT.unseal("progress", STATISTICS.all().get(id=id_).sealed_progress, SignedAnswer, id_)


def answer(key: str, call: JointCall) -> messages.CoordinatorMessage | None:
    """Handles one call from a site. A message that is repeated, or comes too late, changes nothing."""
    if (message := call.letter) is None:
        return _polled(key, call.open)
    with ledger.organisation(STATISTICS.actor) as home:
        waiting = STATISTICS.all().filter(id=message.statistic, state__in=_WAITING)
        if site := StudySite.objects.filter(study__in=waiting, key=key, state__in=TAKING_PART).first():
            _take(site, message)
            site.save()
            _advance(home, site.study)
    return None


def _take(site: StudySite, message: messages.SiteMessage) -> None:
    statistic = site.study
    if isinstance(message, Leaving):
        site.state = message.why
    elif isinstance(message, Offer):
        if site.state == "invited":
            site.state = "joined" if message.site == site.key and message.signed else "failed"
            site.sealed_offer = JOINT.seal("offer", message, statistic.id, site.key)
    elif site.state == "joined" and message.round == statistic.round > site.answered:
        query, schema = plan_of(statistic).query, catalogue.by_id(statistic.dataset).schema
        if len(message.masked) != 8 * len(query.keys(schema)) * query.width(schema):
            site.state = "failed"
        else:
            site.answered = message.round
            site.sealed_share = JOINT.seal("share", message.masked, statistic.id, site.key)


def _polled(key: str, open_there: dict[str, int]) -> messages.CoordinatorMessage | None:
    match STATISTICS.poll(key, open_there):
        case Ended(id_, cause):
            return Ending(id_, cause)
        case RoundDue(statistic):
            return _round(statistic.id)
        case InvitationDue(statistic):
            return Invitation(plan_of(statistic).proposal)
    return None


def _round(id_: str) -> Round | None:
    """One statement reads the number and the roster, so that they belong together."""
    sites = StudySite.objects.filter(study=id_, study__state="collecting", state="joined").order_by("key")
    rows = list(sites.values_list("asked", "key", "sealed_offer"))
    offers = tuple(JOINT.unseal("offer", sealed, Offer, id_, key) for _, key, sealed in rows)
    return Round(id_, rows[0][0], offers) if rows else None


def schedule() -> None:
    """Ends the statistics whose job has failed, and goes on with those whose deadline has come."""
    STATISTICS.end_failed()
    for id_ in STATISTICS.overdue().filter(state__in=_WAITING).values_list("id", flat=True):
        with ledger.organisation(STATISTICS.actor) as home:
            for statistic in STATISTICS.all().filter(id=id_, state__in=_WAITING):
                _advance(home, statistic)


def _ready(statistic: Study) -> QuerySet[StudySite]:
    """Returns the sites that have agreed, and have answered the round if there is one."""
    return statistic.sites.filter(state="joined", answered=statistic.round).only("id")


def _advance(home: Chain, statistic: Study) -> None:
    """Masks cancel only over a whole roster, so a site that leaves or is late starts another round."""
    sites, now = statistic.sites, home.context.time
    awaited = sites.filter(state__in=TAKING_PART).exclude(id__in=_ready(statistic))
    if statistic.due <= now:
        awaited.update(state="absent")
    remaining = list(sites.filter(state__in=TAKING_PART).values_list("key", flat=True))
    gone = sites.exclude(state__in=TAKING_PART)
    if len(remaining) < FEWEST_SITES:
        names = plan_of(statistic).names
        cause = f"{listed(names[one.key] for one in gone)} did not take part, and it needs {FEWEST_SITES} hospitals"
        STATISTICS.fail(home, statistic, cause)
        return
    roster_broken = statistic.round > 0 and gone.filter(asked=statistic.round).exists()
    if roster_broken or not awaited.exists():
        home.record("close-round", details={"joint": statistic.id, "round": statistic.round})
        if roster_broken or statistic.round == 0:
            STATISTICS.open_round(statistic, statistic.round + 1, remaining, "collecting", now + ROUND_MS)
        else:
            job_id = enqueue(add_up, STATISTICS.actor, statistic.id)
            STATISTICS.all().filter(id=statistic.id).update(state="adding", job=job_id)


@job("add-joint-statistic")
def add_up(actor: Actor, progress: Progress, id_: str) -> None:
    # Every process imports this module to name the job. Only the one that runs it needs NumPy.
    from mlops.joint.masking import total
    from mlops.releases.statistics.estimates import estimate

    adding = STATISTICS.all().filter(id=id_, state="adding")
    sites = list(StudySite.objects.filter(study__in=adding, state="joined").select_related("study"))
    if not sites:
        return
    statistic = sites[0].study
    plan, dataset = plan_of(statistic), catalogue.by_id(statistic.dataset)
    sums = total(JOINT.unseal("share", one.sealed_share, bytes, id_, one.key) for one in sites)
    hospitals = "; ".join(sorted(plan.names[one.key] for one in sites))
    estimated = estimate(plan.query, dataset.schema, sums, len(sites))
    outcome = signed(id_, dataset.name, plan.query, estimated, hospitals=hospitals)
    with ledger.organisation(actor) as home:
        if adding.update(sealed_progress=JOINT.seal("progress", outcome, id_)):
            digest = hashlib.sha256(outcome.statement.encode()).hexdigest()
            home.record("close-round", details={"joint": id_, "round": statistic.round, "answer": digest})
            STATISTICS.end(home, statistic, "released")
