"""Checked rows in the order of learning."""

from collections import Counter
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.features.occurrences import NONE
from streamrec.records import BLOCK, EVENT, OUTCOMES, conformed, kinds_of, with_columns
from streamrec.rows import limits
from streamrec.rows.counts import Counts
from streamrec.rows.events import check_events
from streamrec.rows.feedback import count_feedback
from streamrec.rows.guests import ZERO, is_stand_in, stand_ins
from streamrec.rows.keys import basket_keys, earliest
from streamrec.rows.lines import in_order_of_time
from streamrec.rows.past import Past
from streamrec.rows.profiles import profiles_in
from streamrec.rows.relatives import are_doubtful, contested, has_probes, probes_of
from streamrec.rows.times import has_unambiguous_dates
from streamrec.rows.versions import Spelling, judge, skips_of
from streamrec.settings import Settings
from streamrec.settings.inputs import EventSettings

OVERSIZED = f"basket of more than the limit of {limits.BASKET_ROWS:,} rows; check events.basket"
_ONE_BASKET = pa.array([True])
_NO_OUTCOMES = OUTCOMES.empty_table()


class Records(NamedTuple):
    """One commit's worth of records."""

    items: pa.Table
    users: pa.Table
    block: pa.Table
    outcomes: pa.Table
    counts: Counts


def records_of(rows: Any, settings: Settings, first_sequence: int, past: Past | None = None) -> Records:
    """Check, judge and order a pandas dataframe or an Arrow table in memory.

    These are the steps of `fit` for one commit, which `pipelines.ingestion` spreads over tasks.
    """
    names, past = settings.events, past or Past()
    known = past.conventions
    check = partial(check_events, rows, settings, "The dataframe", marks=past.marks, is_dated=past.is_dated)
    checked = check()
    day_first = (
        known.day_first
        if checked.evidence["ambiguous"] and not has_unambiguous_dates(checked.evidence)
        else None
    )
    zero = known.zero_is_guest
    if zero is None and checked.evidence[ZERO]:
        zero = is_stand_in(checked.evidence)
    if day_first is not None or (zero and checked.evidence[ZERO]):
        checked = check(day_first=day_first, zero_is_guest=zero)
    events, counts, outcomes = checked.rows, checked.counts, _NO_OUTCOMES
    earlier = past.related(events, names) if len(events) else []
    if earlier or _bear_on_each_other(events, names):
        spelling = Spelling(stand_ins(names, zero), len(past.marks.unmarked) > 0)
        judged = judge(events, pa.concat_tables([_NO_OUTCOMES, *earlier]), names, spelling)
        counts.duplicates = int(judged.is_duplicate.sum())
        counts.skips = counts.skips + judged.skips
        events, outcomes = events_among(events, judged.is_event, judged.copies), judged.outcomes
    elif (is_outcome := kinds_of(events) != EVENT).any():
        events, outcomes = events.filter(~is_outcome), events.filter(is_outcome)
        counts.skips += skips_of(kinds_of(outcomes))
    if len(outcomes):
        outcomes = outcomes_of(outcomes)
    if counts.shown or counts.dismissed:
        counts.keep_feedback(*count_feedback(outcomes))
    events = _in_baskets(events, names, counts)
    counts.events = len(events)
    items, users = profiles_in(events, settings, "items"), profiles_in(events, settings, "users")
    return Records(items, users, block_of(events, first_sequence), outcomes, counts)


def _in_baskets(events: pa.Table, names: EventSettings, counts: Counts) -> pa.Table:
    """Events as `in_order` gives them. Those of a basket past the limit are counted as rejected."""
    if len(events) == 1:  # a tenth of the time of learning one row would go into ordering it
        return events.append_column("first", _ONE_BASKET)
    keys = basket_keys(events, names)
    leaders = earliest(keys)
    if len(events) > limits.BASKET_ROWS:
        fitting = np.bincount(leaders)[leaders] <= limits.BASKET_ROWS
        counts.rejections += Counter({OVERSIZED: int((~fitting).sum())})
        events = events.filter(fitting)
        keys = basket_keys(events, names)
        leaders = earliest(keys)
    return in_order(events, keys.time[leaders], keys.order[leaders], leaders)


def _bear_on_each_other(rows: pa.Table, names: EventSettings) -> bool:
    """Whether some checked rows of one source must be judged."""
    if names.has_orders and are_doubtful(rows, names).any():
        return True
    if len(rows) < 2 or not has_probes(names):
        return False
    probes = probes_of(rows, names)
    return bool(contested(probes[np.argsort(probes["key"])]).any())


def events_among(rows: pa.Table, is_event: np.ndarray, copies: np.ndarray) -> pa.Table:
    """The events among checked rows, given what `judge` said of each."""
    if (copies != NONE).any():
        rows = with_columns(rows, copy=pa.array(copies, pa.int32(), mask=copies == NONE))
    return rows if is_event.all() else rows.filter(is_event)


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
    if "kind" in events.schema.names:
        events = events.drop_columns("kind")
    return conformed(events, BLOCK, **added)


def outcomes_of(rows: pa.Table) -> pa.Table:
    """Rows that are no events, as OUTCOMES in their order."""
    return in_order_of_time(conformed(rows, OUTCOMES))
