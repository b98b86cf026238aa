"""What small jobs, cold processes and clicks cost, as ratios against a checkout of another release.

The two take turns. A short row is the least of its repeats. The rows use your cache of kernels, so run
this twice on a new machine. Processor seconds include those of children.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks import logs
from benchmarks.checkouts import Checkout, this_and
from benchmarks.shoppers import Shop

Seconds = tuple[float, float]  # on the clock, and of the processor

_LEARN = """
import time, pandas as pd, streamrec
model = streamrec.load("small.store")
rows = [pd.DataFrame({"user": [f"u{k % 40}"], "item": [f"i{k % 30}"], "time": [1_710_000_000 + k]})
        for k in range(1001)]
model.learn(rows.pop(0))
began = time.perf_counter(), time.process_time()
for row in rows:
    model.learn(row)
print(time.perf_counter() - began[0], time.process_time() - began[1])
"""
_CLICKS = """
import time, pandas as pd, streamrec
clicks, items = (pd.read_parquet(f"../clicks/{name}") for name in ("log", "items.parquet"))
sections = {"events": {name: name for name in clicks}, "items": {"attributes": list(items)[1:]}}
model = streamrec.fit({"store": "clicks.store", **sections}, events=clicks[:200], items=items, quiet=True)
began = time.perf_counter(), time.process_time()
model.learn(clicks[200:])
print(time.perf_counter() - began[0], time.process_time() - began[1])
"""
CLICKS = Shop(events=3_000_000, basket=1, users=300_000, items=50_000)


def write_random_log(inputs: Path, name: str, files: int, rows: int, users: int, items: int) -> None:
    """CSV files of so many rows each, and their settings."""
    (inputs / name).mkdir()
    random = np.random.default_rng(0)
    for number in range(files):
        ids = {
            column: [f"{column[0]}{k}" for k in random.integers(most, size=rows)]
            for column, most in (("user", users), ("item", items))
        }
        times = 1_700_000_000 + 600 * (number * rows + np.arange(rows))
        pd.DataFrame(ids | {"time": times}).to_csv(inputs / name / f"{number}.csv", index=False)
    events = {"user": "user", "item": "item", "time": "time", "path": str(inputs / name)}
    _write_settings(inputs, name, {"store": f"{name}.store", "events": events})


def write_grocery(inputs: Path) -> None:
    log = logs.load("grocery")
    settings = log.settings("grocery.store")
    for name, table in {"events": log.events, "items": log.items}.items():
        table.to_parquet(path := inputs / f"{name}.parquet")
        settings[name]["path"] = str(path)
    _write_settings(inputs, "grocery", settings)


def _write_settings(inputs: Path, name: str, settings: dict) -> None:
    (inputs / "settings").mkdir(exist_ok=True)
    (inputs / "settings" / f"{name}.toml").write_text(tomli_w.dumps(settings))


def _fit(name: str) -> Callable[[Checkout], Seconds]:
    return lambda checkout: checkout.command("fit", f"{name}.toml", without=f"{name}.store")[:2]


def _recommend(checkout: Checkout) -> Seconds:
    if not (checkout.folder / "grocery.store").exists():
        checkout.command("fit", "grocery.toml")
    return checkout.command("recommend", "grocery.store", "--user", "1")[:2]


def _self_timed(script: str) -> Callable[[Checkout], Seconds]:
    return lambda checkout: tuple(map(float, checkout.python("-c", script).printed.split()))


# Each row's title, its work, and whether that is short enough to repeat.
ROWS: dict[str, tuple[str, Callable[[Checkout], Seconds], bool]] = {
    "small": ("a fit of 200 rows", _fit("small"), True),
    "nothing": ("a fit with nothing new", lambda checkout: checkout.command("fit", "small.toml")[:2], True),
    "learn": ("1,000 times learn of one row", _self_timed(_LEARN), True),
    "clicks": ("learn of 3 million clicks", _self_timed(_CLICKS), False),
    "tiny": ("a fit of tiny files", _fit("tiny"), False),
    "recommend": ("recommend on grocery", _recommend, True),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--rows", nargs="+", choices=list(ROWS), default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=3, help="of the short rows")
    parser.add_argument("--files", type=int, default=5000, help="tiny ones")
    parser.add_argument("--rows-a-file", type=int, default=4)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        inputs = Path(folder)
        CLICKS.written(inputs).rename(inputs / "clicks")
        write_random_log(inputs, "small", files=1, rows=200, users=40, items=30)
        write_random_log(inputs, "tiny", options.files, options.rows_a_file, users=2000, items=500)
        write_grocery(inputs)
        pair = this_and(options.other, inputs)
        for checkout in pair:  # so that no row pays for bytecode
            checkout.command("fit", "small.toml")
        print(f"{'':30}{'seconds':>9}{'other':>8}{'ratio':>7}{'processor':>12}{'other':>8}{'ratio':>7}")
        for name in options.rows:
            title, work, short = ROWS[name]
            found = [[work(checkout) for checkout in pair] for _ in range(options.repeats if short else 1)]
            (wall, used), (other_wall, other_used) = np.min(found, axis=0)
            print(f"{title:30}{wall:9.2f}{other_wall:8.2f}{wall / other_wall:7.2f}", end="")
            print(f"{used:12.2f}{other_used:8.2f}{used / other_used:7.2f}", flush=True)


if __name__ == "__main__":
    main()
