"""ORC and OBR: the orders in a message of results, and which stored order each one is."""

from typing import NamedTuple

from ehr.fhir.dates import span
from ehr.fhir.elements import Element
from ehr.importers.hl7v2.datatypes import people
from ehr.importers.hl7v2.datatypes.codes import name_of
from ehr.importers.hl7v2.faults import BadMessage, Condition
from ehr.importers.hl7v2.mapping.numbers import key_of, real_id
from ehr.importers.hl7v2.mapping.part import PatientPart
from ehr.importers.hl7v2.memory import Memory
from ehr.importers.hl7v2.message import Segment, absent

PLACER, FILLER = 2, 3  # the fields, of ORC and OBR alike, that hold their numbers for the order

_LONGEST_ORDER = 90 * 86_400_000


class Order(NamedTuple):
    orc: Segment
    segments: list[Segment]  # its OBR, RXA or the like, and those that follow

    def number(self, field: int) -> Element:
        own = self.segments[0][field] if real_id(self.segments[0][field]) else self.orc[field]
        return people.entity_identifier(own, "PLAC" if field == PLACER else "FILL") if real_id(own) else {}

    def all(self, name: str) -> list[Segment]:
        return [one for one in self.segments if one.name == name]


def orders_in(part: PatientPart, head: str) -> tuple[list[Segment], list[Order]]:
    """The segments before the first order, and an order for each segment that is named `head`."""
    before, orders, orc = list[Segment](), list[Order](), absent("ORC")
    for segment in part.segments:
        if segment.name == "ORC" and orders and part.context.type == "OUL":  # there it follows its OBR
            orders[-1] = orders[-1]._replace(orc=segment)
        elif segment.name == "ORC":
            orc = segment
        elif segment.name == head:
            orders.append(Order(orc, [segment]))
            orc = absent("ORC")
        else:
            (orders[-1].segments if orders else before).append(segment)
    if head == "OBR" and not orders:
        raise BadMessage(absent("OBR").at(), "a result needs an OBR segment", Condition.SEGMENT)
    return before, orders


def name_of_order(part: PatientPart, order: Order) -> str:
    """An order's number names it whoever the patient is, so that a result can move to the right one."""
    obr = order.segments[0]
    if number := order.number(FILLER) or order.number(PLACER):
        issuer = number.get("system") or part.context.default.authority
        taken = "" if order.number(FILLER) else obr[7].get()  # a standing order has one placer's number for many
        return key_of(part.sender.name, number["value"], issuer, name_of(obr[4]), obr[26].get(2), taken)
    clues = [*(one[2].raw for one in order.all("SPM")), obr[7].get(), *(one[14].get() for one in order.all("OBX"))]
    return part.own_key("order", name_of(obr[4]), next(filter(None, clues), part.message.header[7].get()))


def recall_order(part: PatientPart, key: str, day: str, *, corrects: bool) -> tuple[str, Memory]:
    """Laboratories reuse order numbers. A specimen taken over 90 days from the first belongs to a new order."""
    memory = part.recall(key)
    first, again = day and memory.notes.setdefault("taken", day), memory.lists.get("taken again", [])
    if day not in again and (corrects or not day or abs(span(first)[0] - span(day)[0]) <= _LONGEST_ORDER):
        return key, memory
    memory.lists["taken again"] = sorted({*again, day})
    return key_of(key, day), part.recall(key_of(key, day))
