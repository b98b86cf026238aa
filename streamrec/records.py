"""The records of the log, as Arrow tables: readers make them, the store keeps them, the ranker learns."""

import numpy as np
import pyarrow as pa

TEXTS = pa.list_(pa.string())

GUEST = ""  # in the place of a user

# A block: whole baskets in the order of learning. The rows of a basket are adjacent and share a user.
BLOCK = pa.schema(
    [
        ("sequence", pa.int64()),  # the event's permanent number; a basket goes by its first event's
        ("first", pa.bool_()),  # true where a basket starts
        ("user", pa.string()),  # GUEST in a basket that has an id and no user
        ("item", pa.string()),
        ("user_hash", pa.uint64()),
        ("item_hash", pa.uint64()),
        ("time", pa.int64()),  # microseconds since 1970 in UTC; a basket is at its earliest event's time
        ("basket", pa.string()),  # null where the log has no such column, like the next three
        ("event_id", pa.string()),
        ("type", pa.string()),  # spelled as in events.weights
        ("quantity", pa.float64()),
        ("bad_outcome", pa.bool_()),
        ("occasion", TEXTS),  # "column=value" for each context column that has a value
        ("passed_over", TEXTS),  # item ids
        ("source", pa.int32()),  # the store's number for the file, dataframe or feed that it came from
        # Blocks of format 1 lack the rest.
        ("order", pa.float64()),  # infinite for an empty cell
        ("amount", pa.float64()),  # money
        ("visitor", pa.string()),  # null unless the row named both a user and a visitor, which links them
    ]
)

# Later word that an earlier purchase went badly: matched by event id, or else by (user, item, basket).
# `returned` is the quantity taken back: infinite for all of it, and null for mere word of a bad outcome.
# Format 1 lacks it. The outcomes of one commit are in order of time, and may have their purchase's very time.
OUTCOMES = pa.schema(
    [*map(BLOCK.field, ("user", "item", "basket", "event_id", "time", "source")), ("returned", pa.float64())]
)

# Item rows and user rows. A later row for an id replaces each field that it gives. A null
# `attributes`, `name` or `available` leaves that field as it was. User rows leave the last two null.
PROFILES = pa.schema(
    [
        ("id", pa.string()),
        ("attributes", TEXTS),  # `token(...)` for each value; the tokens of a list attribute repeat its name
        ("name", pa.string()),
        ("available", pa.bool_()),
    ]
)

# Item rows may have three further columns.
COMPLETE = "complete"  # from a true one on, until a false one, an item is listed only once it has a row
DROPPED = "dropped"  # true if the item has left a complete catalogue; any later row brings it back
NAME_SALES = "name_sales"  # of rows made from events: `token(count, name)` for each name that they gave

# Separates an attribute's name from its value in a profile. Column names may hold "=", but not this.
SEPARATOR = "\x1f"

MICROSECONDS_A_DAY = 86_400_000_000


def token(attribute: str, value: str) -> str:
    """An attribute's value as a profile spells it. The value is exact: the catalogue bands numbers."""
    return f"{attribute}{SEPARATOR}{value}"


def basket_bounds(block: pa.Table) -> np.ndarray:
    """The row where each basket of a block starts, then the number of rows."""
    return np.append(np.flatnonzero(block["first"].to_numpy()), len(block))


def basket_times(block: pa.Table) -> np.ndarray:
    """For each row of a block, the time of its basket, which is that of its earliest event."""
    bounds = basket_bounds(block)
    return np.minimum.reduceat(block["time"].to_numpy(), bounds[:-1]).repeat(np.diff(bounds))
