"""Settings under which the first worker stalls on the third chart of a relabelling, until it is killed."""

from wardkey.settings import *  # noqa: F403
from wardkey.settings import WARDKEY_JOBS

WARDKEY_JOBS = [*WARDKEY_JOBS, "tests.wardkey.serving.stall"]
WARDKEY_JOB_LEASE_SECONDS = 4
