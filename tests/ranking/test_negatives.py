"""Which items a basket is ranked against."""

import pandas as pd

from tests.ranking.shops import add_items, blank, catalogue, frame, random_log
from tests.ranking.test_twins import last_example

GONE = {f"i{number}" for number in range(20)}


def drawn(model, day):
    found = set()
    for user in range(12):
        model.learn(frame([(f"u{user}", ["i39"], day)]))
        example = last_example(model)
        found.update(example.items[1 : example.rows].tolist())
    return set(model.ranker.catalogue.ids(found))


def test_unavailable_items_are_drawn_only_while_people_still_take_them():
    model = blank(catalogue(40, 5))
    model.ranker.catalogue.variants.in_stock[:20] = False
    add_items(model, pd.DataFrame({"item": sorted(GONE), "kind": "k0"}))
    assert not drawn(model, 0) & GONE
    model.learn(frame(random_log(0, baskets=200, days=10)))
    assert drawn(model, 10) >= GONE
    model.learn(frame([(f"u{day % 12}", ["i38"], day) for day in range(11, 70)]))
    assert drawn(model, 70) == {f"i{number}" for number in range(20, 39)}
