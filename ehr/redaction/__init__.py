"""Removes from a record all that its reader may not see, at any depth. Nothing here touches the database."""

from ehr.redaction.masking import Mask
from ehr.redaction.restoring import Unrestorable, restore
from ehr.redaction.rules import RedactionRules
from ehr.redaction.walk import redact

__all__ = ["Mask", "RedactionRules", "Unrestorable", "redact", "restore"]
