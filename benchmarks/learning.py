"""Learning the grocery log with the default settings, beside river's BiasedMF and implicit's ALS.

Each pass runs on one thread, and the best of `--repeats` counts. `streamrec fit` is the whole command in a
new process, with its kernels compiled: start-up, reading Parquet, learning, forests and the commit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w
from implicit.als import AlternatingLeastSquares
from river import reco
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import logs
from streamrec.ranking.ranker import Ranker
from streamrec.rows import check_profiles, records_of
from streamrec.settings import read_settings

RIVER_EVENTS = 300_000


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def als_fit(events):
    users, items = (pd.factorize(events[column])[0] for column in ("user", "item"))
    counts = sparse.csr_matrix((np.ones(len(events), np.float32), (users, items)))
    with threadpool_limits(1):
        model = AlternatingLeastSquares(64, iterations=15, num_threads=1, random_state=0)
        return seconds(lambda: model.fit(counts, show_progress=False))


def river_rate(events):
    model, pairs = (
        reco.BiasedMF(seed=0),
        list(zip(events["user"][:RIVER_EVENTS], events["item"][:RIVER_EVENTS])),
    )
    return len(pairs) / seconds(lambda: [model.learn_one(user, item, 1.0) for user, item in pairs])


def learning_pass(log, block):
    settings = read_settings(log.settings("unused"))
    ranker = Ranker(settings)
    ranker.learn_items(check_profiles(log.items, settings, "items").profiles)
    return seconds(lambda: ranker.learn(block))


def command(*words, **environment):
    """Seconds and peak memory in MB of a streamrec command, whose cluster runs inside its process."""
    began = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [sys.executable, "-m", "streamrec", *words], env=os.environ | environment, **quiet
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"streamrec {' '.join(words)} failed")
    return time.perf_counter() - began, usage.ru_maxrss / 1000


def fit_command(log, folder, name, **environment):
    settings = log.settings(folder / name)
    for section, table in (("events", log.events), ("items", log.items)):
        settings[section]["path"] = f"{section}.parquet"
        table.to_parquet(folder / f"{section}.parquet")
    (folder / "streamrec.toml").write_text(tomli_w.dumps(settings))
    return command("fit", str(folder / "streamrec.toml"), **environment)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    repeats = range(parser.parse_args().repeats)
    # First, because Linux counts this process's memory at the fork into its child's peak.
    print("demo: {:.0f} s, peak memory {:.0f} MB (under 2,000)".format(*command("demo")), flush=True)

    log = logs.load("grocery")
    block = records_of(log.events, read_settings(log.settings("unused")), 0).block
    learning_pass(log, block[:100])
    ours, als = map(min, zip(*((learning_pass(log, block), als_fit(log.events)) for _ in repeats)))
    rate, peer = len(block) / ours, river_rate(log.events)
    print(f"learning pass: {ours:.1f} s, {rate:,.0f} events a second")
    print(f"river's BiasedMF: {peer:,.0f} events a second; streamrec is {rate / peer:.1f} times as fast")
    print(f"ALS: {als:.1f} s; the pass takes {ours / als:.2f} times that (at most 1.5, aim 1)", flush=True)

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        whole = min(fit_command(log, folder, f"store{run}") for run in repeats)
        print(f"streamrec fit: {whole:.1f} s, {whole / als:.1f} times ALS (at most 3, aim 2)")
        request, empty = ("recommend", str(folder / "store0"), "--user", "1"), str(folder / "kernels")
        print(f"streamrec recommend from a cold process: {min(command(*request)[0] for _ in range(3)):.1f} s")
        print(f"streamrec --help: {command('--help')[0]:.2f} s", flush=True)
        first = fit_command(log, folder, "first", STREAMREC_CACHE=empty)
        print(f"the first fit on a machine, which compiles: {first:.0f} s")
        print(f"the first recommend after it: {command(*request, STREAMREC_CACHE=empty)[0]:.0f} s")


if __name__ == "__main__":
    main()
