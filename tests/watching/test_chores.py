import os
import threading
from types import SimpleNamespace

import pytest

from streamrec.pipelines import quality
from streamrec.pipelines.fitting import learning
from streamrec.pipelines.watching import chores, watcher
from streamrec.storage.cleanup import verify
from tests.fitting.shop import day, flip_bit, scores
from tests.processes import until
from tests.watching.conftest import ids, logged, post, rows


@pytest.fixture
def slow_learning(monkeypatch):
    """Holds each finished job back until `release` is set."""
    finished, release, learn = threading.Event(), threading.Event(), chores.learn_draft

    def held(*arguments):
        learn(*arguments)
        finished.set()
        release.wait(120)

    monkeypatch.setattr(chores, "learn_draft", held)
    yield finished, release
    release.set()


def test_events_are_committed_while_a_snapshot_is_made_and_it_joins_a_later_commit(
    shop, watchers, slow_learning
):
    finished, release = slow_learning
    shop.fit(0)
    watching = watchers(shop)
    for number in (1, 2, 3):
        post(shop, events=rows(number))
        watching.round()
        until(finished.is_set)
    assert (shop.store.head().version, shop.store.head().snapshot.version) == (4, 1)
    release.set()
    watching.until(lambda: shop.store.head().snapshot.version == 2)
    assert shop.store.head().part("quality").state and shop.store.head().forest.window
    assert scores(shop.load()) == scores(shop.twin().fit(0, 1, 2, 3))


def test_the_watchers_metrics_show_the_live_quality(shop, watchers):
    shop.fit(0, 1)
    watching = watchers(shop)
    watching.round()
    live = quality.figures(shop.store.head().part(quality.PART).state)
    shown = [watching.metric(f"quality_{name}") for name in ("ndcg_at_10", "hit_rate_at_10", "drift")]
    assert shown == [live["ndcg@10"], live["hit_rate@10"], 0]


@pytest.mark.slow
def test_a_snapshot_made_before_a_rollback_is_not_committed(shop, watchers, slow_learning):
    finished, release = slow_learning
    expected, watching = scores(shop.fit(0)), watchers(shop)
    shop.write("bad.csv", day(1))
    watching.until(finished.is_set)
    shop.run("rollback", 1)
    release.set()
    post(shop, events=rows(2))
    watching.round()
    watching.learned(shop.store)
    assert logged(shop) == ids(rows(0) + rows(2))
    assert expected != scores(shop.load()) == scores(shop.twin().fit(0, 2))


def test_a_watchers_snapshot_gives_way_to_other_work_and_a_later_fit_does_not(shop, watchers, monkeypatch):
    found, save = [], learning.save_snapshot
    monkeypatch.setattr(learning, "save_snapshot", lambda *given: found.append(os.nice(0)) or save(*given))
    post(shop, events=rows(0))
    watching = watchers(shop)
    watching.round()
    watching.learned(shop.store)
    shop.fit(1)
    assert found == [min(os.nice(0) + chores.NICE, 19), os.nice(0)]


def test_where_a_priority_is_the_whole_process_s_it_is_left_alone(shop, watchers, monkeypatch):
    steps = []
    monkeypatch.setattr(learning, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(os, "nice", steps.append)
    post(shop, events=rows(0))
    watching = watchers(shop)
    watching.round()
    watching.learned(shop.store)
    assert steps == [0]


def test_a_large_batch_is_committed_with_its_snapshot(shop, watchers, monkeypatch):
    monkeypatch.setattr(watcher, "CATCH_UP_EVENTS", 10)
    shop.write("large.csv", day(0))
    watchers(shop).round()
    assert shop.store.head().snapshot.version == shop.store.head().version == 1


@pytest.mark.slow
def test_a_damaged_snapshot_is_made_anew_from_the_blocks(shop, watchers):
    shop.fit(0)
    flip_bit(next(iter(shop.files("objects/snapshot-shared-*/zarr.json"))))
    post(shop, events=rows(1))
    watching = watchers(shop)
    watching.round()
    watching.learned(shop.store)
    assert scores(shop.load()) == scores(shop.twin().fit(0, 1))


@pytest.mark.slow
def test_small_blocks_are_merged_and_leftovers_are_removed(shop, watchers):
    shop.values["retention"] = {"versions": 2, "days": 0, "grace_seconds": 0.05}
    watching = watchers(shop)
    for number in range(20):
        post(shop, events=rows(number, baskets=1))
        watching.round()
    watching.until(lambda: len(shop.files("objects/block-*/zarr.json")) < 20)
    assert verify(shop.store).problems == []
    assert len(logged(shop)) == 60
