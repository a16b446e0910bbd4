"""The settings that production mode refuses to start with."""

import stat
from collections.abc import Iterator

from django.conf import settings
from django.db import connection

from wardkey.signin_settings import LOOPBACK

SHORTEST_TOKEN = 20


def hazards() -> Iterator[str]:
    """Yields a message for each unsafe setting, which names it and says what to do."""
    if "*" in settings.ALLOWED_HOSTS or set(settings.ALLOWED_HOSTS) == set(settings.WARDKEY_LOCAL_HOSTS):
        yield "WARDKEY_HOSTS must list the names at which users reach Wardkey, and not *"
    if settings.ALLAUTH_TRUSTED_PROXY_COUNT < 1:
        yield "WARDKEY_PROXIES must be at least 1, since only a proxy in front of Wardkey can speak TLS"
    if 0 < len(settings.WARDKEY_METRICS_TOKEN) < SHORTEST_TOKEN:
        yield f"WARDKEY_METRICS_TOKEN must have at least {SHORTEST_TOKEN} characters"
    encrypted = settings.EMAIL_USE_TLS or settings.EMAIL_USE_SSL
    if settings.WARDKEY_MAIL and not encrypted and settings.EMAIL_HOST not in LOOPBACK:
        yield "EMAIL_URL would send sign-in codes in clear; use smtp+tls:// or smtp+ssl://"
    yield from _open_keys()
    yield from _forgetful_database()


def _open_keys() -> Iterator[str]:
    for path in sorted(settings.WARDKEY_KEYS.glob("*.key")):
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            yield f"other users of this machine can open {path}; run `chmod 600` on it"


def _forgetful_database() -> Iterator[str]:
    """A record is released once its event has committed, so a commit must survive a power cut."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            for name in ("fsync", "synchronous_commit", "full_page_writes"):
                cursor.execute("SELECT current_setting(%s)", [name])
                if cursor.fetchone() == ("off",):
                    yield f"PostgreSQL has {name} off, so a crash could lose logged events; turn it on"
