"""The coordinator's state of its studies: inviting sites, opening rounds, answering polls and ending."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import QuerySet

from ehr.jobs.models import FAILED, Job
from ehr.notifications import Link, notify
from mlops.federation.kinds import StudyKind
from mlops.federation.peers import FederationError
from mlops.federation.terms import LONGEST_CAUSE, MOST_OPEN
from mlops.models import Study, StudySite
from policies import budgets, clock, ledger
from policies.actors import Actor
from policies.ledger import Chain, Details

# Every study begins by gathering approvals. A run is then running, and a statistic is collecting and then adding.
OPEN = ("gathering", "running", "collecting", "adding")
TAKING_PART = ("invited", "joined")  # of a site
GATHERING_MS = 7 * 86_400_000  # after which a study begins without the sites that have not answered
_HEARD_EVERY_MS = 2000  # so that most polls write nothing
_LARGE_COLUMNS = ("sealed_share", "study__sealed_progress", "study__sealed_plan")


class Ended(NamedTuple):
    """The site holds a study open that has ended, or that has gone on without it."""

    id: str
    cause: str  # empty if the study succeeded with this site in it


class RoundDue(NamedTuple):
    study: Study


class InvitationDue(NamedTuple):
    study: Study


@dataclass(frozen=True)
class Studies:
    """The studies of one kind that this hospital coordinates."""

    kind: StudyKind
    actor: Actor  # who is logged for the steps that no person takes

    def all(self) -> QuerySet[Study]:
        return Study.objects.filter(kind=self.kind.name)

    def open(self) -> QuerySet[Study]:
        return self.all().filter(state__in=OPEN)

    def overdue(self) -> QuerySet[Study]:
        return self.open().filter(due__lte=clock.now())

    def start(
        self, home: Chain, id_: str, dataset: str, plan: object, sites: Iterable[str], details: Details, query: str = ""
    ) -> None:
        """Invites the sites, which are given by their keys."""
        home.record("start-run", details={self.kind.name: id_, **details})
        if self.open().count() >= MOST_OPEN:
            raise FederationError(f"{MOST_OPEN} {self.kind.noun}s are open already; cancel one first")
        study = Study.objects.create(
            id=id_, kind=self.kind.name, query=query, by=home.actor.id, time=home.context.time, dataset=dataset,
            state="gathering", due=home.context.time + GATHERING_MS, sealed_plan=self.kind.seal("plan", plan, id_),
        )  # fmt: skip
        StudySite.objects.bulk_create(StudySite(study=study, key=key) for key in sites)

    def open_round(self, study: Study, number: int, roster: Iterable[str], state: str, due: int) -> None:
        """Asks the sites on the roster for their shares, and drops the shares of the round before."""
        self.all().filter(id=study.id).update(state=state, round=number, due=due)
        study.sites.update(sealed_share=b"")
        study.sites.filter(key__in=roster).update(asked=number)

    def poll(self, site: str, open_there: Mapping[str, int]) -> Ended | RoundDue | InvitationDue | None:
        """Finds the next thing to tell a site. `open_there` has the last round of each study that it holds open."""
        own = StudySite.objects.filter(key=site, study__kind=self.kind.name).select_related("study")
        own = own.defer(*_LARGE_COLUMNS).order_by("study__due")
        current = {one.study_id: one for one in own.filter(state__in=TAKING_PART, study__state__in=OPEN)}
        if stale := [one.id for one in current.values() if one.heard < clock.now() - _HEARD_EVERY_MS]:
            StudySite.objects.filter(id__in=stale).update(heard=clock.now())
        for id_ in open_there.keys() - current.keys():
            if (row := own.filter(study=id_).first()) is None:
                return Ended(id_, f"the coordinator knows no such {self.kind.noun}")
            return Ended(
                id_, row.study.cause[:LONGEST_CAUSE] or ("" if row.state == "joined" else "it went on without us")
            )
        for id_, one in current.items():
            if one.state == "joined" and one.asked == one.study.round > open_there.get(id_, one.asked):
                return RoundDue(one.study)
        for id_, one in current.items():
            if (one.study.state, one.state) == ("gathering", "invited") and id_ not in open_there:
                return InvitationDue(one.study)
        return None

    def authorise_step(self, home: Chain, id_: str, step: str, *, officer: bool) -> Study:
        """Logs a person's step in an open study, and refuses anyone but its starter and the officers."""
        act = "stop-run" if officer else "cancel-run"
        home.record(act, details={self.kind.name: id_, "step": step})
        if (study := self.all().filter(id=id_).first()) is None:
            raise FederationError(f"another hospital coordinates this {self.kind.noun}; this one can only withdraw")
        if not officer and study.by != home.actor.id:
            home.refuse(act, f"the {self.kind.noun} is someone else's")
        if study.state not in OPEN:
            raise FederationError(f"the {self.kind.noun} has ended already")
        return study

    def cancel(self, by: Actor, id_: str) -> None:
        """What the sites have spent stays spent."""
        officer = budgets.sets_budgets(by)
        with ledger.organisation(by) as home:
            self.end(home, self.authorise_step(home, id_, "cancel", officer=officer), "cancelled", "it was cancelled")

    def fail(self, home: Chain, study: Study, cause: str) -> None:
        home.record("close-round", details={self.kind.name: study.id, "failure": cause})
        self.end(home, study, "failed", cause)

    def end(self, home: Chain, study: Study, state: str, cause: str = "") -> None:
        if self.open().filter(id=study.id).update(state=state, cause=cause):
            study.sites.update(sealed_share=b"")
            notify(home, [study.by], f"Your {self.kind.noun} has ended: {state}.", Link(self.kind.name, (study.id,)))

    def end_failed(self) -> None:
        """Ends each study whose job has failed."""
        for job, cause in Job.objects.filter(state=FAILED, id__in=self.open().values("job")).values_list("id", "cause"):
            with ledger.organisation(self.actor) as home:
                for study in self.open().filter(job=job):
                    self.fail(home, study, f"the coordinator's job failed: {cause}")
