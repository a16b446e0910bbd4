"""What the coordinator makes of calls over HTTP, with three sites played by the test."""

import os

import msgspec
import numpy as np
import pytest
from django.test import Client
from msgspec.structs import replace

from mlops.federation import messages, peers
from mlops.federation.messages import MessageRejected, Reply
from mlops.federation.signing import Identity
from mlops.models import Study, StudySite
from mlops.training import coordinating, run_status
from mlops.training.messages import Joining, Leaving, Poll
from mlops.training.protocol import layout, site
from policies import clock
from policies.actors import operator
from tests.mlops import runs


class Remote:
    def __init__(self, name):
        self.identity, self.turn = Identity(os.urandom(32)), 0
        peers.introduce(by=operator(), name=name, key=self.identity.key)

    def write(self, says, to=None, age=0):
        return messages.write_call(self.identity, to or peers.identity().key, says, clock.now() - age)

    def say(self, says):
        message = self.write(says)
        return messages.read_reply(post(message).content, peers.identity().key, message)

    def join(self):
        self.plan = self.say(Poll({})).plan
        self.memory = site.join(self.plan, self.identity)
        return self.say(Joining(self.plan.id, self.memory.offer))

    def share(self, change=0.01):
        turn = self.say(Poll({self.plan.id: self.memory.turn})).turn
        values = np.full(layout.length(self.plan.recipe, turn.stage), 50 if turn.stage == "survey" else change, float)
        worker = type("Worker", (), {turn.stage: lambda *_: site.Work(values)})()
        share, self.memory = site.answer(self.plan, self.memory, turn, lambda: worker)
        return share


def post(message):
    return Client().post(f"/{messages.ROUTE}", message, messages.MEDIA_TYPE)


def invite(count=3, **settings):
    runs.upload_markers(count=4)
    sites = [Remote(f"Site {n}") for n in range(count)]
    keys = [one.identity.key for one in sites]
    coordinating.start(
        by=operator(),
        name="m",
        dataset="markers",
        sites=keys,
        settings={"target": "ill", "network": "compact"} | settings,
    )
    return sites


def begin(count=3, **settings):
    sites = invite(count, **settings)
    assert [one.join() for one in sites] == [Reply()] * count
    runs.work()
    return sites


def everyone_answers(sites, **options):
    assert [one.say(one.share(**options)) for one in sites] == [Reply()] * len(sites)
    runs.work()


def watched():
    return run_status.find(operator(), Study.objects.get().id)


def nothing_is_stored():
    return not StudySite.objects.exclude(sealed_share=b"").exists()


@pytest.fixture
def sites(db):
    return begin()


def test_a_wrongly_signed_altered_stale_or_misaddressed_update_is_refused(sites):
    first, second, _ = sites
    share = first.share()
    good = first.write(share)
    wrong = {
        "a stranger's": messages.write_call(Identity(os.urandom(32)), peers.identity().key, share, clock.now()),
        "under another's name": bytes.fromhex(second.identity.key) + good[32:],
        "altered": good[:-1] + bytes([good[-1] ^ 1]),
        "cut short": good[:60],
        "empty": b"",
        "stale": first.write(share, age=6 * 60_000),
        "for another coordinator": first.write(share, to=second.identity.key),
    }
    assert {name: post(message).status_code for name, message in wrong.items()} == dict.fromkeys(wrong, 403)
    assert nothing_is_stored()
    assert post(good).status_code == 200


def test_a_malformed_or_oversized_update_is_refused(sites):
    first, share = sites[0], sites[0].share()
    for body in (b"", b"\xc1", b"\x91" * 100_000, msgspec.msgpack.encode({"format": 2}), b"\x80\x04K\x01."):
        assert post(bytes.fromhex(first.identity.key) + first.identity.sign("call", body) + body).status_code == 400
    assert post(first.write(replace(share, body=bytes(messages.LARGEST)))).status_code == 413
    assert "length" in first.say(replace(share, body=share.body + b"\0")).refused
    assert "not open" in first.say(replace(share, turn=2)).refused
    assert "no part" in Remote("Bystander").say(share).refused
    assert nothing_is_stored()


def test_a_replayed_update_is_refused_in_its_own_turn_and_in_the_next(sites):
    message = sites[0].write(sites[0].share())
    assert [post(message).status_code for _ in range(2)] == [200, 409]
    everyone_answers(sites[1:])
    assert watched().step == "round 1 of 25"
    assert post(message).status_code == 409
    assert nothing_is_stored()


def test_a_reply_holds_for_one_call_and_one_coordinator(sites):
    first, again = (sites[0].write(Poll({})) for _ in range(2))
    reply = post(first).content
    for key, call in ((peers.identity().key, again), (sites[1].identity.key, first)):
        with pytest.raises(MessageRejected):
            messages.read_reply(reply, key, call)


def test_a_masking_key_must_be_the_callers_own_and_stays_the_same(db):
    first, second, _ = invite()
    first.join()
    assert "not signed" in second.say(Joining(first.plan.id, first.memory.offer)).refused
    assert (
        "another masking key" in first.say(Joining(first.plan.id, site.join(first.plan, first.identity).offer)).refused
    )
    assert first.say(Joining(first.plan.id, first.memory.offer)) == Reply()


def test_a_non_finite_aggregate_ends_the_run_and_every_site_is_told_why(sites):
    everyone_answers(sites)
    everyone_answers(sites, change=np.nan)
    assert watched().state == "failed"
    assert "round 1 is not finite" in sites[2].say(Poll({watched().id: 2})).ending.cause


def test_a_round_goes_on_without_a_site_that_misses_its_deadline_and_its_late_share_is_never_kept(db, monkeypatch):
    sites = begin(4, deadline=10)
    everyone_answers(sites)
    late = sites[3].share()
    everyone_answers(sites[:3])
    assert watched().step == "round 1 of 25"
    later = clock.now() + 11_000
    monkeypatch.setattr(clock, "now", lambda: later)
    coordinating.schedule()
    runs.work()
    assert sites[3].say(late).refused
    assert nothing_is_stored()
    everyone_answers(sites[:3])
    assert [(point.round, point.sites) for point in watched().curve] == [(2, 3)]


def test_a_survey_that_a_site_misses_is_sent_again_by_the_others_and_the_run_goes_on(db, monkeypatch):
    sites = begin(4, deadline=10)
    everyone_answers(sites[:3])
    later = clock.now() + 11_000
    monkeypatch.setattr(clock, "now", lambda: later)
    coordinating.schedule()
    runs.work()
    assert sites[3].say(Poll({watched().id: 0})) == Reply()
    everyone_answers(sites[:3])
    assert (watched().step, sites[0].memory.turn, sites[0].memory.answered) == ("round 1 of 25", 2, {"survey": 1})


def test_a_run_ends_at_once_when_too_few_sites_can_still_join(db):
    first, *_ = invite()
    first.say(Leaving(Study.objects.get().id, "declined"))
    runs.work()
    assert (watched().state, watched().cause) == ("failed", "Site 0 did not join, and the run needs 3 to train")


def test_a_cancelled_run_takes_no_share_and_keeps_none(sites):
    sites[0].say(sites[0].share())
    share = sites[1].share()
    coordinating.cancel(by=operator(), run=watched().id)
    assert sites[1].say(share).refused
    assert sites[2].say(Poll({watched().id: 0})).ending.cause == "it was cancelled"
    assert nothing_is_stored()


def test_a_peer_that_is_removed_is_not_heard(sites):
    peers.remove(by=operator(), name="site 0")
    assert post(sites[0].write(Poll({}))).status_code == 403


@pytest.mark.parametrize(
    "url", ["http://example.org", "ftp://example.org", "https://", "https://a:b@example.org", "https://example.org:x"]
)
def test_a_peer_is_introduced_with_an_https_address_or_none(db, url):
    with pytest.raises(peers.FederationError, match="address"):
        peers.introduce(by=operator(), name="Other", key="a" * 64, url=url)
