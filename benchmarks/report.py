"""`streamrec.report` on many generated lists, beside DuckDB doing the same join on the same records.

DuckDB gets the events as Parquet, and knows nothing of returns, corrections, logins or repeated records.
Both use every core, and their figures must be equal.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa

import streamrec
from streamrec.records import MICROSECONDS_A_DAY, conformed
from streamrec.rows import records_of
from streamrec.settings import read_settings
from streamrec.storage import Commit, Store, exposures
from streamrec.storage.stored_settings import stored_form

DAYS, LENGTH, SHELVES = 30, 10, ["home", "cart", "product", "e-mail"]
LISTS_A_USER, LISTS_AN_EVENT = 10, 10
LISTS_A_FILE, EVENTS_A_BLOCK = 8192, 1 << 18  # about what a service and `fit` write
EVENTS = {"type": "type", "weights": {"view": 1, "purchase": 5}, "amount": "total"}

QUERY = """
create view lists as
select time // {day} as day, shelf, user, time, number, items from read_parquet('{store}/exposures/days/*/*');
create table taken as
with credited as (
    select arg_max((day, shelf, number), slots.time) as list, any_value(item) as item,
           any_value(type = 'purchase') as bought, any_value(total) as total
    from (select * exclude items, unnest(items) as item from lists) as slots
    join read_parquet('{events}') as events using (user, item)
    where events.time between slots.time and slots.time + 7 * {day}
    group by events.row
)
select list[1] as day, list[2] as shelf, item, max(bought::int) as bought, sum(total) as amount
from credited group by list, item;
create table items as
select * from (select item, count(*) as shown from (select unnest(items) as item from lists) group by all)
left join (select item, count(*) as clicked, sum(bought), sum(amount) from taken group by all) using (item);
select * from (select day, shelf, count(*) as lists, sum(len(items)) as shown from lists group by all)
left join (
    select day, shelf, count(*) as clicked, sum(bought) as bought, sum(amount) as amount
    from taken group by all
) using (day, shelf) order by day, shelf
"""


def generate(folder: Path, lists: int, items: int) -> None:
    """A store with lists and events, but no model. Half of the events are of an item that was just shown."""
    random, store = np.random.default_rng(0), Store(folder / "shop.store")
    user_ids = pa.array([f"customer-{number}" for number in range(lists // LISTS_A_USER)])
    item_ids = pa.array([f"sku-{number}" for number in range(items)])
    end = int(time.time() // 86_400) * MICROSECONDS_A_DAY
    step, events = (DAYS - 1) * MICROSECONDS_A_DAY // lists, []
    for start in range(0, lists, LISTS_A_FILE):
        numbers = np.arange(start, min(start + LISTS_A_FILE, lists))
        users, times = random.integers(len(user_ids), size=len(numbers)), end - (lists - numbers) * step
        firsts = (items * random.random(len(numbers)) ** 3).astype(int)  # a few items are shown far more
        shown = (firsts[:, None] + random.integers(1, 50, (len(numbers), LENGTH)).cumsum(axis=1)) % items
        columns = {
            "user": user_ids.take(users),
            "time": times,
            "items": pa.ListArray.from_arrays(
                np.arange(len(numbers) + 1) * LENGTH, item_ids.take(shown.ravel())
            ),
            "shelf": pa.array(SHELVES).take(random.integers(len(SHELVES), size=len(numbers))),
            "series": pa.repeat("service-shelves", len(numbers)),
            "number": numbers,
        }
        table = conformed(pa.table(columns), exposures.EXPOSURES)
        exposures.write(store, exposures.day_of(times[-1] / 1e6), exposures.NO_EXPERIMENT, table)
        acting = np.flatnonzero(random.random(len(numbers)) < 1 / LISTS_AN_EVENT)
        listed = shown[acting, random.integers(LENGTH, size=len(acting))]
        taken = np.where(random.random(len(acting)) < 0.5, listed, random.integers(items, size=len(acting)))
        events.append((users[acting], taken, times[acting] + random.integers(600_000_000, size=len(acting))))

    users, taken, times = map(np.concatenate, zip(*events))
    is_bought = random.random(len(times)) < 0.3
    log = pd.DataFrame({"user": user_ids.take(users), "item": item_ids.take(taken), "time": times}).assign(
        type=np.where(is_bought, "purchase", "view"), total=np.where(is_bought, 1 + taken % 50, 0.0)
    )
    log = log[log["time"] < end].sort_values("time")
    log.assign(row=np.arange(len(log))).to_parquet(folder / "events.parquet")
    names = {"user": "user", "item": "item", "time": "time", "time_format": "unix_us", **EVENTS}
    settings, draft = read_settings({"store": store.location, "events": names}), Commit().draft("fit")
    draft.settings = stored_form(settings)
    for start in range(0, len(log), EVENTS_A_BLOCK):
        block = records_of(log[start : start + EVENTS_A_BLOCK], settings, draft.next_sequence).block
        draft.append("block", [store.write_table("block", block)])
    store.commit(draft)


def by_duckdb(folder: Path) -> pd.DataFrame:
    places = {"store": folder / "shop.store", "events": folder / "events.parquet"}
    with duckdb.connect(config={"temp_directory": str(folder / "spills")}) as database:
        return database.execute(QUERY.format(day=MICROSECONDS_A_DAY, **places)).df().fillna(0)


def by_streamrec(folder: Path) -> pd.DataFrame:
    return streamrec.report(folder / "shop.store", days=DAYS + 1).to_frame()


def compare(folder: Path, repeats: int) -> None:
    """The best of some runs, which take turns. Each starts its own cluster or database."""
    seconds, frames = {"streamrec": [], "DuckDB": []}, {}
    for turn in range(repeats):
        for name, run in {"streamrec": by_streamrec, "DuckDB": by_duckdb}.items():
            began = np.array([time.perf_counter(), time.process_time()])
            frames[name] = run(folder)[["lists", "shown", "clicked", "bought", "amount"]]
            seconds[name].append(np.array([time.perf_counter(), time.process_time()]) - began)
            if (turn, name) == (0, "streamrec"):
                peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    np.testing.assert_allclose(*(frame.to_numpy(float) for frame in frames.values()))
    print(*(f"{count:,.0f} {name}" for name, count in frames["streamrec"].sum().items()), sep=", ")
    best = {name: np.min(times, axis=0) for name, times in seconds.items()}
    for name, (wall, processor) in best.items():
        print(f"{name}: {wall:.1f} s, and {processor:.1f} s of processor time")
    wall, processor = best["streamrec"] / best["DuckDB"]
    print(f"Ratio of times: {wall:.2f}, and {processor:.2f} by processor time. Peak: {peak / 1e6:.1f} GB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lists", type=int, default=10_000_000)
    parser.add_argument("--items", type=int, default=50_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="keeps the generated store for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.folder or Path(temporary)
        if not (folder / "events.parquet").exists():
            generate(folder, options.lists, options.items)
        compare(folder, options.repeats)


if __name__ == "__main__":
    main()
