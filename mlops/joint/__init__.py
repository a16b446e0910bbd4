"""One statistic over several hospitals, by secure aggregation.

Each hospital works out noisy sums under its own consents and budget, and masks them. The hospital that asked can read
only their total. `coordinating` is that hospital's side, and `participation` is each site's.

The tables are those of `mlops.federation`. This package is a Django app only so that older databases can be migrated.
"""
