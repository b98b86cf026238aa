import json

import numpy as np
import pytest

from streamrec.pipelines.quality import WINDOW, figures, lasting_fall, observe, sentence, trend
from streamrec.ranking.shortlists import Shortlists
from streamrec.records import MICROSECONDS_A_DAY


def shortlists(hits, day=0, history=1):
    """Shortlists of two items, whose first was taken where `hits` says so."""
    ones = np.ones(len(hits), np.int32)
    return Shortlists(**dict.fromkeys(Shortlists._fields))._replace(
        time=np.full(len(hits), day * MICROSECONDS_A_DAY),
        sequence=np.arange(len(hits)),
        user_hash=np.arange(len(hits), dtype=np.uint64),
        history=history * ones,
        wanted=ones,
        bounds=2 * np.arange(len(hits) + 1),
        taken=np.column_stack([hits, np.zeros(len(hits))]).astype(bool).ravel(),
    )


def follow(rates, state=None, batch=50, first_day=0):
    """One batch a day at each hit rate, with the state passing through JSON as in a commit."""
    random = np.random.default_rng(0)
    for day, rate in enumerate(rates, first_day):
        state = json.loads(json.dumps(observe(state, shortlists(random.random(batch) < rate, day))))
    return state


def test_the_figure_is_the_mean_over_the_latest_window():
    hits = np.random.default_rng(1).random(3 * WINDOW) < 0.3
    now = figures(observe(observe(None, shortlists(hits[:-7])), shortlists(hits[-7:])))
    assert now["baskets"] == WINDOW
    assert now["ndcg@10"] == now["hit_rate@10"] == pytest.approx(hits[-WINDOW:].mean())


def test_one_users_burst_is_no_drift():
    hits = np.random.default_rng(1).random(2 * WINDOW) < 0.5
    hits[-300:] = False
    lists = shortlists(hits)
    lists.user_hash[-300:] = 7
    now = figures(observe(None, lists))
    assert not now["drift"] and now["hit_rate@10"] == pytest.approx(0.5, abs=0.04)


def test_newcomers_leave_no_figure():
    assert observe(None, shortlists([True], history=0)) is None
    assert figures(None) is None
    assert sentence(None).startswith("No live quality yet")


@pytest.mark.parametrize("rates", [[0.4] * 60, [0.1] * 30 + [0.6] * 30], ids=["steady", "rising"])
def test_quality_that_does_not_fall_is_no_drift(rates):
    assert figures(follow(rates))["drifted_at"] is None


def test_a_fall_is_flagged_with_its_date_until_it_is_made_good():
    state = follow([0.85] * 31 + [0.0] * 8)
    assert "Drift: quality fell around 1970-02-0" in sentence(state)
    later = follow([0.0] * 40, state, first_day=39)
    assert figures(later)["drift"] and later["since_drift"] > WINDOW
    day, before, now = lasting_fall(later)
    assert "1970-02-01" <= day <= "1970-02-03" and (before, now) == (pytest.approx(0.85, abs=0.05), 0)
    recovered = follow([0.85] * 10, later, first_day=79)
    assert not figures(recovered)["drift"] and lasting_fall(recovered) is None
    assert figures(recovered)["drifted_at"] == figures(state)["drifted_at"]
    assert lasting_fall(follow([0.0] * 20, later, first_day=79)) is None  # after two months it is the norm


def test_a_fall_early_in_one_large_batch_is_flagged():
    state = observe(follow([0.85] * 20), shortlists(np.zeros(5 * WINDOW), day=20))
    assert lasting_fall(state) == ("1970-01-21", pytest.approx(0.85, abs=0.05), 0)


def test_a_slight_fall_does_not_last():
    state = follow([0.9] * 30 + [0.72] * 50)
    assert figures(state)["drifted_at"] and not figures(state)["drift"]


def test_the_trend_has_dates_joins_quiet_days_and_outlives_a_fall():
    periods = trend(follow([1, 1, 1, 1, 1, 0, 0], batch=30))
    assert [tuple(period.values()) for period in periods] == [
        ("1970-01-02", "1970-01-03", 60, 1),
        ("1970-01-04", "1970-01-05", 60, 1),
        ("1970-01-06", "1970-01-07", 60, 0),
    ]


def test_a_state_from_an_earlier_release_goes_on():
    state = follow([0.6] * 31 + [0.1] * 4)
    del state["days"], state["before_fall"]
    assert figures(state)["drift"] and trend(state) == []
    assert len(trend(follow([0.1], state, first_day=35))) == 1
