"""The time of each kind of list, as a share of the time that implicit's ALS takes in the same run.

    python -m benchmarks.list_speed [--store GROCERY.store] [--items 10000 1000000]

Both run on one thread, and are timed in CPU seconds. ALS has 64 factors and scans every item, while
streamrec searches. ALS has no carts, caps or boosts, so those rows stand beside its plain list.
Items are drawn as often as they sell, so `similar` and `alternatives` have kept some of the answers.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import streamrec
from benchmarks import catalogues, logs
from benchmarks.lists import shop
from streamrec.pipelines.exporting import export_lists
from streamrec.recommender import Recommender

TURN = 100  # requests of one kind in a row. The kinds take turns, so that all meet the same noise
STEERED = {
    "where": {"price": {"gte": 2, "lt": 10}},
    "boost": [{"where": {"margin": {"gte": 30}}, "times": 1.5}],
}

Ask = Callable[[str, list[str]], object]  # takes a user and three items


class Als:
    """Like streamrec's, its list keeps what the user has bought. Its fit is short: only speed counts."""

    def __init__(self, log: logs.Log) -> None:
        rows, users = pd.factorize(log.events.user)
        items = pd.Index(pd.concat([log.items.item, log.events.item]).unique())
        cells = rows, items.get_indexer(log.events.item)
        self.model = AlternatingLeastSquares(factors=64, iterations=2, num_threads=1, random_state=0)
        self.model.fit(csr_matrix((np.ones(len(rows)), cells), (len(users), len(items))), show_progress=False)
        self.users, self.items = (dict(zip(ids, range(len(ids)))) for ids in (users, items))

    def recommend(self, users: int | np.ndarray) -> object:
        return self.model.recommend(users, None, N=10, filter_already_liked_items=False)


def kinds_of(model: Recommender, als: Als, levels: list[str]) -> dict[str, tuple[Ask, str]]:
    """Each kind of request, and the kind that it is measured against."""
    kinds: dict[str, tuple[Ask, str]] = {
        "ALS": (lambda user, _: als.recommend(als.users[user]), "ALS"),
        "ALS similar_items": (lambda _, cart: als.model.similar_items(als.items[cart[0]]), "ALS"),
        "plain": (lambda user, _: model.recommend(user), "ALS"),
        "exclude_seen": (lambda user, _: model.recommend(user, exclude_seen=True), "ALS"),
        "three in the cart": (lambda user, cart: model.recommend(user, context=cart), "ALS"),
        "max_per, 2 a category": (lambda user, _: model.recommend(user, max_per={levels[1]: 2}), "ALS"),
        "max_per, 1 a department": (lambda user, _: model.recommend(user, max_per={levels[0]: 1}), "ALS"),
        "similar": (lambda _, cart: model.similar(cart[0]), "ALS similar_items"),
        "alternatives": (lambda _, cart: model.alternatives(cart[0]), "ALS similar_items"),
        "trending": (lambda *_: model.trending(), "ALS"),
        "newest": (lambda *_: model.newest(), "ALS"),
    }
    if "margin" in model.settings.items.fields:
        kinds["a range and a boost"] = lambda user, _: model.recommend(user, **STEERED), "exclude_seen"
    return kinds


def seconds(call: Callable[..., object], *arguments: Any, clock: Callable[[], float]) -> float:
    start = clock()
    call(*arguments)
    return clock() - start


def visits_of(log: logs.Log, count: int) -> list[tuple[str, list[str]]]:
    """Users at random, each with three items of one of the log's baskets."""
    random, items = np.random.default_rng(0), log.events.item.to_numpy()
    baskets = [rows for rows in log.events.groupby("basket").indices.values() if len(rows) >= 3]
    carts = [items[random.permutation(baskets[at])[:3]] for at in random.integers(len(baskets), size=count)]
    return list(zip(random.choice(log.events.user.unique(), count).tolist(), map(list, carts)))


def measure_single(kinds: dict[str, tuple[Ask, str]], visits: Sequence[tuple[str, list[str]]]) -> None:
    times: dict[str, list[float]] = {name: [] for name in kinds}
    for start in range(0, len(visits), TURN):
        for name, (ask, _) in kinds.items():
            times[name] += [seconds(ask, *one, clock=time.thread_time) for one in visits[start:][:TURN]]
    found = {name: 1000 * np.percentile(each[TURN:], [50, 99]) for name, each in times.items()}
    print(f"{'':24}{'p50 ms':>8}{'p99 ms':>8}{'p50 ratio':>11}{'p99 ratio':>11}  against")
    for name, (_, peer) in kinds.items():
        figures = "{:8.3f}{:8.3f}{:11.2f}{:11.2f}".format(*found[name], *found[name] / found[peer])
        print(f"{name:24}{figures}  {peer}", flush=True)


def measure_batches(model: Recommender, als: Als, store: Path | None) -> None:
    users = model.users()
    calls: dict[str, Callable[[], object]] = {
        "ALS, every user": lambda: als.recommend(np.arange(len(users))),
        "recommend_many": lambda: model.recommend_many(users),
    }
    with tempfile.TemporaryDirectory() as folder:
        if store:  # which includes starting a cluster, opening the store and writing the file
            calls["export"] = lambda: export_lists(store, Path(folder, "lists.parquet"))
        times = [[seconds(call, clock=time.process_time) for call in calls.values()] for _ in range(3)]
    for name, each in zip(calls, medians := 1000 * np.median(times, axis=0) / len(users)):
        print(f"{name:24}{each:8.3f}{'':8}{each / medians[0]:11.2f}{'':11}  ALS, every user", flush=True)


def measure(model: Recommender, log: logs.Log, requests: int, store: Path | None = None) -> None:
    forest = "with" if model.reranker.live else "without"
    print(f"\n{log.name}: {model.ranker.item_count:,} items, {forest} a forest")
    model.warm_up()
    with threadpool_limits(1):
        als = Als(log)
        measure_single(kinds_of(model, als, log.attributes), visits_of(log, TURN + requests))
        measure_batches(model, als, store)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--store", type=Path, help="a grocery store to use, or to fit and keep")
    parser.add_argument("--items", type=int, nargs="*", default=[10_000], help="sizes of generated shops")
    parser.add_argument("--requests", type=int, default=2000, help="of each kind")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log, store = logs.load("grocery"), options.store or Path(folder, "grocery.store")
        if not store.exists():
            streamrec.fit(log.settings(store), events=log.events, items=log.items, quiet=True)
        measure(streamrec.load(store), log, options.requests, store)
    for count in options.items:
        log = catalogues.by_taste(count)
        prices = pd.Series(np.random.default_rng(1).lognormal(1.5, 1, count), log.items["item"])
        measure(shop(log, prices)[0], log, options.requests)


if __name__ == "__main__":
    main()
