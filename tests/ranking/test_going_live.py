"""A signal that the log has only begun to have starts from a sensible prior, and moves no list far."""

import copy

import numpy as np
import pandas as pd
import pytest

from streamrec.metrics import measure_list
from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.rows import check_profiles
from streamrec.settings import read_settings
from tests.ranking.shops import FUNNEL, add_items, frame, learned, scores, settings_for, typed

ITEMS = 1500


def orders(count, seed=0):
    """Sixty days of single purchases. Half follow the user's aisle, and low numbers sell best."""
    random = np.random.default_rng(seed)
    users, items = random.integers(800, size=count), (ITEMS ** random.random(count)).astype(int) - 1
    items = np.where(random.random(count) < 0.5, items // 5 * 5 + users % 5, items)
    return [(f"u{user}", [f"i{item}"], 60 * at / count) for at, (user, item) in enumerate(zip(users, items))]


@pytest.fixture(scope="module")
def fitted():
    """The settings name event types, attributes and a context column, and the log has had none of them."""
    settings = settings_for(attributes=["kind"], events=FUNNEL | {"context": ["device"]})
    settings = read_settings(settings | {"users": {"id": "user", "attributes": ["region"]}})
    model = Recommender(settings, Ranker(settings))
    model.learn(frame(orders(8000), type="purchase", device=None))
    return model


@pytest.fixture
def shop(fitted):
    return copy.deepcopy(fitted)


def learn(model, events, device=None):
    model.learn(typed(events).assign(device=device))


def largest_change(before, after):
    """Among the best twenty items, leaving aside a shift of all scores."""
    changes = np.array([after[item] - before[item] for item in list(before)[:20]])
    return np.abs(changes - np.median(changes)).max()


def test_the_first_views_leave_the_best_seller_where_it_was(shop):
    before = scores(shop, None)
    best = next(iter(before))
    learn(shop, [("stranger", "view", best, 60)])
    assert shop.recommend().items[0] == best
    assert largest_change(before, scores(shop, None)) < 0.3


def test_a_view_of_an_item_that_never_sold_does_not_put_it_in_others_lists(shop):
    learn(shop, [("stranger", "view", "unknown", 60)])
    assert not any("unknown" in shop.recommend(user, 50).items for user in (None, "u1", "u2"))


@pytest.mark.parametrize("step", ["view", "cart"])
def test_the_first_item_that_a_shopper_touches_enters_their_list(shop, step):
    for user in range(20):
        item = f"i{100 + 7 * user}"
        learn(shop, [(f"u{user}", step, item, 60 + user / 1440)])
        assert item in shop.recommend(f"u{user}").items


def test_the_first_attributes_of_items_change_no_list(shop):
    before = scores(shop, "u1")
    add_items(shop, pd.DataFrame({"item": list(before), "kind": [f"k{len(item) % 2}" for item in before]}))
    learn(shop, [("u2", "purchase", "i700", 60)])
    assert largest_change(before, scores(shop, "u1")) < 0.3


def test_one_purchase_does_not_decide_for_all_who_share_a_new_attribute_or_occasion(shop):
    before = scores(shop, "u1")
    rows = pd.DataFrame({"user": ["u1", "u2"], "region": "north"})
    shop.ranker.learn_users(check_profiles(rows, shop.settings, "users").profiles)
    learn(shop, [("u2", "purchase", list(before)[15], 60)], device="phone")
    assert largest_change(before, scores(shop, "u1", features={"device": "phone"})) < 0.5


def test_a_second_shop_that_logs_views_leaves_the_first_shops_order(shop):
    before = scores(shop, "u1")
    steps = [(at, step) for at in range(300) for step in ("view", "purchase")[: 1 + (at % 10 == 0)]]
    learn(shop, [(f"w{at}", step, f"other{at % 47}", 60 + at / 10**4) for at, step in steps])
    assert len({*list(before)[:10]} & {*shop.recommend("u1").items}) >= 8


def test_naming_the_user_and_giving_the_cart_each_help():
    """Baskets hold a habit, a pair that goes together, and noise, which a leak would let the cart trust."""
    random, log = np.random.default_rng(0), []
    for at in range(3300):
        user, pair = random.integers(600), random.integers(100)
        noise = [f"x{item}" for item in random.choice(1500, 3, replace=False)]
        log.append((f"u{user}", [f"a{pair}", *noise, f"b{pair}", f"habit{user % 150}"], at / 50))
    model = learned(log[:3000])

    def quality(named, given):
        figures = []
        for user, (first, *rest), _ in log[3000:]:
            top = model.recommend(user if named else None, context=[first] if given else None)
            figures.append(measure_list(top.items, rest)["ndcg@10"])
        return np.mean(figures)

    assert quality(True, True) > 1.4 * max(quality(True, False), quality(False, True))
