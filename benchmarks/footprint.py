"""The memory, disk and time of whole jobs, as ratios against a checkout of another release.

    python -m benchmarks.footprint CHECKOUT

grocery  `fit` of the grocery log; and the peer's whole job: reading that file, fitting implicit's ALS, saving
demo     `streamrec demo`
first    the first `fit` on a machine, of 200 rows, which compiles
clicks   `fit` of single clicks on two worker processes, as `benchmarks.lanes` runs it

The two checkouts take turns. Memory is the peak over all processes; for clicks, that of the larger worker.
Only `first` has an empty cache of kernels. The others use yours, and an untimed run fills it beforehand.
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from operator import attrgetter
from pathlib import Path

from benchmarks.checkouts import Checkout, Cost, this_and
from benchmarks.shoppers import Shop
from benchmarks.startup import write_grocery, write_random_log

_PEER = """
import numpy as np, pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from scipy import sparse
events = pd.read_parquet("../events.parquet", columns=["user", "item"])
(users, user_ids), (items, item_ids) = (pd.factorize(events[column]) for column in events)
model = AlternatingLeastSquares(64, iterations=15, random_state=0)
model.fit(sparse.csr_matrix((np.ones(len(events), np.float32), (users, items))), show_progress=False)
model.save("als/model.npz")
np.savez("als/ids.npz", users=user_ids.to_numpy(str), items=item_ids.to_numpy(str))
"""


def show(title: str, unit: str, own: float, other: float, floor: float | None = None) -> None:
    print(f"{title:36}{own:9.1f}{other:9.1f} {unit:3}{own / other:7.2f}{floor or '':>7}", flush=True)


def show_cost(title: str, own: Cost, other: Cost, time: float | None, memory: float | None) -> None:
    """`time` and `memory` are the floors."""
    show(f"{title}: time", "s", own.seconds, other.seconds, time)
    show("  processor time", "s", own.processor, other.processor)
    show("  memory", "MB", own.memory / 1e6, other.memory / 1e6, memory)


def megabytes(folder: Path) -> float:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def grocery(pair: list[Checkout], options: argparse.Namespace) -> None:
    peer = pair[0].folder / "als"
    peer.mkdir()
    runs = [
        [
            *(checkout.command("fit", "grocery.toml", without="grocery.store") for checkout in pair),
            pair[0].python("-c", _PEER, OPENBLAS_NUM_THREADS="1"),  # as implicit advises
        ]
        for _ in range(options.repeats)
    ]
    own, other, als = (min(costs, key=attrgetter("seconds")) for costs in zip(*runs))
    stores = [megabytes(checkout.folder / "grocery.store") for checkout in pair]
    show_cost("fit of grocery", own, other, 0.7, 0.55)
    show("  store", "MB", *stores, 0.45)
    show_cost("the same against ALS", own, als, None, None)
    show("  store", "MB", stores[0], megabytes(peer))


def demo(pair: list[Checkout], _: argparse.Namespace) -> None:
    show_cost("demo", *(checkout.command("demo") for checkout in pair), None, 0.4)


def first(pair: list[Checkout], _: argparse.Namespace) -> None:
    costs = (
        one.command("fit", "small.toml", without="small.store", STREAMREC_CACHE="kernels") for one in pair
    )
    show_cost("the first fit", *costs, 1, None)


def clicks(pair: list[Checkout], options: argparse.Namespace) -> None:
    from benchmarks import lanes  # it would make this process larger than some that it measures

    events, data = int(options.millions * 10**6), options.folder or pair[0].folder.parent
    shop, store = Shop(events, 1, events // 5, 100_000), data.resolve() / "clicks.store"
    own, other = (lanes.fit(checkout.code, data.resolve(), shop, store, 2) for checkout in pair)
    shutil.rmtree(store)
    show(f"{events:,} clicks: time", "s", own.seconds, other.seconds, 0.75)
    show("  processor time in tasks", "s", own.tasks.processor.sum(), other.tasks.processor.sum())
    show("  memory a worker", "MB", own.peak / 1e6, other.peak / 1e6, 0.75)


ROWS = {row.__name__: row for row in (grocery, demo, first, clicks)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=3, help="of grocery; the fastest run counts")
    parser.add_argument("--millions", type=float, default=30, help="of clicks")
    parser.add_argument("--folder", type=Path, help="keeps the log of clicks for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder)
        write_random_log(inputs, "small", files=1, rows=200, users=40, items=30)
        if "grocery" in options.rows:
            with ProcessPoolExecutor(1) as aside:  # so that this process stays small
                aside.submit(write_grocery, inputs).result()
        pair = this_and(options.other, inputs)
        for checkout in pair:
            checkout.command("fit", "small.toml")
        print(f"{'':36}{'this':>9}{'other':>9}{'ratio':>11}{'floor':>7}")
        for name, row in ROWS.items():
            if name in options.rows:
                row(pair, options)


if __name__ == "__main__":
    main()
