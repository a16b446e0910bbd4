"""Limits on what one person contributes. What is kept of a person depends on their own rows and on chance alone."""

import os

import numpy as np
from numpy.typing import NDArray

from privacy.dp.accuracy import Grid

Integers = NDArray[np.int64]

_RANDOM_BITS = 24  # which leaves room in a sort key for 50 million people in 10,000 groups


def bound(person: Integers, group: Integers, most_groups: int, most_rows: int) -> Integers:
    """The positions of the rows to keep: for each person, `most_rows` at random in each of `most_groups` at random."""
    if not len(person):
        return person
    pair = person * (group.max() + 1) + group
    order = _shuffled_within(pair)
    place = _place_in_run(pair[order])
    owners = person[order[place == 0]]  # of each pair
    by_owner = _shuffled_within(owners)
    chosen = np.empty(len(owners), bool)
    chosen[by_owner] = _place_in_run(owners[by_owner]) < most_groups
    kept: Integers = order[chosen[np.cumsum(place == 0) - 1] & (place < most_rows)]
    return kept


def shuffled(count: int) -> Integers:
    return np.argsort(np.frombuffer(os.urandom(8 * count), np.uint64))


def on_grid(values: NDArray[np.float64], grid: Grid) -> Integers:
    """Clamps, since OpenDP takes declared bounds on trust. The caller has dealt with missing values."""
    steps = np.rint((values.clip(grid.minimum, grid.maximum) - grid.origin) / grid.step)
    clamped: Integers = steps.astype(np.int64).clip(grid.steps(grid.minimum), grid.steps(grid.maximum))
    return clamped


def _shuffled_within(keys: Integers) -> Integers:
    """An order that sorts by key and is random among equal keys."""
    random = np.frombuffer(os.urandom(4 * len(keys)), np.uint32).astype(np.int64) >> (32 - _RANDOM_BITS)
    return np.argsort(keys << _RANDOM_BITS | random, kind="stable")


def _place_in_run(keys: Integers) -> Integers:
    """0 for the first of each run of equal keys, 1 for the second, and so on."""
    positions = np.arange(len(keys))
    return positions - np.maximum.accumulate(np.where(np.diff(keys, prepend=-1) != 0, positions, 0))
