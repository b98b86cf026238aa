"""The cut: the model is fitted on what lies before it, and scored on the rest."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.pipelines.aliases import Products
from streamrec.pipelines.evaluation.sources import Log
from streamrec.records import (
    BAD_OUTCOME,
    MICROSECONDS_A_DAY,
    PROFILES,
    UNKEPT,
    basket_times,
    kinds_of,
    with_columns,
)
from streamrec.reranking.shares import Shares
from streamrec.rows.lines import in_order_of_time, learned_outcomes
from streamrec.settings.inputs import EventSettings, ItemSettings
from streamrec.storage import Ref, Store
from streamrec.storage.commits import Kind
from streamrec.storage.outcomes import read_outcomes, standing_changes

_WANTED_BASKETS = 4000
_LEAST_SHARE, _MOST_SHARE = 0.1, 0.25


@dataclass(frozen=True)
class CutLog:
    """A log whose blocks lie wholly before the cut or wholly after it. Times are in microseconds."""

    store: Store
    past: list[Ref]
    future: list[Ref]
    items: list[Ref]  # the item rows known before the cut
    later_items: list[Ref]  # the others, each known from its item's first event on
    users: list[Ref]
    past_outcomes: Ref  # corrections, returns and logins
    future_outcomes: Ref
    start: int
    cut: int
    end: int
    names: EventSettings
    shares: Shares  # how far each user counts, in the whole log and after the cut

    @property
    def events_before(self) -> int:
        return sum(ref.rows for ref in self.past)

    def spell(self, time: int) -> str:
        """A time in the log's zone, in a form that `--cut` takes."""
        return f"{_local(time, self.names.timezone):%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def by_product(log: Log, items: ItemSettings) -> Log:
    """The log with each variant under its parent's id, since a list is right whichever size was taken."""
    if not (items.parent and log.tables["items"]):
        return log
    store, products = log.store, Products(log.store, log.tables["items"], items)

    def renamed(kind: Kind, ref: Ref) -> Ref:
        table = store.read_table(ref)
        table = with_columns(table, item=products(table["item"]))
        if kind == "block":
            table = with_columns(table, item_hash=hash_texts(table["item"]))
        return store.write_table(kind, table)

    kinds: tuple[Kind, ...] = ("block", "outcomes")
    tables = {kind: [renamed(kind, ref) for ref in log.tables.get(kind, ())] for kind in kinds}
    # The last row for an id counts: the product's own, or else its first variant's.
    rows, ids = products.rows, products(products.rows["id"])
    is_own = pc.equal(ids, rows["id"]).to_numpy(zero_copy_only=False)
    rows = with_columns(rows, id=ids).take(np.lexsort((-np.arange(len(rows)), is_own)))
    return replace(log, tables=log.tables | tables | {"items": [store.write_table("items", rows)]})


def cut_log(log: Log, cut: int | None, names: EventSettings) -> CutLog:
    """Cut at the given time, or else choose one."""
    store, blocks = log.store, log.tables["block"]
    start, end = (int(read_times(store, blocks[side])[side]) for side in (0, -1))
    shares = _shares(store, blocks)
    cut = _choose(log, shares, names.timezone) if cut is None else cut
    past: list[Ref] = []
    future: list[Ref] = []
    for ref in blocks:
        before = 0 if future else int(np.searchsorted(read_times(store, ref), cut))
        if 0 < before < ref.rows:
            block = store.read_table(ref)
            past.append(store.write_table("block", block[:before]))
            future.append(store.write_table("block", block[before:]))
        else:
            (past if before else future).append(ref)
    items, later_items = _cut_items(log, past)
    # From the log's own columns a user has only their latest row, which may describe a scored basket.
    users = log.tables["users"] if log.has_user_table else []
    outcomes = _outcomes(log, names)
    split = int(outcomes["time"].to_numpy().searchsorted(cut))
    earlier, later = (store.write_table("outcomes", part) for part in (outcomes[:split], outcomes[split:]))
    return CutLog(
        store, past, future, items, later_items, users, earlier, later, start, cut, end, names, shares
    )


def _outcomes(log: Log, names: EventSettings) -> pa.Table:
    """The outcomes that the ranker learns, in order of time. Of a line, only the version that stands."""
    refs = log.tables.get("outcomes", ())
    changes = standing_changes(log.store, refs, names)
    tables = [changes.filter(kinds_of(changes) != UNKEPT)]
    for ref in refs:
        rows = read_outcomes(log.store, ref, names)
        tables.append(rows.filter(kinds_of(rows) > BAD_OUTCOME))
    return in_order_of_time(learned_outcomes(pa.concat_tables(tables)))


def read_times(store: Store, block: Ref) -> np.ndarray:
    """`basket_times` of a stored block."""
    return basket_times(store.read_table(block, ["first", "time"]))


def _shares(store: Store, blocks: list[Ref]) -> Shares:
    return Shares.in_blocks(store.read_table(ref, ["first", "user_hash"]) for ref in blocks)


def _choose(log: Log, shares: Shares, timezone: str) -> int:
    """Leave the last tenth of the events, or up to a quarter of a small log, from a whole day or second.

    An event counts by its user's share, so that the scored period is not one robot's.
    """
    blocks, totals, baskets = log.tables["block"], [0.0], 0.0
    for ref in blocks:
        block = log.store.read_table(ref, ["first", "user_hash"])
        weights = shares.of(block["user_hash"].to_numpy())
        totals.append(totals[-1] + weights.sum())
        baskets += weights @ block["first"].to_numpy()

    def time_that_leaves(share: float) -> int:
        before = int(totals[-1] * (1 - share))
        place = int(np.searchsorted(totals, before, side="right")) - 1
        weights = shares.of(log.store.read_table(blocks[place], ["user_hash"])["user_hash"].to_numpy())
        row = np.searchsorted(totals[place] + weights.cumsum()[:-1], before, side="right")
        return int(read_times(log.store, blocks[place])[row])

    share = min(max(_WANTED_BASKETS / baskets, _LEAST_SHARE), _MOST_SHARE)
    time = time_that_leaves(share)
    local = _local(time, timezone)
    # A day is little beside what the cut leaves. The log's end would not tell: it may be one stray event.
    if time_that_leaves(share / 2) - time >= 3 * MICROSECONDS_A_DAY:
        local = local.replace(hour=0, minute=0, second=0)
    return int(local.timestamp()) * 10**6


def _cut_items(log: Log, past: list[Ref]) -> tuple[list[Ref], list[Ref]]:
    """The item rows known at the cut, and the rest. Every item is available: today's stock is not the past's.

    Where the rows come from the log's own columns, a row would give away that its item is going to sell.
    """
    store = log.store
    if not log.tables["items"]:
        return [], []
    rows = pa.concat_tables(store.read_table(ref, PROFILES.names) for ref in log.tables["items"])
    rows = with_columns(rows, available=np.ones(len(rows), bool))
    known = np.full(len(rows), log.has_catalogue)
    if not log.has_catalogue:
        for ref in past:
            sold = store.read_table(ref, ["item"])["item"].unique()
            known |= pc.is_in(rows["id"], sold).to_numpy()
    return [store.write_table("items", rows.filter(known))], [store.write_table("items", rows.filter(~known))]


def _local(time: int, timezone: str) -> datetime:
    return pd.Timestamp(time // 10**6, unit="s", tz=timezone).to_pydatetime()
