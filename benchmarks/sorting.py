"""Ingestion's sort of checked events into blocks, beside Dask's shuffle doing the same."""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from distributed import Client

from benchmarks.forest_scale import peak_bytes
from benchmarks.ingestion import MEMORY_LIMIT, write_log
from streamrec.pipelines.ingestion import events, ingest, sort
from streamrec.rows import Counts
from streamrec.rows.blocks import block_of, in_order
from streamrec.rows.keys import basket_keys, earliest
from streamrec.settings import read_settings
from streamrec.storage import Commit, Store


def in_arrow(part):
    return pa.table({name: pa.array(column.array) for name, column in part.items()})


def with_starts(part, names):
    """Each row with the time and the line of its basket's earliest row."""
    leaders = earliest(basket_keys(in_arrow(part), names))
    return part.assign(start=part["time"].to_numpy(int)[leaders], place=part["line"].to_numpy(int)[leaders])


def write_block(part, store):
    rows = in_order(
        in_arrow(part.iloc[:, :-2]), part["start"].to_numpy(), np.zeros(len(part)), part["place"].to_numpy()
    )
    return store.write_table("block", block_of(rows, 0)).rows


def by_dask(job, runner, checked, *_):
    """One shuffle brings each basket together, and one orders the baskets. Sequence numbers are left out."""
    frame = checked.frame().shuffle("user")
    frame = frame.map_partitions(
        with_starts, job.settings.events, meta=frame.dtypes.to_dict() | {"start": int, "place": int}
    )
    frame = frame.persist().sort_values("start", sort_function=lambda part, **_: part)
    written = runner.over("hash", frame, partial(write_block, store=job.store))
    return sort.Ordered(counts=Counts(sum(written)))


def measure(sorter, path, warm_up):
    """Seconds on the clock, the workers' seconds of CPU, and the largest worker's peak memory in MB."""
    figures = []

    def timed(*arguments):
        began, used = time.perf_counter(), sum(client.run(time.process_time).values())
        ordered = sorter(*arguments)
        figures[:] = time.perf_counter() - began, sum(client.run(time.process_time).values()) - used
        return ordered

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with (
        Client(n_workers=2, threads_per_worker=1, **options) as client,
        patch.object(events, "order_events", timed),
    ):
        for log in (warm_up, path):
            with tempfile.TemporaryDirectory() as folder:
                columns = {name: name for name in ("user", "item", "basket", "time")}
                settings = read_settings({"store": folder, "events": {"path": log, **columns}})
                ingest(settings, Store(folder), Commit(), client)
        return *figures, max(client.run(peak_bytes).values()) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        logs = write_log(Path(folder, "log.csv"), rows), write_log(Path(folder, "warm-up.csv"), 600_000)
        found = {
            name: measure(sorter, *logs)
            for name, sorter in (("ours", sort.order_events), ("Dask's", by_dask))
        }
    for name, (seconds, used, memory) in found.items():
        print(f"{name:<7} {seconds:5.1f} s  CPU {used:5.1f} s  peak {memory:4.0f} MB (limit {MEMORY_LIMIT})")
    clock, used, _ = np.divide(found["Dask's"], found["ours"])
    print(
        f"Dask's shuffle takes {clock:.2f} times as long, and {used:.2f} times the CPU (it would do at 1.3)"
    )


if __name__ == "__main__":
    main()
