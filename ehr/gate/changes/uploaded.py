"""Tells the privacy officers when an upload changes a patient's consents, since no officer has approved that upload."""

from ehr.notifications import Link, notify, with_power
from policies.ledger import Chain
from policies.models import Account


def report_consents(chain: Chain) -> None:
    """Call it in the transaction that changes the consents, so that an import which is cut off hides none."""
    if uploader := chain.actor.uploader:
        name = Account.objects.get(id=uploader).display_name
        news = f"A file that {name} uploaded has changed a patient's consents. Check that the patient asked for that."
        notify(chain, with_power(chain, "review"), news, Link("consents", (chain.name,)))
