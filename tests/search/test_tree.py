import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrec.search import tree as t
from tests.search.shops import ATTRIBUTES, random_rows, random_shop, sell, stock

ITEMS = 900


def outline(tree, node=t.ROOT):
    """All that a search can read, without the nodes' numbers."""
    label, sales, start, size = tree.nodes[node, [t.LABEL, t.SALES, t.START, t.SIZE]].tolist()
    return label, sales if node else 0, [outline(tree, child) for child in tree.children[start:][:size]]


def change(model, random, step):
    known = model.ranker.item_count
    if step == "rows":  # some of them for new items
        stock(model, random_rows(random, random.integers(known + known // 3, size=8)))
    elif step == "catalogue":
        stock(model, random_rows(random, range(0, known, 2)))
    else:  # some of them for items that the catalogue lacks
        sell(model, random, 40, known + 100, days=40 if step == "pause" else 1)


@settings(max_examples=6)
@given(
    st.sampled_from([ATTRIBUTES, ("brand",), ()]),
    st.lists(st.sampled_from(["rows", "events"] * 4 + ["catalogue", "pause"]), min_size=3, max_size=8),
)
def test_a_tree_kept_current_equals_one_built_anew(attributes, steps):
    (model, _), random = random_shop(2, 300, attributes), np.random.default_rng(len(steps))
    kept = t.AttributeTree(model.ranker)
    for step in steps:
        kept.current()
        change(model, random, step)
        old, new = kept.current(), t.AttributeTree(model.ranker).current()
        assert outline(old) == outline(new)
        np.testing.assert_array_equal(old.alike[: len(new.alike), t.NODES], new.alike[:, t.NODES])
        np.testing.assert_array_equal(old.lists, new.lists)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_model_that_caught_up_lists_what_a_loaded_one_does(preset):
    (model, _), random = random_shop(3, ITEMS, search={"preset": preset}), np.random.default_rng(0)
    requests = [{}, {"where": {"brand": ["b1", "b7"]}}, {"max_per": {"department": 8}, "exclude_seen": True}]
    for step in ["events", "rows"] * 4:
        change(model, random, step)
        loaded = pickle.loads(pickle.dumps(model))  # by way of the ranker's snapshot
        for options in requests:
            assert model.recommend(1, 40, budget=90, **options) == loaded.recommend(
                1, 40, budget=90, **options
            )


def test_a_few_events_and_rows_do_not_build_the_tree_again(monkeypatch):
    (model, _), random = random_shop(4, ITEMS), np.random.default_rng(0)
    sell(model, random, 2, ITEMS, days=1000)  # so that the counts need no rescaling for a while
    model.recommend(budget=50)
    monkeypatch.delattr(t.AttributeTree, "_build")
    change(model, random, "events")
    novelty = random_rows(random, ["new"])[0] | {"brand": ["unheard of"], "available": True}
    stock(model, [novelty])
    assert model.recommend(budget=50, where={"brand": "unheard of"}).items == ["new"]
    stock(model, [novelty | {"available": False}])
    assert model.recommend(budget=50, where={"brand": "unheard of"}).items == []
