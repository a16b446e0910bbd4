"""With all five categories denied, ordinary care in outside exports stays visible, under local names too."""

import pytest

from benchmarks.steps.visibility import COPIES, measure
from tests.corpus import CORPUS, needs_corpus

pytestmark = [needs_corpus, pytest.mark.django_db]


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize("folder", ["synthea-bundles-2024", "au-core"])
def test_nine_in_ten_ordinary_medicines_and_results_stay_visible(folder, copy):
    counts = measure(CORPUS, folder, copy)
    for kind in ("medicines", "results"):
        assert counts[kind, True] >= 9 * counts[kind, False] and counts[kind, True] > 30
    assert counts["sensitive", True] == 0
