"""Settles a chart with no database. A record's id is its key, and an organisation's handle is its name."""

from datetime import UTC

from ehr.filing.extraction import Reader
from ehr.filing.facts import Version
from ehr.filing.settling import settle
from ehr.filing.submissions import Submission
from ehr.labels import Vocabulary


class _EmptyDirectory:
    def look_up(self, wanted):
        return {}

    def future_id(self, source, name, key):
        return key

    def organisation(self, kind, name):
        return name


def settled(*resources):
    reader, version = Reader(Vocabulary.starter(), UTC), Version(b"", 0, "operator", imported=True)
    chart = {one["id"]: reader.facts(one["id"], Submission(one, one["id"], "test"), version, None) for one in resources}
    return settle(chart, _EmptyDirectory())
