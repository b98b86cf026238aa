"""Putting the log's baskets, outcomes and shown lists into one order, with one table of each in memory.

Rows go by the version that they arrived with, and then by time. At one time, baskets come first and lists
last. The result does not depend on where the stored tables end.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streamrec.records import BLOCK, basket_times, conformed
from streamrec.rows.lines import as_baskets

# The column that gives each row's version, in tables that hold the rows of several.
ARRIVAL = "arrival"


class Interleaver:
    """Merges three series of tables, each in order and with the column `ARRIVAL`, into blocks."""

    def __init__(
        self, blocks: Iterator[pa.Table], outcomes: Iterator[pa.Table], lists: Iterator[pa.Table]
    ) -> None:
        self._queues = [_Queue(blocks), _Queue(outcomes), _Queue(lists)]

    def before(self, version: float) -> Iterator[pa.Table]:
        """The rows that arrived before a version, and that have not been given yet."""
        end = complex(version, -np.inf)
        while queues := [queue for queue in self._queues if queue.has_rows_before(end)]:
            # The table that ends first sets the limit, since its successor is not read yet.
            lasts = np.array([queue.keys[-1] for queue in queues])
            first = int(lasts.argmin())
            limit = np.minimum(lasts[first], end)
            parts = [queue.take(limit, inclusive=place <= first) for place, queue in enumerate(queues)]
            tables, keys = zip(*(part for part in parts if len(part[0])))
            if len(tables) == 1:
                yield tables[0]
            else:
                yield pa.concat_tables(tables).take(np.argsort(np.concatenate(keys), kind="stable"))


class _Queue:
    """The rows of a series that are still to be given."""

    def __init__(self, tables: Iterator[pa.Table]) -> None:
        self._tables, self._rows = tables, BLOCK.empty_table()
        # numpy orders complex numbers as pairs: a row's version, and the time of its basket.
        self.keys = np.zeros(0, np.complex128)

    def has_rows_before(self, end: complex) -> bool:
        while not len(self.keys) and (table := next(self._tables, None)) is not None:
            if len(table):
                self._rows = conformed(table, BLOCK) if "first" in table.schema.names else as_baskets(table)
                self.keys = table[ARRIVAL].to_numpy() + 1j * basket_times(self._rows)
                # A basket stays in its place even if a rebuild or a rollback has taken its earliest row.
                self.keys = np.maximum.accumulate(self.keys)
        return bool(len(self.keys) and self.keys[0] < end)

    def take(self, limit: complex, inclusive: bool) -> tuple[pa.Table, np.ndarray]:
        count = int(self.keys.searchsorted(limit, "right" if inclusive else "left"))
        taken = self._rows[:count], self.keys[:count]
        self._rows, self.keys = self._rows[count:], self.keys[count:]
        return taken
