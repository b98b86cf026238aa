"""The time of each kind of list, as a share of the time that a peer takes in the same run.

    python -m benchmarks.list_speed [--other PYTHON] [--store GROCERY.store] [--items 1000 10000]

The peer is implicit's ALS with 64 factors, on one thread. It scans every item, while streamrec searches. It
has no carts, caps or boosts, so those rows stand beside its plain list. Grocery's users are read from the
store's files for each list, unless a row says otherwise. Items are drawn as often as they sell, so `similar`
and `alternatives` have kept some of the answers. Lists are timed in processor seconds, and threads by the
clock.

With --other, a Python that has another release installed, `learn` and HTTP under `wrk` are timed beside it.
"""

import argparse
import copy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import streamrec
from benchmarks import catalogues, logs, serving
from benchmarks.lists import shop
from streamrec.recommender import Recommender

TURN = 100  # requests of one kind in a row. The kinds take turns, so that all meet the same noise
REPEATS = 5  # of each batch
WRK_SECONDS, WRK_TURNS = 4, 3
RANGE_AND_BOOST = {
    "where": {"price": {"gte": 2, "lt": 10}},
    "boost": [{"where": {"margin": {"gte": 30}}, "times": 1.5}],
}
GROCERY_RULES = {
    "where": {"department": ["GROCERY", "PRODUCE", "DRUG GM"], "product_category": {"not": "SOFT DRINKS"}},
    "boost": [
        {"where": {"brand": "Private"}, "times": 2},
        {"where": {"department": "PRODUCE"}, "times": 0.5},
    ],
    "max_per": {"product_category": 2},
    "pin": {3: "1082185"},
    "exclude_seen": True,
}

# Prints the median milliseconds of `learn` of one row. Each user has been learned from once before.
_LEARN = """
import statistics, sys, time, pandas as pd, streamrec
model, events = streamrec.load(sys.argv[1]), pd.read_parquet(sys.argv[2])
rows = events.sample(300, random_state=0).assign(user=events.user.unique()[:30].tolist() * 10)
rows = rows.assign(basket=[f"new{k}" for k in range(300)])
rows = rows.assign(time=events.time.max() + pd.to_timedelta(range(1, 301), "s"))
times = []
for row in [rows[k : k + 1].reset_index(drop=True) for k in range(300)]:
    began = time.process_time()
    model.learn(row)
    times.append(time.process_time() - began)
print(1000 * statistics.median(times[30:]))
"""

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


def print_row(name: str, milliseconds: float, ratio: float, peer: str, slowest: Sequence[float] = ()) -> None:
    tail = "{:8.3f}{:11.2f}".format(*slowest) if len(slowest) else ""
    print(f"{name:36}{milliseconds:8.3f}{ratio:7.2f}{tail:19}  {peer}", flush=True)


def kinds_of(model: Recommender, als: Als, log: logs.Log) -> dict[str, tuple[Ask, str]]:
    """Each kind of request, and the kind that it is measured against."""
    department, category = log.attributes[:2]
    kinds: dict[str, tuple[Ask, str]] = {
        "ALS": (lambda user, _: als.recommend(als.users[user]), "ALS"),
        "ALS similar_items": (lambda _, cart: als.model.similar_items(als.items[cart[0]]), "ALS"),
        "plain": (lambda user, _: model.recommend(user), "ALS"),
        "exclude_seen": (lambda user, _: model.recommend(user, exclude_seen=True), "ALS"),
        "three in the cart": (lambda user, cart: model.recommend(user, context=cart), "ALS"),
        "similar": (lambda _, cart: model.similar(cart[0]), "ALS similar_items"),
        "alternatives": (lambda _, cart: model.alternatives(cart[0]), "ALS similar_items"),
        "trending": (lambda *_: model.trending(), "ALS"),
        "newest": (lambda *_: model.newest(), "ALS"),
        "max_per, 2 a category": (lambda user, _: model.recommend(user, max_per={category: 2}), "ALS"),
        "max_per, 1 a department": (lambda user, _: model.recommend(user, max_per={department: 1}), "ALS"),
    }
    if log.name == "grocery":
        in_memory = copy.deepcopy(model)
        kinds["every rule at once"] = lambda user, _: model.recommend(user, **GROCERY_RULES), "ALS"
        kinds["plain, with the user in memory"] = lambda user, _: in_memory.recommend(user), "ALS"
    else:
        kinds["a range and a boost"] = lambda user, _: model.recommend(user, **RANGE_AND_BOOST), "ALS"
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
    for name, (_, peer) in kinds.items():
        ratios = found[name] / found[peer]
        print_row(name, found[name][0], ratios[0], peer, (found[name][1], ratios[1]))


def measure_batches(model: Recommender, als: Als) -> None:
    users = model.users()
    halves = users[: len(users) // 2], users[len(users) // 2 :]
    with ThreadPoolExecutor(2) as threads:
        calls = [
            (lambda: als.recommend(np.arange(len(users))), time.process_time),
            (lambda: model.recommend_many(users), time.process_time),
            (lambda: model.recommend_many(users), time.perf_counter),
            (lambda: list(threads.map(model.recommend_many, halves)), time.perf_counter),
        ]
        times = [[seconds(call, clock=clock) for call, clock in calls] for _ in range(REPEATS)]
    peer, batch, one_thread, two_threads = 1000 * np.median(times, axis=0) / len(users)
    print_row("ALS, every user", peer, 1, "ALS, every user")
    print_row("recommend_many", batch, batch / peer, "ALS, every user")
    print_row("recommend_many in two threads", two_threads, two_threads / one_thread, "one thread")


def measure(model: Recommender, log: logs.Log, requests: int) -> None:
    forest = "with" if model.reranker.live else "without"
    print(f"\n{log.name}: {model.ranker.item_count:,} items, {forest} a forest")
    print(f"{'':36}{'ms':>8}{'ratio':>7}{'p99 ms':>8}{'p99 ratio':>11}  against")
    model.warm_up()
    with threadpool_limits(1):
        als = Als(log)
        measure_single(kinds_of(model, als, log), visits_of(log, TURN + requests))
        measure_batches(model, als)


def fit_with(python: str, log: logs.Log, store: Path, folder: Path) -> None:
    """Fit a store with the release that a Python has installed."""
    settings = log.settings(store.resolve())
    for name in ("events", "items"):
        settings[name]["path"] = str(folder / f"{name}.parquet")
    (folder / "streamrec.toml").write_text(tomli_w.dumps(settings))
    subprocess.run(
        [python, "-P", "-m", "streamrec", "fit", folder / "streamrec.toml"], check=True, capture_output=True
    )


def measure_releases(other: str, log: logs.Log, store: Path, folder: Path) -> None:
    """`learn` and HTTP, beside another release."""
    fit_with(other, log, other_store := folder / "other.store", folder)
    releases = (sys.executable, store), (other, other_store)
    commands = [[python, "-P", "-c", _LEARN, own, folder / "events.parquet"] for python, own in releases]
    ours, theirs = np.min(
        [[float(subprocess.check_output(one)) for one in commands] for _ in range(2)], axis=0
    )
    print_row("learn of one row", ours, ours / theirs, "the other release")

    users = np.random.default_rng(0).choice(log.events.user.unique(), 4000).tolist()
    with serving.server(store, 1) as port, serving.server(other_store, 1, other) as other_port:
        rates = [
            [
                serving.under_wrk(one, users, str(folder), serving.CALLERS, WRK_SECONDS)[2]
                for one in (port, other_port)
            ]
            for _ in range(WRK_TURNS)
        ]
    ours, theirs = np.median(rates, axis=0)
    print(
        f"{'HTTP, lists a second':36}{ours:8,.0f}{ours / theirs:7.2f}{'':19}  the other release", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--other", metavar="PYTHON", help="a Python that has another release installed")
    parser.add_argument("--store", type=Path, help="a grocery store to use, or to fit and keep")
    parser.add_argument(
        "--items", type=int, nargs="*", default=[1000, 10_000], help="sizes of generated shops"
    )
    parser.add_argument("--requests", type=int, default=2000, help="of each kind")
    options = parser.parse_args()
    if options.other and not shutil.which("wrk"):
        raise SystemExit("Install wrk, such as with `apt-get install wrk`.")
    with tempfile.TemporaryDirectory() as name:
        log, folder = logs.load("grocery"), Path(name)
        log.events.to_parquet(folder / "events.parquet")
        log.items.to_parquet(folder / "items.parquet")
        store = options.store or folder / "grocery.store"
        if not store.exists():
            fit_with(sys.executable, log, store, folder)
        measure(streamrec.load(store), log, options.requests)
        if options.other:
            measure_releases(options.other, log, store, folder)
    for count in options.items:
        log = catalogues.by_taste(count)
        prices = pd.Series(np.random.default_rng(1).lognormal(1.5, 1, count), log.items["item"])
        measure(shop(log, prices)[0], log, options.requests // 2)


if __name__ == "__main__":
    main()
