"""What passes between the coordinator and the sites of a run.

A turn is one request for the sites' masked shares: a round of training, or one of the stages before and after. From
each turn the coordinator learns one sum, and nothing else.
"""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from mlops.federation.signing import signed_by
from mlops.federation.terms import MOST_SITES, Id, Key
from mlops.modelling.recipe import Stage
from mlops.modelling.results import Score
from mlops.training.protocol.plan import Plan


class Offer(Struct, frozen=True, forbid_unknown_fields=True):
    """A site's masking key for one run. The signature keeps the coordinator from putting in a key of its own."""

    site: Key
    masking: Annotated[bytes, Meta(min_length=32, max_length=32)]
    signature: Annotated[bytes, Meta(max_length=64)]

    def holds_for(self, plan: Plan) -> bool:
        named = any(site.key == self.site for site in plan.sites)
        return named and signed_by(self.site, self.signature, "offer", plan.id.encode() + self.masking)


class Turn(Struct, frozen=True, forbid_unknown_fields=True):
    run: Id
    number: Annotated[int, Meta(ge=1, le=10_000)]
    stage: Stage
    roster: Annotated[tuple[Offer, ...], Meta(max_length=MOST_SITES)]
    model: bytes
    size: Annotated[float, Meta(ge=1, le=1e12)]  # the rows of all sites, as the survey gave them
    positives: Annotated[float, Meta(ge=0, le=1)] = 0.5  # likewise the share of them that are positive

    @property
    def sites(self) -> list[str]:
        return [offer.site for offer in self.roster]

    def digest(self) -> bytes:
        """Masks follow from it, so they cancel only among sites that were shown the very same turn."""
        return hashlib.sha256(msgspec.msgpack.encode(self)).digest()


class Share(Struct, frozen=True, forbid_unknown_fields=True, tag="share"):
    run: Id
    turn: int
    head: bytes
    body: bytes


class Sent(Struct, frozen=True):
    """A statistic with its noise, as it was before the masks."""

    stage: Stage
    head: tuple[float, ...]
    body: tuple[float, ...]


class SiteState(Struct, frozen=True):
    """All that a site must remember of a run. Were it lost or rolled back, epsilon could be spent again."""

    secret: bytes
    offer: Offer
    turn: int = 0  # the last that was answered
    answered: dict[Stage, int] = {}
    size: float = 0  # its rows, as it told the survey
    sent: Sent | None = None  # the last statistic, which is sent again if another site misses its turn


class Point(Struct, frozen=True):
    """A round that was averaged."""

    round: int
    loss: float  # of the model that the round began with
    sites: int
    margin: float | None = None  # how far noise may have moved the loss, 19 times in 20; None if it was not kept


class RunState(Struct, frozen=True, kw_only=True):
    """All that the coordinator knows of a run that has begun."""

    offers: tuple[Offer, ...]
    model: bytes
    fit: bytes = b""  # an additive model's `Fit`
    size: float = 1
    positives: float = 0.5
    turn: Turn | None = None  # None once the run has ended
    opened: int = 0  # milliseconds
    rounds: int = 0  # begun. One that was given up counts, since its sites have spent epsilon on it.
    curve: tuple[Point, ...] = ()
    misses: dict[str, int] = {}
    away: frozenset[str] = frozenset()  # missed a deadline, and not heard from since
    converged: bool = False
    threshold: float | None = None
    score: Score | None = None
    validation: Score | None = None
    failure: str = ""
