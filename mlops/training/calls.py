"""The coordinator's answer to a site's call about a run. It stores what the site brings, and a job adds it up."""

from django.db.models import F
from django.db.transaction import atomic

from mlops.federation.kinds import RUN
from mlops.federation.messages import Reply
from mlops.federation.studies import TAKING_PART, Ended, InvitationDue, RoundDue
from mlops.federation.terms import ProtocolError
from mlops.models import Study, StudySite
from mlops.registry import registered
from mlops.training import coordinating
from mlops.training.coordinating import RUNS
from mlops.training.messages import Ending, Joining, Leaving, Poll, SiteMessage
from mlops.training.protocol.turns import Share
from policies.clock import now


def answer(key: str, says: Poll | SiteMessage) -> Reply:
    if isinstance(says, Poll):
        return _polled(key, says)
    try:
        with atomic():
            run = RUNS.open().select_for_update().filter(id=says.run).first()
            site = run.sites.filter(key=key, state__in=TAKING_PART).first() if run else None
            if run is None or site is None:
                raise ProtocolError("the run has ended, or this site has no part in it")
            if isinstance(says, Share):
                can_advance = _take_share(run, site, says)
            elif isinstance(says, Leaving):
                site.state, can_advance = says.why, True
            else:
                can_advance = _join(run, site, says)
            site.heard = now()
            site.save()
            if can_advance:
                coordinating.wake(run.id)
    except ProtocolError as error:
        return Reply(refused=str(error))
    return Reply()


def _join(run: Study, site: StudySite, joining: Joining) -> bool:
    if site.state == "joined" and coordinating.offer_of(site) == joining.offer:
        return False
    if (run.state, site.state) != ("gathering", "invited"):
        raise ProtocolError("the run began without this site, or the site has joined with another masking key")
    if joining.offer.site != site.key or not joining.offer.holds_for(coordinating.plan_of(run)):
        raise ProtocolError("the masking key is not signed by this site for this run")
    site.state, site.sealed_offer = "joined", RUN.seal("offer", joining.offer, run.id, site.key)
    return True


def _take_share(run: Study, site: StudySite, share: Share) -> bool:
    """Returns True if it was the last share that the turn waited for."""
    from mlops.training.protocol.coordinator import admit  # NumPy, which most web processes never need

    if (state := coordinating.state_of(run)) is None or share.turn <= site.answered:
        raise ProtocolError("this site has answered that turn already, or the run has not begun")
    admit(coordinating.plan_of(run), state, site.key, share)
    site.answered, site.sealed_share = share.turn, RUN.seal("share", share, run.id, site.key)
    return not run.sites.filter(asked=run.round, answered__lt=F("asked")).exclude(id=site.id).exists()


def _polled(key: str, poll: Poll) -> Reply:
    match RUNS.poll(key, poll.runs):
        case Ended(id_, cause):
            return Reply(ending=Ending(id_, cause, None if cause else registered.by_id(id_).package))
        case RoundDue(run) if (state := coordinating.state_of(run)) and state.turn and key in state.turn.sites:
            return Reply(turn=state.turn)
        case InvitationDue(run):
            return Reply(plan=coordinating.plan_of(run))
    return Reply()
