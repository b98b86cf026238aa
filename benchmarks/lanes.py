"""Lanes: a whole `fit` on two workers, against one and against another release; and a billion, projected.

    python -m benchmarks.lanes --folder FOLDER --against CHECKOUT

The logs are those of `benchmarks.shoppers`, and stay in the folder for the next run. The parts:

two       `fit` on two workers of one thread each
one       the same on one worker, whose bits must be the same; and the path of a billion events on 32 workers
released  the same on two workers with the code in `--against`
large     100 million events and 10 million users on two workers with a memory limit, then serving from them

For quality, run `benchmarks.quality --ranker 'lanes = "always"'`.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from benchmarks import idle_users
from benchmarks.projection import critical_path
from benchmarks.shoppers import Shop, settings_of
from streamrec.features.packing import unpack
from streamrec.settings import read_settings
from streamrec.storage.objects import StoredObject
from streamrec.storage.snapshots import shards_of
from streamrec.storage.store import Store

OWN = Path(__file__).parents[1]
LOGS = {"baskets": (10, 20), "clicks": (1, 5)}  # events for each basket, and for each user
LARGE = 8, 10  # in baskets of ten, each of these users would come once
PARTS = ("two", "one", "released", "large")
WARM_UP = Shop(4000, 4, 400, 500)
BILLION, WORKERS, LINK = 10**9, 32, 500e6  # the last is assumed: a worker's bytes a second to the store


class Fit(NamedTuple):
    seconds: float
    tasks: pd.DataFrame
    peak: int  # bytes of memory, on the worker that needed most
    lost: int  # workers that were restarted


def fit(checkout, data, shop, store, workers, lanes=None, memory=0):
    """Make a new store with a checkout's streamrec."""
    shutil.rmtree(store, ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        warm_up = settings_of(WARM_UP.written(data), temporary) | {"ranker": {"bits": 10}}
        settings = settings_of(shop.written(data), store)
        if lanes:
            settings["ranker"], warm_up["ranker"]["lanes"] = {"lanes": lanes}, "always"
        job = json.dumps({"warm_up": warm_up, "settings": settings, "workers": workers, "memory": memory})
        command = [sys.executable, "-P", OWN / "benchmarks/timed_fit.py", job]
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        done = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    tasks = pd.DataFrame(done["tasks"], columns=["name", "start", "seconds", "processor", "bytes"])
    tasks["step"] = tasks.name.str.replace(r"-[0-9a-f]{8}.*", "", regex=True)
    return Fit(**done | {"tasks": tasks.sort_values("start", ignore_index=True)})


def show(label, done):
    steps = done.tasks.groupby("step", sort=False).processor.agg(["size", "sum"])
    costs = (
        f"{step} {count:.0f} × {total / count:.2f}"
        for step, (count, total) in steps.query("sum > 1").iterrows()
    )
    print(f"  {label}: {done.seconds:.1f} s, peak {done.peak / 1e9:.2f} GB on a worker")
    print(f"    {steps['sum'].sum():.0f} s of processor time in tasks: {', '.join(costs)}", flush=True)


def bits(store):
    return [ref.checksum for ref in Store(store).head().learned_refs()]


def project(one, settings, events):
    path = critical_path(one.tasks, one.seconds, settings, events, BILLION, WORKERS)
    seconds, moved = path.sum()
    print(
        f"  a billion events on {WORKERS} workers, projected: {seconds / 60:.1f} minutes, or "
        f"{(seconds + moved / LINK) / 60:.1f} if all reads and writes also cross {LINK / 1e6:.0f} MB/s"
    )
    print("    " + ", ".join(f"{step} {each:.0f} s" for step, each in path.seconds.items()), flush=True)


def compare(arguments, shop, store):
    parts, data, two = arguments.parts, arguments.folder, None
    if "two" in parts:
        show("two workers", two := fit(OWN, data, shop, store, 2, arguments.lanes))
        expected = bits(store)
    if "one" in parts:
        show("one worker", one := fit(OWN, data, shop, store, 1, arguments.lanes))
        if two:
            assert bits(store) == expected, "One worker and two gave different bits."
            print(
                f"  two workers are {one.seconds / two.seconds:.2f} times as fast as one, with the same bits"
            )
        if (one.tasks.step == "lane").any():
            project(
                one,
                read_settings(settings_of(data, store) | {"ranker": {"lanes": arguments.lanes}}),
                shop.events,
            )
    if "released" in parts and arguments.against:
        show(arguments.against.name, other := fit(arguments.against.resolve(), data, shop, store, 2))
        if two:
            print(f"  two workers are {other.seconds / two.seconds:.2f} times as fast as that")


def model_bytes(store):
    """What the latest snapshot takes when it is all in memory, with its users packed as they are served."""
    snapshot = store.head().snapshot
    layers = (StoredObject(store.files, layer) for shard in snapshot.shards for layer in shard.layers)
    users = sum(int(layer.arrays({"lengths"}.__contains__)["lengths"].sum()) for layer in layers)
    return users + sum(array.nbytes for array in store.read_arrays(snapshot.shared)[0].values())


def unpacked_bytes(store):
    """What a user takes while being learned, by a sample. Only those who are changing are held so."""
    shard = shards_of(store, store.head().snapshot)[0]
    sample = unpack(next(shard.packed(shard.hashes())))
    return sum(array.nbytes for array in sample.values()) / len(sample["totals"])


def beyond_memory(arguments, shop, folder):
    """The memory for each idle user is the difference to a store with a fiftieth of the events and users."""
    large, small = folder / "large", folder / "small"
    done = fit(OWN, arguments.folder, shop, large, 2, arguments.lanes, arguments.memory)
    show(f"two workers of {arguments.memory}", done)
    print(f"  {done.lost} workers were restarted; the model takes {model_bytes(Store(large)) / 1e9:.2f} GB")
    print(f"  unpacked for learning, a user takes {unpacked_bytes(Store(large)):.0f} bytes")
    few = shop._replace(events=shop.events // 50, users=shop.users // 50)
    fit(OWN, arguments.folder, few, small, 2)
    base, served = (idle_users.run(OWN, "serve", store, small) for store in (small, large))
    each = (served["memory"] - base["memory"]) / (shop.users - few.users)
    print(f"  open and first list {served['open']:.2f} s; {each:.0f} bytes of memory for each idle user")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True, help="for the logs, and the stores meanwhile")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--logs", nargs="*", choices=LOGS, default=LOGS)
    parser.add_argument("--millions", type=float, default=30, help="of events")
    parser.add_argument("--large-millions", type=float, default=100)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--lanes", choices=("auto", "always", "never"), default="auto")
    parser.add_argument("--memory", default="2GB", help="each worker's limit in the large part")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    arguments = parser.parse_args()
    arguments.folder = arguments.folder.resolve()
    arguments.folder.mkdir(parents=True, exist_ok=True)

    def shop(name, millions, basket, each):
        made = Shop(events := int(millions * 10**6), basket, events // each, arguments.items)
        print(f"{name}: {made.events:,} events, {made.users:,} users, {made.items:,} items", flush=True)
        made.written(arguments.folder)
        return made

    with tempfile.TemporaryDirectory(dir=arguments.folder) as temporary:
        for name in arguments.logs if set(arguments.parts) != {"large"} else ():
            compare(arguments, shop(name, arguments.millions, *LOGS[name]), Path(temporary, "store"))
        if "large" in arguments.parts:
            beyond_memory(arguments, shop("large", arguments.large_millions, *LARGE), Path(temporary))


if __name__ == "__main__":
    main()
