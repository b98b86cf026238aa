"""Rows that are no events, but say that an item was shown to a user, or that the user does not want it."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.features.occurrences import occurrences
from streamrec.records import DISMISSED, EVENT, SHOWN, TEXTS, kinds_of, with_columns
from streamrec.rows.columns import FEEDBACK
from streamrec.rows.keys import has, mixed
from streamrec.rows.matching import matching_rows
from streamrec.rows.rejections import Verdicts
from streamrec.rows.values import owners_of
from streamrec.settings.inputs import EventSettings

FEEDBACK_KINDS = {"shown": SHOWN, "dismissed": DISMISSED}  # by the settings' names

_STORED = ("user", "visitor", "item", "time", "basket", "event_id", "occasion", "index", "kind")
_LONGEST_PAUSE = 2_000_000  # microseconds. The rows of one list may be stamped over a second or two


def feedback_kinds(verdicts: Verdicts, names: EventSettings) -> np.ndarray:
    """SHOWN or DISMISSED for each row that meets that setting, and EVENT for any other. A dismissal wins."""
    kinds = np.full(len(verdicts.good), EVENT, np.int8)
    if FEEDBACK in verdicts.columns:
        words = verdicts.texts(FEEDBACK).fill_null("")
        for setting, kind in FEEDBACK_KINDS.items():
            kinds[pc.equal(words, setting).to_numpy(zero_copy_only=False)] = kind
        return kinds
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
    return pa.concat_tables([shown_lists(shown), dismissals], promote_options="default")


def count_feedback(outcomes: pa.Table) -> tuple[int, int]:
    """How many shown items and how many dismissals some outcomes hold."""
    kinds = kinds_of(outcomes)
    lengths = pc.list_value_length(outcomes["passed_over"]).fill_null(0).to_numpy()
    return int(lengths[kinds == SHOWN].sum()), int((kinds == DISMISSED).sum())


def shown_rows(lists: pa.Table) -> pa.Table:
    """Lists with a row for each item again."""
    items = lists["passed_over"].combine_chunks()
    rows = lists.drop_columns("passed_over").take(owners_of(items))
    return with_columns(rows, item=items.flatten())


def shown_lists(shown: pa.Table) -> pa.Table:
    """One row for each list, at its earliest time. An item that is repeated keeps its first place."""
    times = shown["time"].to_numpy()
    numbers = _list_numbers(shown, times)
    places = [shown["order"].fill_null(np.inf).to_numpy()] if "order" in shown.schema.names else []
    order = np.lexsort([times, *places, numbers])
    order = order[occurrences(mixed(numbers, hash_texts(shown["item"]))[order]) == 0]
    starts = np.append(0, np.flatnonzero(np.diff(numbers[order])) + 1)
    items = shown["item"].take(order).combine_chunks()
    lists = with_columns(
        shown.drop_columns(["order"] if places else []).take(order[starts]),
        item=pa.nulls(len(starts), pa.string()),
        time=np.minimum.reduceat(times[order], starts),
        passed_over=pa.ListArray.from_arrays(np.append(starts, len(order)).astype(np.int32), items, TEXTS),
    )
    return lists.take(np.argsort(order[starts]))


def _list_numbers(shown: pa.Table, times: np.ndarray) -> np.ndarray:
    """A number for the list of each row. A list has one user, and one basket or else one time.

    Where the basket is a whole visit, each later moment at which several items were shown starts a new list.
    """
    visits = times.view(np.uint64)
    if (has_basket := has(shown, "basket")).any():
        visits = np.where(has_basket, hash_texts(shown["basket"]), visits)
    keys = mixed(hash_texts(shown["user"]), visits)
    order = np.lexsort([times, keys])
    is_same, pauses = np.diff(keys[order]) == 0, np.diff(times[order])
    has_company = np.append(is_same & (pauses == 0), False)[1:]
    starts = ~is_same | (has_company & (pauses > _LONGEST_PAUSE))
    numbers = np.empty(len(order), np.int64)
    numbers[order] = np.append(0, starts.cumsum())
    return numbers
