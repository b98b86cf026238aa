import copy
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from streamrec.features.tables.buckets import NEAR, WITH
from streamrec.ranking.companions import new_neighbour_space, pool_covisits
from tests.ranking.shops import add_items, catalogue, frame, learned, random_log


def test_pooled_counts_equal_the_weighted_sums_of_each_sources():
    ranker = learned(random_log(0, items=200)).ranker
    space = new_neighbour_space(ranker.item_count, 0)
    for sources in ([3], [7, 3, 90], [5]):  # in turn, since they share their scratch
        weights, sums = 1 / np.arange(1, len(sources) + 1), defaultdict(float)
        for source, weight in zip(sources, weights):
            for target, row in zip(*ranker.pairs["covisits"].targets(source)):
                sums[target] += weight * row[[NEAR, WITH]]
        count = pool_covisits(space, ranker.model.covisits, np.array(sources, np.int32), weights)
        assert space.targets[:count].tolist() == list(sums)
        assert space.counts[:count] == pytest.approx(np.array(list(sums.values())))


@pytest.mark.parametrize("most_kept", [0, 200, 10**6])
def test_kept_answers_follow_events_and_item_rows(monkeypatch, most_kept):
    monkeypatch.setattr("streamrec.ranking.neighbours._MOST_KEPT", most_kept)
    model = learned(random_log(0), catalogue(40, 5))

    def lists(model):
        return [
            ask(cart) for cart in ("i1", ["i2", "i1"], "i1") for ask in (model.similar, model.alternatives)
        ]

    first = lists(model)
    model.learn(frame([(f"v{user}", ["i1", "i33"], 61) for user in range(30)]))
    second = lists(model)
    assert first != second == lists(copy.deepcopy(model))
    add_items(model, pd.DataFrame({"item": ["i7"], "kind": ["k1"]}))
    assert second != lists(model) == lists(copy.deepcopy(model))
