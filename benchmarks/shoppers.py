"""Generated logs of a year in a large shop, as Parquet files that are written once and then reused.

Nine in ten users come once. Half of the events are among the user's twenty favourites, which lie in three
categories. The others come from the whole catalogue, by a power law.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FILE_ROWS, FAVOURITES, CATEGORIES, DEPARTMENTS = 1_000_000, 20, 500, 20


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers + 10**9).cast(pa.string()), "-")


class Shop(NamedTuple):
    events: int
    basket: int  # events in each
    users: int
    items: int

    def written(self, data: Path) -> Path:
        """Its folder under `data`."""
        folder = data / "-".join(f"{value}-{name}" for name, value in self._asdict().items())
        if not (folder / "items.parquet").exists():  # it is written last
            (folder / "log").mkdir(parents=True, exist_ok=True)
            for start in range(0, self.events, FILE_ROWS):
                pq.write_table(self._rows(start), folder / "log" / f"{start:012}.parquet")
            kinds = (numbers := np.arange(self.items)) % CATEGORIES
            items = {"item": named("sku", numbers), "department": kinds % DEPARTMENTS, "category": kinds}
            pq.write_table(pa.table(items), folder / "items.parquet")
        return folder

    def _rows(self, start):
        random, count = np.random.default_rng(start), min(FILE_ROWS, self.events - start)
        baskets, in_all = np.arange(start, start + count) // self.basket, self.events // self.basket
        regulars = self.users // 10
        strangers = baskets * (self.users - regulars) // in_all  # who came before this basket
        is_new = (baskets + 1) * (self.users - regulars) // in_all > strangers
        earlier, anyone = baskets - strangers, random.integers(regulars, size=count)[baskets - baskets[0]]
        users = np.where(is_new, regulars + strangers, np.where(earlier < regulars, earlier, anyone))
        choice = (FAVOURITES * random.random(count) ** 1.5).astype(int)
        category = (users * 7919 + choice % 3 * (1 + users % 97)) % CATEGORIES
        place = ((users * 0.618034 + choice * 0.414214) % 1) ** 2 * (self.items // CATEGORIES)
        anywhere = (self.items * random.random(count) ** 3).astype(int)
        items = np.where(random.random(count) < 0.5, category + CATEGORIES * place.astype(int), anywhere)
        times = 1_704_067_200_000 + (baskets * (365 * 86_400_000 / in_all)).astype(int)
        return pa.table(
            {
                "user": pa.array(users + 10**9).cast(pa.string()),
                "item": named("sku", items),
                "basket": named("order", baskets),
                "time": pa.array(times, pa.timestamp("ms")),
            }
        )


def settings_of(folder, store):
    """For the log that `Shop.written` left in a folder."""
    return {
        "store": str(store),
        "events": {"path": f"{folder}/log", **{name: name for name in ("user", "item", "basket", "time")}},
        "items": {"path": f"{folder}/items.parquet", "attributes": ["department", "category"]},
    }
