"""Binding a form to a request."""

from typing import Any

from django.http import HttpRequest


def posted(request: HttpRequest, field: str = "") -> Any:
    """A form's data, or None to leave it unbound. Where a page has several forms, name a `field` of this one."""
    return request.POST if request.method == "POST" and (not field or field in request.POST) else None
