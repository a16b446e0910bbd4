"""Who may see what is said *about* a chart: its log, its ties and all of its consents."""

from ehr.gate.release import refuse
from ehr.gate.sight import Sight
from policies.engine.grid import EVERY_LABEL
from policies.engine.terms import Kind
from policies.ledger import Chain, Details


def admitted(chain: Chain, act: str, kind: Kind, details: Details) -> Sight:
    """Logs the act as a read of that kind, or refuses it."""
    sight = Sight(chain, "read")
    if not chain.exists or kind not in sight.verdicts.kinds:
        refuse(sight, act, "the rules do not permit it", [kind], details)
    chain.record(act, details=details, kinds=[kind], verdicts=sight.verdicts)
    return sight


def oversees(sight: Sight) -> bool:
    """Whether nothing could be withheld from this reader, not even someone else's consent.

    A clinic's name in the log, a pharmacy's tie or a consent's existence can each give withheld care away. The answer
    follows from the rules alone, never from what the chart holds.
    """
    verdicts = sight.verdicts
    return not verdicts.restricted and verdicts.permitted("consent", frozenset()) == EVERY_LABEL
