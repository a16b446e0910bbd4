"""The `launch` value of an EHR launch. It holds the open chart's id, encrypted, and grants nothing by itself."""

import secrets
from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import NamedTuple

import msgspec
from django.core.cache import cache

from policies import clock
from policies.oauth.tokens import digest_of
from privacy.keys.cipher import Unreadable
from privacy.models import organisation_keys

_SECONDS = 600


class Launch(NamedTuple):
    patient: str
    encounter: str
    session: str  # the hash of the key of the session in which the button was pressed
    id: str
    expires: int

    def is_first_use_in(self, session: str) -> bool:
        """Only a first use, in the session that launched the app, counts as the user's approval."""
        return digest_of(session) == self.session and cache.add(f"launch/{self.id}", True, _SECONDS)


def new_launch(*, app: str, account: str, session: str, patient: str, encounter: str) -> str:
    launch = Launch(patient, encounter, digest_of(session), secrets.token_hex(8), clock.now() + _SECONDS * 1000)
    sealed = organisation_keys().details.seal(msgspec.msgpack.encode(launch), f"launch/{app}/{account}")
    return urlsafe_b64encode(sealed).decode().rstrip("=")


def open_launch(value: str, *, app: str, account: str) -> Launch | None:
    """Returns None if the value has expired, or was made for another app or another user."""
    try:
        opened = organisation_keys().details.open(urlsafe_b64decode(value + "=="), f"launch/{app}/{account}")
    except (ValueError, Unreadable):
        return None
    launch = msgspec.msgpack.decode(opened, type=Launch)
    return launch if clock.now() < launch.expires else None
