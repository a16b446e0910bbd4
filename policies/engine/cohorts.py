"""Who belongs in a cohort, and how its members are logged. The gate and the verifier share both."""

import struct
from collections.abc import Iterable, Iterator

from policies.engine import Provision, RecordClass, Request, decide
from policies.engine.context import DecisionContext

MEMBERS_IN_AN_EVENT = 1024  # so that a patient's log opens one small event for each cohort

_MEMBER = struct.Struct(">8sI")
MEMBER_SIZE = _MEMBER.size

Member = tuple[str, int]  # a patient, and the length of their chain when their consents were read
Form = tuple[Provision, ...]  # a patient's consents, without their ids


def pack(members: Iterable[Member]) -> bytes:
    return b"".join(_MEMBER.pack(bytes.fromhex(patient), position) for patient, position in members)


def unpack(packed: bytes) -> Iterator[Member]:
    return ((patient.hex(), position) for patient, position in _MEMBER.iter_unpack(packed))


def holds(packed: bytes, patient: str) -> bool:
    wanted = bytes.fromhex(patient)
    place = packed.find(wanted)
    while place > 0 and place % MEMBER_SIZE:
        place = packed.find(wanted, place + 1)
    return place >= 0


def under(context: DecisionContext, form: Form) -> DecisionContext:
    """The actor's situation towards any patient with these consents. No relationship counts in a cohort."""
    return context._replace(relationships=(), consents={str(number): one for number, one in enumerate(form)})


def request(context: DecisionContext, form: Form, purpose: str) -> Request:
    return under(context, form).request("aggregate", purpose)


def admits(context: DecisionContext, form: Form, purpose: str) -> bool:
    """Membership follows from consents alone, so the log shows nothing of what a member's chart holds."""
    return decide(context.policy, request(context, form, purpose), RecordClass("identity")).permit
