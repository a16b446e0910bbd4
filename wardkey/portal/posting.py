"""Binding a form to a request."""

from typing import Any

from django.http import HttpRequest


def posted(request: HttpRequest, field: str = "") -> Any:
    """The data for a form, or None to leave it unbound. On a page with several forms, `field` is one that only it sends."""
    return request.POST if request.method == "POST" and (not field or field in request.POST) else None
