"""Records in clear, with an indexed column for each search parameter."""

from datetime import UTC, datetime
from typing import Any

from django.db import models


class Record(models.Model):
    id: "models.CharField[str, str]" = models.CharField(primary_key=True, max_length=64)
    patient: "models.CharField[str, str]" = models.CharField(max_length=64)
    type: "models.CharField[str, str]" = models.CharField(max_length=64)
    code: "models.TextField[str, str]" = models.TextField()  # as system|code
    date: "models.DateTimeField[datetime | None, datetime | None]" = models.DateTimeField(null=True)
    resource: "models.JSONField[object, object]" = models.JSONField()

    class Meta:
        indexes = [
            models.Index(fields=["patient", "type", "id"]),
            models.Index(fields=["patient", "type", "code", "date"]),
        ]

    @classmethod
    def of(cls, resource: dict[str, Any], patient: str) -> "Record":
        concept, when = resource.get("code"), resource.get("effectiveDateTime")
        codings = concept.get("coding") if isinstance(concept, dict) else None
        return cls(
            id=resource["id"],
            patient=patient,
            type=resource["resourceType"],
            code=f"{codings[0].get('system')}|{codings[0].get('code')}" if codings else "",
            date=datetime.fromisoformat(when).astimezone(UTC) if when else None,
            resource=resource,
        )
