"""Taking out of the log's item rows what later rows have replaced, unless the ranker learned from it.

The ranker learns from the bands of an item's attributes, its texts, its parent, its name and its
availability, as each stood when an event came. So a change in one of those stays. The old values of fields
go, and so do the parts of a row that only repeat the row before. An item's latest rows stay whole. A thinned
log therefore gives the same weights and the same catalogue.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.bands import banded
from streamrec.features.hashing import hash_texts
from streamrec.features.occurrences import NONE, last_with_key, previous_with_key
from streamrec.records import (
    COMPLETE,
    DROPPED,
    NAME_SALES,
    POSTED,
    POSTED_FIELDS,
    SEPARATOR,
    of_columns,
    with_columns,
)
from streamrec.rows.keys import has, is_true
from streamrec.rows.values import by_distinct
from streamrec.settings.inputs import ItemSettings
from streamrec.storage.commits import Entry
from streamrec.storage.interleaving import ARRIVAL
from streamrec.storage.log import read_entry, write_entry
from streamrec.storage.store import Store

_PARTS = ("attributes", "name", "available")  # a row gives each of these, or leaves it as it was


def thinned(
    store: Store, entries: Sequence[Entry], items: ItemSettings, version: int
) -> dict[Entry, list[Entry]]:
    """What replaces some of a log's tables of items. Rows that arrived after `version` stay as they are."""
    summaries = [_summary(read_entry(store, entry), items) for entry in entries]
    rows = {name: np.concatenate([each[name] for each in summaries]) for name in summaries[0]}
    # Posted rows are laid over those from tables, so the latest of each sort is needed.
    writers, places = rows["id"] + rows[POSTED], np.arange(len(rows["id"]))
    may_change = (rows[ARRIVAL] <= version) & ~rows["is_fixed"]

    def is_replaced(gives: np.ndarray) -> np.ndarray:
        return gives & may_change & (last_with_key(writers, gives) > places)

    def repeats(values: np.ndarray, gives: np.ndarray) -> np.ndarray:
        before = previous_with_key(rows["id"], gives)
        return (before != NONE) & (values == values[before])

    every = np.ones(len(places), bool)
    is_needless = is_replaced(every) & repeats(rows[DROPPED], every) & ~rows[COMPLETE] & ~rows[NAME_SALES]
    verdicts = {"fields": is_replaced(rows["gives attributes"]) & rows["has_fields"]}
    for part in _PARTS:
        gives = rows[f"gives {part}"]
        verdicts[part] = is_replaced(gives) & repeats(rows[part], gives)
        if part == "name":  # one that is counted by its sales may not be the one that leads
            verdicts[part] &= ~rows[NAME_SALES] & repeats(rows[NAME_SALES], gives)
        is_needless &= verdicts[part] | ~gives
    verdicts["row"] = is_needless

    replacements: dict[Entry, list[Entry]] = {}
    start = 0
    for entry in entries:
        own = {name: verdict[start : start + entry.ref.rows] for name, verdict in verdicts.items()}
        start += entry.ref.rows
        if own["row"].all():
            replacements[entry] = []
        elif any(verdict.any() for verdict in own.values()):
            replacements[entry] = [
                write_entry(store, "items", _without(read_entry(store, entry), own, items))
            ]
    return replacements


def _summary(table: pa.Table, items: ItemSettings) -> dict[str, np.ndarray]:
    """For each row, a hash of what the ranker learns from each of its parts, and some flags."""
    lists = table["attributes"].combine_chunks()
    tokens = lists.flatten()
    is_learned = of_columns(tokens, items.learned_columns)
    is_attribute = of_columns(tokens, set(items.attributes) - {*items.text, items.parent})
    bands = by_distinct(tokens.filter(is_attribute), lambda text: banded(text, items.numbers), pa.string())
    learned = _only(lists, pc.replace_with_mask(tokens, is_attribute, bands), is_learned)
    return {
        "id": hash_texts(table["id"]),
        "attributes": hash_texts(pc.binary_join(learned, SEPARATOR)),
        "name": hash_texts(table["name"]),
        "available": is_true(table, "available"),
        **{f"gives {part}": has(table, part) for part in _PARTS},
        ARRIVAL: table[ARRIVAL].to_numpy(),
        POSTED: is_true(table, POSTED),
        DROPPED: is_true(table, DROPPED),
        NAME_SALES: has(table, NAME_SALES),
        COMPLETE: has(table, COMPLETE),
        "has_fields": np.diff(learned.offsets) < np.diff(lists.offsets),
        "is_fixed": is_true(table, POSTED)
        & ~has(table, POSTED_FIELDS),  # only its values tell which fields were posted
    }


def _without(table: pa.Table, verdicts: dict[str, np.ndarray], items: ItemSettings) -> pa.Table:
    """A table without the fields, the parts and the rows that the verdicts mark."""
    lists = table["attributes"].combine_chunks()
    tokens, owners = lists.flatten(), pc.list_parent_indices(lists).to_numpy()
    stays = of_columns(tokens, items.learned_columns) | ~verdicts["fields"][owners]
    table = with_columns(table, attributes=_only(lists, tokens, stays))
    for part in _PARTS:
        places = pa.array(np.arange(len(table)), mask=verdicts[part])
        table = with_columns(table, **{part: table[part].take(places)})
    return table.filter(~verdicts["row"])


def _only(lists: pa.Array, tokens: pa.Array, stays: np.ndarray) -> pa.Array:
    """Lists with those of the tokens that stay. An empty one clears an item's values, and a null does not."""
    counts = np.bincount(pc.list_parent_indices(lists).to_numpy()[stays], minlength=len(lists))
    bounds = np.append(0, counts.cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(bounds, tokens.filter(stays), mask=lists.is_null())
