"""Founds the demo's hospital a month ago, imports its charts, and plays its days up to this morning."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from random import Random
from unittest.mock import patch

from django.db import connection
from django.utils.timezone import localdate

from ehr.consent import drafting
from ehr.importers.importer import Progress, import_records
from policies.actors import operator
from wardkey import installation
from wardkey.demo import synthetic
from wardkey.demo.building import morning
from wardkey.demo.building.backdating import backdated
from wardkey.demo.building.hospital import Hospital
from wardkey.demo.building.month import DAYS, Month
from wardkey.demo.home import Cast, DemoError
from wardkey.demo.synthetic import Chart
from wardkey.demo.synthetic.fhir.elements import collection


def seed(patients: int, now: datetime, progress: Progress) -> Cast:
    with _synced_once(), backdated(now - timedelta(DAYS + 1)) as clock:
        installation.create(synthetic.HOSPITAL)
        hospital = Hospital(_import_charts(patients, progress))
        month = Month(hospital)
        for days_ago in range(DAYS, 0, -1):
            month.play_day(clock, now.date() - timedelta(days_ago), days_ago)
            progress("Playing a month", DAYS - days_ago + 1, DAYS)
        clock.skip_to(now - timedelta(minutes=40))
        morning.fill_the_queues(hospital, month.keep_long_stays())
        month.end()
    return hospital.cast


def _import_charts(patients: int, progress: Progress) -> dict[str, Chart]:
    """Returns them by their id in Wardkey."""
    charts, random = list(synthetic.charts(patients, today=localdate())), Random(0)
    for chart in charts:
        if chart.story or random.random() < 0.9:
            draft = drafting.research(statistics=True, training=random.random() < 0.95, signed=localdate())
            consent = drafting.build(draft, chart.patient) | {"id": f"{chart.patient}-research"}
            chart.bundle["entry"] += collection([consent])["entry"]
    report = import_records(operator(), [synthetic.directory(), *(chart.bundle for chart in charts)], progress=progress)
    if report.rejected:
        raise DemoError(f"the demo's own records were refused: {report.rejected[0]}")
    ids = {in_source: id_ for id_, in_source in report.patients.items()}
    return {ids[chart.patient]: chart for chart in charts}


@contextmanager
def _synced_once() -> Iterator[None]:
    """A demo that is cut off while it is built is thrown away, so no commit of it needs to wait for the disk."""
    options = connection.settings_dict["OPTIONS"]
    with patch.dict(options, init_command=f"{options['init_command']}; PRAGMA synchronous=NORMAL"):
        yield
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    connection.close()  # the next connection has the usual setting
