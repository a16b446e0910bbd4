"""Records in clear."""

from django.db import models


class Record(models.Model):
    id: "models.CharField[str, str]" = models.CharField(primary_key=True, max_length=64)
    patient: "models.CharField[str, str]" = models.CharField(max_length=64)
    type: "models.CharField[str, str]" = models.CharField(max_length=64)
    resource: "models.JSONField[object, object]" = models.JSONField()

    class Meta:
        indexes = [models.Index(fields=["patient", "type"])]
