"""Finding the rows that may bear on each other, so that only those need to be judged.

Most lines have their time in their key, so their versions share it. Those with an id or an order may have
any time. For these, *probes* say at which times each id and order occurs.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamrec.records import UNKEPT, kinds_of
from streamrec.rows.columns import REQUEST
from streamrec.rows.keys import (
    are_flagged,
    are_of_orders,
    are_unmapped,
    group_keys,
    hash_cells,
    id_keys,
    mixed,
    order_keys,
)
from streamrec.settings.inputs import EventSettings

# Rows with one key and one `telling` are plainly different lines of one order, as one source told it.
PROBE = np.dtype([("key", np.uint64), ("time", np.int64), ("telling", np.uint64)])
NO_SPANS = np.zeros((0, 2), np.int64)
_MOST_SPANS = 2**15


def has_probes(names: EventSettings) -> bool:
    return bool(names.id or (names.basket and names.has_orders))


def probes_of(rows: pa.Table, names: EventSettings, start: int = 0) -> np.ndarray:
    """The probes of some rows, whose positions count from `start`."""
    ids = id_keys(rows)
    orders = order_keys(rows, names)
    times = rows["time"].to_numpy()
    orders[are_unmapped(rows, names)] = 0
    probes = np.empty(2 * len(rows), PROBE)
    probes["key"], probes["time"] = np.append(ids, orders), np.tile(times, 2)
    probes["telling"][: len(rows)] = start + np.arange(len(rows))
    if orders.any():
        tellings = hash_cells(rows, ("user", "time", "updated", REQUEST))
        if "source" in rows.schema.names:
            tellings = mixed(tellings, rows["source"].fill_null(0).to_numpy())
        probes["telling"][len(rows) :] = tellings
    is_new = probes["key"] != 0
    is_new[1:] &= (np.diff(probes["key"]) != 0) | (np.diff(probes["telling"]) != 0)
    return probes[is_new]


def contested(probes: np.ndarray) -> np.ndarray:
    """Which of some probes, sorted by key, have a key that is told in several ways."""
    differs = (np.diff(probes["key"]) == 0) & (np.diff(probes["telling"]) != 0)
    return np.isin(probes["key"], probes["key"][1:][differs])


def are_doubtful(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which checked rows must be judged even if no other source has a row of their time."""
    doubtful = (kinds_of(rows) == UNKEPT) | are_flagged(rows)
    if names.updated:
        doubtful |= are_of_orders(rows, names) & (order_keys(rows, names) == 0) & (id_keys(rows) == 0)
    return doubtful


def are_timed(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which rows have no probe, so that their relatives are found by their time."""
    return (id_keys(rows) == 0) & (order_keys(rows, names) == 0)


def lookup_keys(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Two keys for each row. Rows that bear on each other share one that is not 0."""
    return np.stack([group_keys(rows, names), id_keys(rows)])


def spans_at(times: np.ndarray) -> np.ndarray:
    """Some times as spans: pairs of a first and a last time, which are apart and in order."""
    return _few(np.unique(times).repeat(2).reshape(-1, 2))


def covered(spans: Sequence[np.ndarray], least: int = 1) -> np.ndarray:
    """The times that lie in at least so many of some lists of spans, as spans."""
    firsts, lasts = np.concatenate([NO_SPANS, *spans]).astype(np.int64).T
    edges = np.append(firsts, lasts)
    order = np.argsort(edges, kind="stable")
    depth = np.where(order < len(firsts), 1, -1).cumsum()
    return _few(edges[order][np.diff(depth >= least, prepend=False)].reshape(-1, 2))


def meets(spans: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Whether each stretch from a first to a last time has a time in the spans."""
    return np.searchsorted(spans[:, 0], lasts, "right") > np.searchsorted(spans[:, 1], firsts)


def _few(spans: np.ndarray) -> np.ndarray:
    """Spans with their smallest gaps closed, if they are too many to pass to each task."""
    if len(spans) <= _MOST_SPANS:
        return spans
    gaps = np.sort(np.argpartition(spans[:-1, 1] - spans[1:, 0], _MOST_SPANS - 1)[: _MOST_SPANS - 1])
    return np.column_stack([spans[np.append(0, gaps + 1), 0], spans[np.append(gaps, -1), 1]])
