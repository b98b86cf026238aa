"""The records of the log, as Arrow tables: readers make them, the store keeps them, the ranker learns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

TEXTS = pa.list_(pa.string())

GUEST = ""  # in the place of a user
# Starts a visitor's id wherever the log holds one, so that visitor 42 is not customer 42.
VISITOR_MARK = "\x1f"

# What a row of the log says, as its column `kind` has it. A line is an event or a return. It has a key, and
# a later row with that key is another version of it.
EVENT = 0  # the first version of a line that was kept. Only these rows are in blocks, where `kind` is null
CORRECTION = 1  # a later version, which stands in the place of the earlier ones
CANCELLATION = 2  # a later version that fails `events.keep`, so that the purchase no longer stands
UNKEPT = 3  # such a version of a return, or of a purchase that has never been kept
MOVED = 4  # the line is no longer this user's. A correction or a return gives it to another
RETURN = 5  # a line that is set against purchases. Without an item it stands for a whole order
BAD_OUTCOME = 6  # word that an earlier purchase went badly
LOGIN = 7  # a row that is no event, and names both an account and a visitor
SHOWN = 8  # a list that the user was shown. Its items are in `passed_over`, in order
DISMISSED = 9  # the user does not want the item

# A block: whole baskets in the order of learning. The rows of a basket are adjacent and share a user.
BLOCK = pa.schema(
    [
        ("sequence", pa.int64()),  # the event's permanent number; a basket goes by its first event's
        ("first", pa.bool_()),  # true where a basket starts
        ("user", pa.string()),  # an account; a visitor if the row names no account; or else GUEST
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
        ("order", pa.float64()),  # infinite for an empty cell
        ("amount", pa.float64()),  # money
        ("visitor", pa.string()),  # null unless the row named both an account and a visitor, which links them
        ("updated", pa.int64()),  # the time of this version, from `events.updated`
        # Which of several lines with one key this is, from 0. Where it is null, they count in their order.
        ("copy", pa.int32()),
        ("kind", pa.int8()),
        ("returned", pa.float64()),  # of a return: the quantity taken back, or infinite if it gives none
        ("served", pa.bool_()),  # of a shown list: true if streamrec recorded it; null if the shop logged it
    ]
)

# The rows that are no events. Those of one commit are in order of time, and are learned among its baskets.
OUTCOMES = pa.schema(
    [field for field in BLOCK if field.name not in ("sequence", "first", "user_hash", "item_hash")]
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
# Stored rows of items and users may have two more: whether a row came by HTTP, and which of its fields did.
POSTED, POSTED_FIELDS = "posted", "posted_fields"

# Separates an attribute's name from its value in a profile. Column names may hold "=", but not this.
SEPARATOR = "\x1f"

MICROSECONDS_A_DAY = 86_400_000_000


def token(attribute: str, value: str) -> str:
    """An attribute's value as a profile spells it. The value is exact: the catalogue bands numbers."""
    return f"{attribute}{SEPARATOR}{value}"


def of_columns(tokens: pa.Array, columns: Iterable[str]) -> np.ndarray:
    """Whether each token belongs to one of the columns."""
    return with_prefix(tokens, [token(name, "") for name in columns])


def with_prefix(tokens: pa.Array, prefixes: Iterable[str]) -> np.ndarray:
    """Whether each token starts with one of the prefixes."""
    found = np.zeros(len(tokens), bool)
    for prefix in prefixes:
        found |= pc.starts_with(tokens, prefix).to_numpy(zero_copy_only=False)
    return found


def basket_bounds(block: pa.Table) -> np.ndarray:
    """The row where each basket of a block starts, then the number of rows."""
    return np.append(np.flatnonzero(block["first"].to_numpy()), len(block))


def basket_count(block: pa.Table) -> int:
    return int(block["first"].to_numpy().sum())


def basket_times(block: pa.Table) -> np.ndarray:
    """For each row of a block, the time of its basket, which is that of its earliest event."""
    bounds = basket_bounds(block)
    return np.minimum.reduceat(block["time"].to_numpy(), bounds[:-1]).repeat(np.diff(bounds))


def kinds_of(rows: pa.Table) -> np.ndarray:
    """What each of some rows says. A row that has no `kind` is an event."""
    if "kind" not in rows.schema.names or rows["kind"].null_count == len(rows):
        return np.zeros(len(rows), np.int8)
    return rows["kind"].fill_null(EVENT).to_numpy()


def conformed(rows: pa.Table, schema: pa.Schema, **added: Any) -> pa.Table:
    """The schema's columns of some rows, or of those `added`. One that neither has is null."""
    columns = dict(zip(rows.schema.names, rows.columns)) | added
    filled = [
        columns[field.name] if field.name in columns else pa.nulls(len(rows), field.type) for field in schema
    ]
    return pa.Table.from_arrays(filled, schema=schema)


def as_outcomes_with(rows: pa.Table, **values: int) -> pa.Table:
    """Some rows as OUTCOMES, with one value throughout each of some columns."""
    constants = {name: pa.scalar(value, OUTCOMES.field(name).type) for name, value in values.items()}
    return conformed(rows, OUTCOMES, **{name: pa.repeat(one, len(rows)) for name, one in constants.items()})


def with_columns(rows: pa.Table, **columns: Any) -> pa.Table:
    """Some rows with other values in some columns, or with further columns."""
    return pa.table(dict(zip(rows.schema.names, rows.columns)) | columns)


def latest_given(numbers: np.ndarray, column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """The distinct numbers for which a profile column gives a value, and the last value of each."""
    rows = latest_rows(numbers, column)
    return numbers[rows], column.take(rows).combine_chunks()


def latest_rows(numbers: np.ndarray, column: pa.ChunkedArray) -> np.ndarray:
    """The rows, ascending, that hold those last values."""
    rows = np.flatnonzero(column.is_valid().to_numpy())[::-1]
    return np.sort(rows[np.unique(numbers[rows], return_index=True)[1]])
