"""`fit` on a generated log of a million users and a million items, and serving from its store.

Baskets hold ten events. Nine in ten come from the user's own repertoire of twenty items, mostly of three
categories; the rest come from the whole catalogue, by a power law. The log is Parquet files, and the one
worker process has two threads and a memory limit that Dask enforces.
"""

import argparse
import shutil
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from distributed import Client

import streamrec
from streamrec.features.users import ITEMS, KINDS, SHARDS
from streamrec.pipelines.fitting import run_fit
from streamrec.settings import read_settings

USERS = CATALOGUE = FILE_ROWS = 1_000_000
CATEGORIES, DEPARTMENTS, BASKET, REPERTOIRE = 2000, 20, 10, 20


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers + 10**7).cast(pa.string()), "-")


def write_log(folder, events):
    """Write a year of events, and return the bytes that pandas would need to hold them."""
    random = np.random.default_rng(0)
    for start in range(0, events, FILE_ROWS):
        baskets = np.arange(start, start + FILE_ROWS) // BASKET
        users = np.repeat(random.integers(USERS, size=FILE_ROWS // BASKET), BASKET)
        choice = (REPERTOIRE * random.random(FILE_ROWS) ** 1.5).astype(int)
        category = (users * 7919 + choice % 3 * (1 + users % 97)) % CATEGORIES
        place = ((users * 0.618034 + choice * 0.414214) % 1) ** 2 * (CATALOGUE // CATEGORIES)
        anywhere = (CATALOGUE * random.random(FILE_ROWS) ** 3).astype(int)
        items = np.where(random.random(FILE_ROWS) < 0.9, category + CATEGORIES * place.astype(int), anywhere)
        columns = {
            "user": named("customer", users),
            "item": named("sku", items),
            "basket": named("order", baskets),
            "time": pa.array(1_704_067_200 + baskets * BASKET * 365 * 86_400 // events, pa.timestamp("s")),
            "quantity": random.integers(1, 4, FILE_ROWS),
        }
        pq.write_table(pa.table(columns), path := folder / f"part-{start // FILE_ROWS}.parquet")
    return pd.read_parquet(path).memory_usage(deep=True).sum() * events / FILE_ROWS


def settings_for(folder):
    numbers = np.arange(CATALOGUE)
    categories = numbers % CATEGORIES
    items = {"item": named("sku", numbers), "department": categories % DEPARTMENTS, "category": categories}
    pq.write_table(pa.table(items), folder / "items.parquet")
    columns = {name: name for name in ("user", "item", "basket", "time", "quantity")}
    return read_settings(
        {
            "store": folder / "store",
            "events": {"path": folder / "log", **columns},
            "items": {"path": folder / "items.parquet", "attributes": ["department", "category"]},
        }
    )


def fit(settings, limit):
    """Seconds, and the peak memory in bytes of the worker and of this process, which holds the scheduler."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": limit}
    with Client(n_workers=1, threads_per_worker=2, **options) as client:
        (worker,) = client.run(lambda: psutil.Process().pid).values()
        processes, peaks, done = [psutil.Process(worker), psutil.Process()], np.zeros(2), threading.Event()

        def sample():
            while not done.wait(0.05):
                np.maximum(peaks, [process.memory_info().rss for process in processes], out=peaks)

        threading.Thread(target=sample, daemon=True).start()
        fitted = run_fit(settings, {}, client, quiet=True)
        done.set()
    return fitted.seconds, *peaks


def serve(store):
    began = time.perf_counter()
    model = streamrec.load(store)
    model.recommend()
    opened, latencies = time.perf_counter() - began, []
    users = model.ranker.user_ids()
    for user in users.take(np.random.default_rng(0).integers(len(users), size=1000)).to_pylist():
        began = time.perf_counter()
        model.recommend(user)
        latencies.append(1000 * (time.perf_counter() - began))
    pairs = sum(
        model.ranker.shard_state(shard)["counters_sizes"][ITEMS::KINDS].sum() for shard in range(SHARDS)
    )
    median, slow = np.percentile(latencies, [50, 99])
    print(f"  {len(users):,} users, {pairs:,} user-item pairs; open and first list {opened:.1f} s; ", end="")
    print(f"recommend p50 {median:.2f} ms, p99 {slow:.2f} ms", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10, 100], help="of events")
    parser.add_argument("--memory", default="5.5GB", help="the worker's limit")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        for millions in arguments.millions:
            folder = Path(temporary, "shop")
            (folder / "log").mkdir(parents=True)
            in_pandas, settings = write_log(folder / "log", millions * 10**6), settings_for(folder)
            seconds, worker, client = fit(settings, arguments.memory)
            size = sum(path.stat().st_size for path in (folder / "store").rglob("*") if path.is_file())
            print(
                f"{millions} million events ({in_pandas / 1e9:.2f} GB in pandas): {seconds:.0f} s, "
                f"{seconds / millions:.1f} µs an event; peak {worker / 1e9:.2f} GB on the worker and "
                f"{client / 1e9:.2f} GB on the client; store {size / 1e9:.2f} GB",
                flush=True,
            )
            serve(settings.store)
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
