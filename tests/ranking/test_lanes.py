"""Lanes' changes, merged, against one ranker that learned all their baskets."""

import numpy as np
import pytest

from streamrec.features.families.popularity import HALF_LIVES, IN_RING, sales_of
from streamrec.features.tables.buckets import NEXT
from streamrec.ranking.lanes.merging import Lane, merge, merge_part
from tests.ranking.shops import catalogue, frame, learned, random_log

KINDS = catalogue(40, 5)


def in_lanes(log, first, count, earlier=()):
    """The ranker that learned the first baskets in order, and the others in one round."""
    lanes = []
    for number in range(count):
        model = learned(log[:first], KINDS)
        lane = Lane(model.ranker)
        model.learn(frame([basket for basket in log[first:] if int(basket[0][1:]) % count == number]))
        lanes.append(lane)
    merged, *others = (learned(log[:first], KINDS).ranker for _ in range(3))
    parts = [
        merge_part(ranker, (part, 2), [lane.pair_changes((part, 2)) for lane in lanes])
        for part, ranker in enumerate(others)
    ]
    merge(
        merged,
        [lane.clocks() for lane in lanes],
        [lane.changes() for lane in lanes],
        parts,
        np.array(earlier),
    )
    return merged


def people(ranker):
    return np.array([sales_of(ranker.model.trends, np.arange(40), at) for at in range(len(HALF_LIVES))])


def pairs(ranker, name="covisits", sources=40):
    counts = np.zeros((sources, sources, 3))
    for source in range(sources):
        targets, rows = ranker.pairs[name].targets(source)
        counts[source, targets] = rows[:, NEXT:]
    return counts


@pytest.mark.parametrize("days", [20, 400])  # in the longer log, counts are rebased and tables halved
def test_one_lane_merged_is_the_ranker_that_learned_in_order(days):
    log = random_log(1, baskets=400, days=days)
    whole, merged = learned(log, KINDS).ranker, in_lanes(log, 150, 1)
    for one, other in zip(
        merged.model.weights, whole.model.weights._replace(served=whole.model.weights.dense)
    ):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)
    assert people(merged) == pytest.approx(people(whole), rel=1e-3, abs=1e-5)
    assert merged.model.trends.ring.tolist() == whole.model.trends.ring.tolist()
    for name, sources in (("covisits", 40), ("value_pairs", 5)):
        assert pairs(merged, name, sources) == pytest.approx(
            pairs(whole, name, sources), rel=1e-3, abs=2 / 512
        )
        assert merged.pairs[name].pairs.whole == pytest.approx(whole.pairs[name].pairs.whole, rel=1e-3)
    assert (merged.clock, merged.next_sequence) == (whole.clock, whole.next_sequence)


def test_four_lanes_count_what_one_ranker_counts():
    log = random_log(2, baskets=1200, users=60, days=60)
    whole, merged = learned(log, KINDS).ranker, in_lanes(log, 200, 4)
    slow = HALF_LIVES > 30 * 86_400e6  # the lanes' clocks stand hours apart
    assert people(merged)[slow] == pytest.approx(people(whole)[slow], rel=0.02)
    assert pairs(merged).sum(axis=1) == pytest.approx(pairs(whole).sum(axis=1), rel=0.05)
    trends, others = merged.model.trends, whole.model.trends
    assert trends.event_count == others.event_count
    assert trends.counts[:40, IN_RING].tolist() == others.counts[:40, IN_RING].tolist()


def test_a_weight_that_every_lane_learns_does_not_overshoot():
    log = [(f"u{at}", ["i0" if at % 5 else f"i{at % 40}"], at / 500) for at in range(4000)]
    whole, merged = learned(log, KINDS).ranker, in_lanes(log, 100, 8)
    largest = [abs(ranker.model.weights.hashed[::2]).max() for ranker in (merged, whole)]
    assert largest[0] == pytest.approx(largest[1], rel=0.6)


def test_the_network_goes_on_along_the_way_from_the_last_mean():
    log = random_log(4, baskets=300, users=60, days=30)
    before, mean = (
        learned(log[:100], KINDS).ranker.model.weights.dense,
        in_lanes(log, 100, 4).model.weights.dense,
    )
    further = in_lanes(log, 100, 4, before).model.weights.dense
    assert abs(mean - before).max() > 0.01
    assert further - mean == pytest.approx(0.84 * (mean - before), rel=0.02, abs=1e-6)


def test_wrong_timestamps_in_one_lane_do_not_move_the_clock():
    log = random_log(3, baskets=600, users=60, days=30)
    wrong = [(f"u{4 * user}", ["i1"], 300) for user in range(12)]
    assert abs(in_lanes(log + wrong, 200, 4).clock - learned(log, KINDS).ranker.clock) < 86_400e6
