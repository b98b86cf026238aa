"""The contract of `recommend`, `rank`, `similar`, `explain` and `learn`."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import pandas as pd
import pytest

from streamrec import StreamrecError
from tests.ranking.shops import START, add_items, blank, catalogue, frame, learned, random_log, scores

KINDS = catalogue(40, 5)


@pytest.fixture(scope="module")
def model():
    return learned(random_log(0), KINDS)


@pytest.mark.parametrize("context", [None, ["i1", "never heard of"]])
def test_an_unknown_user_gets_a_guests_full_list_and_the_model_does_not_grow(model, context):
    before = (model.ranker.histories.find("nobody"), model.ranker.item_count, scores(model, "u1"))
    top = model.recommend("nobody", context=context)
    assert (len(set(top.items)), top.guest) == (10, True)
    assert top == model.recommend(None, context=context)
    assert not model.recommend("u1", context=context).guest
    assert (model.ranker.histories.find("nobody"), model.ranker.item_count, scores(model, "u1")) == before


def test_exclusions_leave_exactly_the_items_that_remain():
    log = [(f"u{at}", [f"i{item}" for item in range(20)], at) for at in range(5)]
    model, options = learned(log, catalogue(30, 3)), {"exclude_seen": True, "exclude": ["i20", "i21"]}
    assert len(model.recommend("u0", 5, **options).items) == 5
    assert sorted(model.recommend("u0", 10, **options).items) == [f"i{item}" for item in range(22, 30)]


def test_seen_is_exact_however_few_the_hash_buckets():
    model = learned([("u", ["i42"], 0)], catalogue(100, 4), bits=4)
    assert set(catalogue(100, 4)) - set(scores(model, "u", exclude_seen=True)) == {"i42"}


def test_an_unavailable_item_leaves_every_list_and_lists_stay_full():
    model = learned(random_log(0), KINDS)
    best = model.recommend("u1").items[0]
    model.settings = model.settings.model_copy(
        update={"items": model.settings.items.model_copy(update={"available": "stocked"})}
    )
    add_items(model, pd.DataFrame({"item": [best], "kind": [KINDS[best]], "stocked": [False]}))
    other = next(item for item in KINDS if item != best)
    lists = [model.recommend("u1", search=search).items for search in ("exact", "mcts")]
    lists += [model.similar(other, 38).items, model.rank("u1", KINDS).items]
    assert [len(items) for items in lists] == [10, 10, 38, 39]
    assert not any(best in items for items in lists)


def test_filters_and_caps_keep_the_order_of_the_whole_list(model):
    everything = list(scores(model, "u1"))
    wanted = model.recommend("u1", 40, where={"kind": ["k1", "k3"]}).items
    assert wanted == [item for item in everything if KINDS[item] in ("k1", "k3")]
    counts = Counter()
    capped = [item for item in everything if counts.update([KINDS[item]]) or counts[KINDS[item]] <= 2]
    assert model.recommend("u1", 12, max_per={"kind": 2}).items == capped
    assert model.recommend("u1", where={"kind": "no such kind"}).items == []


def test_ties_break_by_id():
    assert blank({"b": "x", "a10": "x", "a9": "x", "B": "x"}).recommend().items == ["B", "a10", "a9", "b"]


def test_rank_gives_recommends_scores_and_puts_unknown_items_last(model):
    top, expected = model.rank("u1", ["i3", "who", "i9", "i3"]), scores(model, "u1")
    assert top.items == [*sorted(["i3", "i9"], key=expected.get, reverse=True), "who"]
    assert top.scores[:2] == [expected[item] for item in top.items[:2]]
    assert top.scores[2] < top.scores[1]


@pytest.mark.parametrize("user", ["u1", None])
def test_an_explanations_parts_add_up_to_the_score_in_the_list(model, user):
    top, baselines = model.recommend(user, 40, context=["i2"]), set()
    for item, score in zip(top.items, top.scores):
        explanation = model.explain(user, item, context=["i2"])
        assert explanation.score == score == pytest.approx(sum(explanation.parts.values()))
        assert any(f"kind “{KINDS[item]}”" in reason for reason in explanation.parts)
        baselines.add(explanation.parts["baseline"])
    assert max(baselines) - min(baselines) < max(top.scores) - min(top.scores)


def test_the_default_time_is_the_latest_events(model):
    latest = frame(random_log(0))["time"].max()
    assert scores(model, "u1") == scores(model, "u1", at=latest) != scores(model, "u1", at="2025-01-01")


def test_a_number_and_its_text_are_one_id():
    model = blank()
    model.learn(frame([(42, [7, 8], 0), (43, [9], 1)]))
    assert model.recommend(42.0, exclude=[7]) == model.recommend("42", exclude="7")
    assert model.history(42) == [("7", START.value // 1000), ("8", START.value // 1000)]


def test_threads_may_share_a_model(model):
    users = [f"u{at % 12}" for at in range(200)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(model.recommend, users)) == list(map(model.recommend, users))


def test_learn_warns_of_the_rows_that_it_rejects():
    with pytest.warns(UserWarning, match="rejected 1 of 3 rows: "):
        counts = blank().learn(frame([("u", ["a", "", "b"], 0)]))
    assert (counts.events, counts.rejected) == (2, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 0}, "n: .*not 0"),
        ({"search": "exakt"}, "Did you mean 'exact'"),
        ({"where": {"kinds": "k1"}}, "Did you mean 'kind'"),
        ({"max_per": {"kind": 0}}, "max_per"),
        ({"features": {"device": "phone"}}, "features: 'device'"),
        ({"at": "some day"}, "at: 'some day'"),
        ({"context": [["i1"]]}, "context"),
        ({"exclude": pd.DataFrame({"item": ["i1"]})}, "exclude: .*one column"),
        ({"where": {"kind": None}}, "where: .*leave 'kind' out"),
        ({"where": {"kind": {"not": {"k1": 1}}}}, "where: .*a value or a list"),
        ({"where": {"kind": lambda kind: kind != "k1"}}, "where: .*a value or a list"),
        ({"exclude_seen": "false"}, "exclude_seen: .*True or False"),
        ({"rerank": "false"}, "rerank: .*True or False"),
        ({"explore": "false"}, "explore: .*True or False"),
    ],
)
def test_a_wrong_argument_is_named(model, options, words):
    with pytest.raises(StreamrecError, match=words):
        model.recommend("u1", **options)


def test_an_unknown_item_cannot_be_explained_or_compared(model):
    for ask in (model.similar, lambda item: model.explain("u1", item)):
        with pytest.raises(StreamrecError, match="'who' is in neither"):
            ask("who")


def test_a_list_serves_wherever_ids_do(model):
    first = model.recommend("u1", 5)
    assert list(first) == model.rank("u1", first).items == first.items
    assert model.recommend("u1", 5, exclude=first).items == model.recommend("u1", 10).items[5:]


@pytest.mark.parametrize("missing", [float("nan"), pd.NA, pd.NaT])
def test_a_dataframes_missing_value_counts_as_none(missing):
    model = blank(events={"context": "device"})
    model.learn(frame(random_log(0), device="phone"))
    assert model.recommend(missing, features={"device": missing}) == model.recommend()
    assert model.explain(missing, "i1") == model.explain(None, "i1")


def test_learn_takes_a_dask_dataframe(model):
    other = blank(KINDS)
    other.learn(dd.from_pandas(frame(random_log(0)), npartitions=3))
    assert scores(other, "u1") == scores(model, "u1")
