"""Choosing among the names that a log gives an item. `features/names.py` carries the counts on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.records import NAME_SALES, SEPARATOR, with_columns
from streamrec.rows.values import lists_of


def named_by_sales(profiles: pa.Table, owners: np.ndarray, names: pa.Array, sales: np.ndarray) -> pa.Table:
    """Profiles with NAME_SALES, and the name on most sales, given sales in order and the row of each."""
    encoded = names.dictionary_encode()
    width = max(len(encoded.dictionary), 1)
    pairs, places = np.unique(
        owners.astype(np.int64) * width + encoded.indices.to_numpy(), return_inverse=True
    )
    totals, latest = np.zeros((2, len(pairs)), np.int64)
    np.add.at(totals, places, sales)
    np.maximum.at(latest, places, np.arange(len(places)))
    order = np.lexsort((latest, totals, pairs // width))  # each item's leading name comes last
    rows, spelled = pairs[order] // width, encoded.dictionary.take(pairs[order] % width)
    entries = pc.binary_join_element_wise(pa.array(totals[order]).cast(pa.string()), spelled, SEPARATOR)
    leader = np.full(len(profiles), -1)
    np.maximum.at(leader, rows, np.arange(len(rows)))
    leading = pc.coalesce(spelled.take(pa.array(leader, mask=leader < 0)), profiles["name"])
    return with_columns(profiles, name=leading, **{NAME_SALES: lists_of(entries, rows, len(profiles))})
