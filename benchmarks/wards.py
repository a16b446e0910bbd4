"""What a month's rota costs to import, to read under, and to replay.

It works in a temporary home, and on a new database of the PostgreSQL server that DATABASE_URL names, if any.
"""

import argparse
import os
import tempfile

import django

from benchmarks.harness.scratch import scratch_database


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.wards", description=__doc__)
    parser.add_argument("--staff", type=int, default=1500)
    parser.add_argument("--reads", type=int, default=1000, help="of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="wardkey-benchmark-") as home, scratch_database() as url:
        os.environ.update(
            DATABASE_URL=url, WARDKEY_HOME=home, WARDKEY_KEYS="", DJANGO_SETTINGS_MODULE="wardkey.settings"
        )
        django.setup()
        from benchmarks.steps.wards import measure

        measure(max(options.staff, 30), max(options.reads, 10))


if __name__ == "__main__":
    main()
