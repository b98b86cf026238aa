"""What small jobs cost on a catalogue of a million items, as ratios against a checkout of another release.

One job is a `fit` after one stock flag has changed in the catalogue's file. The other is a filtered list from
a new process. The checkouts take turns, and each figure is the least of its repeats.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.catalogues import by_taste
from benchmarks.checkouts import Cost, this_and

_WORDS = [first + second for first in "bdfgklmnprstvz" for second in ("an", "el", "ix", "or", "um")]


def write_inputs(inputs: Path, count: int) -> None:
    log, random = by_taste(count, users=1000), np.random.default_rng(0)
    log.events.to_csv(inputs / "events.csv", index=False)
    words = [pd.Series(random.choice(_WORDS, count)) for _ in range(3)]
    log.items.assign(
        title=words[0].str.cat(words[1:], sep=" "),
        price=np.round(random.lognormal(3, 1, count), 2),
        link="https://shop.example/p/" + log.items["item"],
        in_stock=random.random(count) < 0.95,
    ).to_csv(inputs / "items.csv", index=False)
    events = {name: name for name in ("user", "item", "time", "basket")} | {
        "path": str(inputs / "events.csv")
    }
    items = {
        "path": str(inputs / "items.csv"),
        "id": "item",
        "name": "title",
        "attributes": ["department", "category", "brand", "colour", "price"],
        "fields": ["link"],
        "available": "in_stock",
    }
    (inputs / "settings").mkdir()
    (inputs / "settings" / "shop.toml").write_text(
        tomli_w.dumps({"store": "store", "events": events, "items": items})
    )


def sell_out_one(catalogue: Path, seed: int) -> None:
    text = catalogue.read_bytes()
    start = np.random.default_rng(seed).integers(len(text) * 9 // 10)
    catalogue.write_bytes(text[:start] + text[start:].replace(b",True\n", b",False\n", 1))


def report(title: str, repeats: list[list[Cost]]) -> None:
    figures = [[(cost.seconds, cost.processor, cost.memory / 1e9) for cost in costs] for costs in repeats]
    cells = (f"{own:11.2f}{other:7.2f}{own / other:7.2f}" for own, other in np.min(figures, axis=0).T)
    print(f"{title:28}", *cells, sep="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    # The files are written aside, since this process's memory would count in the peaks of its children.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as aside:
        aside.submit(write_inputs, inputs := Path(folder), options.items).result()
        pair = this_and(options.other, inputs)

        def both(command: str, *words: str) -> list[Cost]:
            return [checkout.command(command, "shop.toml", *words) for checkout in pair]

        def fit_changed(seed: int) -> list[Cost]:
            aside.submit(sell_out_one, inputs / "items.csv", seed).result()
            return both("fit")

        print(
            f"{'':28}",
            *(f"{title:>11}{'other':>7}{'ratio':>7}" for title in ("seconds", "processor", "GB")),
            sep="",
        )
        report("the first fit", [both("fit")])
        report("a fit of one changed flag", [fit_changed(seed) for seed in range(options.repeats)])
        for where in "brand=7", "price<20":
            costs = [both("recommend", "--user", "1", "--where", where) for _ in range(options.repeats)]
            report(f"recommend --where {where}", costs)


if __name__ == "__main__":
    main()
