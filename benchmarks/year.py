"""A year of a mid-size shop in fast motion: whether its costs level off, and its store follows its events.

During a day, orders are posted and committed as by `watch`, pages are recorded, and a model follows the
store. At night `fit` reads the whole catalogue, in which every item's timestamp has changed, and a file that
refunds some earlier orders. Once a week somebody is forgotten. All settings are the defaults. The process's
clock jumps from day to day, so that versions and records expire as they would. No cluster could bear that,
so all runs in this process.
"""

import argparse
import ctypes
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import psutil

import streamrec
from streamrec.lists.arms import Exposure
from streamrec.pipelines.cluster.memory import release_memory
from streamrec.pipelines.cluster.tasks import OnDemand
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.pipelines.fitting.run import run_fit
from streamrec.pipelines.ingestion import ingest
from streamrec.pipelines.ingestion.feeds.intake import Intake
from streamrec.settings import read_settings
from streamrec.storage import Store
from streamrec.storage.commits import WATCH
from streamrec.storage.loading import catch_up
from streamrec.storage.log import compact
from streamrec.storage.recorder import Recorder
from streamrec.storage.retention import DAY

M_TRIM_THRESHOLD = -1  # an option of glibc's allocator
START = 1_672_531_200  # 2023-01-01
LINES, LIST_LENGTH = 3, 10  # of an order; of a shown list
REFUNDED, REPRICED, RESTOCKED, REPLACED = 0.03, 0.01, 0.01, 0.0005  # shares of orders and of items, a day
# The folders and the kinds of object, by what they hold. The rest is the learned model.
EVENT_FILES, ITEM_FILES, LIST_FILES = ("block", "outcomes", "ids"), ("items",), ("shown", "exposures")


class Size(NamedTuple):
    items: int = 20_000
    customers: int = 30_000
    orders: int = 1_000  # a day, like the next two
    lists: int = 5_000
    commits: int = 4


class FastShop:
    """Lives one day after another in a folder. `sections` are laid over its settings."""

    def __init__(self, folder: Path, size: Size, **sections: dict) -> None:
        self._folder, self._size, self._random = folder, size, np.random.default_rng(0)
        events = {name: name for name in ("user", "item", "time", "basket", "quantity")}
        events |= {"path": str(folder / "refunds"), "keep": {"status": "paid"}}
        items = {"path": str(folder / "items.csv"), "id": "item", "name": "title", "available": "in_stock"}
        items |= {"attributes": ["category", "brand", "price"], "fields": ["link", "updated"]}
        self.store = Store(folder / "store")
        self.settings = read_settings(
            {"store": self.store.location, "events": events, "items": items, **sections}
        )
        (folder / "refunds").mkdir()
        self.catalogue, self._orders = self._new_items(0, size.items), list[pd.DataFrame]()
        self.day, self._offset, self.live = 0, 0.0, None
        self.seconds: dict[str, list[float]] = {name: [] for name in ("commit", "fit", "forget")}
        self._recorder = Recorder(self.store, to_be_learned=True)

    def _new_items(self, first: int, count: int) -> pd.DataFrame:
        ids = pd.Series(np.arange(first, first + count)).astype(str)
        levels = {
            "category": self._random.integers(200, size=count),
            "brand": self._random.integers(300, size=count),
        }
        price = np.round(self._random.lognormal(3, 1, count), 2)
        texts = {"item": ids, "title": "Article " + ids, "link": "https://shop.example/p/" + ids}
        return pd.DataFrame(texts | levels | {"price": price, "in_stock": True})

    @contextmanager
    def _own_clock(self) -> Iterator[None]:
        real = time.time
        self._offset = START + self.day * DAY - real()
        with (
            patch("time.time", lambda: real() + self._offset),
            patch("time.time_ns", lambda: int(1e9 * (real() + self._offset))),
        ):
            yield

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        began = time.process_time()
        yield
        self.seconds[name].append(time.process_time() - began)

    def live_a_day(self) -> None:
        with self._own_clock():
            self._export_catalogue()
            orders = self._new_orders()
            if not self.day:
                orders[:LINES].to_csv(self._folder / "refunds" / "first.csv", index=False)
                self._fit()
                self.live = streamrec.load(self.store.location)
            for rows in np.array_split(np.arange(self._size.orders), self._size.commits):
                self._offset += DAY / (self._size.commits + 1)
                self._show(self._size.lists // self._size.commits)
                self._post(orders[rows[0] * LINES : (rows[-1] + 1) * LINES])
            self._refund(orders)
            self._fit()
            if self.day % 7 == 3:
                with self._timed("forget"):
                    forget_users(self.store, [orders["user"].iloc[0]])
            self.live = catch_up(self.live, self.store)
        self.day += 1

    def _export_catalogue(self) -> None:
        random, rows = self._random, self.catalogue
        count = random.binomial(len(rows), REPLACED)
        new = self._new_items(int(rows["item"].iloc[-1]) + 1, count)
        rows = pd.concat(
            [rows.drop(random.choice(len(rows) - 1, count, replace=False)), new], ignore_index=True
        )
        factors = np.where(random.random(len(rows)) < REPRICED, random.uniform(0.8, 1.25, len(rows)), 1)
        rows["price"] = np.round(rows["price"] * factors, 2)
        rows["in_stock"] ^= random.random(len(rows)) < np.where(rows["in_stock"], RESTOCKED, 10 * RESTOCKED)
        moments = START + self.day * DAY - random.integers(DAY, size=len(rows))
        self.catalogue = rows.assign(updated=moments.astype("datetime64[s]").astype(str))
        self.catalogue.to_csv(self._folder / "items.csv", index=False)

    def _popular(self, count: int) -> np.ndarray:
        return self.catalogue["item"].to_numpy()[
            (self._size.items * self._random.random(count) ** 4).astype(int)
        ]

    def _customers(self, count: int) -> list[str]:
        return [
            f"c{number}" for number in (self._size.customers * self._random.random(count) ** 2).astype(int)
        ]

    def _new_orders(self) -> pd.DataFrame:
        count = self._size.orders
        times = START + self.day * DAY + np.sort(self._random.integers(DAY // 2, size=count))
        orders = {
            "user": self._customers(count),
            "time": times,
            "basket": self.day * count + np.arange(count),
        }
        lines = pd.DataFrame(orders).iloc[np.arange(count).repeat(LINES)]
        return lines.assign(item=self._popular(len(lines)), quantity=1, status="paid")

    def _show(self, count: int) -> None:
        now, lists = time.time_ns() // 1000, self._popular(count * LIST_LENGTH).reshape(count, -1).tolist()
        self._recorder.write_now(
            [
                Exposure("", user, None, now - count + k, lists[k], "home", False)
                for k, user in enumerate(self._customers(count))
            ]
        )

    def _post(self, lines: pd.DataFrame) -> None:
        with closing(Intake(self.store, self.settings)) as intake:
            intake.inbox.put("events", lines.to_dict("records"))
            with self._timed("commit"):
                draft = (head := self.store.head()).draft(WATCH)
                batch = intake.take_all(head)
                ingest(self.settings, self.store, head, None, feeds=batch.feeds, scan=False).add_to(draft)
                draft.parts |= batch.parts
                compact(self.store, draft)
                intake.inbox.clear(self.store.commit(draft))
        self.live = catch_up(self.live, self.store)

    def _refund(self, orders: pd.DataFrame) -> None:
        self._orders = [*self._orders[-9:], orders]
        baskets = (old := self._orders[0])["basket"].unique()
        chosen = self._random.choice(baskets, max(1, int(REFUNDED * len(baskets))), replace=False)
        refunds = old[old["basket"].isin(chosen)].assign(status="refunded")
        refunds.to_csv(self._folder / "refunds" / f"{self.day}.csv", index=False)

    def _fit(self) -> None:
        with self._timed("fit"), patch.object(OnDemand, "start", return_value=None):
            run_fit(self.settings, {}, quiet=True)

    def sizes(self) -> dict[str, int]:
        """The bytes of the store's files by what they hold, and of what all users share in a model."""
        root, found = Path(self.store.location), Counter[str]()
        for path in root.rglob("*"):
            folder, *rest = path.relative_to(root).parts
            if path.is_file():
                found[rest[0].partition("-")[0] if folder == "objects" else folder] += path.stat().st_size
        groups = {"events": EVENT_FILES, "items": ITEM_FILES, "lists": LIST_FILES}
        sizes = {name: sum(found[kind] for kind in kinds) for name, kinds in groups.items()}
        ranker = streamrec.load(self.store.location).ranker
        return sizes | {
            "learned": found.total() - sum(sizes.values()),
            "catalogue": sum(array.nbytes for array in ranker.catalogue.state().values()),
            "shared": sum(array.nbytes for array in ranker.shared_state()[0].values()),
        }


def seconds_to_open(store: Store) -> float:
    began = time.process_time()
    streamrec.load(store.location).recommend("c1")
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=364)
    parser.add_argument("--every", type=int, default=28, help="days from one line of figures to the next")
    for name, default in Size._field_defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    size = Size(*(getattr(options, name) for name in Size._fields))
    # As Dask sets it for its workers. Otherwise glibc keeps up to 64 MB of freed memory for each thread.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 65_536)
    with tempfile.TemporaryDirectory() as folder:
        # That is the default at the default size. A smaller shop's window then fills as soon.
        shop = FastShop(Path(folder), size, forest={"shortlists": 24 * size.orders})
        print("Times are processor milliseconds, the median since the line before. Sizes are MB.")
        print(f"{'':25}{'the store holds':-^40}{'a model holds':-^20}")
        while shop.day < options.days:
            shop.live_a_day()
            if shop.day % options.every:
                continue
            head = shop.store.head()
            figures = {"day": shop.day, "rows/1000": head.totals.events / 1000}
            figures |= {name: size / 1e6 for name, size in shop.sizes().items()}
            release_memory()  # or the figure shows what the allocators keep from the largest fit
            figures["process"] = psutil.Process().memory_info().rss / 1e6
            figures |= {name: 1000 * median(times or [np.nan]) for name, times in shop.seconds.items()}
            figures |= {
                "open": 1000 * min(seconds_to_open(shop.store) for _ in range(3)),
                "tables": len(head.log),
            }
            if shop.day == options.every:
                print(*(f"{name:>10}" for name in figures), sep="")
            print(*(f"{figure:10.1f}" for figure in figures.values()), sep="", flush=True)
            shop.seconds = {name: [] for name in shop.seconds}


if __name__ == "__main__":
    main()
