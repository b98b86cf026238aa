"""A small shop's weeks in fast motion, by bytes and counts. `benchmarks/year.py` has a larger one's year."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

import streamrec
from benchmarks.year import FastShop, Size
from streamrec.pipelines.fitting.run import run_fit

SIZE = Size(items=1000, customers=40, orders=10, lists=60, commits=1)


@pytest.mark.slow
def test_a_shop_levels_off_and_its_store_grows_only_with_its_events(tmp_path):
    # The shop moves its process's clock, which would stop the heartbeats of the other tests' cluster.
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        apart.submit(live_and_check, tmp_path).result()


def live_and_check(tmp_path):
    retention = {"versions": 3, "days": 1, "exposure_days": 6}
    shop = FastShop(tmp_path, SIZE, retention=retention, ranker={"bits": 8}, forest={"enabled": False})
    seen = []
    for day in (14, 35):  # on the same day of the week
        while shop.day < day:
            shop.live_a_day()
        seen.append((shop.sizes(), shop.store.head()))
    (early, early_head), (late, head) = seen
    assert head.totals.events > 2 * early_head.totals.events
    for name in ("items", "lists", "catalogue"):
        assert late[name] < 1.35 * early[name], name
    assert head.shown_lists <= 8 * SIZE.lists
    assert sum(entry.ref.rows for entry in head.entries("items")) < 4 * SIZE.items
    assert len(head.log) < 60 and len(head.kept) <= 8

    fields = {"fields": ["updated", "price"], "n": 2 * SIZE.items, "rerank": False}
    stored = streamrec.load(shop.store.location)
    assert shop.live.recommend("c1", **fields).scores == stored.recommend("c1", **fields).scores
    run_fit(shop.settings, {}, rebuild=True, quiet=True)
    top = streamrec.load(shop.store.location).recommend(**fields)
    on_sale = shop.catalogue.query("in_stock")
    assert dict(zip(top.items, top.fields["updated"])) == dict(zip(on_sale["item"], on_sale["updated"]))
