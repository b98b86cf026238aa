"""Planted shops whose lists a merchandiser could judge at a glance."""

import numpy as np
import pandas as pd
import pytest

from streamrec.metrics import measure_list
from streamrec.rows import check_profiles
from tests.ranking.shops import FUNNEL, START, add_items, blank, frame, learned, scores, titled, typed

FOODS = {f"food{at}": "food" for at in range(40)}
SOFAS = {f"sofa{at}": "sofa" for at in range(10)}


@pytest.fixture(scope="module")
def furniture():
    """All view the poster, and none buy it. Each buys milk again and again, and one sofa."""
    random, events = np.random.default_rng(0), []
    for user in range(300):
        days, sofa_visit = np.sort(random.uniform(0, 60, 6)), 5 if user < 100 else random.integers(5)
        for visit, day in enumerate(days):
            wanted = [f"sofa{user % 10}"] if visit == sofa_visit else ["milk", f"food{random.integers(40)}"]
            steps = [("view", "poster"), *((kind, item) for item in wanted for kind in FUNNEL["weights"])]
            events += [(f"u{user}", *step, day + at / 1440) for at, step in enumerate(steps)]
    model = blank(FOODS | SOFAS | {"milk": "food", "poster": "art"}, FUNNEL)
    model.learn(typed(events))
    return model


def test_a_sofa_is_not_offered_to_its_buyer_and_milk_is(furniture):
    lists = [furniture.recommend(f"u{user}").items for user in range(100)]
    assert sum(f"sofa{user % 10}" in items for user, items in enumerate(lists)) <= 10
    assert sum("milk" in items for items in lists) >= 90


def test_what_all_view_and_none_buy_is_not_offered_to_a_guest(furniture):
    assert "poster" not in furniture.recommend().items
    assert sum("poster" in furniture.recommend(f"u{user}", 3).items for user in range(100)) <= 10


def test_history_gives_types_and_exclude_bought_leaves_out_only_purchases(furniture):
    types = {entry.item: entry.type for entry in furniture.history("u3")}
    assert (types["poster"], types["sofa3"]) == ("view", "purchase")
    assert set(scores(furniture, "u3")) - set(scores(furniture, "u3", exclude_bought=True)) == set(types) - {
        "poster"
    }
    at = pd.Timestamp(furniture.history("u3", 1)[0].time, unit="us")
    lately = scores(furniture, "u3", exclude_bought=0.01, at=at)
    assert "sofa3" not in lately and "milk" in lately


def test_a_log_without_types_is_one_of_goal_events():
    log = aisles(600)
    with_types = blank(events=FUNNEL)
    with_types.learn(frame(log, type="purchase"))
    assert scores(with_types, "u1") == pytest.approx(scores(learned(log), "u1"))


def aisles(baskets, first_day=0, shift=0, seed=0):
    """Each user takes from one of five aisles of twelve items, some of which sell better. A year passes."""
    random = np.random.default_rng(seed)
    users = random.integers(150, size=baskets)
    return [
        (
            f"u{user}",
            [f"i{shift + 12 * (user % 5) + int(12 * random.random() ** 2)}"],
            first_day + 360 * at / baskets,
        )
        for at, user in enumerate(users)
    ]


def quality(model, log):
    figures = [measure_list(model.recommend(user).items, items)["ndcg@10"] for user, items, _ in log]
    guests = [measure_list(model.recommend().items, items)["ndcg@10"] for _, items, _ in log[:1]]
    return np.mean(figures + guests)


CRAWL = [("robot", [f"i{at * 7 % 60}"], 360 + at / 10**5) for at in range(20_000)]
MISHAPS = {
    "junk": [("robot", ["junk"], 360 + at / 10**4) for at in range(2000)],
    "junk all year": [("robot", ["junk"], at * 360 / 2000) for at in range(2000)],
    "crawler": CRAWL,
    "wrong date": [("u1", ["i59"], 720)],
}


@pytest.mark.parametrize("mishap", MISHAPS)
def test_no_single_user_or_timestamp_moves_everyones_lists(mishap):
    log, later = aisles(4000), aisles(400, seed=1)
    clean, spoiled = learned(log), learned(sorted(log + MISHAPS[mishap], key=lambda basket: basket[2]))
    assert quality(spoiled, later) >= 0.97 * quality(clean, later)
    assert len({*spoiled.recommend().items} & {*clean.recommend().items}) >= 7
    assert not any(
        "junk" in spoiled.recommend(user).items for user in [None, *(f"u{at}" for at in range(150))]
    )


def test_the_log_goes_on_after_a_wrong_date_even_if_that_came_first():
    model = learned([("u1", ["i59"], 900)])
    model.learn(frame(log := aisles(4000)))
    later = aisles(400, seed=1)
    assert quality(model, later) >= 0.97 * quality(learned(log), later)


def test_a_long_gap_keeps_the_order_of_best_sellers():
    log = [(f"v{at}", [f"i{int(30 ** (at % 89 / 89))}"], at / 100) for at in range(3000)]
    woken = learned(log + [(f"w{at}", [f"i{20 + at}"], 700) for at in range(6)])
    assert woken.ranker.clock > learned(log).ranker.clock
    assert woken.recommend(None, 3).items == learned(log).recommend(None, 3).items


def test_last_years_file_may_come_after_this_years():
    old, new, later = aisles(4000), aisles(4000, 360, shift=60), aisles(400, shift=60, seed=1)
    backfilled = learned(new)
    backfilled.learn(
        frame([(user if at % 2 else f"gone{user}", *rest) for at, (user, *rest) in enumerate(old)])
    )
    assert quality(backfilled, later) >= 0.95 * quality(learned(old + new), later)


def test_one_user_who_repeats_is_in_nobodys_list_in_a_tiny_log():
    log = [(f"u{at % 60}", [f"i{at * 7 % 13}"], at / 48) for at in range(300)]
    model = learned(log + [("bot", ["dud"], 7 + at / 3000) for at in range(150)])
    assert not any("dud" in model.recommend(f"u{user}").items for user in range(60))


def test_user_attributes_count_in_a_tiny_log_without_a_catalogue():
    random, model = np.random.default_rng(0), titled({}, users={"id": "user", "attributes": ["likes"]})
    rows = pd.DataFrame({"user": [f"u{at}" for at in range(64)], "likes": [f"k{at % 4}" for at in range(64)]})
    model.ranker.learn_users(check_profiles(rows, model.settings, "users").profiles)
    users = random.integers(60, size=300)
    model.learn(
        frame([(f"u{user}", [f"g{user % 4}-{random.integers(5)}"], at / 48) for at, user in enumerate(users)])
    )
    assert (
        sum(item[1] == str(user % 4) for user in range(60, 64) for item in model.recommend(f"u{user}", 5))
        >= 14
    )


@pytest.fixture(scope="module")
def grocer():
    """Pasta goes with sauce and buns with sausages, in baskets of any size. All buy bananas and petrol."""
    random = np.random.default_rng(0)
    kinds = ("spaghetti", "tomato sauce", "hot dog buns", "sausages")
    titles = {f"{kind}{at}": f"Brand{at} {kind}" for kind in kinds for at in range(4)}
    titles |= {f"x{at}": f"Brand{at % 4} sort{at % 20}" for at in range(300)} | {
        "bananas": "Bananas",
        "petrol": "Petrol",
    }
    log = []
    for at in range(3000):
        items = [
            "bananas",
            *(f"x{one}" for one in random.choice(300, 24 if at % 3 == 0 else 3, replace=False)),
        ]
        if at % 4 < 2:
            first, second = (f"{kind}{random.integers(4)}" for kind in kinds[2 * (at % 4) :][:2])
            items = [first, *items, second]
        log.append((f"u{random.integers(400)}", items if at % 4 < 3 else ["petrol"], at / 50))
    model = titled(titles | {"rare": "Oddity", "stray": "Curio"})
    model.learn(frame([*log, ("u1", ["rare", "stray"], 60)]))
    add_items(model, pd.DataFrame({"item": ["new"], "title": ["Wholewheat SPAGHETTI"]}))
    return model


def kinds_of(top):
    return {item.rstrip("0123456789") for item in top}


def test_similar_gives_what_goes_with_an_item_and_alternatives_what_could_replace_it(grocer):
    assert kinds_of(grocer.similar("spaghetti0", 4)) == {"tomato sauce"}
    assert kinds_of(grocer.similar(["hot dog buns1", "x3"], 4, user="u1")) == {"sausages"}
    assert kinds_of(grocer.alternatives("sausages0", 3)) == {"sausages"}


def test_one_shared_basket_proves_nothing(grocer):
    assert "stray" not in grocer.similar("rare").items


def test_a_guests_cart_brings_what_goes_with_it(grocer):
    for item, wanted in (("spaghetti2", "tomato sauce"), ("sausages1", "hot dog buns")):
        top = grocer.recommend(None, 5, context=[item], exclude="bananas").items
        assert wanted in kinds_of(top[:1]) and "petrol" not in top and item not in top
    assert "sausages1" in scores(grocer, None, context=["sausages1"], repeat_context=True)
    assert (
        "often bought together with Brand2 spaghetti"
        in grocer.explain(None, "tomato sauce0", context="spaghetti2").reasons()
    )


def test_only_a_tie_that_the_log_bears_out_is_called_one(grocer):
    parts = grocer.explain(None, "sausages1", context="spaghetti2").parts
    assert "how well it suits Brand2 spaghetti" in parts
    assert not [reason for reason in parts if "often bought together" in reason]


def test_a_new_product_with_only_a_title_is_placed_by_its_words(grocer):
    assert kinds_of(grocer.similar("new", 4)) == {"tomato sauce"}
    assert kinds_of(grocer.alternatives("new", 4)) == {"spaghetti"}
    assert "new" in grocer.alternatives("spaghetti0", 5).items


@pytest.mark.parametrize(
    "words", [("green tea", "black coffee"), ("緑茶", "珈琲豆"), ("зелёный чай", "кофе")]
)
def test_a_new_title_reaches_those_who_like_its_words_in_any_language(words):
    random = np.random.default_rng(0)
    model = titled({f"i{at}": f"{words[at % 2]} {at}" for at in range(40)})
    model.learn(
        frame([(f"u{at % 90}", [f"i{2 * random.integers(20) + at % 2}"], at / 50) for at in range(900)])
    )
    add_items(model, pd.DataFrame({"item": ["a", "b"], "title": [f"{word.upper()} new" for word in words]}))
    assert [model.rank(f"u{user}", ["a", "b"], at=START).items[0] for user in range(6)] == ["a", "b"] * 3
