"""The published versions of the policy, and the proposed ones."""

from django.db import models


class PolicyVersion(models.Model):
    version = models.IntegerField(primary_key=True)
    text = models.TextField()
    published_by = models.CharField(max_length=32)
    time = models.BigIntegerField()


class Proposal(models.Model):
    """A policy that waits for its second approver. An account has one at most."""

    by = models.CharField(primary_key=True, max_length=32)
    base = models.IntegerField()
    text = models.TextField()
