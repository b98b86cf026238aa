"""The table of hashed weights grows with the log."""

import numpy as np
import pytest

from streamrec.ranking import growth
from streamrec.ranking.lanes.merging import Lane
from tests.ranking.shops import blank, catalogue, frame, learned, random_log, scores
from tests.ranking.test_fold import reopened

KINDS = catalogue(30, 4)


@pytest.fixture(autouse=True)
def small_start(monkeypatch):
    monkeypatch.setattr(growth, "_FEWEST_BITS", 4)


def weights_of(model):
    return len(model.ranker.model.weights.hashed) // 2


def test_it_follows_the_catalogue_and_the_log_up_to_the_setting():
    assert (weights_of(blank({})), weights_of(blank(KINDS))) == (16, 64)
    log = random_log(0, baskets=600, largest=1)
    assert (weights_of(learned(log, KINDS)), weights_of(learned(log, KINDS, bits=7))) == (256, 128)
    assert len(blank(KINDS, preset="paper", bits=12).ranker.model.weights.hashed) == 4096


def test_growing_changes_no_score():
    model = learned(random_log(1), KINDS)
    before = weights_of(model), scores(model, "u1")
    model.ranker.grow_weights(10**5)
    assert weights_of(model) > before[0]
    assert scores(model, "u1") == before[1]


@pytest.mark.parametrize("cuts", [[255], [256], [257, 511, 513]])
def test_blocks_and_restarts_do_not_move_the_growth(cuts):
    events = frame(random_log(2, baskets=600, largest=1))
    whole, parts = blank(KINDS), blank(KINDS)
    whole.learn(events)
    for start, stop in zip([0, *cuts], [*cuts, len(events)]):
        parts.learn(events[start:stop])
        parts = reopened(parts)
    np.testing.assert_array_equal(parts.ranker.model.weights.hashed, whole.ranker.model.weights.hashed)


def test_a_lane_keeps_its_size():
    model = blank(KINDS)
    Lane(model.ranker)
    model.learn(frame(random_log(3, baskets=600)))
    assert weights_of(model) == 64
