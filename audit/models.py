"""The log's tables. Triggers make the database refuse to update or delete an event, a leaf or a checkpoint."""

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
    engine = models.SmallIntegerField(null=True)  # the event's `v`, which a trigger keeps from falling; None means 1
    hash = models.BinaryField(max_length=32)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain", "seq"], name="a_chain_never_forks")]
        # Each grows at few places, so appends touch few pages. The last columns let two filters meet in one index.
        indexes = [
            models.Index(fields=["actor", "time", "act", "role", "outcome"], name="event_by_actor"),
            models.Index(fields=["time"], name="event_by_time"),
            models.Index(fields=["act", "time", "role", "outcome"], name="event_by_act"),
            models.Index(fields=["role", "time", "act", "outcome"], name="event_by_role"),
            models.Index(fields=["time", "act", "role"], condition=models.Q(outcome="deny"), name="refusal_by_time"),
        ]


class Unsealed(models.Model):
    """The events that are not in the tree yet. A trigger adds each, so this commits when and only when they do."""

    event = models.OneToOneField(Event, models.DO_NOTHING, primary_key=True, db_constraint=False, related_name="+")


class Leaf(models.Model):
    """An event's place in the Merkle tree."""

    position = models.BigIntegerField(primary_key=True)
    event = models.OneToOneField(Event, models.DO_NOTHING, db_constraint=False, related_name="leaf")
    hashes = models.BinaryField()  # of each perfect subtree that ends with this leaf, by height: two on average


class SignedCheckpoint(models.Model):
    origin = models.CharField(max_length=255)
    size = models.BigIntegerField()
    time = models.BigIntegerField()
    note = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["origin", "size"], name="one_root_for_each_size")]


class Witness(models.Model):
    """Someone whom this log asks to cosign its checkpoints."""

    name = models.CharField(primary_key=True, max_length=255)
    key = models.TextField()
    url = models.TextField()
    size = models.BigIntegerField(default=0)  # that it last cosigned, or says it did
    cosigned = models.TextField(blank=True)  # the newest checkpoint with its cosignature
    trouble = models.TextField(blank=True)  # why the last request failed


class WatchedLog(models.Model):
    """Another log, whose checkpoints this Wardkey cosigns."""

    origin = models.CharField(primary_key=True, max_length=255)
    key = models.TextField()
    active = models.BooleanField(default=True)  # a row is never deleted: a witness that forgets would cosign a fork
    size = models.BigIntegerField(default=0)
    checkpoint = models.TextField(blank=True)  # the newest that was cosigned
    refused = models.TextField(blank=True)  # the last that the log signed and did not show to extend it


class Bookmark(models.Model):
    """How far one follower has read the sequenced log. Positions, unlike ids, are given out in commit order."""

    follower = models.CharField(primary_key=True, max_length=32)
    position = models.BigIntegerField(default=0)  # of the first leaf that it has not read

    @classmethod
    def of(cls, follower: str) -> int:
        return cls.objects.filter(follower=follower).values_list("position", flat=True).first() or 0

    @classmethod
    def advance(cls, follower: str, old: int, new: int) -> bool:
        """False if another process has moved it first."""
        cls.objects.get_or_create(follower=follower)
        return bool(cls.objects.filter(follower=follower, position=old).update(position=new))


class Tally(models.Model):
    """How many sequenced events of one sort fell in a quarter of an hour. See `audit.tallies`."""

    pk = models.CompositePrimaryKey("quarter", "role", "purpose", "act", "outcome")
    quarter = models.BigIntegerField()  # its first millisecond
    role = models.CharField(max_length=32)
    purpose = models.CharField(max_length=64)
    act = models.CharField(max_length=32)
    outcome = models.CharField(max_length=8)
    events = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["purpose", "quarter"], name="tally_by_purpose")]
