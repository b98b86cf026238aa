from collections import defaultdict

import numpy as np
import pytest

from streamrec.features.tables.pair_counts import NEAR, WITH
from streamrec.ranking.neighbours import Neighbours
from tests.ranking.shops import learned, random_log


def test_pooled_counts_equal_the_weighted_sums_of_each_sources():
    ranker = learned(random_log(0, items=200)).ranker
    neighbours = Neighbours(ranker)
    for sources in ([3], [7, 3, 90], [5]):  # in turn, since they share their scratch
        weights, sums = 1 / np.arange(1, len(sources) + 1), defaultdict(float)
        for source, weight in zip(sources, weights):
            for target, row in zip(*ranker.pairs["covisits"].targets(source)):
                sums[target] += weight * row[[NEAR, WITH]]
        targets, counts = neighbours._pooled(np.array(sources, np.int32), weights)
        assert targets.tolist() == list(sums)
        assert counts == pytest.approx(np.array(list(sums.values())))
