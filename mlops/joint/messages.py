"""What a site and the coordinator of a joint statistic tell each other. The site always calls."""

import hashlib
import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from mlops.datasets.schema import Schema
from mlops.federation.signing import signed_by
from mlops.federation.terms import FEWEST_SITES, MOST_OPEN, MOST_SITES, ONE_LINE, Id, Key, Why
from mlops.releases.queries import Query, Question
from privacy.dp.cost import LARGEST_EPSILON

_Text = Annotated[str, Meta(max_length=2000, pattern=ONE_LINE)]


class Proposal(Struct, frozen=True, forbid_unknown_fields=True):
    """What each site's officer approves. A site plans the question on its own schema, and takes no plan on trust."""

    format: Literal[1]
    nonce: Id
    coordinator: Key
    sites: Annotated[tuple[Key, ...], Meta(min_length=FEWEST_SITES, max_length=MOST_SITES)]
    dataset: _Text  # as the coordinator calls it
    question: Question
    epsilon: Annotated[int, Meta(ge=1, le=LARGEST_EPSILON)]
    rho: Annotated[int, Meta(ge=0)]
    wording: _Text  # of the query, for the officer
    meaning: Annotated[bytes, Meta(max_length=32)]  # which must be the same at every site, or their sums would not add
    researcher: _Text
    reason: _Text

    @property
    def id(self) -> str:
        return hashlib.sha256(b"joint statistic" + msgspec.msgpack.encode(self)).hexdigest()[:32]

    @property
    def storable(self) -> bool:
        """It is stored as JSON, which has no NaN and no infinity."""
        question = self.question
        numbers = (*question.at, question.q, question.error, question.epsilon)
        return all(math.isfinite(one) for one in numbers if isinstance(one, float))


def meaning_of(query: Query, schema: Schema) -> bytes:
    """A hash of the query, and of the type, bounds and categories of each column that shapes its sums."""
    columns = map(schema.column, (*query.columns, *(axis.column for axis in query.by)))
    shapes = [(one.type, float(one.minimum), float(one.maximum), one.categories) for one in columns]
    return hashlib.sha256(msgspec.json.encode([query, shapes])).digest()


def wording_of(query: Query) -> str:
    return str(query)[:2000]


class Offer(Struct, frozen=True, forbid_unknown_fields=True, tag="offer"):
    """A site's masking key for one statistic. The signature keeps the coordinator from putting in a key of its own."""

    statistic: Id
    site: Key
    masking: Annotated[bytes, Meta(min_length=32, max_length=32)]
    signature: Annotated[bytes, Meta(max_length=64)]

    @property
    def signed(self) -> bool:
        return signed_by(self.site, self.signature, "joint offer", self.statistic.encode() + self.masking)


class Round(Struct, frozen=True, forbid_unknown_fields=True, tag="round"):
    """Asks these sites for their masked sums. If one of them does not answer, another round asks the rest."""

    statistic: Id
    number: Annotated[int, Meta(ge=1, le=MOST_SITES)]
    roster: Annotated[tuple[Offer, ...], Meta(max_length=MOST_SITES)]

    def digest(self) -> bytes:
        """Masks follow from it, so they cancel only among sites that were shown the very same round."""
        return hashlib.sha256(msgspec.msgpack.encode(self)).digest()


class Share(Struct, frozen=True, forbid_unknown_fields=True, tag="share"):
    statistic: Id
    round: int
    masked: bytes


class Leaving(Struct, frozen=True, forbid_unknown_fields=True, tag="leaving"):
    statistic: Id
    why: Why


class Ending(Struct, frozen=True, forbid_unknown_fields=True, tag="ending"):
    statistic: Id
    cause: _Text = ""  # empty if the site's sums went into an answer


class Invitation(Struct, frozen=True, forbid_unknown_fields=True, tag="invitation"):
    proposal: Proposal


SiteMessage = Offer | Share | Leaving
CoordinatorMessage = Invitation | Round | Ending


class JointCall(Struct, frozen=True, forbid_unknown_fields=True, tag="joint"):
    """Brings the site's message, or else polls. `open` has the last round of each statistic that is open there."""

    letter: SiteMessage | None = None
    open: Annotated[dict[Id, int], Meta(max_length=MOST_OPEN)] = {}
