"""Who may see what is said *about* a chart: its log, its ties and all of its consents."""

from ehr.gate.access import ChartAccess
from ehr.gate.release import refuse
from policies.engine.grid import EVERY_LABEL
from policies.engine.terms import Kind
from policies.ledger import Chain, Details


def admitted(chain: Chain, act: str, kind: Kind, details: Details) -> ChartAccess:
    """Logs the act as a read of that kind, or refuses it."""
    access = ChartAccess(chain, "read")
    if not chain.exists or kind not in access.verdicts.kinds:
        refuse(access, act, "the rules do not permit it", [kind], details)
    chain.record(act, details=details, kinds=[kind], verdicts=access.verdicts)
    return access


def oversees(access: ChartAccess) -> bool:
    """Whether nothing could be withheld from this reader, not even someone else's consent.

    A clinic's name in the log, a pharmacy's tie or a consent's existence can each give withheld care away. The answer
    follows from the rules alone, never from what the chart holds.
    """
    verdicts = access.verdicts
    return not verdicts.restricted and verdicts.permitted("consent", frozenset()) == EVERY_LABEL
