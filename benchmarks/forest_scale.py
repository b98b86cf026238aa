"""`fit_forest` on Parquet files of three times the workers' total memory, and on one worker against two."""

import argparse
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from streamrec.pipelines import fit_forest

FEATURES = 15
PARTITION = 250_000
ROW_BYTES = 8 * (FEATURES + 1)


def partition(number: int) -> pd.DataFrame:
    """Friedman's first function, with noise of standard deviation 1."""
    random = np.random.default_rng(number)
    x = random.random((FEATURES, PARTITION))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return pd.DataFrame({f"x{k}": column for k, column in enumerate(x)}).assign(y=random.normal(y))


def cluster(workers: int, memory: int) -> Client:
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    client = Client(n_workers=workers, threads_per_worker=1, memory_limit=memory, **options)
    fit_forest(dd.from_pandas(partition(0)[:1000], 4), "y", client, n_estimators=2)  # loads the kernels
    return client


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


def larger_than_memory(folder: Path, memory: int, trees: int) -> None:
    count = -(-3 * 2 * memory // (ROW_BYTES * PARTITION))
    for number in range(count):
        partition(number).to_parquet(folder / f"{number}.parquet", use_dictionary=False, compression=None)
    unseen = partition(count)
    with cluster(2, memory) as client:
        workers, began = set(client.nthreads()), time.perf_counter()
        forest = fit_forest(dd.read_parquet(folder), "y", client, n_estimators=trees, max_features=5)
        seconds, peaks = time.perf_counter() - began, client.run(peak_bytes)
    error = np.sqrt(np.mean((unseen.pop("y") - forest.predict(unseen)) ** 2))
    rows = forest.branch_sizes_.sum()
    print(
        f"{rows:,} rows, {rows * ROW_BYTES / 1e9:.1f} GB in pandas, on two workers of {memory / 1e6:.0f} MB: "
        f"{seconds:.0f} s for {len(forest.branch_sizes_)} branches of {trees} trees, RMSE {error:.3f}\n"
        f"Peak memory: workers {max(peaks.values()) / 1e6:.0f} MB, client {peak_bytes() / 1e6:.0f} MB; "
        f"workers restarted: {len(workers - set(peaks))}"
    )


def one_worker_against_two(folder: Path, memory: int) -> None:
    frame, seconds, draws = dd.read_parquet(folder).partitions[:8], {}, {}
    for workers in 1, 2:
        with cluster(workers, memory) as client:
            began = time.perf_counter()
            forest = fit_forest(frame, "y", client, n_estimators=20, max_features=5)
            seconds[workers] = time.perf_counter() - began
        draws[workers] = forest.predict_draws(partition(0)[:1000].drop(columns="y"))
    print(
        f"{forest.branch_sizes_.sum():,} rows: {seconds[1]:.1f} s on one worker, {seconds[2]:.1f} s on two "
        f"({seconds[1] / seconds[2]:.2f} times as fast); same forest: {np.array_equal(draws[1], draws[2])}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=int, default=800, help="a worker's limit in MB")
    parser.add_argument("--trees", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        larger_than_memory(Path(folder), args.memory * 10**6, args.trees)
        one_worker_against_two(Path(folder), args.memory * 10**6)


if __name__ == "__main__":
    main()
