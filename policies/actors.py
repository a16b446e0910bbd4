"""Who asks, and by what way."""

import getpass
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from audit.tlog.entry import ORGANISATION
from policies.engine.policy import OPERATOR

ANY_TYPE = "*"

# By resource type and letter: the search queries of which a record must match one. With no entry, any record will do.
Filters = Mapping[tuple[str, str], tuple[str, ...]]


class ThroughApp(NamedTuple):
    """The app that acts in an account's name."""

    id: str
    grant: int
    patient: str  # the chart on which it was opened, if any
    scopes_elsewhere: Mapping[str, str]  # these and the filters take the place of the actor's in any other chart
    filters_elsewhere: Filters


@dataclass(frozen=True, slots=True)
class Actor:
    """Only names an account. Its role is read afresh, under the lock, for each act."""

    id: str
    via: str  # sealed into each event: the portal, a token and its issuer, a job, a system user
    purpose: str | None = None  # the role's default if None
    # The account's organisation, where it came with a token. It spares the marking a query, and decides nothing.
    employer: str | None = field(default=None, compare=False)
    # Of a client's token: for each type, the letters of create, read, update, delete and search. They only narrow what
    # the policy allows, and an empty mapping grants nothing. None for everyone whom the policy alone binds.
    scopes: Mapping[str, str] | None = field(default=None, compare=False)
    filters: Filters = field(default_factory=dict, compare=False)  # of granular scopes, which narrow those further
    app: ThroughApp | None = field(default=None, compare=False)
    # What is imported says who is in the hospital now, whatever its dates: a census, or an admitting HL7 feed's news.
    admits: bool = field(default=False, compare=False)
    # The files come from the system behind an admitting feed, so their stays count as that feed's would.
    for_admitting_feed: bool = field(default=False, compare=False)
    # The account that uploaded the files, if the operator imports them in its name.
    uploader: str = field(default="", compare=False)

    def may(self, name: str, letters: str) -> bool:
        """Whether the scopes have one of these letters for the resource type."""
        scopes = self.scopes
        return scopes is None or any(one in scopes.get(name, "") or one in scopes.get(ANY_TYPE, "") for one in letters)

    def filters_on(self, name: str, letters: str) -> set[tuple[str, ...]]:
        """A record of this type is within the scopes for all these letters if it matches one query of each tuple."""
        filters = {} if self.scopes is None else self.filters
        return {filters[name, one] for one in letters if (name, one) in filters}

    def on_chain(self, name: str) -> "Actor":
        """The same actor, less the `patient/` scopes if this is another patient's chain."""
        if self.app is None or self.scopes is None or name in (ORGANISATION, self.app.patient):
            return self
        return replace(self, scopes=self.app.scopes_elsewhere, filters=self.app.filters_elsewhere)


NOBODY = ""


def operator() -> Actor:
    """Whoever runs a command."""
    return Actor(OPERATOR, f"command line, system user {getpass.getuser()}")
