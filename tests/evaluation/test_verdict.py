import numpy as np
import pytest

from streamrec.pipelines.evaluation.figures import interval
from streamrec.pipelines.evaluation.rules import RULES
from streamrec.pipelines.evaluation.summary import summary_new
from streamrec.pipelines.evaluation.verdict import judge


def verdict(ours, low, high, users=100):
    models = {name: {"m": 0.1} for name in RULES} | {"trending": {"m": 0.2}, "streamrec": {"m": ours}}
    return judge(models, {"trending": {"m": {"low": low, "high": high, "users": users}}}, "m")


@pytest.mark.parametrize(
    ("figures", "outcome", "words"),
    [
        ((0.25, 0.04, 0.06), "win", "streamrec beats the best simple rule, trending, by 25%"),
        ((0.15, -0.06, -0.04), "loss", "A simple rule wins, and streamrec is 25% behind trending"),
        ((0.21, -0.01, 0.03), "draw", "No clear difference"),
        ((0.25, 0.04, 0.06, 3), "draw", "Too few users"),
        ((None, 0, 0), "draw", "nothing to compare"),
    ],
)
def test_the_verdict_follows_the_interval_against_the_best_rule(figures, outcome, words):
    assert verdict(*figures).outcome == outcome
    assert words in verdict(*figures).sentence


@pytest.mark.parametrize(
    ("ours", "low", "high", "words"),
    [
        (
            0.36,
            0.1,
            0.2,
            "36 of 100 visits, against 20 for the best simple rule, trending. That is 1.8",
        ),
        (0.201, 0.0005, 0.002, "how near the top, streamrec is clearly better"),
        (0.25, -0.01, 0.1, "Chance may explain"),
        (0.1, -0.2, -0.05, "The rule is clearly better"),
        (None, 0, 0, "nothing to compare"),
    ],
)
def test_the_gain_on_new_items_is_told_in_plain_words(ours, low, high, words):
    shares = dict.fromkeys(RULES, 0.1) | {"trending": 0.2, "streamrec": ours}
    models = {name: {"ndcg@10_new": share, "hit_rate@10_new": share} for name, share in shares.items()}
    differences = {"trending": {"ndcg@10_new": {"low": low, "high": high, "users": 100}}}
    assert words in summary_new({"models": models, "differences": differences})


def test_an_interval_is_as_wide_as_its_users_make_it_however_many_baskets_they_have():
    values = np.random.default_rng(0).normal(size=400)
    gap = interval(np.append(values.repeat(20), np.nan), np.append(np.arange(400).repeat(20), 400))
    assert (gap["mean"], gap["users"]) == (pytest.approx(values.mean()), 400)
    assert gap["high"] - gap["low"] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
