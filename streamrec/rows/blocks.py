"""Checked rows in the order of learning."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.records import BLOCK, OUTCOMES
from streamrec.rows import limits
from streamrec.rows.counts import Counts
from streamrec.rows.events import check_events
from streamrec.rows.guests import ZERO, Conventions, is_stand_in
from streamrec.rows.keys import (
    are_purchases,
    basket_keys,
    earliest,
    fates,
    identity_keys,
    last_words,
    purchase_keys,
)
from streamrec.rows.profiles import profiles_in
from streamrec.rows.times import telling
from streamrec.settings import Settings

OVERSIZED = f"basket of more than the limit of {limits.BASKET_ROWS:,} rows; check events.basket"
_NO_OUTCOMES = OUTCOMES.empty_table()


class Records(NamedTuple):
    """One commit's worth of records."""

    items: pa.Table
    users: pa.Table
    block: pa.Table
    outcomes: pa.Table
    counts: Counts


def records_of(
    rows: Any, settings: Settings, first_sequence: int, conventions: Conventions | None = None
) -> Records:
    """Check and order a pandas dataframe or an Arrow table in memory, as `fit` does for one commit.

    `conventions` are those of the log's earlier rows. Its form of date counts if these do not tell their own.
    """
    names, known = settings.events, conventions or Conventions()
    check = partial(check_events, rows, settings, "The dataframe")
    events, _, counts, evidence, unkept = check()
    day_first = known.day_first if evidence["ambiguous"] and not telling(evidence) else None
    zero = evidence[ZERO] > 0 and (
        is_stand_in(evidence) if known.zero_is_guest is None else known.zero_is_guest
    )
    if day_first is not None or zero:
        events, _, counts, _, unkept = check(day_first=day_first, zero_is_guest=zero)
    outcomes = _NO_OUTCOMES
    if names.id or names.has_outcomes:
        cancelled = [_cancelled(events.filter(are_purchases(events, names)), unkept)] if len(unkept) else []
        keys, kinds = identity_keys(events, names)
        seen = earliest(keys) != np.arange(len(kinds))
        duplicate, outcome = fates(events, keys.position[seen], kinds[seen])
        counts.duplicates = int(duplicate.sum())
        if outcome.any() or cancelled:
            outcomes = conformed(events.filter(outcome), OUTCOMES)
            counts.skips += skips_of(outcomes)
            outcomes = outcomes_of(pa.concat_tables([outcomes, *cancelled]))
        if (duplicate | outcome).any():
            events = events.filter(~duplicate & ~outcome)
    keys = basket_keys(events, names)
    leaders = earliest(keys)
    if len(events) > limits.BASKET_ROWS:
        fitting = np.bincount(leaders)[leaders] <= limits.BASKET_ROWS
        counts.rejections[OVERSIZED] = int((~fitting).sum())
        events = events.filter(fitting)
        keys = basket_keys(events, names)
        leaders = earliest(keys)
    events = in_order(events, keys.time[leaders], keys.order[leaders], leaders)
    counts.events = len(events)
    items, users = profiles_in(events, settings, "items"), profiles_in(events, settings, "users")
    return Records(items, users, block_of(events, first_sequence), outcomes, counts + Counts())


def in_order(events: pa.Table, times: np.ndarray, orders: np.ndarray, positions: np.ndarray) -> pa.Table:
    """Sort rows by the time, order and position of their baskets' earliest rows, and mark each `first`."""
    own = [events[name].to_numpy() for name in ("order", "time") if name in events.column_names]
    order = np.lexsort([*own, positions, orders, times])
    baskets = positions[order]
    first = np.ones(len(order), bool)
    first[1:] = baskets[1:] != baskets[:-1]
    if (order[1:] < order[:-1]).any():
        events = events.take(order)
    return events.append_column("first", pa.array(first))


def block_of(events: pa.Table, first_sequence: int) -> pa.Table:
    """Rows that `in_order` sorted, as a block."""
    added = {
        "sequence": np.arange(first_sequence, first_sequence + len(events)),
        "user_hash": hash_texts(events["user"]),
        "item_hash": hash_texts(events["item"]),
    }
    return conformed(events, BLOCK, **added)


def outcomes_of(events: pa.Table) -> pa.Table:
    """Rows that mark earlier purchases, as OUTCOMES."""
    return conformed(events, OUTCOMES).sort_by("time")


def skips_of(outcomes: pa.Table) -> Counter[str]:
    """Why some rows, as OUTCOMES, are no events."""
    words = outcomes["returned"].null_count
    return +Counter({"outcome": words, "return": len(outcomes) - words})


def _cancelled(purchases: pa.Table, unkept: pa.Table) -> pa.Table:
    """The rows that are not kept and are the last word on a purchase, as OUTCOMES."""
    keys = np.append(purchase_keys(purchases)[0], purchase_keys(unkept)[0])
    kept = np.arange(len(keys)) < len(purchases)
    last, bought = last_words(keys, kept, np.append(purchases["time"], unkept["time"]).astype(np.int64))
    gone = np.sort(last[bought & ~kept[last]]) - len(purchases)
    return conformed(unkept.take(gone), OUTCOMES, returned=np.full(len(gone), np.inf))


def conformed(events: pa.Table, schema: pa.Schema, **added: np.ndarray) -> pa.Table:
    """The schema's columns of some rows, or of those `added`. One that neither has is null."""
    columns = dict(zip(events.column_names, events.columns)) | added
    filled = [
        columns[field.name] if field.name in columns else pa.nulls(len(events), field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(filled, schema=schema)
