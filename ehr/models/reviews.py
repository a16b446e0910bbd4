"""What waits for the privacy officer."""

from django.db import models


class Review(models.Model):
    """What it is about and what was decided are sealed under the key of `owner`, and go with it."""

    id = models.CharField(primary_key=True, max_length=32)  # keyed from its cause, so that a cause is queued once
    kind = models.CharField(max_length=16)
    owner = models.CharField(max_length=32, db_index=True)  # a patient, or the organisation
    subject = models.CharField(max_length=32, blank=True)  # the account whose conduct is in question
    opened = models.BigIntegerField()
    sealed = models.BinaryField()
    closed = models.BigIntegerField(null=True)
    closed_by = models.CharField(max_length=32, blank=True)
    sealed_finding = models.BinaryField(default=b"")

    class Meta:
        indexes = [models.Index(fields=["closed", "kind", "opened"], name="review_queue")]
