"""The product's settings, with a lease short enough to wait for."""

from wardkey.settings import *  # noqa: F403

WARDKEY_JOB_LEASE_SECONDS = 3
