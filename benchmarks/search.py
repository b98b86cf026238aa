"""How much of the exact top ten the search finds, how long it takes, and the paper's figure 5.

    python -m benchmarks.search [grocery] [logs] [taste] [figure] [--data FOLDER] [--picture FILE]

The picture of `figure` is docs/pictures/best-found.png.

Lists are the ranker's own (`rerank=False`), so that the exact scan is the truth. `logs` and `taste` also
switch MCTS off: the sources' candidates are scored, and then the best sellers.
`logs` does so on real logs and a generated marketplace, and `taste` on generated shops where no item is
popular.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import catalogues, logs, search_figure
from benchmarks.strategies import down_the_prior, learned, share_found
from streamrec.recommender import Recommender
from streamrec.results import Ranking

PARTS = ("grocery", "logs", "taste", "figure")
REQUESTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "exclude_seen": {"exclude_seen": True},
    "a department": {"where": {"department": "DRUG GM"}},
    "a brand, unseen": {"where": {"brand": "Private"}, "exclude_seen": True},
    "two items in the cart": {"context": ["1070820", "840361"]},
    "one per department": {"max_per": {"department": 1}},
}


def some_users(model: Recommender, count: int) -> list[str]:
    return np.random.default_rng(0).choice(model.users(), count, replace=False).tolist()


def timed(model: Recommender, users: list[str], **options: Any) -> tuple[list[Ranking], str]:
    """Each user's list, and the median and 99th percentile of the milliseconds that they took."""
    model.recommend(budget=100)  # so that no timed request waits for the tree or a kernel
    lists, moments = [], [time.perf_counter()]
    for user in users:
        lists.append(model.recommend(user, rerank=False, **options))
        moments.append(time.perf_counter())
    return lists, "{:9.2f}{:9.2f}".format(*np.percentile(np.diff(moments), [50, 99]) * 1000)


def compare(model: Recommender, users: list[str], name: str, budget: int, **options: Any) -> list[Ranking]:
    """Print a row for the exact scan, for a budget and for the default. Returns the exact lists."""
    ways = {"exact": {"search": "exact"}, f"budget {budget:,}": {"budget": budget}, "default": {}}
    results = {way: timed(model, users, **options, **more) for way, more in ways.items()}
    exact = results["exact"][0]
    for way, (lists, times) in results.items():
        share, scored = (
            share_found((top.items for top in lists), exact),
            np.median([top.scored for top in lists]),
        )
        print(f"{name:32}{way:16}{share:8.1%}{scored:11,.0f}{times}", flush=True)
    return exact


def with_and_without_mcts(log: logs.Log, title: str, budget: int, count: int, repeats: bool = True) -> None:
    model = learned(log)
    users = some_users(model, count)
    for unseen in (False, True) if repeats else (False,):
        name = f"{title}, {'exclude_seen' if unseen else 'plain' if repeats else 'no repeats'}"
        exact = compare(model, users, name, budget, exclude_seen=unseen)
        share = share_found((down_the_prior(model, user, budget, unseen) for user in users), exact)
        print(f"{name:32}{'prior, no MCTS':16}{share:8.1%}{budget:11,}", flush=True)


def measure_taste(items: int, count: int, repeats: bool = True) -> None:
    log = catalogues.by_taste(items, repeats=repeats)
    with_and_without_mcts(log, f"{items:,} items", max(items // 100, 1000), count, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
    parser.add_argument("--picture", type=Path, help="where to draw the figure")
    logs.add_data_option(parser)
    given = parser.parse_args()
    parts = given.parts or PARTS
    print(f"{'':48}{'top ten':>8}{'scored':>11}{'p50 ms':>9}{'p99 ms':>9}")
    if "logs" in parts:
        for name in ("grocery", "giftware", "beauty") if given.data else ("grocery",):
            with_and_without_mcts(logs.load(name, given.data), name, 1000, 200)
        with_and_without_mcts(catalogues.marketplace(), "marketplace", 1000, 200)
    for items in (10_000, 100_000, 1_000_000) if "taste" in parts else ():
        measure_taste(items, 20)
    if "taste" in parts:
        measure_taste(1_000_000, 20, repeats=False)
    if "grocery" in parts or "figure" in parts:
        model = learned(logs.load("grocery"))
        for name, options in REQUESTS.items() if "grocery" in parts else ():
            compare(model, some_users(model, 60), f"grocery, {name}", 2000, **options)
        if "figure" in parts:
            search_figure.show(model, some_users(model, 3), given.picture)


if __name__ == "__main__":
    main()
