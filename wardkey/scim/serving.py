"""Serves one SCIM request for an actor, and turns whatever goes wrong into a SCIM error."""

import logging

import scim2_models as scim
from django.db import InterfaceError, OperationalError
from scim2_server.requests import ScimRequest
from scim2_server.responses import ScimResponse

from ehr.administration.provisioning import people
from policies.accounts.users import AccountError, NameTaken
from policies.actors import Actor
from policies.ledger import Refused
from wardkey.scim.handling import SERVICE, Handler
from wardkey.scim.storage import Storage

LARGEST_BODY = 4 * 2**20  # a group of about 30,000 members
LONGEST_QUERY = 2000  # characters, and bytes of a search's body
_ATTEMPTS = 10

_log = logging.getLogger("wardkey.scim")


def serve(actor: Actor, request: ScimRequest) -> ScimResponse:
    try:
        people.log_request(actor, f"{request.method} {request.path[:100]}")
        _check_size(request)
        for _ in range(_ATTEMPTS):
            try:
                return Handler(Storage(actor), request).handle(request)
            except people.StaleRead:
                continue
        return error(503, "Other requests keep changing this user. Try again.")
    except scim.SCIMException as problem:
        return SERVICE.error_response(problem)
    except NameTaken as problem:
        return SERVICE.error_response(scim.UniquenessException(detail=f"Not done: {problem}."))
    except AccountError as problem:
        return SERVICE.error_response(scim.InvalidValueException(detail=f"Not done: {problem}."))
    except people.NoSuchRecord:
        return error(404, "There is no such user or group.")
    except Refused as refusal:
        return error(403, f"Refused: {refusal.reason}.")
    except RecursionError:
        return error(400, "The request is nested too deeply.")
    except (OperationalError, InterfaceError):
        _log.exception("a SCIM request failed")
        return error(503, "The database is not available. Try again.")


def error(status: int, detail: str) -> ScimResponse:
    return SERVICE.error_response(scim.SCIMException.from_error(scim.Error(status=status, detail=detail)))


def _check_size(request: ScimRequest) -> None:
    if len(request.body) > LARGEST_BODY:
        raise scim.PayloadTooLargeException(detail=f"A body has at most {LARGEST_BODY >> 20} MB.")
    searched = len(request.body) if request.path.rstrip("/").endswith(".search") else 0
    if searched + sum(map(len, request.query.values())) > LONGEST_QUERY:
        raise scim.InvalidValueException(detail=f"A search has at most {LONGEST_QUERY:,} characters.")
