"""Tables that format 1 wrote, as today's rules would have read their rows. The files stay as they are."""

import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.rows.values import as_lists, plain_ids

HASHED = {"user_hash": "user", "item_hash": "item"}
_IDS = ("user", "item", "basket", "event_id", "id")


def migrated(table: pa.Table) -> pa.Table:
    """With ids such as 14006.0 as 14006. A column in `HASHED` follows its ids, where the table has them."""
    columns = {name: table[name].combine_chunks() for name in table.column_names}
    for name in set(_IDS).intersection(columns):
        given, columns[name] = columns[name], plain_ids(columns[name])
        if f"{name}_hash" in columns and not given.equals(columns[name]):
            columns[f"{name}_hash"] = pa.array(hash_texts(columns[name]))
    if "passed_over" in columns and columns["passed_over"].null_count < len(table):
        columns["passed_over"] = as_lists(columns["passed_over"])
    return pa.table(columns)
