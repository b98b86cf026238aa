"""Returns in their place among a block's baskets, as the ranker learns them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.records import basket_bounds


def returns_in(outcomes: pa.Table) -> pa.Table:
    """Those of some outcomes that take a purchase back."""
    return (
        outcomes.filter(outcomes["returned"].is_valid())
        if "returned" in outcomes.column_names
        else outcomes[:0]
    )


def basket_times(block: pa.Table) -> np.ndarray:
    """When each basket starts."""
    return block["time"].to_numpy()[basket_bounds(block)[:-1]]


def with_returns(block: pa.Table, returns: pa.Table) -> pa.Table:
    """Give each return a basket of its own, with a negative quantity, after those of its time or before.

    Both tables are in order of time. A return has no number of its own in the log, and gets -1.
    """
    if not len(returns):
        return block
    columns = {
        **{name: returns[name] for name in ("user", "item", "time")},
        **{f"{name}_hash": hash_texts(returns[name]) for name in ("user", "item")},
        "quantity": pc.negate(returns["returned"]),
        "sequence": np.full(len(returns), -1),
        "first": np.ones(len(returns), bool),
    }
    rows = [columns.get(field.name, pa.nulls(len(returns), field.type)) for field in block.schema]
    places = basket_bounds(block)[basket_times(block).searchsorted(returns["time"].to_numpy(), "right")]
    order = np.insert(np.arange(len(block)), places, len(block) + np.arange(len(returns)))
    return pa.concat_tables([block, pa.Table.from_arrays(rows, schema=block.schema)]).take(order)
