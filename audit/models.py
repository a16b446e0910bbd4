"""The log's tables. Triggers make the database refuse to update or delete an event."""

from django.db import models


class Event(models.Model):
    """`data` is the event. The other columns are copies from it, for finding events."""

    chain = models.CharField(max_length=32)
    seq = models.BigIntegerField()
    time = models.BigIntegerField()
    act = models.CharField(max_length=32)
    outcome = models.CharField(max_length=8)
    actor = models.CharField(max_length=32)
    role = models.CharField(max_length=32)
    purpose = models.CharField(max_length=64)
    hash = models.BinaryField(max_length=32)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="a_chain_never_forks")]
        indexes = [models.Index(fields=["actor", "time"], name="event_by_actor")]
