import numpy as np
import pytest

from benchmarks.strategies import mcts
from tests.naive.search import uct_choices
from tests.search.shops import random_shop

ITEMS = 400


def paper_shop(**search):
    return random_shop(5, ITEMS, ("department", "brand"), search={"preset": "paper", **search})


def played(model, budget, **settings):
    return mcts(model, "3", [], budget, preset="paper", **settings)


@pytest.mark.parametrize("exploration", [0.01, 0.2, 1])
def test_each_choice_at_the_root_follows_equation_nine(exploration):
    model, rows = paper_shop()
    items, scores = played(model, ITEMS, exploration=exploration)
    departments = [tuple(rows[item]["department"]) for item in items]
    history = list(zip(departments, scores.tolist()))
    for step in range(1, 200):
        assert departments[step] in uct_choices(history[:step], set(departments[step:]), exploration)


def test_the_published_search_with_full_budget_equals_exact_search():
    model, rows = paper_shop()
    searched = model.recommend("3", n=ITEMS, search="mcts", budget=ITEMS)
    assert searched == model.recommend("3", n=ITEMS, search="exact")
    assert searched.scored == sum(row["available"] for row in rows)


def test_the_published_search_spends_its_budget_on_allowed_items():
    model, rows = paper_shop(budget=40)
    top = model.recommend("3", where={"department": "d2"})
    assert (top.scored, len(top)) == (40, 10)
    assert all(rows[int(item)]["department"] == ["d2"] for item in top.items)


def test_rollouts_are_random_and_follow_the_seed():
    orders = [
        played(random_shop(5, ITEMS, (), ranker={"seed": seed, "bits": 8})[0], 50)[0] for seed in (0, 0, 1)
    ]
    np.testing.assert_array_equal(orders[0], orders[1])
    assert len(np.intersect1d(orders[0], orders[2])) < 25
