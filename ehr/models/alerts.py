"""What the alerts remember of each user's past."""

from django.db import models


class Opening(models.Model):
    """An account opened a chart on a day, in the hospital's time zone. It repeats what the log shows."""

    pk = models.CompositePrimaryKey("account", "day", "patient")
    account = models.CharField(max_length=32)
    day = models.DateField(db_index=True)
    patient = models.CharField(max_length=32)
