"""Rows that are no events, but say that an item was shown to a user, or that the user does not want it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.occurrences import occurrences
from streamrec.records import DISMISSED, EVENT, SHOWN, TEXTS, kinds_of, with_columns
from streamrec.rows.keys import has, mixed
from streamrec.rows.matching import matching_rows
from streamrec.rows.rejections import Verdicts
from streamrec.settings.inputs import EventSettings

FEEDBACK_KINDS = {"shown": SHOWN, "dismissed": DISMISSED}  # by the settings' names

_STORED = ("user", "visitor", "item", "time", "basket", "event_id", "occasion", "index", "kind")


def feedback_kinds(verdicts: Verdicts, names: EventSettings) -> np.ndarray:
    """SHOWN or DISMISSED for each row that meets that setting, and EVENT for any other. A dismissal wins."""
    kinds = np.full(len(verdicts.good), EVENT, np.int8)
    for setting, conditions in names.feedback_conditions.items():
        if all(condition.column in verdicts.columns for condition in conditions):
            kinds[matching_rows(verdicts.columns, conditions, len(kinds))] = FEEDBACK_KINDS[setting]
    return kinds


def feedback_records(rows: pa.Table) -> pa.Table:
    """Checked rows of these two kinds as the log keeps them, with one row for each list."""
    is_shown = kinds_of(rows) == SHOWN
    stored = [name for name in _STORED if name in rows.schema.names]
    if not is_shown.any():
        return rows.select(stored)
    shown = rows.select([*stored, "order"] if "order" in rows.schema.names else stored).filter(is_shown)
    dismissals = rows.select(stored).filter(~is_shown)
    return pa.concat_tables([_as_lists(shown), dismissals], promote_options="default")


def list_keys(rows: pa.Table) -> np.ndarray:
    """A key that the rows of one list share: their user, with their basket or else their time."""
    visits = rows["time"].to_numpy().view(np.uint64)
    if (has_basket := has(rows, "basket")).any():
        visits = np.where(has_basket, hash_texts(rows["basket"]), visits)
    return mixed(hash_texts(rows["user"]), visits)


def _as_lists(shown: pa.Table) -> pa.Table:
    """One row for each list, at its earliest time. An item that is repeated keeps its first place."""
    keys, times = list_keys(shown), shown["time"].to_numpy()
    places = [shown["order"].to_numpy()] if "order" in shown.schema.names else []
    order = np.lexsort([times, *places, keys])
    order = order[occurrences(keys[order], hash_texts(shown["item"])[order]) == 0]
    starts = np.append(0, np.flatnonzero(np.diff(keys[order])) + 1)
    items = pc.take(shown["item"], order).combine_chunks()
    lists = with_columns(
        shown.drop_columns(["order"] if places else []).take(order[starts]),
        item=pa.nulls(len(starts), pa.string()),
        time=np.minimum.reduceat(times[order], starts),
        passed_over=pa.ListArray.from_arrays(np.append(starts, len(order)).astype(np.int32), items, TEXTS),
    )
    return lists.take(np.argsort(order[starts]))
