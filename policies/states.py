"""What every table of states has in common. Each workflow adds columns for what follows from a state.

The tables are in `ehr.metadata.states`, `ehr.oversight.review_states` and `policies.accounts.invitations`.
docs/reference/states.md describes them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

# Who makes a move, where it is no act of `policies.engine.acts`.
TIME = "time"
FOLLOWS = "follows"  # from a change to another record


@dataclass(frozen=True, kw_only=True)
class State:
    label: str
    # Each state that can come next, with the act that leads to it.
    moves: Mapping[str, str] = field(default_factory=dict)

    def allows(self, to: str) -> bool:
        """Whether a user can make that move. Other moves follow from time passing or from another record."""
        return self.moves.get(to, TIME) not in (TIME, FOLLOWS)
