"""An explanation's reasons say what is true of the log."""

import pandas as pd
import pytest

from streamrec import examples
from tests.ranking.shops import START, blank, frame, learned, random_log


def test_an_explanation_says_how_often_and_when():
    model = learned([*random_log(0), ("x", ["i2"], 60), *(("x", ["i1"], day) for day in range(61, 67))])
    later = START + pd.Timedelta(days=75)
    assert "bought 6 times, last 9 days ago" in model.explain("x", "i1", at=later).parts
    assert "bought once, 15 days ago" in model.explain("x", "i2", at=later).parts
    assert "bought 6 times, last in the past day" in model.explain("x", "i1").parts


def test_views_are_not_called_purchases():
    model = blank(events={"type": "event", "weights": {"view": 1, "purchase": 5}})
    model.learn(frame([*random_log(0), ("x", ["i1"], 61), ("x", ["i1"], 62)], event="view"))
    parts = model.explain("x", "i1").parts
    assert "last view in the past day" in parts
    assert not [reason for reason in parts if reason.startswith("bought") or "most bought" in reason]


def test_a_former_best_seller_is_credited_with_its_earlier_sales():
    model = learned([*((f"u{at}", ["hit"], 0) for at in range(100)), *random_log(0, days=40)])
    assert model.explain(None, "hit").reasons(1) == ["among the 10 most bought in recent months"]


def test_habits_are_named_only_where_the_user_has_them():
    mornings = [("x", ["paper"], day + 8 / 24) for day in range(61, 81)]
    evenings = [("x", [f"i{item}" for item in range(9)], day + 20 / 24) for day in range(61, 81)]
    model, morning = learned([*random_log(0), *mornings, *evenings]), START + pd.Timedelta(days=81, hours=8)
    paper, other = (model.explain("x", item, at=morning).parts for item in ("paper", "i1"))
    assert {"bought at times like this", "bought even in small baskets"} <= set(paper)
    assert "bought mostly at other times" in other
    assert "bought even in small baskets" not in other


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_nothing_follows_a_last_item_that_a_guest_lacks(preset):
    parts = learned(random_log(0), preset=preset).explain(None, "i1").parts
    assert "its own appeal" in parts
    assert not [reason for reason in parts if "after" in reason]


def test_an_attributes_value_is_named_with_the_baskets_that_held_it():
    model, rows = examples.model(), examples.events().merge(examples.items(), on="item")
    baskets = rows.query("user == 'bo' and aisle == 'dairy'")["time"].nunique()
    assert f"aisle “dairy”: bought {baskets} times" in model.explain("bo", "parmesan").parts
    assert "the appeal of aisle “dairy”" in model.explain(None, "parmesan", context=["milk"]).parts


def test_a_kind_goes_with_the_cart_only_if_it_shares_more_baskets_than_chance_gives():
    kinds = {f"i{at}": f"k{at % 8}" for at in range(40)} | {"bun": "bread", "dog": "meat"}
    log = [
        (user, ["bun", "dog", items[0]] if at % 5 == 0 else items, day)
        for at, (user, items, day) in enumerate(random_log(0, 900))
    ]
    model = learned(log, kinds)
    assert "kind “meat” goes with bun" in model.explain(None, "dog", context="bun").parts
    assert "how well kind “k1” suits bun" in model.explain(None, "i1", context="bun").parts
    assert "kind “k1” is in the cart already" in model.explain(None, "i1", context="i9").parts


@pytest.fixture(scope="module")
def buns_and_dogs():
    log = []
    for at, (_, items, day) in enumerate(random_log(0, 1400)):
        customer, visit = divmod(at, 3)
        if customer % 5 == 0 and visit > 0:  # whoever has bought buns comes back for dogs too
            items = [*["bun", "dog"][:visit], items[0]]
        log.append((f"v{customer}", items, day))
    return learned([*log, ("x", ["bun", "i1"], 60), ("x", ["i2", "i3"], 60.5), ("y", ["i2"], 60.5)])


def test_the_first_reason_names_the_shoppers_item_that_it_goes_with(buns_and_dogs):
    why = buns_and_dogs.explain("x", "dog")
    assert why.reasons(1) == why.particular[:1] == ["goes with bun, bought before"]
    assert sum(why.parts.values()) == pytest.approx(why.score, abs=1e-4)


@pytest.mark.parametrize("user", [None, "y"])
def test_no_item_is_named_without_evidence(buns_and_dogs, user):
    why = buns_and_dogs.explain(user, "dog")
    assert why.reasons() and not why.particular


def test_of_a_carts_items_the_one_that_it_goes_with_is_named(buns_and_dogs):
    why = buns_and_dogs.explain(None, "dog", context=["i1", "bun", "i2"])
    assert why.reasons(1) == ["often bought together with bun"]
