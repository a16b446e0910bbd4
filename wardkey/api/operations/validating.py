"""`$validate`: the checks of a write, with nothing stored."""

from typing import Any

from ehr import gate
from ehr.fhir.codec import Resource
from ehr.fhir.elements import elements, text
from ehr.fhir.references import TooDeep, references_in
from ehr.fhir.search import BadQuery
from wardkey.api.endpoint import parameters_in
from wardkey.api.outcomes import Issue, Problem, outcome
from wardkey.api.search.paging import Paging
from wardkey.api.write.validation import validate
from wardkey.api.write.writes import Write
from wardkey.api.write.writing import check_write, refusal

MODES = {"create": "POST", "update": "PUT", "delete": "DELETE"}

_VALID = "No fault was found. Profiles and most terminology are not checked."
_LEFT_TO_THE_WRITE = (
    " Dates, sizes, quotas, changes of status, a consent's terms and clashes with hidden values are checked only when"
    " it is stored."
)


def verdict(paging: Paging, name: str, id_: str | None, sent: Any, if_match: str) -> Resource:
    """Returns an OperationOutcome, for a valid resource too. Raises `Problem` or `BadQuery` for a bad request."""
    if text(sent, "resourceType") == "Parameters":
        paging.pairs = [*paging.pairs, *(pair for pair in parameters_in(sent) if pair[0] != "resource")]
        sent = next(iter(elements(sent, "parameter.resource")), None)
    mode = _mode(paging, name, id_)
    if mode == "delete":
        sent = {"resourceType": name}
    elif type(sent) is not dict or sent.get("resourceType") != name:
        raise Problem(400, Issue("invalid", f"Send a {name}, by itself or as the parameter `resource`."))
    try:
        list(references_in(sent))  # which limits the depth
        if mode:
            check_write(
                paging.caller, Write(sent, name, None if mode == "create" else id_, if_match, method=MODES[mode])
            )
        else:
            validate(sent, name)
    except TooDeep:
        return outcome(Issue("too-costly", f"The resource is not read: {TooDeep.reason}.", name))
    except gate.Refused:
        return outcome(*refusal(updating=mode != "create").issues)
    except Problem as problem:
        return outcome(*problem.issues)
    return outcome(Issue("informational", _VALID + _LEFT_TO_THE_WRITE * bool(mode), severity="information"))


def _mode(paging: Paging, name: str, id_: str | None) -> str:
    options = paging.options("mode", "profile")
    if set(options["profile"]) - {f"http://hl7.org/fhir/StructureDefinition/{name}"}:
        raise BadQuery("parameter 'profile': only the base definition of the type is checked")
    if len(options["mode"]) > 1 or not MODES.keys() >= set(options["mode"]):
        raise BadQuery("parameter 'mode': it must be create, update or delete")
    mode = "".join(options["mode"])
    if mode in ("update", "delete") and id_ is None:
        raise BadQuery(f"parameter 'mode': {mode} needs the record's id in the URL")
    return mode
