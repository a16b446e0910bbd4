"""Organisations, accounts, and the changes to accounts that an officer approves."""

import msgspec
from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models

from policies.engine.events import AccountRequested, AccountSet, MappingSet, WaitingRequest
from policies.models.names import open_name, seal_name


class Organisation(models.Model):
    id = models.CharField(primary_key=True, max_length=32)
    kind = models.CharField(max_length=16)
    sealed_name = models.BinaryField()

    @property
    def name(self) -> str:
        return open_name(self.sealed_name, self.id)


class Premises(models.Model):
    """The postal address of an organisation that an administrator has entered."""

    organisation = models.OneToOneField(Organisation, models.PROTECT, primary_key=True, related_name="+")
    sealed_address = models.BinaryField()

    @property
    def address(self) -> str:
        return open_name(self.sealed_address, f"{self.organisation_id}/address")


class Account(AbstractBaseUser):
    """A person or a service, in one role. There are no superusers: what an account may do comes from the policy."""

    id = models.CharField(primary_key=True, max_length=32)
    username = models.CharField(max_length=150, unique=True)
    sealed_name = models.BinaryField(default=b"")
    sealed_address = models.BinaryField(default=b"")  # their home, which only the alerts read
    service = models.BooleanField(default=False)
    practitioner = models.CharField(max_length=64, blank=True)  # this person's entry in the directory
    generation = models.IntegerField(db_default=0)  # raising it ends every session

    # Projected from the log:
    role = models.CharField(max_length=32)
    organisation = models.ForeignKey(Organisation, models.PROTECT, null=True, related_name="+")
    groups = models.TextField(blank=True)  # names, joined by spaces
    is_active = models.BooleanField(default=False)
    wards = models.TextField(blank=True, db_default="")  # ids, joined by spaces
    staff_number = models.CharField(max_length=16, blank=True, db_default="")

    USERNAME_FIELD = "username"
    objects = BaseUserManager["Account"]()

    @property
    def full_name(self) -> str:
        return open_name(self.sealed_name, self.id)

    @property
    def display_name(self) -> str:
        return self.full_name or self.username

    def rename(self, name: str) -> None:
        self.sealed_name = seal_name(name, self.id) if name else b""
        self.save(update_fields=["sealed_name"])

    def get_session_auth_hash(self) -> str:
        return f"{super().get_session_auth_hash()}/{self.generation}"

    @property
    def home_address(self) -> str:
        return open_name(self.sealed_address, f"{self.id}/address")

    @property
    def as_logged(self) -> AccountSet:
        groups, wards = tuple(self.groups.split()), tuple(self.wards.split())
        return AccountSet(self.id, self.role, self.organisation_id, groups, self.is_active, wards, self.staff_number)


class AccountRequest(models.Model):
    """An administrator's change that waits for an officer. A new account has no row of its own until then."""

    account = models.CharField(primary_key=True, max_length=32)
    seq = models.BigIntegerField()
    by = models.CharField(max_length=32)
    time = models.BigIntegerField()
    text = models.TextField()

    @property
    def waiting(self) -> WaitingRequest:
        return WaitingRequest(self.seq, self.by, self.time, msgspec.json.decode(self.text, type=AccountRequested))


class GroupMapping(models.Model):
    """What the members of a staff directory's group get, or will get once an officer approves."""

    pk = models.CompositePrimaryKey("group", "approved")
    group = models.CharField(max_length=32)
    approved = models.BooleanField()
    provisioner = models.CharField(max_length=32)
    role = models.CharField(max_length=32, blank=True)
    wards = models.TextField(blank=True)  # ids, joined by spaces
    by = models.CharField(max_length=32)

    @property
    def change(self) -> MappingSet:
        return MappingSet(self.group, self.approved, self.provisioner, self.role, tuple(self.wards.split()))
