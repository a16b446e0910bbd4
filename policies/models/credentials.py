"""What lets someone into an account, and the e-mail that carries it. No table here is a projection of the log."""

from django.db import models

from policies.models.accounts import Account


class Token(models.Model):
    """A bearer token for the API. Only its hash is kept."""

    digest = models.CharField(primary_key=True, max_length=64)
    account = models.ForeignKey(Account, models.CASCADE, related_name="+")
    issued = models.BigIntegerField(db_default=0)
    expires = models.BigIntegerField()
    issued_by = models.CharField(max_length=200)
    # Of a client's token. One from the operator has neither, and is bound by the policy alone.
    scopes = models.TextField(db_default="")
    purpose = models.TextField(db_default="")


class Client(models.Model):
    """How a program proves itself, and on what terms. Its id is its account's."""

    account = models.OneToOneField(Account, models.CASCADE, primary_key=True, related_name="+")
    keys = models.JSONField(default=list)  # public JSON Web Keys
    jwks_url = models.TextField(blank=True)
    internal = models.BooleanField(db_default=False)  # it was registered as one of the hospital's own systems
    purposes = models.TextField()  # these and the scopes are joined by spaces
    scopes = models.TextField()
    per_minute = models.IntegerField()
    edition = models.IntegerField(default=0)  # rises with each change to the above
    minute = models.BigIntegerField(default=0)  # since 1970, in which it has made `used` requests
    used = models.IntegerField(default=0)
    last_token = models.BigIntegerField(null=True)


class Assertion(models.Model):
    """The hash of a client's id with a `jti` that it has used."""

    digest = models.CharField(primary_key=True, max_length=64)
    expires = models.BigIntegerField(db_index=True)


class Invitation(models.Model):
    """The code with which someone takes up their account. Only its hash is kept, and only until it is used."""

    account = models.OneToOneField(Account, models.CASCADE, primary_key=True, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires = models.BigIntegerField()
    proof = models.CharField(max_length=64, default="")  # keyed hash of the birth date that must come with the code
    tries = models.IntegerField(default=0)


class Challenge(models.Model):
    """The hash of a code that was sent by e-mail, to reset a password or to confirm the address."""

    digest = models.CharField(primary_key=True, max_length=64)
    account = models.ForeignKey(Account, models.CASCADE, related_name="+")
    purpose = models.CharField(max_length=16)
    expires = models.BigIntegerField()


class Contact(models.Model):
    """An account's e-mail address, sealed under the key of `owner`: a patient's own, or the organisation's."""

    account = models.OneToOneField(Account, models.CASCADE, primary_key=True, related_name="+")
    owner = models.CharField(max_length=32)
    sealed = models.BinaryField()
    index = models.CharField(max_length=32, db_index=True)
    confirmed = models.BooleanField()
    quiet_until = models.BigIntegerField(default=0)  # news waits until then


class Letter(models.Model):
    """An e-mail that waits for the worker. Its words, and any code in it, are made when it is sent."""

    account = models.ForeignKey(Account, models.CASCADE, related_name="+")
    purpose = models.CharField(max_length=16)
    due = models.BigIntegerField(db_index=True)
    attempts = models.IntegerField(default=0)


class SingleSignOn(models.Model):
    """Who an account is at the identity provider, as a keyed hash of the issuer and the subject."""

    account = models.OneToOneField(Account, models.CASCADE, primary_key=True, related_name="+")
    subject = models.CharField(max_length=64, unique=True)
