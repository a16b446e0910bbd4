"""Copying the rows of every installed model out of one database and into another. Ciphertext stays as it is."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from django.apps import apps
from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, models
from django.db.transaction import atomic

from audit.models import Event
from wardkey.backup.archive import Rows
from wardkey.postgresql.base import without_time_limits

# Migrations fill the first two. A session or a token that came back could be one that was ended since.
# An export is a copy that lasts a day. A form that came back as sent could be one whose work the restore has lost.
_APPS_LEFT_OUT = {"contenttypes", "auth", "sessions", "exports", "sending"}
_MODELS_LEFT_OUT = {"policies.Token", "policies.Challenge", "policies.Letter", "audit.Unsealed", "jobs.Piece"}
_MODELS_LEFT_OUT |= {"smart.AppToken"}
_MODELS_LEFT_OUT |= {"mlops.Participation"}  # or a restored site would answer again what it paid for once
_MODELS_LEFT_OUT |= {"ehr.Part"}  # made again from the records
_FRAME = 2**20  # bytes, roughly


def copied_models(registry: Apps = apps) -> list[type[models.Model]]:
    return [
        model
        for model in registry.get_models(include_auto_created=True)
        if model._meta.managed and not model._meta.proxy
        if model._meta.app_label not in _APPS_LEFT_OUT and model._meta.label not in _MODELS_LEFT_OUT
    ]


@contextmanager
def snapshot() -> Iterator[None]:
    """Every read inside sees the database of one moment, and no writer waits for it."""
    if connection.vendor == "postgresql":
        with without_time_limits(), atomic(durable=True), connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield
    else:
        # This bypasses Django, whose SQLite transactions take the one write lock.
        connection.ensure_connection()
        connection.connection.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.connection.rollback()


def dump() -> Iterator[Rows]:
    for model in copied_models():
        columns = [field.attname for field in model._meta.local_concrete_fields if not field.generated]
        rows: list[list[Any]] = []
        size = 0
        order = ["id"] if model is Event else []  # a trigger refuses an event of an older version than the last
        for row in model._base_manager.order_by(*order).values_list(*columns).iterator(100):
            rows.append(list(row))
            size += sum(len(value) if isinstance(value, bytes | str) else 8 for value in row)
            if size > _FRAME:
                yield Rows(model._meta.label, columns, rows)
                rows, size = [], 0
        if rows:
            yield Rows(model._meta.label, columns, rows)


def load(frames: Iterable[Rows], registry: Apps) -> None:
    """Loads empty tables, inside the caller's transaction. `registry` has the models as they were at the backup."""
    quote = connection.ops.quote_name
    with connection.cursor() as cursor:
        for frame in frames:
            meta = registry.get_model(frame.model)._meta
            by_name = {field.attname: field for field in meta.local_concrete_fields}
            fields = [by_name[name] for name in frame.columns]
            columns, marks = ", ".join(quote(str(field.column)) for field in fields), ", ".join(["%s"] * len(fields))
            cursor.executemany(
                f"INSERT INTO {quote(meta.db_table)} ({columns}) VALUES ({marks})",
                [list(map(_prepared, fields, row)) for row in frame.rows],
            )
        for statement in connection.ops.sequence_reset_sql(no_style(), copied_models(registry)):
            cursor.execute(statement)
    # The trigger has queued every event again.
    sequenced = registry.get_model("audit.Leaf").objects.values("event_id")
    registry.get_model("audit.Unsealed").objects.filter(event_id__in=sequenced).delete()


def _prepared(field: "models.Field[Any, Any]", value: object) -> Any:
    return None if value is None else field.get_db_prep_save(field.to_python(value), connection)
