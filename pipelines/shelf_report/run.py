"""One shelf report, from the store to its figures."""

import os
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client

from streamrec.arguments import positive, whole
from streamrec.errors import RequestError
from streamrec.pipelines.attribution import Attribution, money, stamp_of
from streamrec.pipelines.attribution.clocks import DAY, SECOND, spelled_time
from streamrec.pipelines.attribution.lists import LOGGED
from streamrec.pipelines.attribution.run import logged_tables, recent
from streamrec.pipelines.cluster.connection import connect
from streamrec.pipelines.reports.words import counted
from streamrec.pipelines.shelf_report.result import ShelfReport
from streamrec.pipelines.shelf_report.sums import COUNTS, ShelfSums, sum_shelves
from streamrec.records import NAME_SALES, PROFILES
from streamrec.rows.profiles import merge_profiles
from streamrec.settings import Settings, read_settings
from streamrec.storage import Commit, Store, exposures
from streamrec.storage.log import newest_time
from streamrec.storage.recorder import flush_all
from streamrec.storage.stored_settings import settings_of

MOST_DAYS = 3660
NAMED_ITEMS = 10  # in each of the two tables of items
CAVEAT = (
    "A sale after a list is no proof that the list caused it: the user may have bought the item anyway. "
    "Only an experiment can show what a shelf adds."
)
_LOGGED_NOTE = f"{LOGGED} stands for the lists that only the shop's log tells of, as it names no shelf."


def report(
    store: str | os.PathLike[str],
    days: int = 30,
    window_days: float = 7,
    client: Client | None = None,
    scheduler: str | None = None,
) -> ShelfReport:
    """How many lists and items each shelf showed each day, and what users then clicked and bought.

    Parameters
    ----------
    store
        The store's folder, its `s3://` address, or its settings file.
    days
        How many days to cover, in the zone of `events.timezone`. The last is the latest that has a list or an
        event, which in a running shop is today.
    window_days
        A touch or purchase is credited to the latest list that showed the item to that user, if that was at
        most this many days before.
    client, scheduler
        A Dask client, or a scheduler's address. Without either, a local cluster starts.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> settings = examples.settings("shop.store")
    >>> model = streamrec.fit(settings, examples.events(), examples.items(), quiet=True)
    >>> pages = [model.page(user, ["home"], at="2024-03-20") for user in model.users()]
    >>> streamrec.report("shop.store").to_frame()[["day", "shelf", "lists", "shown"]]
             day shelf  lists  shown
    0 2024-03-20  home     40    120
    """
    days, window_days = whole("days", days), positive("window_days", window_days)
    for name, value in {"days": days, "window_days": window_days}.items():
        if value > MOST_DAYS:
            raise RequestError(name, f"expected at most {MOST_DAYS:,}, not {value!r:.100}.")
    flush_all()
    source = Store(read_settings(store).store if os.fspath(store).endswith(".toml") else store)
    stamp = stamp_of(source)
    figures = source.with_head(partial(_figures, source, days, window_days, client, scheduler))
    return ShelfReport(figures | {"stamp": stamp})


def _figures(
    store: Store, days: int, window_days: float, client: Client | None, scheduler: str | None, head: Commit
) -> dict[str, Any]:
    settings = settings_of(store, head)
    zone, has_amount = settings.events.timezone, bool(settings.events.amount)
    latest_event = min(newest_time(head.log) or 0, time.time_ns() // 1000)
    earliest = max(latest_event - (days + 1) * DAY, 0)  # a record is never written before its list's time
    files = exposures.current_files(store, head, exposures.day_of(earliest / SECOND))
    logged = recent(logged_tables(head), earliest)

    rows = pd.DataFrame(columns=["day", "shelf", *COUNTS])
    items = pd.DataFrame(columns=["item", "variant", *COUNTS[1:]])
    dates, cut, warnings = _dates(latest_event, days, zone), None, []
    if files or logged:
        with connect(client, scheduler, dashboard=False) as cluster:
            lists = Attribution(cluster, store, head, files, logged)
            dates = _dates(max(latest_event, lists.last), days, zone)
            midnights, names = _midnights(dates, zone), lists.vocabulary
            summarise = partial(sum_shelves, midnights, len(names.shelves), len(names.products))
            result = lists.count(summarise, int(midnights[0]), int(window_days * DAY))
        sums = ShelfSums(*(np.sum(field, axis=0) for field in zip(*result.sums)))
        cells = pd.MultiIndex.from_product([dates, names.shelves.to_pylist()], names=["day", "shelf"])
        rows = pd.DataFrame(sums.by_day.reshape(len(COUNTS), -1).T, cells, COUNTS).sort_index().reset_index()
        variants = names.items.to_pandas().groupby(names.product_of_item).first()
        items = pd.DataFrame(sums.by_product.T, columns=COUNTS[1:])
        items = items.assign(item=names.products.to_pandas(), variant=variants)
        rows, cut, warnings = rows[rows["lists"] > 0], result.cut, result.warnings

    records = partial(_records, has_amount=has_amount)
    by_sales = ["amount", "bought"] if has_amount else ["bought"]
    shelves = rows.groupby("shelf")[COUNTS].sum().reset_index()
    (total,) = records(rows[COUNTS].sum().to_frame().T)
    best = _top(items[items["bought"] > 0], by_sales)
    untaken = _top(items[(items["clicked"] == 0) & (items["shown"] > 0)], ["shown"])
    figures: dict[str, Any] = {
        "verdict": _verdict(total, dates),
        "caveat": CAVEAT,
        "rule": "A click or purchase is credited once, to the latest list that showed the item to that user "
        f"in the {counted(window_days, 'day')} before. Returns and cancellations are subtracted.",
        "days": days,
        "window_days": window_days,
        "timezone": zone,
        # The charts start with the first list, but span a week or more, so that one day is no solid block.
        "dates": [date for date in dates if date >= min([*rows["day"][:1], *dates[-7:]])],
        "until": spelled_time(cut, zone),
        "has_amount": has_amount,
        "total": total,
        "shelves": records(shelves.sort_values([*by_sales, "lists"], ascending=False, kind="stable")),
        "rows": records(rows),
        "best_items": records(_named(store, head, best)),
        "never_taken": records(_named(store, head, untaken)),
        "notes": [_LOGGED_NOTE] if LOGGED in set(shelves["shelf"]) else [],
    }
    figures["notes"] += money.hints(settings.events)
    return figures | {"warnings": [*warnings, *_warnings(figures, settings)]}


def _dates(last: int, days: int, zone: str) -> list[str]:
    """The shop's dates, up to that of a time."""
    end = pd.Timestamp(last, unit="us", tz=zone).date()
    return list(pd.date_range(end=end, periods=days).strftime("%Y-%m-%d"))


def _midnights(dates: list[str], zone: str) -> np.ndarray:
    """When each date starts. Some zones change their clocks at midnight."""
    first_of_two = np.ones(len(dates), bool)
    starts = pd.DatetimeIndex(dates).tz_localize(zone, ambiguous=first_of_two, nonexistent="shift_forward")
    return starts.as_unit("us").astype(np.int64).to_numpy()


def _top(items: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return items.sort_values("item").sort_values(columns, ascending=False, kind="stable").head(NAMED_ITEMS)


def _named(store: Store, head: Commit, items: pd.DataFrame) -> pd.DataFrame:
    """Some products with the column `name`: their own, or else that of a shown variant, or else None."""
    wanted, tables = pa.array([*items["item"], *items["variant"]], pa.string()), [PROFILES.empty_table()]
    for entry in head.entries("items") if len(items) else ():
        table = store.read_table(entry.ref, ["id", "name", NAME_SALES])
        tables.append(table.filter(pc.is_in(table["id"], wanted)))
    profiles = merge_profiles(tables)
    names = profiles["name"].take(pc.index_in(wanted, profiles["id"]))
    names = pc.coalesce(names[: len(items)], names[len(items) :]).to_pylist()
    return items.assign(name=pd.Series(names, items.index, object))[["item", "name", *COUNTS[1:]]]


def _records(frame: pd.DataFrame, has_amount: bool) -> list[Any]:
    """Rows as plain data."""
    counts = {name: int for name in COUNTS[:-1] if name in frame}
    amounts = frame["amount"].astype(float).round(6) if has_amount else None  # less the noise of sums
    return frame.astype(counts).assign(amount=amounts).to_dict("records")


def _verdict(total: dict[str, Any], dates: list[str]) -> str:
    if not total["lists"]:
        return f"No list was recorded in the last {counted(len(dates), 'day')}."
    period = f"From {dates[0]} to {dates[-1]}" if len(dates) > 1 else f"On {dates[0]}"
    amount = "" if total["amount"] is None else f", for {total['amount']:,.2f}"
    return (
        f"{period}, {counted(total['lists'], 'list')} showed {counted(total['shown'], 'item')}. "
        f"Users then clicked {total['clicked']:,} of these and bought {total['bought']:,}{amount}."
    )


def _warnings(figures: dict[str, Any], settings: Settings) -> Iterator[str]:
    if not figures["total"]["lists"]:
        if settings.events.record_pages:
            yield "A list is recorded when you ask for a shelf through `page`, and name a user or a visitor."
        else:
            yield "Shelves are not recorded, since events.record_pages is false. Remove that line."
        return
    if not figures["until"]:
        yield "The store has no purchase in these days. Let `fit` or `watch` commit the latest events."
    if figures["days"] > (kept := settings.retention.exposure_days):
        yield (
            f"Recorded lists expire after {counted(kept, 'day')}, so earlier days lack them. "
            "To keep them longer, raise exposure_days under [retention]."
        )
