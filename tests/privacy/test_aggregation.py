import numpy as np
import pytest

from privacy.aggregation import NARROW, WIDE, mask, new_secret, public_key, total

SECRETS = [new_secret() for _ in range(12)]
KEYS = [public_key(secret) for secret in SECRETS]


def masked(vectors, ring=WIDE, context=b"turn"):
    return [mask(vector, ring, secret, KEYS, context) for vector, secret in zip(vectors, SECRETS, strict=True)]


@pytest.mark.parametrize(("ring", "largest"), [(WIDE, 4e9), (NARROW, 1 / 12)])
def test_the_masked_sum_of_twelve_large_sites_is_the_plain_sum(ring, largest):
    vectors = np.random.default_rng(0).uniform(-largest, largest, (12, 500))
    vectors[:, 0], vectors[:, 1] = largest, -largest
    assert total(masked(vectors, ring), ring) == pytest.approx(vectors.sum(0), rel=1e-14, abs=1e-5 + 12 / ring.scale)


@pytest.mark.parametrize("count", [1, 11])
def test_any_sum_short_of_all_parties_is_spread_over_the_whole_ring(count):
    partial = total(masked(np.zeros((12, 4000)))[:count], WIDE)
    quarters, _ = np.histogram(partial, 4, (-2 * WIDE.reach, 2 * WIDE.reach))
    assert quarters.min() > 800


def test_masks_of_different_contexts_do_not_cancel():
    zeros = np.zeros((12, 100))
    assert np.abs(total([*masked(zeros)[:11], masked(zeros, context=b"next")[11]], WIDE)).min() > 1


def test_values_below_one_step_are_right_on_average():
    assert NARROW.encode(np.full(20_000, 0.25 / NARROW.scale)).mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("value", [np.nan, np.inf, 2 * WIDE.reach])
def test_a_value_out_of_reach_is_refused_and_not_wrapped(value):
    with pytest.raises(ValueError, match="reach"):
        mask(np.array([value]), WIDE, SECRETS[0], KEYS, b"")


@pytest.mark.parametrize("parties", [KEYS[1:], [*KEYS, KEYS[1]]])
def test_a_party_masks_only_among_different_keys_with_its_own(parties):
    with pytest.raises(ValueError, match="different keys"):
        mask(np.zeros(1), WIDE, SECRETS[0], parties, b"")
