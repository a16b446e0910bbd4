"""Why a message is refused, or what was left out of it. No reason quotes the message, so each is safe to show."""

from enum import Enum
from typing import NamedTuple

from ehr.fhir.identifiers import HL7_SOURCE


class Condition(Enum):
    """HL7 table 0357, which an acknowledgement's ERR segment cites."""

    SEGMENT = 100, "Segment sequence error"
    MISSING = 101, "Required field missing"
    DATA_TYPE = 102, "Data type error"
    TABLE_VALUE = 103, "Table value not found"
    TOO_LONG = 104, "Value too long"
    MESSAGE_TYPE = 200, "Unsupported message type"
    PROCESSING_ID = 202, "Unsupported processing id"
    VERSION = 203, "Unsupported version id"
    UNKNOWN_KEY = 204, "Unknown key identifier"
    INTERNAL = 207, "Application internal error"


class Location(NamedTuple):
    segment: str = "MSH"
    sequence: int = 1  # among the segments of that name
    field: int = 0  # 0 stands for the whole segment
    line: int = 0  # counted from the message's first

    def __str__(self) -> str:
        name = f"{self.segment}-{self.field}" if self.field else self.segment
        return name if self.sequence == 1 else f"{name} (occurrence {self.sequence})"


class Notice(NamedTuple):
    location: Location
    reason: str

    def __str__(self) -> str:
        return f"{self.location}: {self.reason}"


class BadMessage(ValueError):
    """Nothing of the message is stored."""

    def __init__(self, location: Location, reason: str, condition: Condition = Condition.DATA_TYPE) -> None:
        super().__init__(f"{location}: {reason}")
        self.location, self.reason, self.condition = location, reason, condition


class PatientErased(BadMessage):
    """The message is about an erased patient, so it must not be kept in the queue of failures."""

    def __init__(self, location: Location) -> None:
        command = f"wardkey erase readmit NUMBER@AUTHORITY --source {HL7_SOURCE}"
        reason = f"this patient has been erased; `{command}` lets them come back"
        super().__init__(location, reason, Condition.UNKNOWN_KEY)
