"""What an account has been told."""

from django.db import models


class Notification(models.Model):
    """One row for each recipient. Its words and its link are sealed under the key of `owner`, and go with it."""

    account = models.CharField(max_length=32)
    owner = models.CharField(max_length=32, db_index=True)  # a patient, or the organisation
    time = models.BigIntegerField()
    sealed = models.BinaryField()
    seen = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["account", "id"], name="notification_by_account"),
            models.Index(fields=["account"], condition=models.Q(seen=False), name="notification_unseen"),
        ]
