"""Reads and converts a whole CSV export, as an importer would."""

import io
from collections import defaultdict
from functools import cache

from ehr.importers.report import Remark
from ehr.importers.synthea import Converter, read_table
from tests.corpus import FHIR


def read(content, file):
    data = content.encode() if isinstance(content, str) else content
    return list(read_table(lambda: io.BytesIO(data), file))


def convert(files):
    """The resources by patient, with the directory's under None, and the faults."""
    converter, rows, results = Converter(), defaultdict(list), defaultdict(list)
    for file, content in files.items():
        for row in read(content, file):
            if isinstance(row, Remark):
                results[None].append(row)
            elif row.patient is None:
                results[None].append(converter.add_directory(row))
            else:
                rows[row.patient].append(row)
    results |= {patient: list(converter.convert_chart(chart)) for patient, chart in rows.items()}
    faults = [each for made in results.values() for each in made if isinstance(each, Remark)]
    return {
        key: [each.resource for each in made if not isinstance(each, Remark)] for key, made in results.items()
    }, faults


@cache
def corpus_export(folder):
    return convert({path.name: path.read_bytes() for path in (FHIR / folder).glob("*.csv")})
