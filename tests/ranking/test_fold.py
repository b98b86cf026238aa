"""The ranker is a deterministic fold over the log, and never looks ahead."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamrec
from streamrec.features.families.counting import MOST_COUNTERS
from streamrec.lists.shortlisting import learn_and_shortlist
from streamrec.ranking import layout
from streamrec.ranking.ranker import SHARDS, Ranker
from streamrec.recommender import Recommender
from streamrec.rows import records_of
from tests.ranking.shops import add_items, blank, catalogue, frame, learned, random_log, scores, settings_for

KINDS = catalogue(30, 4)


def reopened(model):
    ranker = model.ranker
    shards = [ranker.shard_state(shard) for shard in range(SHARDS)]
    return Recommender(
        model.settings, Ranker.restore(model.settings, *deepcopy(ranker.shared_state()), shards)
    )


def shortlists(log, kinds=KINDS):
    model = blank(kinds)
    return model, learn_and_shortlist(
        model.ranker, records_of(frame(log), model.settings, 0).block, np.ones(len(log), bool)
    )


@settings(max_examples=8)
@given(st.integers(0, 99), st.sets(st.integers(1, 149), max_size=4), st.sampled_from(["default", "paper"]))
def test_any_split_and_restart_gives_the_same_ranker(seed, cuts, preset):
    # Ten of the items, and all that are passed over, are in no catalogue.
    log, columns = random_log(seed, baskets=150), {"passed_over": "shown", "context": "device"}
    events = frame(log)
    events = events.assign(shown=[f"i{at % 50}|x{at % 7}" for at in events.index], device=events.index % 2)
    whole, parts = blank(KINDS, columns, preset=preset), blank(KINDS, columns, preset=preset)
    whole.learn(events)
    runs = np.searchsorted(sorted(cuts), events["basket"].str[1:].astype(int), "right")
    for _, part in events.groupby(runs):
        parts.learn(part)
        parts = reopened(parts)
    for user in ("u0", "u5", None):
        assert scores(parts, user, features={"device": 1}) == scores(whole, user, features={"device": 1})


def test_two_threads_give_the_bits_of_one():
    # Long enough for many tapes, and for arenas to fill while a tape is being learned.
    events, states = frame(random_log(1, baskets=6000, users=900, items=700, days=400, largest=8)), []
    for threads in (1, 2):
        model = blank(catalogue(700, 9))
        model.ranker.threads = threads
        model.learn(events)
        states.append([model.ranker.shared_state(), *map(model.ranker.shard_state, range(SHARDS))])
    np.testing.assert_equal(*states)


def test_learning_in_memory_equals_a_fit(tmp_path, client):
    events, items = frame(random_log(0)), pd.DataFrame({"item": list(KINDS), "kind": list(KINDS.values())})
    early, options = events["time"] < "2024-02-01", {"items": items, "client": client, "quiet": True}
    whole = streamrec.fit(settings_for(tmp_path / "whole", ["kind"]), events=events, **options)
    half = streamrec.fit(settings_for(tmp_path / "half", ["kind"]), events=events[early], **options)
    before = scores(half, "u1")
    half.learn(events[~early])
    assert scores(half, "u1") == scores(whole, "u1") != before
    assert scores(streamrec.load(tmp_path / "half"), "u1") == before


def test_no_basket_sees_its_own_or_a_later_event():
    log = random_log(1, baskets=80, items=30)
    _, lists = shortlists(log)
    for basket in (0, 17, 79):
        user, _, day = log[basket]
        _, other = shortlists([*log[:basket], (user, ["i3", "unheard of"], day), ("u0", ["i9"], 99)])
        rows = slice(lists.bounds[basket + 1])
        assert np.array_equal(other.item[rows], lists.item[rows])
        assert np.array_equal(other.features[rows], lists.features[rows])


def test_a_basket_is_learned_from_the_inputs_that_a_request_just_before_it_gets():
    *log, last = random_log(2, baskets=700, items=30, largest=1)
    log += [("newcomer", ["i0"], last[2]), last]  # so that no guest's turn is due
    model, (user, items, _) = learned(log[:-1], KINDS), log[-1]
    numbers = model.ranker.catalogue.registry.find_texts(items)
    number = model.ranker.histories.find(user)
    query = model.ranker.query(number, frame(log)["time"].iloc[-1].value // 1000)
    query.score(numbers)
    served = query.workspace.batch.inputs[: len(items)].copy()
    model.learn(frame(log[-1:]))
    assert np.array_equal(model.ranker._trainer.learning.workspace.batch.inputs[: len(items)], served)


def test_collecting_shortlists_does_not_change_the_ranker():
    log = random_log(3, items=30)
    assert scores(shortlists(log)[0], "u1") == scores(learned(log, KINDS), "u1")


def test_an_item_repeated_in_a_basket_trains_once():
    log = random_log(4, items=30)
    once, twice = blank(KINDS), blank(KINDS)
    once.learn(frame([*log, ("u1", ["i1", "i2"], 70)]))
    assert twice.learn(frame([*log, ("u1", ["i1", "i2", "i1"], 70)])).events == len(frame(log)) + 3
    assert scores(once, "u1") == scores(twice, "u1")


@pytest.mark.parametrize("drift", [0, 1])
def test_a_late_event_is_learned_and_counts_for_less_than_a_fresh_one(drift):
    random = np.random.default_rng(0)
    log = [
        (f"u{at % 20}", [f"i{(at % 20 + drift * at // 300 + random.integers(5)) % 30}"], at / 10)
        for at in range(1200)
    ]
    model = learned(log, KINDS)
    model.learn(frame([("u1", ["i29"], 120)]))
    clock = model.ranker.clock
    assert "i25" in scores(model, "u1", exclude_seen=True)
    model.learn(frame([("u1", ["i25"], 2)]))
    assert np.isfinite(list(scores(model, "u1").values())).all()
    assert "i25" not in scores(model, "u1", exclude_seen=True)
    assert model.rank("u1", ["i25", "i29"]).items == ["i29", "i25"]
    assert model.ranker.clock == clock


def test_a_late_basket_counts_each_attribute_value_once():
    model = learned([("u", ["i1"], 0), ("u", ["i1"], 20)], KINDS)
    model.learn(frame([("u", ["i1", "i5", "i9"], 8)]))
    query = model.ranker.query(model.ranker.histories.find("u"), model.ranker.clock)
    query.score(np.array([13], np.int32))
    assert query.workspace.values.inputs[0, 0] == 64 * 3 / 4


def test_a_catalogue_gives_the_same_ranker_however_it_is_cut_up():
    prices = {item: f"{number + 0.5}" for number, item in enumerate(KINDS)}
    whole, parts = blank(prices), blank({"i0": prices["i0"]})
    for rows in np.array_split(list(prices.items())[1:], 4):
        add_items(parts, pd.DataFrame(rows, columns=["item", "kind"]))
    for model in (whole, parts):
        model.learn(frame(random_log(0)))
    assert scores(whole, "u1") == scores(parts, "u1")


def test_a_robots_counters_are_capped_while_its_seen_items_stay_exact():
    log = [
        ("robot", [f"i{item}" for item in range(start, start + 50)], start / 100)
        for start in range(0, 12_000, 50)
    ]
    model = learned([*log, ("other", ["rare"], 121)])
    for one in (model, reopened(model)):
        robot = one.ranker.histories.find("robot")
        assert len(one.ranker.histories.entries(robot)) <= MOST_COUNTERS + 50
        assert one.recommend("robot", exclude_seen=True, search="exact").items == ["rare"]
        assert "bought long ago" in one.explain("robot", "i0").parts


def test_a_basket_of_thousands_is_learned_whole():
    model = learned([("u", [f"i{item}" for item in range(9000)], 0), ("v", ["other"], 1), ("u", ["i1"], 2)])
    assert model.recommend("u", exclude_seen=True, search="exact").items == ["other"]
    assert np.isfinite(model.ranker.model.weights.dense).all()


def test_a_snapshot_needs_only_the_shards_of_the_users_who_changed():
    model = reopened(learned(random_log(5, users=60), KINDS))
    before = [model.ranker.shard_state(shard) for shard in range(SHARDS)]
    model.learn(frame([("u1", ["i1"], 70)]))
    after = [model.ranker.shard_state(shard) for shard in range(SHARDS)]
    changed = [
        at for at in range(SHARDS) if not np.array_equal(before[at]["counters"], after[at]["counters"])
    ]
    assert [at for at, shard in enumerate(model.ranker.histories.shards) if shard.changed] == changed
    assert len(changed) == 1


@pytest.mark.parametrize("part", ["history", "trends", "followers"])
def test_a_part_that_is_left_out_gives_no_inputs(part):
    columns = [column for column, one in enumerate(layout.DECLARED) if one.signal == part]
    for without in ([], [part]):
        ranker = learned(random_log(6), KINDS, without=without).ranker
        query = ranker.query(ranker.histories.find("u1"), 0)
        query.score(np.arange(30, dtype=np.int32))
        assert query.workspace.batch.inputs[:30, columns].any() == (not without)
