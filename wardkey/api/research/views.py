"""What every view of the research API shares: its actor, its JSON bodies and its errors."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from django.core.exceptions import RequestDataTooBig
from django.db import InterfaceError, OperationalError
from django.urls import URLPattern, path
from rest_framework import exceptions
from rest_framework.parsers import MultiPartParser
from rest_framework.renderers import JSONRenderer
from rest_framework.response import Response
from rest_framework.views import APIView

from mlops.datasets.schema import LONGEST_SCHEMA, DatasetError
from mlops.releases.queries import QueryError
from policies.accounts.users import AccountError
from policies.actors import Actor
from policies.ledger import CommitUnknown, Refused
from policies.oauth.scopes import RESEARCH
from privacy.dp.cost import CostError
from wardkey.api.caller import Caller
from wardkey.api.endpoint import UNKNOWN_OUTCOME
from wardkey.web.access import declare

_T = TypeVar("_T")


class ResearchView(APIView):
    renderer_classes = (JSONRenderer,)
    parser_classes = (MultiPartParser,)
    metadata_class = None
    _committed: Response | None = None

    @property
    def actor(self) -> Actor:
        caller = self.request.auth
        assert isinstance(caller, Caller)
        if not (caller.actor.may(RESEARCH, "r") and caller.actor.may(RESEARCH, "c")):
            raise exceptions.PermissionDenied("a token that is narrowed by scopes needs the scope research")
        return caller.actor

    def sent(self, shape: type[_T]) -> _T:
        if len(self.request.body) > LONGEST_SCHEMA:
            raise RequestDataTooBig
        return msgspec.json.decode(self.request.body, type=shape)

    def found(self, find: Callable[[Actor, str], _T], name: str, message: str = "") -> _T:
        """Looks up what the URL names, or answers 404."""
        try:
            return find(self.actor, name)
        except DatasetError as error:
            raise exceptions.NotFound(message or str(error)) from None

    def committed(self, status: int = 200, headers: dict[str, str] | None = None) -> None:
        """Says that the write is done. If the database fails from here on, this is the answer all the same."""
        body = {"detail": "this was done, and its result could not be read"}
        self._committed = Response(body, status, headers=headers)

    def handle_exception(self, exc: Exception) -> Response:
        match exc:
            case Refused():  # its reason is about the role, the query or the budget, and never about a patient
                exc = exceptions.PermissionDenied(exc.reason)
            case DatasetError() | QueryError() | CostError() | AccountError() | msgspec.DecodeError():
                exc = exceptions.ParseError(str(exc))
            case UnicodeDecodeError() | RecursionError():
                exc = exceptions.ParseError("the body is not JSON in UTF-8, or is nested too deeply")
            case RequestDataTooBig():
                return Response({"detail": "the body is too large"}, 413)
            case OperationalError() | InterfaceError():
                logging.getLogger(__name__).error("a request to the API failed", exc_info=exc)
                if self._committed:
                    return self._committed
                if isinstance(exc, CommitUnknown) and self.request.method not in ("GET", "HEAD"):
                    return Response({"detail": UNKNOWN_OUTCOME}, 500)
                return Response({"detail": "the database is not available"}, 503, headers={"Retry-After": "1"})
        return super().handle_exception(exc)


def route(pattern: str, view: type[ResearchView], **options: Any) -> URLPattern:
    return path(f"api/research/{pattern}", declare("token", view.as_view(**options)))
