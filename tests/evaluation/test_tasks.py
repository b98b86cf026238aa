"""Users' own models, logs with types, returns, carts, and the words for a manager."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.metrics import measure_list
from streamrec.pipelines.evaluation import cases
from streamrec.pipelines.evaluation.carts import complete_carts
from streamrec.pipelines.evaluation.summary import rules_ahead
from streamrec.rows import records_of
from streamrec.settings import read_settings
from tests.evaluation.shops import SCRIPT, START, WITH_CATALOGUE, catalogue, orders, settings_in
from tests.evaluation.test_rules import block_of, cut_in_pieces

CUT = START + pd.Timedelta(hours=320)
TYPES = {"type": "type", "weights": {"view": 1, "cart": 3, "purchase": 5}}


class Spy:
    """Lists the first ten items as numbers, and notes what it knew at each question."""

    def fit(self, events, items):
        self.events, self.items, self.asked = events, items, []

    def learn(self, events):
        self.events = pd.concat([self.events, events])

    def recommend(self, user, at, exclude_seen, cart=None):
        self.asked.append((user, at, cart, len(self.events)))
        return [0, *range(20)]


class NoCarts(Spy):
    def recommend(self, user, at, exclude_seen):
        return []


@pytest.fixture
def evaluate(client, tmp_path):
    def run(log, cut=CUT, items=None, models=None, **events):
        described = {"items": WITH_CATALOGUE} if items is not None else {}
        settings = settings_in(tmp_path, events=events, forest={"enabled": False}, **described)
        return streamrec.evaluate(settings, log, items, client=client, cut=cut, quiet=True, models=models)

    return run


def funnel(visits=400):
    """Each visit views the same item, puts a random one in the cart, views twelve more, and buys the cart."""
    random, rows = np.random.default_rng(0), []
    for visit in range(visits):
        wanted, *others = random.choice(2000, 13, replace=False)
        steps = [
            ("view", "banner"),
            ("cart", wanted),
            *(("view", item) for item in others),
            ("purchase", wanted),
        ]
        for minute, (kind, item) in enumerate(steps):
            rows.append(
                (f"u{visit % 40}", str(item), kind, START + pd.Timedelta(hours=visit, minutes=minute))
            )
    return pd.DataFrame(rows, columns=["user", "item", "type", "time"])


def test_an_own_model_knows_exactly_the_past_and_is_scored_like_the_others(evaluate):
    log, spy = orders(baskets=400, users=20), Spy()
    report = evaluate(log, items=catalogue(), models={f"v1.{SCRIPT}": spy, "mute": NoCarts()})
    assert (list(spy.events), list(spy.items)) == (
        ["user", "item", "basket", "time"],
        ["item", "aisle", "title"],
    )
    assert all(known == (log.time < at).sum() for _, at, _, known in spy.asked)
    baskets = log[log.time >= CUT].groupby("time")["item"].agg(set)
    first = [str(number) for number in range(10)]
    expected = np.mean([measure_list(first, basket)["ndcg@10"] for basket in baskets])
    assert report.models[f"v1.{SCRIPT}"]["ndcg@10"] == pytest.approx(expected)

    figures = report.to_json()
    carts = [(at, set(cart)) for user, at, cart, _ in spy.asked if cart and user is None]
    assert all(len(cart) == 1 and cart < baskets[at] for at, cart in carts)
    expected = np.mean([measure_list(first, baskets[at] - cart)["ndcg@10"] for at, cart in carts])
    assert figures["carts"]["models"][f"v1.{SCRIPT}"]["ndcg@10_guest"] == pytest.approx(expected)
    assert "mute" not in figures["carts"]["models"]
    assert figures["own_models"]["mute"].startswith("streamrec beats your model, mute")
    assert "<script" not in report.to_html()


@pytest.mark.parametrize("models", [[Spy()], {"trending": Spy()}, {"ours": Spy}, {"ours": object()}])
def test_what_is_no_dict_of_models_is_refused(evaluate, models):
    with pytest.raises(streamrec.StreamrecError, match="models: "):
        evaluate(orders(), models=models)


@pytest.mark.parametrize("logs_in", [False, True])
def test_only_the_goal_is_a_hit_and_the_open_cart_is_a_rule(evaluate, logs_in):
    class Banner(NoCarts):
        def recommend(self, user, at, exclude_seen):
            return ["banner"]

    log, more = funnel(), {"visitor": "device"} if logs_in else {}
    if logs_in:  # each visit on a new device, and only to pay
        log = log.assign(
            device=log.time.dt.floor("h").astype(str), user=log.user.where(log.type == "purchase")
        )
    report = evaluate(log, models={"banner": Banner()}, **TYPES, **more)
    figures = report.to_json()
    assert (figures["scored"]["baskets"], figures["carts"]) == (80, None)
    assert (report.models["banner"]["hit_rate@10"], report.models["open-cart"]["ndcg@10"]) == (0, 1)
    assert "against 100 for the best simple rule, open-cart" in figures["summary"]


def test_a_rule_that_is_ahead_is_named_with_its_segment(evaluate):
    log = orders(baskets=400, users=20, items=400, size=1, taste=0)
    log = pd.concat([log, log.assign(item="with " + log.item)]).sort_values("time", kind="stable")
    figures = evaluate(log).to_json()
    for segment in figures["segments"]:
        best = max(
            segment["models"][rule]["ndcg@10"] for rule in figures["rules"] if rule in segment["models"]
        )
        is_named = any(
            f"with {segment['history']} earlier" in sentence for sentence in figures["rules_ahead"]
        )
        assert is_named == (best > segment["models"]["streamrec"]["ndcg@10"])
    assert figures["carts"]["models"]["bought-together"]["ndcg@10_guest"] > 0.4


def test_returns_are_learned_on_both_sides_of_the_cut(evaluate, client, tmp_path):
    log = orders(baskets=400, users=20).assign(quantity=1)
    log = pd.concat([log, log[::4].assign(quantity=-1, time=log.time + pd.Timedelta(minutes=30))])
    settings = settings_in(
        tmp_path, events={"quantity": "quantity"}, forest={"enabled": False, "risk_weight": 0}
    )
    report = evaluate(log, quantity="quantity")
    model, figures = streamrec.fit(settings, log[log.time < CUT], client=client, quiet=True), []
    for time, basket in log[log.time >= CUT].groupby("time"):
        if basket.quantity.iloc[0] > 0:
            figures.append(
                measure_list(model.recommend(basket.user.iloc[0], at=time), basket.item)["ndcg@10"]
            )
        model.learn(basket)
    assert report.models["streamrec"]["ndcg@10"] == pytest.approx(np.mean(figures))
    streamrec.fit(settings, log[log.time >= CUT], client=client, quiet=True)
    assert evaluate(None, quantity="quantity").models == report.models


@pytest.mark.parametrize("baskets_a_block", [37, 1000])
def test_bought_together_counts_every_earlier_basket_and_no_later_one(tmp_path, baskets_a_block):
    block = block_of(orders(baskets=300, size=6), tmp_path)
    log = cut_in_pieces(block, tmp_path, baskets_a_block)
    census = cases.take_census(log)
    _, carts = cases.choose_cases(log, census)
    baskets = [set(row) for row in block["item_hash"].to_numpy().reshape(-1, 6).tolist()]
    for case, lists in zip(carts, complete_carts(log, census, carts)["bought-together"], strict=True):
        assert case.taken | set(case.cart) == baskets[case.row // 6]
        counts = Counter()
        for basket in baskets[: case.row // 6]:
            counts.update(dict.fromkeys(basket - set(case.cart), len(basket & set(case.cart))))
        assert [counts[item] for item in lists.guest] == [count for _, count in counts.most_common(10)]


def test_the_open_cart_also_completes_carts(tmp_path):
    log = funnel(200)
    log = pd.concat([log, log[log.type != "view"].assign(item="with " + log.item)])
    names = read_settings(settings_in(tmp_path, events=TYPES))
    cut = cut_in_pieces(records_of(log, names, 0).block, tmp_path, 500, **TYPES)
    census = cases.take_census(cut)
    _, carts = cases.choose_cases(cut, census)
    lists = complete_carts(cut, census, carts)["open-cart"]
    assert carts and [{each.user[0]} for each in lists] == [case.taken for case in carts]


@pytest.mark.parametrize(("differing", "words"), [(1, "ahead, perhaps by chance"), (30, "clearly ahead")])
def test_a_rule_is_clearly_ahead_only_if_more_than_a_few_users_say_so(differing, words):
    models = {
        name: {"ndcg@10": value, "hit_rate@10": value, "ndcg@10_new": None}
        for name, value in {"streamrec": 0.2, "trending": 0.3}.items()
    }
    gap = {"trending": {"ndcg@10": {"high": -0.01, "users_who_differ": differing}}}
    segment = {"history": "guests", "models": models, "differences": gap}
    assert list(rules_ahead({"goals": [], "segments": [segment], "models": models, "carts": None})) == [
        f"For customers not seen before, trending is {words}: right in 30 of 100 visits, against 20."
    ]
