"""Binding a form to a request."""

from typing import Any

from django.http import HttpRequest


def posted(request: HttpRequest) -> Any:
    """None unless it is a POST, which leaves a form unbound."""
    return request.POST if request.method == "POST" else None
