"""What a site and the coordinator of a training run tell each other, besides the protocol's turns and shares."""

from typing import Annotated

from msgspec import Meta, Struct

from mlops.federation.terms import LONGEST_CAUSE, MOST_OPEN, ONE_LINE, Id, Why
from mlops.registry.cards import Package
from mlops.training.protocol.turns import Offer, Share

Cause = Annotated[str, Meta(max_length=LONGEST_CAUSE, pattern=ONE_LINE)]


class Poll(Struct, frozen=True, forbid_unknown_fields=True, tag="poll"):
    runs: Annotated[dict[Id, int], Meta(max_length=MOST_OPEN)]  # the last turn of each run that is open at the site


class Joining(Struct, frozen=True, forbid_unknown_fields=True, tag="joining"):
    run: Id
    offer: Offer


class Leaving(Struct, frozen=True, forbid_unknown_fields=True, tag="leaving"):
    run: Id
    why: Why


class Ending(Struct, frozen=True, forbid_unknown_fields=True):
    run: Id
    cause: Cause = ""
    package: Package | None = None


SiteMessage = Joining | Leaving | Share
