"""The product's settings, with the tests' own jobs and a lease short enough to wait for."""

from wardkey.settings import *  # noqa: F403

WARDKEY_JOBS = ["tests.ehr.jobs.kinds"]
WARDKEY_JOB_LEASE_SECONDS = 3
