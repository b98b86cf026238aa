"""A page of four shelves over HTTP against a single list, on grocery and on a million generated items.

The requests take turns on one connection, for the same users and with the same cart of one item.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

import numpy as np
import tomli_w

import streamrec
from benchmarks import catalogues, logs
from benchmarks.serving import post_each, server

SHELVES = {
    "home": {},
    "cart": {"kind": "similar"},
    "trending": {"kind": "trending"},
    "newest": {"kind": "newest"},
    "again": {"only_bought": True},
    "instead": {"kind": "alternatives"},
}
PAGES = (["home", "cart", "trending", "newest"], ["instead", "cart", "again", "home"])


def measure(log: logs.Log, store: Path, config: Path, requests: int) -> None:
    if not store.exists():
        streamrec.fit(log.settings(store), events=log.events, items=log.items, quiet=True)
    config.write_text(tomli_w.dumps(log.settings(store, shelves=SHELVES)))
    events = log.events.sample(requests, random_state=0)
    visits = [{"user": user, "context": [item]} for user, item in zip(events.user, events.item)]
    turns = [("recommend", {}), *(("page", {"shelves": shelves}) for shelves in PAGES)]
    with server(config, 1) as port:
        posts = [(name, visit | more) for visit in visits for name, more in turns]
        seconds = np.reshape(asyncio.run(post_each(port, posts)), (-1, len(turns)))
    single, *pages = 1000 * np.median(seconds, axis=0)
    print(f"{log.name}: a single list takes {single:.2f} ms at the median")
    for shelves, page in zip(PAGES, pages):
        print(f"  {', '.join(shelves):32}{page:6.2f} ms, {page / single:.2f} times as long", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", type=Path, help="a folder in which the stores are kept for the next run")
    parser.add_argument("--requests", type=int, default=1000, help="of each kind")
    logs.add_data_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        stores, config = (options.stores or Path(folder)).absolute(), Path(folder, "streamrec.toml")
        measure(logs.load("grocery"), stores / "grocery.store", config, options.requests)
        measure(catalogues.by_taste(1_000_000), stores / "million.store", config, options.requests)


if __name__ == "__main__":
    main()
