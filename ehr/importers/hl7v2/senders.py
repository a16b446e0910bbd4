"""The settings with which one sender's messages are read and answered."""

from datetime import tzinfo
from zoneinfo import ZoneInfo

import msgspec
from django.utils.timezone import get_default_timezone
from msgspec import Struct

from ehr.feeds.models import MLLP, Feed


class Settings(Struct, frozen=True, omit_defaults=True):
    time_zone: str = ""  # of times with no offset; the hospital's if empty
    codec: str = "utf-8"  # of a message with no MSH-18
    authority: str = ""  # of record numbers that name none; the sending facility if empty
    accepts_tests: bool = False  # in production too
    certificates: str = ""  # as PEM: the sender's own, or with `certified_name` those of its issuers
    certified_name: str = ""
    enhanced: bool = False  # whether MSH-15 and MSH-16 decide the answer


class Sender(Struct, frozen=True):
    name: str  # the feed's, or the source of an import
    settings: Settings = Settings()
    live: bool = False  # a feed. A file's ids may collide with another system's.
    admits: bool = False
    named: bool = True  # an import that names no source may hold several systems' files

    @classmethod
    def of(cls, feed: Feed, *, live: bool = True) -> "Sender":
        return cls(feed.name, msgspec.convert(feed.settings, Settings), live, feed.admits)

    @classmethod
    def of_files(cls, source: str, *, named: bool) -> "Sender":
        """Files that are imported under a feed's name are read as that feed's messages are."""
        feed = Feed.objects.filter(name=source, kind=MLLP).first()
        return cls.of(feed, live=False) if feed else cls(source, named=named)

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.settings.time_zone) if self.settings.time_zone else get_default_timezone()
