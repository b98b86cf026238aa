"""Whether a store levels off over thousands of small batches of fixed ids, committed as by `watch`."""

import argparse
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import psutil

import streamrec
from streamrec.pipelines.fitting.learning import learn
from streamrec.pipelines.ingestion import Feed, ingest
from streamrec.rows import table_of
from streamrec.settings import read_settings
from streamrec.storage import Store, cleanup, log
from streamrec.storage.commits import WATCH
from streamrec.storage.loading import catch_up

USERS, ITEMS, BATCH = 100, 200, 20
SNAPSHOT_EVERY, REPORTS = 100, 5
COLUMNS = ("batches", "commit ms", "p99 ms", "commit kB", "open ms", "memory MB", "tables", "files")


def batch(number):
    users, items = np.random.default_rng(number).integers(0, [[USERS], [ITEMS]], (2, BATCH))
    moment = 1_700_000_000 + 60 * number
    return [
        {"user": f"u{user}", "item": f"i{item}", "time": moment, "id": f"e{number}-{row}"}
        for row, (user, item) in enumerate(zip(users, items))
    ]


def commit_batch(settings, store, number):
    head = store.head()
    draft = head.draft(WATCH)
    ingest(settings, store, head, None, feeds=[Feed("http", table_of(batch(number), settings))]).add_to(draft)
    log.compact(store, draft)
    return store.commit(draft)


def snapshot(settings, store, head):
    draft = head.draft(WATCH)
    learn(store, settings, head, lambda done: None)[0].add_to(draft)
    cleanup.sweep(store, store.commit(draft))


def timed(job, *arguments):
    began = time.perf_counter()
    return job(*arguments), 1000 * (time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=5000)
    batches = parser.parse_args().batches
    with tempfile.TemporaryDirectory() as folder:
        # The grace is cut to fit a run that takes minutes in place of months.
        columns = {name: name for name in ("user", "item", "time", "id")}
        settings = read_settings({"store": folder, "events": columns, "retention": {"grace_seconds": 2}})
        store, times = Store(folder), []
        live = streamrec.fit(settings, events=table_of(batch(0), settings).to_pandas(), quiet=True)
        print(*(f"{name:>10}" for name in COLUMNS))
        for number in range(1, batches + 1):
            head, milliseconds = timed(commit_batch, settings, store, number)
            times.append(milliseconds)
            live = catch_up(live, store)
            if number % (batches // REPORTS) == 0:
                opening = min(timed(streamrec.load, folder)[1] for _ in range(3))
                memory = psutil.Process().memory_info().rss / 1e6
                files = sum(path.is_file() for path in Path(folder).rglob("*"))
                figures = [number, median(times), np.quantile(times, 0.99), len(head.to_bytes()) / 1000]
                figures += [opening, memory, len(head.log), files]
                print(*(f"{figure:10.0f}" for figure in figures), flush=True)
                times.clear()
            if number % SNAPSHOT_EVERY == 0:
                snapshot(settings, store, head)


if __name__ == "__main__":
    main()
