"""Tells the user that a form was saved when the database fails after the change has committed.

An error page at that point would make the user send the form again, and so double the change.
"""

import logging

from django.contrib.sessions import middleware
from django.contrib.sessions.exceptions import SessionInterrupted
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from ehr.metadata.submissions import OverQuota
from policies import ledger

_log = logging.getLogger("wardkey.portal")


class SessionMiddleware(middleware.SessionMiddleware):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        """Every request saves the session to renew it. Django reports a failure of that as `SessionInterrupted`."""
        try:
            return super().process_response(request, response)
        except (SessionInterrupted, OperationalError, InterfaceError):
            if request.method != "POST" or (request.session.modified and not ledger.has_changed()):
                raise
            _log.exception("a form was answered, and its session could not be saved")
            return response

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """These pages are drawn without the request, so that they need no database."""
        if isinstance(error, OverQuota):
            return HttpResponse(render_to_string("over_quota.html", {"reason": str(error)}), status=413)
        failed = isinstance(error, OperationalError | InterfaceError) and not isinstance(error, ledger.CommitUnknown)
        if failed and request.method == "POST" and ledger.has_changed():
            _log.error("a form was saved, and its answer could not be drawn", exc_info=error)
            return HttpResponse(render_to_string("saved.html"))
        return None
