"""Seeded simulations of experiments that are looked at daily."""

import numpy as np
import pytest

from benchmarks.experiments import Shop, are_clear, misses, simulate
from streamrec.pipelines.experiments import inference

DAYS = (500,) * 20
SHOPS = [
    Shop((0.5, 0.5), (0.05, 0.05), DAYS),
    Shop((0.9, 0.1), (0.05, 0.05), DAYS, "wholesale"),
    Shop((0.95, 0.05), (0.02, 0.02), DAYS, "lognormal 2"),
    Shop((0.5, 0.4, 0.1), (0.3, 0.3, 0.6), DAYS, "Pareto 1.5", prices=(1, 0.5, 2)),
    Shop((0.5, 0.5), (0.05, 0.05), DAYS, "wholesale", prices=(1, 0.2)),
]


@pytest.mark.parametrize("shop", SHOPS, ids=[shop.tail for shop in SHOPS])
def test_every_interval_holds_over_all_looks_though_a_plain_one_does_not(shop):
    shares = misses(shop, simulate(shop, runs=150))
    assert shares.pop("plain") > 0.15
    assert max(shares.values()) <= 0.05


def test_a_lift_of_a_fifth_is_found_at_the_size_that_a_draw_would_ask_for():
    users = int(inference.users_needed(0.04, 0.22, (0.5, 0.5), 1))
    simulation = simulate(Shop((0.5, 0.5), (0.2, 0.24), (users,) + (0,) * 15), runs=200)
    assert are_clear(simulation, "conversion")[:, -1].mean() == pytest.approx(inference.POWER, abs=0.08)


def test_an_arm_that_earns_a_fifth_as_much_is_found_under_a_heavy_tail():
    simulation = simulate(Shop((0.5, 0.5), (0.1, 0.1), DAYS, "Pareto 1.5", prices=(1, 0.2)), runs=50)
    assert np.mean(are_clear(simulation, "amount").any(axis=1)) > 0.7
