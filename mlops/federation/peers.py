"""This hospital's key, and the hospitals that it has been introduced to. It talks to no others."""

import re
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from ehr.sheets.sheet import folded
from mlops.datasets import catalogue
from mlops.datasets.schema import DatasetError, listed
from mlops.federation.signing import Identity
from mlops.federation.terms import MOST_SITES
from mlops.models import Peer, seal, unseal
from policies import ledger
from policies.actors import Actor
from policies.engine.events import HOME
from policies.models import Organisation
from privacy.models import organisation_keys

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class FederationError(DatasetError):
    """Nothing was stored. The message names the cause."""


class Hospital(Struct, frozen=True):
    format: Literal[1]
    key: str
    name: str
    url: str = ""  # where it is asked for plans and rounds; without one, it can only take part in ours


def identity() -> Identity:
    """The key is derived from the organisation's data key, so it survives a master key rotation and a restore."""
    return Identity(organisation_keys().pseudonym("federation", "signing key"))


def ourselves() -> Hospital:
    return Hospital(1, identity().key, Organisation.objects.get(id=HOME).name)


def others() -> list[Hospital]:
    return sorted(map(_opened, Peer.objects.all()), key=lambda one: one.name)


def everyone() -> dict[str, Hospital]:
    return {one.key: one for one in (ourselves(), *others())}


def by_key(key: str) -> Hospital | None:
    return next(map(_opened, Peer.objects.filter(key=key)), None)


def named(name: str) -> Hospital:
    known = everyone().values()
    for one in known:
        if folded(name) in (folded(one.name), one.key):
            return one
    raise FederationError(f"there is no hospital {name[:80]!r}; there are {listed(one.name for one in known)}")


def troubles() -> dict[str, str]:
    return dict(Peer.objects.exclude(trouble="").values_list("key", "trouble"))


def introduce(*, by: Actor, name: str, key: str, url: str = "") -> Hospital:
    """Adds a peer. If its key is already known, its name and address are updated."""
    peer = Hospital(1, key.strip().lower(), " ".join(name.split()), _address(url))
    if not re.fullmatch(r"[0-9a-f]{64}", peer.key):
        raise FederationError("a hospital's key is 64 hexadecimal digits, as `wardkey peer key` prints it there")
    if not 0 < len(peer.name) <= 200 or not peer.name.isprintable():
        raise FederationError("a hospital's name has 1 to 200 printable characters")
    with ledger.organisation(by) as home:
        home.record("introduce-peer", details={"peer": peer.name, "key": peer.key, "url": peer.url})
        rest = [one for one in everyone().values() if one.key != peer.key]
        if peer.key == identity().key:
            raise FederationError("that is this hospital's own key")
        if folded(peer.name) in {folded(one.name) for one in rest}:
            raise FederationError(f"the name {peer.name!r} belongs to another key")
        if len(rest) >= MOST_SITES:
            raise FederationError(f"a federation has {MOST_SITES} hospitals at most; remove one first")
        Peer(peer.key, seal(peer, f"peer/{peer.key}")).save()
    return peer


def remove(*, by: Actor, name: str) -> None:
    """Removes a peer. Its calls are refused from now on, as is any round that has it on the roster."""
    catalogue.require(by, "budget")
    peer = named(name)
    with ledger.organisation(by) as home:
        home.record("remove-peer", details={"peer": peer.name, "key": peer.key})
        if not Peer.objects.filter(key=peer.key).delete()[0]:
            raise FederationError("that is this hospital itself")


def _opened(stored: Peer) -> Hospital:
    return unseal(stored.sealed, f"peer/{stored.key}", Hospital)


def _address(url: str) -> str:
    try:
        parts = urlsplit(url)
        safe = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
        plain = re.fullmatch(r"[!-~]{1,500}", url) and not set(url) & set("@?#")
        if not url or (safe and plain and parts.hostname and parts.hostname.encode("idna") and parts.port != 0):
            return url.rstrip("/")
    except ValueError:
        pass
    raise FederationError("a hospital's address is like https://wardkey.example.org; http is for this machine only")
