"""What small jobs, cold processes and clicks cost, as ratios against a checkout of another release.

The two take turns. A short row is the least of its repeats. Only the first row has an empty cache of kernels:
the others use yours, so run this twice on a new machine. Processor seconds include those of children.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks import logs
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


class Checkout:
    """Runs one checkout's code in a folder of its own."""

    def __init__(self, code: Path, folder: Path, inputs: Path) -> None:
        self.folder = folder
        self._variables = {name: value for name, value in os.environ.items() if "DONTWRITE" not in name}
        self._variables["PYTHONPATH"] = str(code)
        self._variables.setdefault("PYTHONPYCACHEPREFIX", str(inputs / "bytecode"))  # as an install has it
        shutil.copytree(inputs / "settings", folder)

    def python(self, *words: str, **variables: str) -> str:
        command, variables = [sys.executable, *words], self._variables | variables
        ran = subprocess.run(command, cwd=self.folder, env=variables, capture_output=True, text=True)
        assert not ran.returncode, ran.stderr
        return ran.stdout

    def timed(self, *words: str, without: str = "", **variables: str) -> Seconds:
        """Run a command of streamrec, after deleting the store that it is to do `without`."""
        if without:
            shutil.rmtree(self.folder / without, ignore_errors=True)
        began, used = time.perf_counter(), _children_seconds()
        self.python("-m", "streamrec", *words, **variables)
        return time.perf_counter() - began, _children_seconds() - used


def _children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def write_inputs(inputs: Path, files: int, rows_a_file: int) -> None:
    """The logs and their settings: 200 rows, many tiny files, single clicks and grocery."""
    CLICKS.written(inputs).rename(inputs / "clicks")
    (inputs / "settings").mkdir()
    random, columns = np.random.default_rng(0), {name: name for name in ("user", "item", "time")}
    for name, count, rows, users, items in ("small", 1, 200, 40, 30), ("tiny", files, rows_a_file, 2000, 500):
        (inputs / name).mkdir()
        for number in range(count):
            ids = {
                column: [f"{column[0]}{k}" for k in random.integers(most, size=rows)]
                for column, most in (("user", users), ("item", items))
            }
            times = 1_700_000_000 + 600 * (number * rows + np.arange(rows))
            pd.DataFrame(ids | {"time": times}).to_csv(inputs / name / f"{number}.csv", index=False)
        settings = {"store": f"{name}.store", "events": columns | {"path": str(inputs / name)}}
        (inputs / "settings" / f"{name}.toml").write_text(tomli_w.dumps(settings))
    log = logs.load("grocery")
    settings = log.settings("grocery.store")
    for name, table in {"events": log.events, "items": log.items}.items():
        table.to_parquet(path := inputs / f"{name}.parquet")
        settings[name]["path"] = str(path)
    (inputs / "settings" / "grocery.toml").write_text(tomli_w.dumps(settings))


def _fit(name: str, **variables: str) -> Callable[[Checkout], Seconds]:
    return lambda checkout: checkout.timed("fit", f"{name}.toml", without=f"{name}.store", **variables)


def _recommend(checkout: Checkout) -> Seconds:
    if not (checkout.folder / "grocery.store").exists():
        checkout.timed("fit", "grocery.toml")
    return checkout.timed("recommend", "grocery.store", "--user", "1")


def _self_timed(script: str) -> Callable[[Checkout], Seconds]:
    return lambda checkout: tuple(map(float, checkout.python("-c", script).split()))


# Each row's title, its work, and whether that is short enough to repeat.
ROWS: dict[str, tuple[str, Callable[[Checkout], Seconds], bool]] = {
    "first": ("the first fit, 200 rows", _fit("small", STREAMREC_CACHE="kernels"), False),
    "small": ("a fit of 200 rows", _fit("small"), True),
    "nothing": ("a fit with nothing new", lambda checkout: checkout.timed("fit", "small.toml"), True),
    "learn": ("1,000 times learn of one row", _self_timed(_LEARN), True),
    "clicks": ("learn of 3 million clicks", _self_timed(_CLICKS), False),
    "tiny": ("a fit of tiny files", _fit("tiny"), False),
    "grocery": ("a fit of grocery", _fit("grocery"), False),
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
        write_inputs(inputs := Path(folder), options.files, options.rows_a_file)
        pair = [
            Checkout(code.resolve(), inputs / name, inputs)
            for name, code in {"this": Path(__file__).parents[1], "other": options.other}.items()
        ]
        for checkout in pair:  # so that no row pays for bytecode
            checkout.timed("fit", "small.toml")
        print(f"{'':30}{'seconds':>9}{'other':>8}{'ratio':>7}{'processor':>12}{'other':>8}{'ratio':>7}")
        for name in options.rows:
            title, work, short = ROWS[name]
            found = [[work(checkout) for checkout in pair] for _ in range(options.repeats if short else 1)]
            (wall, used), (other_wall, other_used) = np.min(found, axis=0)
            print(f"{title:30}{wall:9.2f}{other_wall:8.2f}{wall / other_wall:7.2f}", end="")
            print(f"{used:12.2f}{other_used:8.2f}{used / other_used:7.2f}", flush=True)


if __name__ == "__main__":
    main()
