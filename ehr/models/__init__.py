"""The tables of the `ehr` app. Those in `records` belong to the gate."""

from ehr.models.alerts import Opening
from ehr.models.notifications import Notification
from ehr.models.reviews import Review
from ehr.models.transfers import Transfer, TransferRequirement
from ehr.models.value_sets import ValueSet

__all__ = ["Notification", "Opening", "Review", "Transfer", "TransferRequirement", "ValueSet"]
