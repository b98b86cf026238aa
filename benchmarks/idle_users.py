"""What a serving process pays for users who are idle: memory, and the time to open the store.

Nine in ten users come once, for one click. Half of the others' clicks lie outside their favourites. The
memory for each user is the difference between a store and one with a tenth of its users. `--against` names a
checkout of another release, which fits and opens its own stores from the same logs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import streamrec

ITEMS, FAVOURITES, REQUESTS, OPENINGS = 2000, 5, 2000, 3


def clicks(users):
    random = np.random.default_rng(0)
    who = random.permutation(np.append(np.arange(users), random.integers(users // 10, size=users // 4)))
    favourite = (who * 7919 + random.integers(FAVOURITES, size=len(who))) % ITEMS
    items = np.where(random.random(len(who)) < 0.5, favourite, ITEMS * random.random(len(who)) ** 3)
    times = pd.to_datetime(1_704_067_200 + np.arange(len(who)) * 90 * 86_400 // len(who), unit="s")
    return pd.DataFrame({"user": who + 10**9, "item": items.astype(int), "time": times})


def fit(store, log):
    events = {"path": log, "user": "user", "item": "item", "time": "time"}
    return streamrec.fit({"store": store, "events": events}, quiet=True).version


def serve(store, small):
    """The code is loaded on the small store, so that only the opening is timed."""
    streamrec.load(small).recommend(str(10**9))
    began = time.perf_counter()
    model = streamrec.load(store)
    model.recommend(str(10**9))
    opened, latencies = time.perf_counter() - began, []
    for user in np.random.default_rng(0).integers(model.ranker.user_count, size=REQUESTS):
        began = time.perf_counter()
        assert not model.recommend(str(10**9 + user)).guest
        latencies.append(time.perf_counter() - began)
    return {"open": opened, "request": np.median(latencies), "memory": psutil.Process().memory_info().rss}


def run(checkout, *words):
    """Call a function of this file in a new process, with a checkout's streamrec."""
    command = [sys.executable, "-P", __file__, "--call", *map(str, words)]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)


def measure(checkout, folder, logs):
    small, large = stores = [folder / f"{users}.store" for users in logs]
    for store, log in zip(stores, logs.values()):
        run(checkout, "fit", store, log)
    base, runs = (
        run(checkout, "serve", small, small),
        [run(checkout, "serve", large, small) for _ in range(OPENINGS)],
    )
    best = {name: min(each[name] for each in runs) for name in base}
    each = (best["memory"] - base["memory"]) / (max(logs) - min(logs))
    size = sum(path.stat().st_size for path in large.glob("objects/snapshot-users*/**/*") if path.is_file())
    print(
        f"{checkout}: {each:.0f} bytes of memory and {size / max(logs):.0f} of disk a user; "
        f"open and first list "
        f"{best['open']:.3f} s ({base['open']:.3f} s with a tenth); "
        f"recommend p50 {1000 * best['request']:.2f} ms",
        flush=True,
    )
    return best["open"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--call", nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.call:
        return print(json.dumps({"fit": fit, "serve": serve}[arguments.call[0]](*arguments.call[1:])))
    with tempfile.TemporaryDirectory() as temporary:
        logs = {
            users: Path(temporary, f"{users}.parquet") for users in (arguments.users // 10, arguments.users)
        }
        for users, log in logs.items():
            clicks(users).to_parquet(log)
        own = measure(Path(__file__).parents[1], Path(temporary, "own"), logs)
        if arguments.against:
            other = measure(arguments.against.resolve(), Path(temporary, "other"), logs)
            print(f"Opening takes {own / other:.2f} of the other's time.")


if __name__ == "__main__":
    main()
