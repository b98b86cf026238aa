"""A store whose ranker had other inputs and arrays, as a later release will find it."""

import numpy as np
import pytest

import streamrec
from streamrec.ranking.ranker import RECIPE
from streamrec.storage import ForestState
from streamrec.storage.commits import Snapshot
from streamrec.storage.loading import catch_up
from tests.fitting.shop import USERS, scores
from tests.watching.conftest import post, rows, watchers  # noqa: F401


@pytest.fixture
def expected(shop):
    """The scores of the log. Nothing that version 2 learned from it makes sense to this release."""
    expected = scores(shop.fit(0))
    draft, odd = shop.store.head().draft("fit"), shop.store.write_arrays("odd", {"weights": np.ones(3)})
    draft.snapshot = Snapshot(version=2, recipe=RECIPE - 1, shared=odd, shards=({"layers": [odd]},))
    parts = dict.fromkeys(("calibration", "trunk", "branch-0", "risk"), odd)
    draft.forest = ForestState(parts=parts, window=[odd], notes={"branches": [{}]})
    shop.store.commit(draft)
    return expected


def is_current(shop):
    head = shop.store.head()
    return head.snapshot.recipe == RECIPE and not any(ref.name.startswith("odd") for ref in head.refs())


def test_readers_learn_the_log_again_and_set_the_forests_aside(shop, expected):
    model = shop.load()
    assert scores(model) == expected and len(model.recommend(USERS[0]).items) == 10
    assert shop.info()["forest"]["live"] is False and "Another release" in shop.run("info")


def test_fit_learns_the_log_again_also_under_other_defaults(shop, expected):
    shop.values["ranker"] = {"bits": 11}
    assert "this release learns differently" in shop.run("fit")
    assert is_current(shop)


@pytest.mark.slow
@pytest.mark.parametrize("command", [("rollback", 2), ("forget", "--user", "user-7")])
def test_rollback_and_forget_learn_the_log_again(shop, expected, command):
    shop.run(*command)
    assert is_current(shop) and scores(shop.load())[0] == expected[0]


def test_watch_learns_the_log_again_and_a_live_model_follows(shop, expected, watchers):  # noqa: F811
    live, watcher = shop.load(), watchers(shop)
    post(shop, events=rows(1))
    watcher.round()
    live = catch_up(live, shop.store)
    meanwhile = scores(live)
    watcher.until(lambda: is_current(shop))
    assert scores(catch_up(live, shop.store)) == meanwhile == scores(shop.twin().fit(0, 1))


@pytest.mark.slow
def test_the_service_serves_it(shop, expected):
    with streamrec.serve(shop.store.location, client=shop.client) as service:
        assert service.recommend(USERS[0], rerank=False).items == list(expected[0])[:10]
