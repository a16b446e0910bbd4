"""The product's settings, with the tests' own jobs and routes, and a lease short enough to wait for."""

from wardkey.settings import *  # noqa: F403
from wardkey.settings import WARDKEY_JOBS

ROOT_URLCONF = "tests.wardkey.serving.urls"
WARDKEY_JOBS = [*WARDKEY_JOBS, "tests.ehr.jobs.kinds"]
WARDKEY_JOB_LEASE_SECONDS = 4
