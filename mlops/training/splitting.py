"""Cuts tables into sites and a test for a rehearsal. A row's place follows from the row and a salt alone.

So one person more or less moves nobody else, which the run's epsilon relies on.
"""

import numpy as np

from mlops.datasets.table import Table
from mlops.learning.learner import draws
from mlops.modelling.features import Rows, usable
from mlops.modelling.recipe import Recipe

TEST_SHARE = 0.2


def split(recipe: Recipe, table: Table, sites: int, test_share: float, salt: bytes) -> tuple[list[Table], Rows]:
    """Returns each site's rows, and those held out. The sites are about equal, as chance has it."""
    rows = usable(recipe, table)
    places = np.floor((draws(rows, salt) - test_share) / (1 - test_share) * sites)
    dealt = (rows[places == site] for site in range(sites))
    return [Table(table.schema, some, np.arange(len(some))) for some in dealt], rows[places < 0]
