"""An event of the log as an AuditEvent, in the shape of IHE's Basic Audit Log Patterns.

What a pattern requires and the log does not give out, such as a query's text, is marked absent and not made up.
"""

from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.dates import instant
from ehr.oversight.reports.log_search import Line

_HL7 = "http://terminology.hl7.org/CodeSystem/"
_DICOM = "http://dicom.nema.org/resources/ontology/DCM"
_INTERACTION = "http://hl7.org/fhir/restful-interaction"
_ACT, _ROLE, _PURPOSE, _ACCOUNT = (f"urn:wardkey:{name}" for name in ("act", "role", "purpose", "account"))
_HL7_PURPOSES = {"TREAT", "ETREAT", "BTG", "HPAYMT", "HOPERAT", "HRESCH", "PATRQT", "PUBHLTH", "HLEGAL"}
_SOURCE, _DESTINATION = "110153", "110152"

OUTCOMES = {"permit": "0", "deny": "4"}
SYSTEMS = {
    "subtype": (_INTERACTION, _ACT),
    "outcome": ("http://hl7.org/fhir/audit-event-outcome",),
    "agent-role": (_ROLE,),
    "altid": (),
    "purpose": (f"{_HL7}v3-ActReason", _PURPOSE),
}


class _Pattern(NamedTuple):
    action: str = "E"
    interaction: str = ""
    dicom: str = ""  # its type, if it is no RESTful operation


_PATTERNS = {
    "read": _Pattern("R", "read"),
    "search": _Pattern("E", "search"),
    "write": _Pattern("U", "update"),  # of the chart, whether its records are new or not
    **dict.fromkeys(("sign-in", "sign-out"), _Pattern(dicom="110114")),  # user authentication
    **dict.fromkeys(("break-glass", "raise-alert"), _Pattern(dicom="110113")),  # security alert
    **dict.fromkeys(
        ("read-log", "read-named-log", "read-admin-log", "read-own-log", "read-access-log"),
        _Pattern("R", dicom="110101"),  # audit log used
    ),
}
ACT_OF_INTERACTION = {one.interaction: act for act, one in _PATTERNS.items() if one.interaction}


def audit_event(line: Line, base: str) -> Resource:
    pattern = _PATTERNS.get(line.act, _Pattern())
    interaction = [_coding(_INTERACTION, pattern.interaction)] if pattern.interaction else []
    purpose = _concept(f"{_HL7}v3-ActReason" if line.purpose in _HL7_PURPOSES else _PURPOSE, line.purpose)
    wardkey = {"display": "Wardkey"}
    # The source is whoever sends what matters: the server in a read, the client in a query or a write.
    client, server = (_DESTINATION, _SOURCE) if pattern.action == "R" else (_SOURCE, _DESTINATION)
    return _present(
        resourceType="AuditEvent",
        id=str(line.id),
        type=_coding(_DICOM, pattern.dicom) if pattern.dicom else _coding(f"{_HL7}audit-event-type", "rest"),
        subtype=[*interaction, _coding(_ACT, line.act)],
        action=pattern.action,
        recorded=instant(line.time),
        outcome=OUTCOMES["permit" if line.permitted else "deny"],
        outcomeDesc=line.details.get("refused"),
        purposeOfEvent=purpose,
        agent=[_client(line, client), _machine(server, wardkey, {"address": base, "type": "5"}), *_user(line, purpose)],
        source={"observer": wardkey, "type": [_coding(f"{_HL7}security-source-type", "4")]},
        entity=_entities(line),
    )


def _client(line: Line, role: str) -> Resource:
    via, address = line.details.get("via"), line.details.get("address")
    network = {"address": address, "type": "2"} if address else _absent("unknown")
    return _machine(role, {"display": via} if via else _absent("masked"), network)


def _machine(role: str, who: Resource, network: Resource) -> Resource:
    return {"type": _concept(_DICOM, role)[0], "who": who, "requestor": False, "network": network}


def _user(line: Line, purpose: list[Resource]) -> list[Resource]:
    if not line.account:
        return []
    user = _present(
        type=_concept(f"{_HL7}v3-ParticipationType", "AUT" if line.act == "write" else "IRCP")[0],
        role=_concept(_ROLE, line.role),
        who={"identifier": {"system": _ACCOUNT, "value": line.account}},
        altId=line.account,
        name=line.name,
        purposeOfUse=purpose,
    )
    return [user | {"requestor": True}]


def _entities(line: Line) -> list[Resource]:
    asked = ", ".join(line.kinds)
    entities = [_entity("1", "1", what={"reference": f"Patient/{line.patient}"})] if line.patient else []
    if line.act == "search":
        entities.append(_entity("2", "24", description=asked, _query=_absent("masked")))
    elif line.act in ("read", "write"):
        named = line.permitted and line.act == "read" and line.details.keys() >= {"types", "record"}
        what = {"reference": f"{line.details['types'][0]}/{line.details['record']}"} if named else _absent("masked")
        entities.append(_entity("2", "4", what=what, description=asked))
    return entities


def _entity(kind: str, role: str, **elements: object) -> Resource:
    codes = {"type": _coding(f"{_HL7}audit-entity-type", kind), "role": _coding(f"{_HL7}object-role", role)}
    return _present(**codes, **elements)


def _absent(reason: str) -> Resource:
    return {"extension": [{"url": "http://hl7.org/fhir/StructureDefinition/data-absent-reason", "valueCode": reason}]}


def _coding(system: str, code: str) -> Resource:
    return {"system": system, "code": code}


def _concept(system: str, code: str) -> list[Resource]:
    return [{"coding": [_coding(system, code)]}] if code else []


def _present(**elements: object) -> Resource:
    """FHIR allows no empty element."""
    return {name: value for name, value in elements.items() if value}
