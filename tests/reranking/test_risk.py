import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.reranking.risk import RiskItems, bad_chances
from streamrec.settings.forest import ForestSettings

RETURNS = {"basket": "order", "quantity": "quantity", "bad_outcome": None}
START = pd.Timestamp("2024-01-01")
ITEMS = pd.DataFrame({"item": [f"i{k}" for k in range(12)] + ["unsold"], "brand": [*"aaabbbcccddd", "a"]})


def purchases(count=400, days=60, first=0, items=None):
    """One purchase a basket. i0 sells best."""
    random, number = np.random.default_rng(first), np.arange(first, first + count)
    shares = np.array([1.6] + [1] * 11) / 12.6
    return pd.DataFrame(
        {
            "user": [f"u{k}" for k in number],
            "item": items or random.choice(ITEMS["item"][:12], count, p=shares),
            "order": number,
            "event": number,
            "time": START + pd.to_timedelta(np.linspace(0, days, count), "D").round("s"),
            "returned": False,
        }
    )


def returns(rows, days=7):
    return rows.assign(returned=True, time=rows["time"] + pd.Timedelta(days=days))


@pytest.fixture
def fit(client, tmp_path):
    def fit(rows, key=None, items=ITEMS, **forest):
        columns = {"user": "user", "item": "item", "time": "time", "bad_outcome": "returned"}
        settings = {
            "store": tmp_path / "store",
            "events": columns | (key or {"basket": "order"}),
            "items": {"id": "item", "attributes": ["brand"]},
            "ranker": {"bits": 14},
            "forest": forest,
        }
        return streamrec.fit(settings, events=rows, items=items, client=client)

    return fit


def chances(model):
    """Each item's chance of a bad outcome, from its discount at the default weight of 2."""
    return {item: 1 - np.exp(model.explain(None, item).parts.get("risk", 0) / 2) for item in ITEMS["item"]}


@pytest.mark.parametrize("key", [{"basket": "order"}, {"id": "event"}])
def test_an_item_with_planted_returns_drops_in_the_list(fit, key):
    rows = purchases()
    best = fit(rows, key).recommend(None).items[0]
    model = fit(returns(rows[rows["item"] == best].iloc[:-5]), key)
    assert not model.reranker.live  # the log is too small for that forest, and the risk applies without it
    assert model.recommend(None, rerank=False).items[0] == best
    assert best not in model.recommend(None, n=6).items
    assert chances(model)[best] > 0.6
    why = model.explain(None, best)
    assert sum(why.parts.values()) == pytest.approx(why.score, abs=1e-4)


def test_the_weight_scales_the_discount(fit):
    rows = purchases()
    rows["returned"] = rows["item"] == "i0"

    def discount(model):
        return model.rank(None, ["i0"]).scores[0] - model.rank(None, ["i0"], rerank=False).scores[0]

    once = discount(fit(rows, risk_weight=1))
    assert once < -1
    assert discount(fit(rows, risk_weight=3)) == pytest.approx(3 * once, rel=1e-4)
    assert discount(fit(rows, risk_weight=0)) == 0


def test_a_recent_purchase_is_not_yet_a_good_one(fit):
    rows = purchases(1500)
    settled = rows[(rows["item"] == "i0") & (rows["time"] < START + pd.Timedelta(days=53))]
    rush = purchases(600, days=1, first=10_000, items="i0")
    rush["time"] += pd.Timedelta(days=59)
    model = fit(pd.concat([rows, returns(settled[::2]), rush]))
    assert chances(model)["i0"] == pytest.approx(0.5, abs=0.15)


def test_an_unsold_item_takes_the_risk_of_its_brand(fit):
    rows = purchases(1000)
    rows["returned"] = rows["item"].isin(["i0", "i1", "i2"]) & (rows.index % 3 > 0)
    found = chances(fit(rows))
    assert found["unsold"] > 0.3
    assert found["i5"] < 0.15


def test_a_new_catalogue_row_gets_its_risk_without_a_new_event(fit):
    rows = purchases(1000)
    rows["returned"] = rows["item"].isin(["i0", "i1", "i2"]) & (rows.index % 3 > 0)
    fit(rows, items=ITEMS[:-1])
    assert chances(fit(rows))["unsold"] > 0.3


@pytest.mark.parametrize("count", [12, 5000])
def test_one_user_who_returns_an_item_again_and_again_does_not_condemn_it(fit, count):
    rows = purchases(2000)
    rows["returned"] = rows.index % 20 == 0
    robot = purchases(count, first=2000, items="i3").assign(user="robot", returned=True)
    found = chances(fit(pd.concat([rows, robot])))
    assert found["i3"] < 0.11 and max(found.values()) < 0.13


@pytest.mark.parametrize("bad", [[False], [True], [True, False, False], [True] * 3])
def test_a_tiny_log_at_one_time_without_attributes_gives_chances(bad):
    keys = np.arange(len(bad), dtype=np.uint64) + 1
    named = dict.fromkeys(["by_id", "by_basket", "by_item", "user", "item"], keys)
    events = pd.DataFrame(named | {"time": 5, "type": 0, "bad": bad})
    items = RiskItems(keys, np.zeros((len(bad), 0), np.int32))
    found, figures = bad_chances(
        events, events[["by_id", "by_basket", "by_item", "time"]][:0], items, ForestSettings(), 0
    )
    assert np.all((found >= 0) & (found < 1))
    assert (found[0] > 0) == bad[0]
    assert figures["bad"] == sum(bad)


def test_returns_are_bad_outcomes_of_the_latest_purchase_whatever_their_basket(fit):
    rows = purchases().assign(quantity=1)
    assert "risk" not in fit(rows, RETURNS).explain(None, "i0").parts
    back = returns(rows[rows["item"] == "i0"].iloc[:-5]).assign(quantity=-1, order="credit note")
    model = fit(pd.concat([back, back.assign(item="i1", user="nobody")]), RETURNS)
    assert chances(model)["i0"] > 0.6 and chances(model)["i1"] < 0.15
