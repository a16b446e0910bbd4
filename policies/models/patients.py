"""What decisions about one patient depend on: relationships, assignments, consents, legal holds and erasure."""

from django.db import models

from policies.engine.events import AssignmentSet, RelationshipSet


class Relationship(models.Model):
    """A tie between a patient and a user or an organisation: care, referral, coverage, a proxy, emergency access."""

    pk = models.CompositePrimaryKey("patient", "holder", "tie")
    patient = models.CharField(max_length=32)
    holder = models.CharField(max_length=40)
    tie = models.CharField(max_length=16)
    start = models.BigIntegerField(null=True, db_column="starts")
    end = models.BigIntegerField(null=True, db_column="ends")

    class Meta:
        indexes = [models.Index(fields=["holder", "patient"], name="relationship_by_holder")]

    @property
    def change(self) -> RelationshipSet:
        return RelationshipSet(self.tie, self.holder, self.start, self.end)  # type: ignore[arg-type]


class Assignment(models.Model):
    """A patient's stay on a ward, or the part that a practitioner or a department has in their care."""

    pk = models.CompositePrimaryKey("patient", "record", "holder")
    patient = models.CharField(max_length=32)
    record = models.CharField(max_length=64)
    holder = models.CharField(max_length=40)
    by = models.CharField(max_length=32, db_column="made_by")
    since = models.BigIntegerField()
    end = models.BigIntegerField(null=True, db_column="ends")

    class Meta:
        indexes = [models.Index(fields=["holder", "end"], name="assignment_by_holder")]

    @property
    def change(self) -> AssignmentSet:
        return AssignmentSet(self.record, self.holder, self.by, self.since, self.end)


class Consent(models.Model):
    """A consent in force, as the engine reads it. Its FHIR form, with every version, is a record in the chart."""

    pk = models.CompositePrimaryKey("patient", "id")
    patient = models.CharField(max_length=32)
    id = models.CharField(max_length=64)
    provision = models.TextField()
    sealed = models.BinaryField()
    end = models.BigIntegerField(null=True, db_column="ends", db_index=True)


class Retention(models.Model):
    """Whether a patient's chart is under a legal hold, or has been erased. No row means neither."""

    patient = models.CharField(primary_key=True, max_length=32)
    held = models.BooleanField(default=False)
    erased_under = models.IntegerField(null=True)  # final once no master key up to this version is left
