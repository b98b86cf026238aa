"""Ingesting a large CSV into blocks, beside `pandas.read_csv`: time, memory, and a second worker's gain."""

import argparse
import hashlib
import shutil
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
from distributed import Client

from streamrec.pipelines.ingestion import ingest
from streamrec.settings import read_settings
from streamrec.storage import Commit, Store

MEMORY_LIMIT = 1000  # MB a worker
STEP = 1_000_000
BASKET = 8


def write_log(path, rows, shuffled=False):
    """A year of baskets by 200,000 users over 100,000 items, in order of time or in none."""
    random = np.random.default_rng(0)
    numbers = random.permutation(rows) if shuffled else np.arange(rows)
    with open(path, "wb") as file:
        for start in range(0, rows, STEP):
            events = numbers[start : start + STEP]
            baskets = events // BASKET
            seconds = 1_483_228_800 + baskets * (365 * 86_400 * BASKET) // rows
            columns = {
                "user": baskets * 2_654_435_761 % 200_003 + 1_000_000,
                "item": (100_000 * random.random(len(events)) ** 3).astype(int) + 5_000_000,
                "basket": baskets + 30_000_000_000,
                "time": pa.array(seconds, pa.timestamp("s")),
                "event": events,
            }
            pyarrow.csv.write_csv(pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=not start))
    return path


def time_pandas(path):
    """Seconds on the clock and of CPU."""
    began, used = time.perf_counter(), time.process_time()
    ids = dict.fromkeys(["user", "item", "basket"], str)
    pd.read_csv(path, usecols=[*ids, "time"], dtype=ids, parse_dates=["time"])
    return time.perf_counter() - began, time.process_time() - used


def time_ingestion(path, warm_up, workers, source=(), **more):
    """Seconds on the clock and of CPU, the largest worker's peak memory in MB, and a digest of the blocks."""
    store = Store(path.with_suffix(".store"))

    def run(log, source=()):
        events = {"path": log, "user": "user", "item": "item", "basket": "basket", "time": "time", **more}
        events.update(source)
        return ingest(read_settings({"store": store.location, "events": events}), store, Commit(), client)

    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with Client(n_workers=workers, threads_per_worker=1, memory_limit=0, **options) as client:
        for worker in client.nthreads():  # each imports its modules and loads its kernels
            client.submit(_warm_up, warm_up, workers=worker, pure=False).result()
        run(warm_up)
        processes = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
        done, peaks = threading.Event(), [0]

        def sample():
            while not done.wait(0.02):
                peaks.append(max(process.memory_info().rss for process in processes))

        threading.Thread(target=sample, daemon=True).start()
        began, used = time.perf_counter(), _cpu_seconds(processes)
        blocks = run(path, source).tables["block"]
        seconds, used = time.perf_counter() - began, _cpu_seconds(processes) - used
        done.set()
    digest = hashlib.sha256()
    for ref in blocks:
        table = store.read_table(ref, ["sequence", "first", "user_hash", "item_hash", "time"])
        digest.update(np.stack([column.to_numpy().astype(np.uint64) for column in table.columns], 1).data)
    shutil.rmtree(store.location)
    return seconds, used, max(peaks) / 1e6, digest.hexdigest()


def _cpu_seconds(workers):
    return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)


def _warm_up(log):
    import dask.dataframe  # noqa: F401
    import duckdb  # noqa: F401

    with tempfile.TemporaryDirectory() as folder:
        events = {"path": log, "user": "user", "item": "item", "time": "time"}
        ingest(read_settings({"store": folder, "events": events}), Store(folder), Commit(), None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--no-pandas", action="store_true", help="for a log that pandas cannot hold")
    arguments = parser.parse_args()
    rows = arguments.rows
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        warm_up = write_log(folder / "warm-up.csv", 1000)

        def measure(label, path, count, workers=2, **more):
            seconds, used, memory, digest = time_ingestion(path, warm_up, workers, **more)
            print(
                f"{count:>12,} rows, {label:<24} {seconds:6.1f} s  {seconds / count * 1e6:5.2f} µs a row  "
                f"CPU {used:5.1f} s  peak {memory:4.0f} MB a worker (limit {MEMORY_LIMIT})",
                flush=True,
            )
            return seconds, digest

        log = folder / "log.csv"
        for count in (rows // 10, rows * 3 // 10, rows):
            two, digest = measure("two workers", write_log(log, count), count)
        if not arguments.no_pandas:
            peer, used = time_pandas(log)
            print(f"pandas.read_csv takes {peer:.1f} s (CPU {used:.1f} s)")
            print(f"Ingestion takes {two / peer:.2f} times as long (at most 2)")
        one, other = measure("one worker", log, rows, workers=1)
        print(f"Two workers are {one / two:.2f} times as fast (at least 1.3); same blocks: {digest == other}")
        measure("shuffled, with event ids", write_log(log, rows, shuffled=True), rows, id="event")


if __name__ == "__main__":
    main()
