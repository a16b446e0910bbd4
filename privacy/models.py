"""Data keys, as the database holds them: wrapped."""

from functools import cache

from django.db import models

from audit.tlog.entry import ORGANISATION
from privacy.keys import masters
from privacy.keys.cipher import Keys


class DataKey(models.Model):
    """One for each patient, and one for the organisation. The organisation's is under the master key now in use."""

    owner = models.CharField(primary_key=True, max_length=32)
    master = models.IntegerField()
    wrapped = models.BinaryField()

    def unwrap(self) -> Keys:
        return masters.unwrap(self.owner, bytes(self.wrapped), self.master)


def store_keys(*keys: Keys) -> None:
    """Call it under the organisation's lock, so that no key is wrapped by a master that a rotation has left behind."""
    master = DataKey.objects.values_list("master", flat=True).get(owner=ORGANISATION)
    DataKey.objects.bulk_create(DataKey(one.owner, master, masters.wrap(one, master)) for one in keys)


@cache
def organisation_keys() -> Keys:
    return DataKey.objects.get(owner=ORGANISATION).unwrap()
