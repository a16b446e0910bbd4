"""Asking the gate for a later page."""

from datetime import UTC

from ehr.fhir.search import Bookmark, Position, Query


def after(id_):
    return Bookmark(Query("Basic", UTC), Position(id_))
