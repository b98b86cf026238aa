"""What the ranker learns from the lists that were shown."""

import copy

import numpy as np
import pandas as pd
import pytest

from streamrec.errors import RequestError
from streamrec.features.families.shown import MOST_KEPT
from streamrec.features.tables.arena import SIZE
from streamrec.features.users import KINDS, SHOWN_ITEMS
from streamrec.ranking import layout
from streamrec.ranking.model import initial_correction
from tests.naive import shown as naive
from tests.ranking.shops import (
    FUNNEL,
    START,
    blank,
    catalogue,
    frame,
    learn_live,
    learned,
    live_block,
    query_of,
    random_log,
    scores,
    typed,
)
from tests.ranking.test_shops import aisles

KINDS_OF = catalogue(60, 5)


def at(day):
    return START + pd.Timedelta(days=day)


def random_lists(seed, count=150, users=12, items=40):
    """None is at the time of a basket of `random_log`."""
    random = np.random.default_rng(seed)
    return [
        (f"u{random.integers(users)}", [f"i{one}" for one in random.choice(items, 6, replace=False)], day)
        for day in ((np.sort(random.choice(59 * 24, count, replace=False)) + 0.5) / 24).tolist()
    ]


@pytest.fixture(scope="module")
def fitted():
    return learned(aisles(3000), KINDS_OF)


@pytest.fixture
def shop(fitted):
    return copy.deepcopy(fitted)


@pytest.mark.parametrize("seed", range(2))
def test_the_inputs_and_max_shown_equal_their_slow_twins(seed):
    log, lists, kinds = random_log(seed, baskets=900), random_lists(seed), catalogue(40, 5)
    model = blank(kinds)
    learn_live(model, frame(log), lists)
    query = query_of(model, "u3", 61)
    query.score(np.arange(40, dtype=np.int32))
    clock = (query.model.trends.clock - START.value // 1000) / 86_400e6
    expected = np.array(naive.shown_inputs(lists, log, "u3", list(kinds), 61, clock))
    assert expected.std(axis=0).min() > 0.005
    assert query.workspace.batch.shown[:40] == pytest.approx(expected, abs=0.02)

    for times, days in (1, 10), (1, 70), (2, 70):
        left = model.recommend("u3", 40, at=at(61), max_shown={"times": times, "days": days}).items
        assert set(kinds) - set(left) == naive.shown_often(lists, log, "u3", times, 61 - days)


def test_where_blocks_are_cut_changes_no_bit():
    whole, pieces = blank(), blank()
    block = live_block(
        whole, frame(random_log(1)), random_lists(1), [("u2", "i3", 5.01), ("u4", "odd", 7.01)]
    )
    whole.ranker.learn(block)
    starts = np.flatnonzero(block["first"].to_numpy())[::7]
    for start, stop in zip(starts, [*starts[1:], len(block)]):
        pieces.ranker.learn(block[start:stop])
    assert whole.ranker.model.weights.correction_steps[0] > 20
    assert scores(pieces, "u2") == scores(whole, "u2") == scores(copy.deepcopy(whole), "u2")


def test_an_ignored_list_changes_for_that_user_and_the_top_sinks_most(shop):
    before, others, top = scores(shop, "u1"), scores(shop, "u6"), shop.recommend("u1").items
    learn_live(shop, shown=[("u1", top, 360)])
    after = scores(shop, "u1")
    drops = [before[item] - after[item] for item in top]
    assert drops == sorted(drops, reverse=True) and drops[-1] > 0.2
    assert shop.recommend("u1").items != top
    assert scores(shop, "u6") == pytest.approx(others, abs=0.1)
    assert shop.explain("u1", top[0]).parts["shown before and passed over"] == pytest.approx(-1, abs=0.01)


def test_a_shown_item_is_not_seen_popular_or_in_the_catalogue(shop):
    trending = shop.trending().items
    learn_live(shop, shown=[(f"v{number}", ["i59", "banner"], 360) for number in range(500)])
    assert shop.trending().items == trending and shop.ranker.item_count == 60
    assert not shop.history("v1") and "i59" in scores(shop, "v1", exclude_seen=True)


def test_a_visitor_who_has_only_been_shown_a_list_gets_another(shop):
    top = shop.recommend("stranger").items
    learn_live(shop, shown=[("stranger", top, 360)])
    assert set(shop.recommend("stranger").items) != set(top)


@pytest.mark.parametrize("list_is_late", [False, True])
def test_an_item_that_was_taken_was_not_passed_over_whichever_arrives_first(shop, list_is_late):
    steps = [{"shown": [("u1", ["i12", "i13"], 360)]}, {"events": frame([("u1", ["i13"], 360.001)])}]
    for step in steps[:: -1 if list_is_late else 1]:
        learn_live(shop, **step)
    left = scores(shop, "u1", max_shown={"times": 1, "days": 7})
    assert "i13" in left and "i12" not in left


def test_an_item_is_worth_what_it_sells_when_shown_and_not_what_it_sells():
    """One item is pushed at everyone, and sells most. Another is shown seldom, and is liked."""
    random, lists, log = np.random.default_rng(0), [], []
    for visit in range(6000):
        items = ["pushed", *(f"i{one}" for one in random.choice(30, 4, replace=False))]
        items += ["liked"] if visit % 10 == 0 else []
        lists.append((f"v{visit}", items, visit / 200))
        chances = {"pushed": 0.08, "liked": 0.4}
        taken = [item for item in items if random.random() < chances.get(item, 0.04)]
        log += [(f"v{visit}", taken, visit / 200 + 0.001)] if taken else []
    told = blank(dict.fromkeys(["pushed", "liked", *catalogue(30, 1)], "k"))
    learn_live(told, frame(log), lists)
    assert learned(log).recommend().items[0] == "pushed"
    assert told.recommend().items[0] == "liked"


def test_bait_that_is_clicked_and_never_bought_gains_nothing():
    random, lists, events = np.random.default_rng(0), [], []
    for visit in range(3000):
        items = random.permutation(["bait", "good", "plain", "dull"]).tolist()
        lists.append((f"v{visit}", items, visit / 100))
        item = str(random.choice(["bait", "good", "plain", "dull"], p=[0.6, 0.25, 0.1, 0.05]))
        steps = ["view"] if item == "bait" or visit % 2 else ["view", "purchase"]
        events += [
            (f"v{visit}", step, item, visit / 100 + (1 + place) / 1000) for place, step in enumerate(steps)
        ]
    model = blank(events=FUNNEL)
    learn_live(model, typed(events), lists)
    assert model.recommend().items == ["good", "plain", "dull", "bait"]


def test_the_first_responses_move_no_list_far(shop):
    lists = [(f"u{user}", ["i12", "i13", "i59"], 360) for user in range(5)]
    untold = copy.deepcopy(shop)
    for model, shown in (shop, lists), (untold, []):
        learn_live(model, frame([(user, ["i59"], 360.001) for user, *_ in lists]), shown)
    assert np.abs(shop.ranker.model.weights.correction - initial_correction()).max() < 0.002
    assert scores(shop, "u6") == pytest.approx(scores(untold, "u6"), abs=0.2)


def test_a_robot_that_loads_pages_and_clicks_moves_nobodys_list_and_takes_bounded_room(shop):
    top = shop.recommend("u1").items
    lists = [("robot", [*top[:9], "i59"], 360 + load / 10**4) for load in range(5000)]
    learn_live(shop, frame([("robot", ["i59"], day + 0.00005) for *_, day in lists]), lists)
    assert len({*shop.recommend("u1").items} & {*top}) >= 9
    users, row = shop.ranker.histories.users_of(shop.ranker.histories.find("robot"))
    assert MOST_KEPT <= users.tables.heads[KINDS * row + SHOWN_ITEMS, SIZE] <= 1.6 * MOST_KEPT


def test_a_response_takes_one_step_down_the_softmax_loss_of_its_list(shop):
    items = [12, 13, 14, 15]
    learn_live(shop, shown=[("u1", [f"i{item}" for item in items], 360)])
    shop.ranker.model.weights.correction_steps[0] = 1000
    learn_live(shop, frame([("u1", ["i14"], 360.001)]))
    moved = shop.ranker.model.weights.correction - initial_correction()
    assert shop.ranker.model.weights.correction_steps[0] == 1001
    assert 0 < np.abs(moved[: layout.INPUTS]).max() <= 0.015
    assert moved[layout.PLACE] < 0  # an item far down was taken, so places matter less than was thought


def test_the_papers_preset_scores_as_published_and_still_keeps_max_shown():
    model = learned(aisles(500), KINDS_OF, preset="paper")
    before = scores(model, "u1")
    learn_live(model, shown=[("u1", ["i12"], 360)])
    assert scores(model, "u1") == before
    assert "i12" not in scores(model, "u1", max_shown={"times": 1, "days": 7})


@pytest.mark.parametrize("limit", [3, {"times": 3}, {"times": 0, "days": 7}, {"times": 3, "days": -1}])
def test_a_wrong_limit_is_refused_by_name(fitted, limit):
    with pytest.raises(RequestError, match="max_shown: expected"):
        fitted.recommend("u1", max_shown=limit)


def test_max_shown_holds_in_every_kind_of_list_until_its_days_have_passed(shop):
    learn_live(shop, shown=[("u1", ["i12"], day) for day in (358, 359)])
    limit = {"max_shown": {"times": 2, "days": 7}}
    shop.use_shelves({"home": {"n": 60, **limit}, "hot": {"kind": "trending", "n": 60, **limit}})
    lists = [shop.rank("u1", ["i12"], **limit), shop.similar("i13", 60, user="u1", **limit)]
    lists += [shop.page("u1", [shelf])[shelf] for shelf in shop.shelves]
    assert not any("i12" in top for top in lists)
    many = shop.recommend_many(["u6", "u1", "u11"], 60, **limit)
    assert many.loc[many["item"] == "i12", "user"].tolist() == ["u6", "u11"]
    assert all("i12" in shop.page("u1", [shelf], at=at(365.5))[shelf] for shelf in shop.shelves)


@pytest.mark.parametrize(
    ("shown_on", "responses"), [(361.6, 1), (1500, 0)], ids=["dates only", "a lagging log"]
)
def test_a_purchase_that_is_learned_later_answers_a_list_with_a_later_time(shop, shown_on, responses):
    clock = shop.ranker.clock
    learn_live(shop, shown=[("u1", ["i12", "i13"], shown_on)])
    assert shop.ranker.clock == clock
    shop.learn(frame([("u1", ["i13"], 361)]))
    left = scores(shop, "u1", max_shown={"times": 1, "days": 7})
    assert "i13" in left and "i12" not in left
    assert shop.ranker.model.weights.correction_steps[0] == responses
