"""Visitors who log in, guests who never do, and users who return after being forgotten."""

import copy

import pandas as pd
import pytest

from streamrec.features.hashing import hash_text
from tests.ranking.shops import FUNNEL, blank, catalogue, frame, learned, random_log, scores

KINDS = catalogue(40, 4)


def shop(*parts, events=None):
    """Each part lists (user, visitor, item), an hour apart after a usual log. It restarts between them."""
    model, day = blank(KINDS, {"visitor": "device"} | (events or {})), 60
    model.learn(frame(random_log(0), device=None, type="purchase"))
    for rows in parts:
        log = [(user, [item], day := day + 1 / 24) for user, _, item in rows]
        model.learn(frame(log, device=[device for _, device, _ in rows], type="view"))
        model = copy.deepcopy(model)
    return model


def history(model, user):
    return [item for item, _ in model.history(user)]


@pytest.mark.parametrize("events", [None, FUNNEL])
def test_a_visitors_events_join_the_account_and_either_id_gets_its_list(events):
    rows = [
        ("ann", None, "i0"),
        (None, "phone", "i1"),
        (None, "phone", "i0"),
        ("ann", "phone", "i2"),
        (None, "phone", "i3"),
    ]
    model = shop(rows, events=events)
    assert history(model, "ann") == history(model, "phone") == ["i3", "i2", "i0", "i1"]
    assert (
        scores(model, "ann")
        == scores(model, "phone")
        == scores(shop(*([row] for row in rows), events=events), "ann")
    )
    assert "phone" not in model.users()
    assert any("twice" in reason or "last view" in reason for reason in model.explain("ann", "i0").parts)


def test_a_shared_device_never_merges_two_accounts():
    rows = [
        (None, "pc", "i1"),
        ("ann", "pc", "i2"),
        ("bob", "pc", "i3"),
        (None, "pc", "i4"),
        ("bob", "ann", "i5"),
    ]
    model = shop(rows)
    assert (history(model, "ann"), history(model, "bob")) == (["i2", "i1"], ["i5", "i4", "i3"])


def test_guest_baskets_count_for_popularity_and_carts_and_keep_no_user():
    model = learned(random_log(0))
    users = model.users()
    model.learn(frame([(None, ["tent", "pegs"], 60 + at / 100) for at in range(60)]))
    assert model.users() == users
    assert {"tent", "pegs"} <= set(model.recommend(None, 3).items)
    assert model.similar("tent", 1).items == ["pegs"]


def test_a_forgotten_user_returns_as_a_true_newcomer():
    model = learned(
        [
            *random_log(0),
            *(("x", ["i7"], day) for day in range(30, 60)),
            *((f"v{at}", ["i0"], 90) for at in range(8)),
        ],
        bits=22,
    )
    model.ranker.forget([int(hash_text("x"))])
    twin, at = copy.deepcopy(model), pd.Timestamp("2024-04-01")
    model.learn(frame([("x", ["i1"], 90)]))
    twin.learn(frame([("stranger", ["i1"], 90)]))
    assert scores(model, "x", at=at) == pytest.approx(scores(twin, "stranger", at=at), abs=1e-4)
