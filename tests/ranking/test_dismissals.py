"""An item that a user dismissed leaves their lists, and items like it sink."""

import copy

import numpy as np
import pandas as pd
import pytest

import streamrec
from tests.ranking.shops import (
    FUNNEL,
    START,
    add_items,
    blank,
    frame,
    learn_live,
    learned,
    scores,
    titled,
    typed,
)
from tests.ranking.test_fold import reopened
from tests.ranking.test_shops import aisles

AISLES = {f"i{number}": f"aisle{number // 12}" for number in range(60)}


@pytest.fixture(scope="module")
def fitted():
    model = blank(AISLES, FUNNEL)
    model.learn(frame(aisles(3000), type="purchase"))
    return model


@pytest.fixture
def shop(fitted):
    return copy.deepcopy(fitted)


def test_a_dismissed_item_leaves_every_list_of_that_user_alone(shop):
    learn_live(shop, dismissed=[("u1", "i12", 360)])

    def lists(user):
        yield shop.recommend(user, 60)
        yield shop.recommend(user, 60, explore=True, context=["i13"])
        yield shop.recommend(user, 60, only_bought=True)
        yield shop.recommend(user, pin={1: "i12"})
        yield shop.trending(60, user=user)
        yield shop.newest(60, user=user)
        yield shop.rank(user, ["i12", "i13"])
        yield shop.similar("i13", 60, user=user)
        yield shop.alternatives("i13", 60, user=user)

    assert not any("i12" in top.items for top in lists("u1"))
    assert all("i12" in top.items for top in lists("u6"))
    assert {"u1", "u6"} & {*shop.audience("i12", 150)["user"]} == {"u6"}
    many = shop.recommend_many(["u2", "u1", "u6"], 60)
    assert many.loc[many["item"] == "i12", "user"].tolist() == ["u2", "u6"]
    shop.use_shelves({"home": {"n": 1}, "rest": {"kind": "trending", "n": 60}})
    assert not any("i12" in top for top in shop.page("u1", ["home", "rest"]).values())
    assert shop.explain("u1", "i12").parts


def test_only_taking_the_item_later_ends_a_dismissal(shop):
    learn_live(shop, dismissed=[("u1", "i59", 360), ("u1", "i58", 360)])
    shop.learn(typed([("u1", "purchase", "i59", 359), ("u1", "view", "i59", 361)]))
    assert "i59" not in scores(shop, "u1")
    shop.learn(typed([("u1", "purchase", "i59", 362)]))
    assert "i59" in scores(shop, "u1") and "i58" not in scores(shop, "u1")
    learn_live(shop, dismissed=[("u1", "i59", 361)])  # it arrives late
    assert "i59" in scores(shop, "u1")


def test_a_dismissal_holds_for_an_item_that_comes_on_sale_later(shop):
    learn_live(shop, dismissed=[("stranger", "soon", 360)])
    add_items(shop, pd.DataFrame({"item": ["soon"], "kind": ["aisle1"]}))
    assert "soon" in scores(shop, "u1") and "soon" not in scores(shop, "stranger")


def test_an_item_that_was_only_dismissed_is_neither_listed_nor_counted_until_it_is_taken(shop):
    def listed(model):
        return "dud" in model.recommend("u1", 100).items, model.ranker.item_count

    assert listed(shop) == (False, 60)
    learn_live(shop, dismissed=[("stranger", "dud", 360)])
    assert listed(shop) == listed(reopened(shop)) == (False, 60)
    shop.learn(typed([("u2", "purchase", "dud", 361)]))
    assert listed(shop) == listed(reopened(shop)) == (True, 61)


def drops(model, user, item):
    before = scores(model, user)
    learn_live(model, dismissed=[(user, item, 360)])
    return {other: before[other] - score for other, score in scores(model, user).items()}


def test_items_of_the_same_kind_sink_a_little(shop):
    sunk = drops(shop, "u1", "i24")
    assert all(0.3 < sunk[f"i{number}"] < 1 for number in range(25, 36))
    assert max(sunk[f"i{number}"] for number in range(24)) < 0.2
    assert shop.explain("u1", "i25").parts["like what the user dismissed"] == pytest.approx(-sunk["i25"])


def test_items_with_the_same_words_sink():
    model = titled({f"i{at}": f"{('horror', 'comedy', 'drama')[at % 3]} film {at}" for at in range(30)})
    sunk = drops(model, "u1", "i0")
    assert sunk["i3"] > 0.5 and sunk["i4"] < 0.05


def test_without_a_catalogue_what_the_same_people_take_sinks():
    sunk = drops(learned(aisles(3000)), "u1", "i24")
    assert np.mean([sunk[f"i{at}"] for at in range(25, 36)]) > 0.1 + np.mean(
        [sunk[f"i{at}"] for at in range(24)]
    )


def test_showings_and_dismissals_follow_a_login_and_outlast_a_recount_and_a_restart(client, tmp_path):
    def rows(*lines):
        columns = ["user", "browser", "type", "item", "basket", "time"]
        table = pd.DataFrame(lines, columns=columns)
        return table.assign(time=START + pd.to_timedelta(table["time"], "h"))

    events = {name: name for name in ("user", "item", "type", "basket", "time")}
    events |= {"visitor": "browser", "weights": {"purchase": 1}, "undo": ["refund"]}
    events |= {"shown": {"type": "shown"}, "dismissed": {"type": "dismiss"}}
    settings = {"store": tmp_path / "store", "events": events, "ranker": {"bits": 12}}
    batches = [
        rows(*((f"u{at}", None, "purchase", "abcde"[at % 5], f"o{at}", at) for at in range(20))),
        rows((None, "b1", "shown", "a", "list", 20), (None, "b1", "dismiss", "b", "click", 21)),
        rows(("u2", "b1", "purchase", "d", "login", 22)),
        rows(("u2", None, "refund", "d", "login", 23)),
    ]
    limit = {"times": 1, "days": 7}
    for number, batch in enumerate(batches):
        streamrec.fit(settings, events=batch, client=client, quiet=True)
        model = streamrec.load(tmp_path / "store")
        if number:
            assert set(model.recommend(visitor="b1", max_shown=limit).items) == set("cde")
        assert len(model.recommend("u2", max_shown=limit)) == (3 if number >= 2 else 5)
    assert [entry.item for entry in model.history("u2")] == ["c"]
