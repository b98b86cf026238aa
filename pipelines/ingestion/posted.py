"""Item rows that came by HTTP. No file holds them, so a log that is read anew takes them from the old one."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.catalogue import latest_given
from streamrec.features.hashing import hash_texts
from streamrec.records import PROFILES, SEPARATOR
from streamrec.settings import Settings
from streamrec.storage import Commit, Damaged, Ref, Store

POSTED = "posted"  # a column of stored item rows, true where they came by HTTP


def marked(profiles: pa.Table) -> pa.Table:
    return profiles.append_column(POSTED, pa.array(np.ones(len(profiles), bool)))


def carry_over(store: Store, head: Commit, settings: Settings) -> list[Ref]:
    """The posted fields that no later row replaced, less the attributes that the settings have dropped."""
    tables = []
    for entry in head.entries("items"):
        with suppress(Damaged):  # reading anew is the remedy for that
            tables.append(store.read_table(entry.ref, [*PROFILES.names, POSTED]))
    if not any(POSTED in table.column_names for table in tables):
        return []
    rows = pa.concat_tables(tables, promote_options="default")
    hashes, posted, found = hash_texts(rows["id"]), rows[POSTED].fill_null(False).to_numpy(), []
    for field in PROFILES.names[1:]:
        numbers = pa.chunked_array([pa.array(np.arange(len(rows)), mask=pc.is_null(rows[field]).to_numpy())])
        latest = latest_given(hashes, numbers)[1].to_numpy()
        found += rows.select(["id", field]).take(latest[posted[latest]]).to_pylist()
    for row in found:
        if "attributes" in row:
            kept = settings.items.token_columns
            row["attributes"] = [text for text in row["attributes"] if text.partition(SEPARATOR)[0] in kept]
    return [store.write_table("items", marked(pa.Table.from_pylist(found, PROFILES)))] if found else []
