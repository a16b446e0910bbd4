"""Who may see what is said *about* a chart: its log, its ties and all of its consents."""

from ehr.gate.reading import Asked, refuse
from policies.engine.terms import Kind
from policies.ledger import Chain, Details


def admit(chain: Chain, act: str, kind: Kind, details: Details, *, unless_overseer: str = "") -> bool:
    """Logs the act as a read of that kind, or refuses it. Returns whether the reader oversees the chart.

    `unless_overseer` is the reason to refuse a reader who does not.
    """
    oversees = chain.verdicts("read").oversees
    if reason := chain.denial(act, [kind]) or (not oversees and unless_overseer):
        refuse(chain, Asked(chain.name, act, [kind], details), reason)
    chain.record(act, details=details, kinds=[kind])
    return oversees
