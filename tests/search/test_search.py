import copy
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamrec.errors import RequestError
from tests.naive.search import best_items
from tests.search.shops import ATTRIBUTES, empty_shop, random_shop, sell

shop = cache(random_shop)
ITEMS = 1500


def values(prefix, count):
    return st.lists(st.integers(0, count).map(lambda number: f"{prefix}{number}"), max_size=3)


WHERE = {
    "department": values("d", 5),
    "tags": values("t", 6),
    "brand": values("b", 60),
    "price": st.lists(st.sampled_from(["1.05", "3.15", "4.05", "8.15"]), max_size=3),
}
IDS = st.lists(st.integers(0, 60).map(str), max_size=5)
USERS = st.sampled_from([None, "0", "7", "19"])


@st.composite
def requests(draw):
    filtered, capped = (draw(st.sets(st.sampled_from(ATTRIBUTES), max_size=2)) for _ in range(2))
    return {
        "n": draw(st.sampled_from([1, 10, 70])),
        "context": draw(IDS),
        "exclude": draw(IDS),
        "exclude_seen": draw(st.booleans()),
        "where": {name: draw(WHERE[name]) for name in sorted(filtered)},
        "max_per": {name: draw(st.integers(1, 4)) for name in sorted(capped)},
    }


def expected(model, rows, user, n, context=(), exclude=(), exclude_seen=False, **rules):
    ranked = model.rank(user, [row["id"] for row in rows], context=context, rerank=False)
    seen = [item for item, _ in model.history(user, 10_000)] if exclude_seen else []
    return best_items(rows, dict(zip(ranked.items, ranked.scores)), n, {*context, *exclude, *seen}, **rules)


@given(USERS, requests())
def test_exact_scan_equals_its_twin(user, options):
    model, rows = shop(0)
    top = model.recommend(user, search="exact", rerank=False, **options)
    assert top.items == expected(model, rows, user, **options)


@given(USERS, requests(), st.booleans())
def test_mcts_with_full_budget_equals_exact_search(user, options, rerank):
    model, _ = shop(0)
    searched = model.recommend(user, search="mcts", budget=ITEMS, rerank=rerank, **options)
    exact = model.recommend(user, search="exact", rerank=rerank, **options)
    assert (searched.items, searched.scores) == (exact.items, exact.scores)


@pytest.mark.parametrize("attributes", [(), ("brand",), ("brand", "department")])
def test_full_budget_scores_every_available_item_once(attributes):
    model, rows = shop(1, ITEMS, attributes)
    top = model.recommend("3", n=ITEMS, search="mcts", budget=10**9, rerank=False)
    assert top.items == expected(model, rows, "3", ITEMS)
    assert top.scored == len(top)


@given(USERS, requests(), st.sampled_from([1, 10, 75, 300, 1100]))
def test_any_budget_is_kept_and_gives_a_full_allowed_list(user, options, budget):
    model, rows = shop(0)
    options = options | {"max_per": {}}
    top = model.recommend(user, search="mcts", budget=budget, **options)
    allowed = expected(model, rows, user, **options | {"n": ITEMS})
    assert top.scored <= max(budget, options["n"])
    assert len(set(top.items)) == min(options["n"], len(allowed))
    assert set(top.items) <= set(allowed)


@pytest.mark.parametrize("budget", [10, 25, 200, 1000])
@pytest.mark.parametrize("max_per", [{"brand": 1}, {"department": 2}, {"department": 1}, {"tags": 1}])
def test_caps_leave_the_list_full_within_the_budget(budget, max_per):
    model, rows = shop(0)
    top = model.recommend("7", search="mcts", budget=budget, max_per=max_per, rerank=False)
    listed = [row for row in rows if row["id"] in top.items]
    assert top.scored <= budget
    assert len(best_items(listed, dict(zip(top.items, top.scores)), 10, max_per=max_per)) == 10


def test_a_passed_deadline_cuts_the_search_short_but_fills_the_list():
    model, _ = shop(0)
    top = model.recommend("7", n=20, where={"brand": ["b1", "b2"]}, budget=ITEMS, deadline_ms=1e-6)
    assert len(top) == 20
    assert model.recommend("7", budget=ITEMS, deadline_ms=1e-6).scored < ITEMS // 2


def test_auto_scans_a_catalogue_that_fits_the_budget():
    model, rows = shop(0)
    assert model.recommend("7").scored == sum(row["available"] for row in rows)
    assert model.recommend("7", budget=900).scored == 900


def test_earlier_requests_do_not_change_a_list():
    model, _ = shop(0)
    first = model.recommend("7", n=50, budget=200)
    model.recommend("0", budget=1200, where={"brand": "b3"}, max_per={"department": 1})
    assert model.recommend("7", n=50, budget=200) == first


def test_shelves_that_share_a_query_search_as_each_would_alone():
    model, _ = random_shop(0, search={"budget": 700})
    shelves = {
        "again": {"only_bought": True, "n": 3},
        "new": {"exclude_seen": True, "where": {"department": "d1"}},
        "mixed": {"max_per": {"brand": 1}, "n": 30},
        "more": {"n": 60},
    }
    model.use_shelves(shelves)
    page, shown = model.page("7", shelves, context=["3"]), []
    for name, shelf in shelves.items():
        assert page[name] == model.recommend("7", context=["3"], exclude=shown, **shelf)
        shown += page[name].items


def test_an_item_has_one_score_whatever_finds_it():
    model, _ = shop(0)
    top = model.recommend("7", budget=1200, where={"department": "d1"}, exclude_seen=True)
    np.testing.assert_array_equal(model.rank("7", top.items).scores, top.scores)


@pytest.mark.parametrize("budget", [10, 50])
def test_a_small_budget_does_not_inflate_probabilities(budget):
    model, _ = shop(0)
    top = model.recommend("7", budget=budget, context=iter(["3"]))
    assert top.probabilities == model.rank("7", top, context=["3"]).probabilities


@pytest.mark.parametrize("search", ["auto", "exact", "mcts"])
def test_an_empty_catalogue_gives_an_empty_list(search):
    assert empty_shop().recommend(search=search, max_per={"brand": 1}).items == []


def test_warming_up_changes_no_answer():
    model, _ = random_shop(6, 400)
    before = model.recommend("7", budget=60)
    model.warm_up()
    assert model.recommend("7", budget=60) == before


LATE_KERNELS = """
import gc
from numba.core.dispatcher import Dispatcher
from streamrec import examples
from tests.search.shops import random_shop

def ready():
    return {(one.__name__, len(one.signatures)) for one in gc.get_objects() if isinstance(one, Dispatcher)}

model, _ = random_shop(0, search={"budget": 1400})
examples.model().warm_up()
before = ready()
steered = {"where": {"department": {"not": "d1"}}, "boost": [{"where": {"brand": "b1"}, "times": 2}]}
for user in range(20):
    for rules in ({}, {"exclude_seen": True}, {"context": "3"}, {"max_per": {"department": 1}}, steered):
        model.recommend(user, **rules)
    model.similar(user), model.alternatives(user)
print([name for name, count in ready() - before if count])
"""


@pytest.mark.slow
def test_no_list_waits_for_a_kernel_after_warming_up():
    late = subprocess.run([sys.executable, "-c", LATE_KERNELS], capture_output=True, text=True, check=True)
    assert late.stdout.strip() == "[]"


def test_a_model_that_has_listed_and_then_learns_lists_what_its_copy_does():
    model, _ = random_shop(5, 700)
    model.recommend("7", budget=200)
    sell(model, np.random.default_rng(0), 400, 700)
    assert model.recommend("7", n=50, budget=200) == copy.deepcopy(model).recommend("7", n=50, budget=200)


def test_threads_side_by_side_get_the_lists_of_one_thread():
    model, _ = random_shop(0, search={"budget": 700})
    rules = [{}, {"exclude_seen": True}, {"max_per": {"department": 1}}, {"where": {"price": {"lt": 4}}}]

    def lists(user):
        personal = [model.recommend(user, **options) for options in rules]
        return [*personal, model.similar(user), model.alternatives(user, user=user), model.newest()]

    with ThreadPoolExecutor(4) as threads:  # they also build the indexes at once
        together = list(threads.map(lists, list(range(20)) * 3))
    assert together == list(map(lists, range(20))) * 3


def test_a_list_made_while_the_model_learns_is_that_of_one_version():
    (model, _), (alone, _) = (random_shop(1, 500, search={"budget": 200}) for _ in range(2))
    versions = [alone.recommend("7")]
    for day in range(15):
        sell(alone, np.random.default_rng(day), 30, 700)
        versions.append(alone.recommend("7"))
    learned = threading.Event()

    def read():
        lists = [model.recommend("7")]
        while not learned.is_set():
            lists.append(model.recommend("7"))
        return lists

    with ThreadPoolExecutor(2) as threads:
        readers = [threads.submit(read) for _ in range(2)]
        try:
            for day in range(15):
                sell(model, np.random.default_rng(day), 30, 700)
        finally:
            learned.set()
    assert all(top in versions for reader in readers for top in reader.result())


def test_a_copy_learns_apart_from_its_original():
    model, _ = shop(0)
    before, other = model.recommend("7"), copy.deepcopy(model)
    sell(other, np.random.default_rng(0), 200, ITEMS)
    assert other.recommend("7") != before == model.recommend("7")


@pytest.mark.parametrize("value", [pd.NA, np.array([1, 2]), float("nan"), ["7"]])
def test_what_is_no_id_is_refused(value):
    with pytest.raises(RequestError, match="text or a number"):
        shop(0)[0].recommend(exclude=[value])
