"""Wards, rotas and staff numbers."""

from functools import lru_cache

import msgspec
from django.db import models

from policies.engine.events import Duty, RotaSet
from policies.models.names import open_name


class Ward(models.Model):
    """Its code and name are sealed, since a stay on a ward can say what is wrong with a patient."""

    id = models.CharField(primary_key=True, max_length=32)
    sealed = models.BinaryField()

    @property
    def code(self) -> str:
        return self._lines[0]

    @property
    def name(self) -> str:
        return self._lines[1]

    @property
    def is_removed(self) -> bool:
        return self._lines[2:] == ["removed"]

    @property
    def _lines(self) -> list[str]:
        return open_name(self.sealed, f"ward/{self.id}").split("\n")


class StaffNumber(models.Model):
    """Whom a staff number stands for. It is no projection: the log holds the assignments that follow from it."""

    id = models.CharField(primary_key=True, max_length=16)  # a keyed hash of the number
    sealed = models.BinaryField()  # the clinician's name, and the source that gave them the number
    logged = models.BooleanField(default=False)  # whether the log has a copy of it, for a restore


class Rota(models.Model):
    """One account's shifts and cover, from about the day of their last change on. Earlier ones are in the log."""

    account = models.CharField(primary_key=True, max_length=32)
    duties = models.TextField()

    @property
    def change(self) -> RotaSet:
        return read_rota(self.account, self.duties)


@lru_cache(maxsize=4096)
def read_rota(account: str, duties: str) -> RotaSet:
    return RotaSet(account, msgspec.json.decode(duties, type=tuple[Duty, ...]))
