"""Resolves a chart with no database. A record's id is its key, and an organisation's handle is its name."""

from datetime import UTC

from ehr.metadata.extraction import Extractor
from ehr.metadata.labels import Vocabulary
from ehr.metadata.records import Version
from ehr.metadata.resolving import resolve_chart
from ehr.metadata.submissions import Submission


class EmptyDirectory:
    def look_up(self, wanted):
        return {}

    def future_id(self, source, name, key):
        return key

    def organisation(self, kind, name):
        return name


def resolved(*resources):
    reader, version = Extractor(Vocabulary.starter(), UTC), Version(b"", 0, "operator", imported=True)
    chart = {
        one["id"]: reader.metadata(one["id"], Submission(one, one["id"], "test"), version, None) for one in resources
    }
    return resolve_chart(chart, EmptyDirectory())
