"""Seeded simulations of experiments that are looked at daily."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.experiments import simulate
from streamrec.pipelines.experiments import inference, people


@pytest.mark.parametrize(("rate", "shares"), [(0.05, (0.5, 0.5)), (0.02, (0.9, 0.1)), (0.3, (0.5, 0.4, 0.1))])
def test_equal_arms_are_seldom_called_unequal_though_a_plain_interval_often_does(rate, shares):
    ours, plain = simulate((rate,) * len(shares), shares, np.full(30, 300), runs=200)
    assert ours.any(axis=(0, 2)).mean() <= 0.05 and plain.any(axis=(0, 2)).mean() > 0.1


def test_a_lift_of_a_fifth_is_found_at_the_size_that_a_draw_would_ask_for():
    users = inference.users_needed(0.01, 0.055, (0.5, 0.5), 1)
    (found,), _ = simulate((0.05, 0.06), (0.5, 0.5), np.eye(12, dtype=int)[0] * int(users), runs=200)
    assert (found[:, -1] > 0).mean() == pytest.approx(inference.POWER, abs=0.08)


def test_shared_weights_give_the_spread_of_a_weight_for_each_person():
    random = np.random.default_rng(0)
    amounts = random.choice([0, 0, 0, 5, 20, 90], 3000)
    figures = pd.DataFrame(0.0, range(3000), people.DRAWN).assign(users=1.0, amount=amounts)
    draws = pd.DataFrame(people._drawn(figures, random), columns=people.DRAWN)
    assert (draws["amount"] / draws["users"]).std() == pytest.approx(amounts.std() / 3000**0.5, rel=0.06)
