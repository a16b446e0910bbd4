"""Which of a patient's identifiers is their record number, and the ids that records get."""

import hashlib
import re
from typing import NamedTuple

from ehr.fhir.identifiers import other_paddings
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.encoding import Encoding
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.message import Field, Segment

# The types of table 0203 that are a record number, best first. Any other type comes after them.
_RANK = {"MR": 0, "PI": 1, "PT": 1, "": 2}
# A shared social security number or licence joins nobody, and an account or a visit is not a person.
_NEVER = frozenset({"SS", "DL", "PPN", "AN", "VN"})
_PLACEHOLDER = re.compile(r"0+|UNK|UNKNOWN|NONE|NULL|N/?A|[-.?]+", re.IGNORECASE)
_UNSAFE = re.compile(r"[^A-Za-z0-9_.:-]")
_LONGEST_KEY, _MOST_OTHERS = 200, 5


class RecordNumber(NamedTuple):
    value: str
    authority: str
    system: str

    @property
    def key(self) -> str:
        """The patient's id in the source, such as `12345@GENERAL`."""
        parts = (_UNSAFE.sub(lambda sign: f"={sign[0].encode().hex()}", one) for one in (self.value, self.authority))
        key = "@".join(filter(None, parts))
        return key if len(key) <= _LONGEST_KEY else key_of(key)

    @property
    def paddings(self) -> list["RecordNumber"]:
        return [self._replace(value=one) for one in other_paddings(self.value)]


def key_of(*parts: object) -> str:
    """An id that is the same whenever these parts are."""
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:24]


def real_id(field: Field) -> str:
    """Its first component, unless that only says that there is none. Many patients would share such an id."""
    return "" if _PLACEHOLDER.fullmatch(value := field.get()) else value


def default_number(header: Segment, authority: str) -> RecordNumber:
    """A number that names no authority is the configured one's, or else the sending facility's."""
    designator = Field(authority, Encoding()) if authority else header[4]
    return RecordNumber("", people.authority_of(designator), people.system_of(designator))


def record_numbers(segment: Segment, fields: tuple[int, ...], default: RecordNumber) -> list[RecordNumber]:
    """The best in the first of the fields that has one, then any others that are plainly record numbers too.

    `default` gives the authority of a number that names none.
    """
    for field in fields:
        usable = [one for one in segment[field].repetitions if real_id(one) and people.type_of(one) not in _NEVER]
        if usable:
            best, *others = sorted(usable, key=lambda one: _RANK.get(people.type_of(one), len(_RANK)))
            plain = [one for one in others if one[4] and people.type_of(one) in ("MR", "PI", "PT")]
            return [_number(one, default) for one in (best, *plain[:_MOST_OTHERS])]
    if any(map(real_id, segment[fields[0]].repetitions)):
        reason = "no record number: a social security, licence, passport, account or visit number identifies nobody"
    else:
        reason = "no record number, so it can't be told whose record this is"
    raise BadMessage(segment.at(fields[0]), reason, Condition.MISSING)


def _number(cx: Field, default: RecordNumber) -> RecordNumber:
    authority = people.authority_of(cx[4])
    if authority in ("", default.authority) and not cx[4].get(2):
        return default._replace(value=cx.get())
    return RecordNumber(cx.get(), authority, people.system_of(cx[4]))
