"""Other hospitals in a joint statistic, played in this process with real keys and masks. Needs the `db` fixture."""

import os
from contextlib import suppress
from functools import partial

from ehr.jobs import attempts
from ehr.jobs.kinds import JobFailed
from ehr.jobs.models import QUEUED, Job
from mlops.datasets import catalogue
from mlops.federation import client, peers, server
from mlops.federation.signing import Identity
from mlops.joint import coordinating, masking, participation
from mlops.joint.messages import JointCall, Offer, Share
from mlops.models import Study
from mlops.releases.queries import Question
from policies.actors import operator
from privacy import aggregation
from tests.mlops.research import set_budget


class Neighbour:
    def __init__(self, name, introduced=True):
        self.identity, self.secret = Identity(os.urandom(32)), aggregation.new_secret()
        self.key, self.name = self.identity.key, name
        if introduced:
            peers.introduce(by=operator(), name=name, key=self.key)

    def call(self, letter=None, **more):
        return server.answer(self.key, JointCall(letter, **more)).joint

    def offer(self, id_):
        public = aggregation.public_key(self.secret)
        return Offer(id_, self.key, public, self.identity.sign("joint offer", id_.encode() + public))

    def share(self, id_, sums):
        asked = self.call(open={id_: 0})
        return Share(id_, asked.number, masking.masked(sums, self.secret, asked))


def work():
    queued = list(Job.objects.filter(state=QUEUED, kind__contains="joint"))
    for job in queued:
        with suppress(JobFailed):
            attempts.perform(attempts.claim(job.id))
    participation.schedule()
    coordinating.schedule()
    return bool(queued)


def settle():
    """This hospital, as a site, calls itself as the coordinator until nothing more happens."""
    key = peers.identity().key
    while client.exchange(key, partial(server.answer, key)) or work():
        pass


def asked(by, dataset, /, statistic="count", epsilon="1000", **options):
    question = Question(statistic=statistic, epsilon=epsilon, **options)
    id_ = coordinating.ask(by=by, dataset=catalogue.find(by, dataset), question=question)
    settle()
    return id_


def agreed(id_, *others, officer=None):
    participation.approve(by=officer or operator(), id_=id_)
    for one in others:
        one.call(one.offer(id_))
    settle()


def released(by, dataset):
    if earlier := Study.objects.filter(state="released").first():
        return earlier.id
    set_budget(dataset)
    others = Neighbour("North"), Neighbour("South")
    agreed(id_ := asked(by, dataset), *others)
    for one in others:
        one.call(one.share(id_, [10]))
    settle()
    return id_
