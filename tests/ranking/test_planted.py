"""Logs with an evident answer."""

import numpy as np
import pandas as pd
import pytest

from streamrec.rows import check_profiles
from tests.ranking.shops import add_items, blank, catalogue, frame, learned, scores

KINDS = catalogue(40, 2)


def two_tastes(users=30, baskets=1500):
    """Even users take even items, and odd users odd ones."""
    random = np.random.default_rng(0)
    return [(f"u{at % users}", [f"i{2 * random.integers(20) + at % 2}"], at / 50) for at in range(baskets)]


def own_share(model, users=range(10), **options):
    lists = {user: model.recommend(f"u{user}", **options).items for user in users}
    return np.mean([int(item[1:]) % 2 == user % 2 for user, items in lists.items() for item in items])


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_the_personal_kernel_learns_taste_and_the_collective_one_does_not(preset):
    log, options = two_tastes(), {"preset": preset}
    if preset == "paper":  # its context is the user's last item, which must not give the taste away
        log = [basket for user, items, day in log for basket in ((user, items, day), (user, ["bag"], day))]
    shares = {
        kernel: own_share(learned(log, KINDS | {"bag": "bag"}, kernel=kernel, **options), exclude="bag")
        for kernel in ("personal", "collective", "combined")
    }
    assert shares == {"personal": 1, "collective": 0.5, "combined": 1}


def test_two_groups_get_their_own_items_beside_a_user_who_bought_everything():
    log = [("greedy", list(KINDS), 0), *two_tastes(), ("greedy", list(KINDS), 31)]
    model = learned(log)
    assert own_share(model) == 1
    assert len(model.recommend("greedy").items) == 10


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_guest_is_served_by_the_collective_part(preset):
    log = [(f"u{at}", ["i7" if at % 2 else f"i{at // 2 % 40}"], at / 50) for at in range(600)]
    assert learned(log, preset=preset).recommend(None, 1).items == ["i7"]
    assert len(set(scores(learned(log, preset=preset, kernel="personal"), None).values())) == 1


@pytest.mark.parametrize("shuffled", [False, True])
def test_in_a_tiny_log_a_guest_gets_the_best_sellers(shuffled):
    items = [f"i{number}" for number in range(4) for _ in range(24 >> number)]
    items = np.random.default_rng(0).permutation(items) if shuffled else items
    model = learned([(f"u{at % 9}", [item], 0) for at, item in enumerate(items)])
    assert model.recommend().items == ["i0", "i1", "i2", "i3"]


@pytest.mark.parametrize("kernel", ["combined", "collective"])
def test_in_a_log_of_clicks_the_context_brings_what_follows_it(kernel):
    log = [(f"u{at}", [f"i{(7 * at + step) % 40}"], at / 50) for at in range(400) for step in range(3)]
    model = learned(log, kernel=kernel)
    for item in (3, 20):
        assert model.recommend(None, 1, context=[f"i{item}"]).items == [f"i{item + 1}"]
    assert model.recommend("u5", 1, context=["i30", "i11"]).items == ["i12"]
    assert model.ranker.query(-1, 0, np.array([4, 9], np.int32)).workspace.visit.recent[:3].tolist() == [
        9,
        4,
        -1,
    ]


def test_in_a_log_of_baskets_the_cart_and_similar_bring_what_goes_with_an_item():
    random = np.random.default_rng(0)
    pairs = [random.choice(20, 2, replace=False) for _ in range(900)]
    log = [
        (f"u{at % 50}", ["milk", f"a{x}", f"b{x}", f"a{y}", f"b{y}"], at / 50)
        for at, (x, y) in enumerate(pairs)
    ]
    model = learned(log)
    for number in (3, 11):
        assert model.similar(f"a{number}", 1).items == [f"b{number}"]
        for user in (None, "u1"):
            assert model.recommend(user, 1, context=f"a{number}", exclude="milk").items == [f"b{number}"]


def test_an_item_that_starts_selling_today_reaches_guests_today():
    random = np.random.default_rng(0)
    usual = [(f"u{at % 300}", [f"i{int(200 ** random.random())}"], at / 100) for at in range(3000)]
    today = [
        (f"u{at}", ["new" if at % 2 else f"i{int(200 ** random.random())}"], 30 + at / 200)
        for at in range(80)
    ]
    assert "new" in learned(usual + today).recommend(None, 5).items


def test_an_unsold_item_of_a_loved_category_beats_other_unsold_items():
    model = learned(two_tastes(), KINDS | {"new even": "k0", "new odd": "k1", "new other": "k2"})
    assert model.rank("u0", ["new odd", "new other", "new even"]).items[0] == "new even"
    assert model.rank("u1", ["new odd", "new other", "new even"]).items[0] == "new odd"


def test_an_item_gains_its_attributes_after_its_first_event():
    model = learned([*two_tastes(), ("u3", ["stranger"], 31)], KINDS)
    assert "stranger" in scores(model, "u0")
    assert "stranger" not in scores(model, "u0", where={"kind": "k0"})
    before = scores(model, "u0")["stranger"]
    add_items(model, pd.DataFrame({"item": ["stranger"], "kind": ["k0"]}))
    assert scores(model, "u0", where={"kind": "k0"})["stranger"] > before


def test_the_occasion_changes_the_list():
    events = frame(
        [(f"u{at % 7}", [f"i{at % 2}" if at % 5 else f"i{at % 37}"], at / 50) for at in range(900)]
    )
    model = blank(events={"context": "device"})
    model.learn(events.assign(device=["phone", "desk"] * 450))
    tops = [model.recommend(None, 1, features={"device": device}).items for device in ("phone", "desk")]
    assert tops == [["i0"], ["i1"]]


def test_a_user_with_attributes_and_no_events_gets_the_list_of_similar_users():
    model = blank(KINDS)
    settings = model.settings.model_copy(
        update={"users": type(model.settings.users)(id="user", attributes="club")}
    )
    people = pd.DataFrame({"user": [f"u{user}" for user in range(602)], "club": ["even", "odd"] * 301})
    model.ranker.learn_users(check_profiles(people, settings, "users").profiles)
    model.learn(frame(two_tastes(users=600)))
    assert own_share(model, users=(600, 601)) == 1


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_items_that_were_passed_over_are_the_losers(preset):
    log = [(f"u{at}", [f"i{at % 3}"], at / 50) for at in range(600)]
    model = blank(catalogue(30, 30), {"passed_over": "shown"}, preset=preset)
    model.learn(frame(log, shown=["i2|i9", "i2", "i9"] * 200))
    top = model.rank(None, ["i0", "i1", "i2", "i9"]).items
    assert top[2:] == ["i2", "i9"]


def test_event_types_weigh_the_pairs():
    log = [(f"u{at}", [("viewed", "viewed", "bought", f"i{at % 37}")[at % 4]], at / 50) for at in range(800)]
    events = frame(log, event=["view", "view", "purchase", "view"] * 200)
    for purchase, best in ((1, "viewed"), (8, "bought")):
        model = blank(events={"type": "event", "weights": {"view": 1, "purchase": purchase}})
        model.learn(events)
        assert model.recommend(None, 1).items == [best]


def test_prices_in_one_band_share_what_is_learned_and_still_filter_exactly():
    prices = {"cheap": "4.99", "dear": "49.5", "new cheap": "3.25", "new dear": "39.5"}
    model = learned([(f"u{at}", ["cheap" if at % 9 else "dear"], at / 50) for at in range(300)], prices)
    assert model.rank(None, ["new dear", "new cheap"]).items == ["new cheap", "new dear"]
    assert "the appeal of kind “3 to 5”" in model.explain(None, "new cheap").parts
    assert model.recommend(None, where={"kind": 3.25}).items == ["new cheap"]


def test_each_user_gets_their_own_morning_item_in_the_morning():
    random = np.random.default_rng(0)
    visits = [(user, day, late) for day in range(40) for late in (0, 1) for user in range(40)]
    log = [
        (f"u{user}", [f"i{user // 4 * 2 + (user + late) % 2}"], day + 0.3 + late / 2)
        for user, day, late in visits
        if random.random() < 0.4
    ]
    model = learned(log)
    for late, at in enumerate(["2024-02-10 07:00", "2024-02-10 19:00"]):
        firsts = [model.recommend(f"u{user}", at=at).items[0] for user in range(40)]
        assert firsts == [f"i{user // 4 * 2 + (user + late) % 2}" for user in range(40)]
