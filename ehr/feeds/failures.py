"""The queue of messages that could not be stored. Each waits encrypted, and nobody is shown more than its heading.

One that names a stored patient is sealed under that patient's key. Any is deleted when a patient whom it mentions is
erased, and in any case after `KEPT_DAYS`.
"""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import msgspec
from django.db.models import Count, F, QuerySet, Sum

from audit import sql
from audit.tlog.entry import ORGANISATION
from ehr.feeds.models import Failure, Feed
from ehr.fhir.identifiers import bare, folded
from ehr.gate.store import blind_index
from ehr.gate.store.shredding import was_erased
from ehr.metadata.people import name_term
from policies import clock, ledger
from policies.actors import Actor
from privacy.models import DataKey, organisation_keys

KEPT_DAYS = 30
MOST_WAITING, MOST_BYTES = 10_000, 2**30  # for each feed
_MOST_MENTIONS = 500


class Heading(NamedTuple):
    type: str
    control_id: str


class Mention(NamedTuple):
    """A patient, by one of: their source and id there, an identifier, or their birth date with their family name."""

    key: tuple[str, str] | None = None
    number: str = ""
    born: str = ""
    family: str = ""

    @property
    def terms(self) -> list[str]:
        """Of the blind index. A chart that has all of them may be meant."""
        if self.key:
            return [blind_index.patient_term(self.key[0], f"Patient/{self.key[1]}")]
        if self.number:
            return [f"identifier:{bare(self.number)}"]
        return [f"born:{self.born}", *map(name_term, folded(self.family)[:1])]


def keep(feed: Feed, data: bytes, cause: str, heading: Heading, mentioned: Iterable[Mention]) -> None:
    """A full queue keeps nothing more, and the sender still has its refusal."""
    mentions = list(islice(mentioned, _MOST_MENTIONS))
    digest = blind_index.token(f"failure\0{feed.name}\0{hashlib.sha256(data).hexdigest()}")
    if Failure.objects.filter(digest=digest).update(attempts=F("attempts") + 1, cause=cause):
        return
    held = Failure.objects.filter(feed=feed).aggregate(count=Count("id"), size=Sum("size", default=0))
    is_full = held["count"] >= MOST_WAITING or held["size"] + len(data) > MOST_BYTES
    is_removed = not Feed.objects.filter(name=feed.name).exists()
    if is_full or is_removed or any(was_erased(*one.key) for one in mentions if one.key):
        return
    singles = [one.terms[0] for one in mentions if not one.born]
    found = blind_index.owners(singles)
    charts = [chart for term in singles for chart in found.get(term, ())]
    stored = DataKey.objects.filter(owner__in=charts[:1]).first()
    keys = stored.unwrap() if stored else organisation_keys()
    failure = Failure(
        feed=feed,
        digest=digest,
        time=clock.now(),
        cause=cause,
        size=len(data),
        owner=keys.owner,
        mentions=[[blind_index.token(term).hex() for term in one.terms] for one in mentions],
        sealed_heading=organisation_keys().details.seal(msgspec.json.encode(heading), _place(digest, "heading")),
        sealed=keys.details.seal(data, _place(digest, feed.name)),
    )
    Failure.objects.bulk_create([failure], ignore_conflicts=True)


def heading_of(failure: Failure) -> Heading:
    text = organisation_keys().details.open(bytes(failure.sealed_heading), _place(bytes(failure.digest), "heading"))
    return msgspec.json.decode(text, type=Heading)


def content_of(failure: Failure) -> bytes | None:
    """For a replay. None if it has gone in the meantime, or its patient's key has."""
    sealed = Failure.objects.filter(id=failure.id).values_list("sealed", flat=True).first()
    key = None if failure.owner == ORGANISATION else DataKey.objects.filter(owner=failure.owner).first()
    keys = key.unwrap() if key else organisation_keys()
    if sealed is None or keys.owner != failure.owner:
        return None
    return keys.details.open(bytes(sealed), _place(bytes(failure.digest), failure.feed_id))


def failed_again(failure: Failure, cause: str) -> None:
    Failure.objects.filter(id=failure.id).update(attempts=F("attempts") + 1, cause=cause)


def waiting(feed: Feed) -> QuerySet[Failure]:
    """In the order in which they came."""
    return Failure.objects.filter(feed=feed).defer("sealed", "mentions").order_by("id")


def counts() -> dict[str, int]:
    return dict(Failure.objects.values_list("feed").annotate(Count("id")))


def start_work_on(*, by: Actor, feed: Feed, ids: Iterable[int] | None, to: str) -> Iterator[Failure]:
    """Logs what the administrator is about to do with these, or with all if `ids` is None."""
    chosen = list(waiting(feed) if ids is None else waiting(feed).filter(id__in=list(ids)))
    with ledger.organisation(by) as home:
        home.record("administer", details={"feed": feed.name, f"messages to {to}": len(chosen)})
    return iter(chosen)


def dismiss(*, by: Actor, feed: Feed, ids: Iterable[int] | None = None) -> int:
    """Returns how many it has deleted."""
    return _delete(one.id for one in start_work_on(by=by, feed=feed, ids=ids, to="dismiss"))


def forget(patient: str) -> None:
    """A step of an erasure, while the blind index still has the patient."""
    if rows := list(Failure.objects.values_list("id", "owner", "mentions")):
        own = {token.hex() for token in blind_index.tokens_of(patient)}
        _delete(id_ for id_, owner, mentions in rows if owner == patient or any(map(own.issuperset, mentions)))


def clear_expired() -> None:
    expired = Failure.objects.filter(time__lt=clock.now() - KEPT_DAYS * 86_400_000)
    _delete(expired.values_list("id", flat=True))


def _delete(ids: Iterable[int]) -> int:
    return sum(Failure.objects.filter(id__in=some).delete()[0] for some in sql.chunks(ids, 500))


def _place(digest: bytes, part: str) -> str:
    return f"failure/{digest.hex()}/{part}"
