"""Related lists hold what still sells, and what goes with an item is not just another one of it."""

import numpy as np
import pandas as pd
import pytest

from tests.ranking.shops import add_items, frame, titled

WORDS = ("red", "blue", "green", "white", "black", "pink")


@pytest.fixture(scope="module")
def mugs():
    """The closest mug sold best, and stopped seven months ago. The others sell all year."""
    titles = {"own": "tall spotted mug", "dead": "tall spotted mug old", "slow": "tall spotted mug rare"}
    titles |= {word: f"{word} mug" for word in WORDS} | {f"x{at}": f"thing{at}" for at in range(40)}
    selling = ["own", *WORDS, *(f"x{at}" for at in range(40))]
    log = [(f"u{at % 200}", [selling[at % len(selling)]], at / 5) for at in range(1800)]
    log += [(f"u{at}", ["dead"], at) for at in range(150)] + [("u1", ["slow"], 5), ("u2", ["slow"], 300)]
    model = titled(titles)
    model.learn(frame(sorted(log, key=lambda basket: basket[2])))
    add_items(model, pd.DataFrame({"item": ["new"], "title": ["tall spotted mug new"]}))
    return model


def test_dead_stock_gives_way_while_a_new_or_slow_item_is_still_offered(mugs):
    top = mugs.alternatives("own", 6).items
    assert set(top[:2]) == {"new", "slow"}
    assert "dead" not in top


def test_a_pause_of_the_whole_shop_kills_no_stock():
    titles = {"own": "spotted mug", "twin": "spotted mug too", "far": "plain mug", "x": "thing"}
    log = [(f"u{at}", [list(titles)[at % 4]], at / 10) for at in range(200)]
    model = titled(titles)
    model.learn(frame([*log, ("u1", ["far"], 400)]))
    assert model.alternatives("own", 1).items == ["twin"]


def test_a_rare_items_look_alikes_go_with_it_only_if_people_buy_them_together():
    random = np.random.default_rng(0)
    titles = {f"{kind}{at}": kind for kind in ("kettle", "yoghurt") for at in range(13)}
    titles |= {f"x{at}": f"thing{at}" for at in range(200)}
    log = []
    for at in range(1500):
        items = [f"x{one}" for one in random.choice(200, 3, replace=False)]
        if at % 10 == 0:
            items.append(f"kettle{random.integers(12)}")
        if at % 10 == 1:
            items += [f"yoghurt{one}" for one in random.choice(12, 3, replace=False)]
        log.append((f"u{at % 300}", items, at / 50))
    model = titled(titles)
    model.learn(frame([*log, ("u1", ["kettle12"], 30), ("u2", ["yoghurt12"], 30)]))
    assert all(item.startswith("kettle") for item in model.alternatives("kettle12"))
    assert not any(item.startswith("kettle") for item in model.similar("kettle12"))
    assert any(item.startswith("yoghurt") for item in model.similar("yoghurt12"))
