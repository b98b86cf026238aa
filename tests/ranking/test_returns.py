"""A return of all that was bought takes the purchase back."""

import pytest

import streamrec
from tests.ranking.shops import FUNNEL, blank, frame, random_log, scores, settings_for, typed

QUANTITY = {"quantity": "quantity"}


def bought(model, user="x"):
    return set(scores(model, user)) - set(scores(model, user, exclude_bought=True))


@pytest.mark.parametrize(
    ("quantities", "kept"),
    [
        ([2, -2], False),
        ([2, -1], True),
        ([2, -1, -1], False),
        ([1, 5, -5], True),
        ([-1, 1], True),
        ([1, -1, 1], True),
    ],
)
def test_a_purchase_stays_while_some_of_it_is_kept(quantities, kept):
    model = blank(events=QUANTITY)
    model.learn(frame(random_log(0), quantity=1))
    log = [("x", ["i1"], 60), *(("x", ["i2"], 61 + day) for day in range(len(quantities)))]
    model.learn(frame(log, quantity=[1, *quantities]))
    assert bought(model) == {item for item, _ in model.history("x")} == ({"i1", "i2"} if kept else {"i1"})


def test_an_undo_type_takes_back_the_purchase_and_leaves_the_views():
    model = blank(events=FUNNEL | {"undo": "refund"})
    model.learn(typed([("x", "view", "a", 0), ("x", "purchase", "a", 1), ("x", "purchase", "b", 2)]))
    model.learn(typed([("x", "refund", "a", 3), ("x", "refund", "unheard of", 3), ("y", "refund", "b", 3)]))
    assert bought(model) == {"b"}
    assert [(entry.item, entry.type) for entry in model.history("x")] == [("b", "purchase"), ("a", "view")]
    assert (model.users(), model.ranker.item_count) == (["x"], 2)


def test_returns_give_one_ranker_in_one_fit_in_several_and_in_memory(tmp_path, client):
    events = frame(random_log(1, users=4, items=8, largest=1), quantity=[1, 1, -1] * 100)
    options, memory = {"client": client, "quiet": True}, blank(events=QUANTITY)
    whole = streamrec.fit(settings_for(tmp_path / "whole", events=QUANTITY), events=events, **options)
    for rows in (slice(0, 101), slice(101, 102), slice(102, None)):
        split = streamrec.fit(
            settings_for(tmp_path / "split", events=QUANTITY), events=events[rows], **options
        )
    memory.learn(events)
    assert scores(whole, "u1") == scores(split, "u1") == scores(memory, "u1")
    without = blank(events=QUANTITY)
    without.learn(events[events["quantity"] > 0])
    assert scores(without, "u1") != scores(whole, "u1")
