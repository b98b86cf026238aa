"""Counts of 16 bits, against exact sums."""

import numpy as np
import pytest

from streamrec.features.tables.buckets import NEAR, NEXT, WAYS, WITH
from streamrec.features.tables.pair_counts import PairCounts, add_pair, add_totals, widen
from streamrec.jit.compiler import no_alloc_kernel


@no_alloc_kernel
def add_all(pairs, targets, amounts):
    for row in range(len(targets)):
        add_pair(pairs, 0, targets[row], amounts[row, 0], amounts[row, 1], amounts[row, 2])
        add_totals(pairs, 0, amounts[row, 0], amounts[row, 1], amounts[row, 2])


def counted(targets, amounts, ways, counts=None):
    counts = counts or PairCounts()
    while not widen(counts.pairs, 0, ways, float(ways)):
        counts.arena.reserve()
    add_all(counts.pairs, np.int32(targets), np.float32(amounts))
    return counts


def by_target(counts):
    targets, rows = counts.targets(0)
    return dict(zip(targets.tolist(), rows[:, [NEXT, NEAR, WITH]].tolist()))


def test_small_whole_counts_are_exact_and_survive_a_wider_table():
    targets = np.arange(WAYS).repeat(np.arange(WAYS) + 1)
    counts = counted(targets, np.tile([1, 2, 3], (len(targets), 1)), WAYS)
    expected = {target: [target + 1, 2 * (target + 1), 3 * (target + 1)] for target in range(WAYS)}
    assert by_target(counts) == expected
    assert by_target(counted([], np.zeros((0, 3)), 8 * WAYS, counts)) == expected


def test_a_large_count_still_grows_by_small_amounts():
    random = np.random.default_rng(0)
    targets, amounts = random.integers(48, size=2_000_000), random.random((2_000_000, 3)) * [0.01, 1, 0.3]
    found = by_target(counted(targets, amounts, 48))
    ratios = np.array([found[target] / amounts[targets == target].sum(axis=0) for target in range(48)])
    assert ratios == pytest.approx(1, abs=0.05)
    assert ratios.mean(axis=0) == pytest.approx(1, abs=0.005)


def test_a_full_bucket_gives_its_weakest_way_to_a_frequent_target():
    targets = [*range(WAYS), *[99] * 4]
    amounts = [[0, near, 0] for near in [5, 5, 1, 5, 5, 5, 1, 1, 1, 1]]
    assert set(by_target(counted(targets[:-1], amounts[:-1], WAYS))) == set(range(WAYS))
    assert set(by_target(counted(targets, amounts, WAYS))) == {0, 1, 99, 3, 4, 5}
