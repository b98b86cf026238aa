"""The log as a model in memory knows it, so that `learn` can judge new rows as `fit` does."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamrec.records import OUTCOMES, conformed
from streamrec.rows.erased import Marks
from streamrec.rows.guests import Conventions
from streamrec.rows.relatives import has_probes, lookup_keys
from streamrec.rows.times import EARLIEST_UNIX_TIME
from streamrec.settings.inputs import EventSettings

Recall = Callable[[pa.Table], list[pa.Table]]  # from new rows to the stored ones that may bear on them


class Past:
    """What a store held when a model was opened from it, and the rows that the model has learned since."""

    def __init__(
        self, conventions: Conventions | None = None, marks: Marks | None = None, stored: Recall | None = None
    ) -> None:
        self.conventions = conventions or Conventions()
        self.marks = marks or Marks()
        self.stored = stored
        self.is_dated = False  # as in `check_events`
        self._tables: list[pa.Table] = []
        self._starts = [0]  # of the tables that are in the runs, among all their rows
        self._runs: list[tuple[np.ndarray, np.ndarray]] = []  # ascending keys, and the row of each
        self._latest = np.iinfo(np.int64).min

    def __copy__(self) -> "Past":
        copy = Past(self.conventions, self.marks, self.stored)
        copy.is_dated = self.is_dated
        for table in self._tables:
            copy.add(table)
        return copy

    def add(self, rows: pa.Table) -> None:
        """Remember a block, or outcomes."""
        if len(rows):
            self._tables.append(rows)
            self._latest = max(self._latest, int(rows["time"].to_numpy().max()))
            self.is_dated |= self._latest >= EARLIEST_UNIX_TIME

    def related(self, rows: pa.Table, names: EventSettings) -> list[pa.Table]:
        """The earlier rows that may bear on some checked ones, in the log's order."""
        found = self.stored(rows) if self.stored else []
        if not self._tables or (not has_probes(names) and rows["time"].to_numpy().min() > self._latest):
            return found
        self._index(names)
        wanted, places = lookup_keys(rows, names), []
        wanted = wanted[wanted != 0]
        for keys, numbers in self._runs:
            starts, stops = keys.searchsorted(wanted), keys.searchsorted(wanted, "right")
            places += [
                numbers[start:stop] for start, stop in set(zip(starts[starts < stops], stops[starts < stops]))
            ]
        if places:
            chosen = np.unique(np.concatenate(places))
            tables = np.searchsorted(self._starts, chosen, "right") - 1
            for table in np.unique(tables).tolist():
                own = self._tables[table].take(chosen[tables == table] - self._starts[table])
                found.append(conformed(own, OUTCOMES))
        return found

    def _index(self, names: EventSettings) -> None:
        """Put the latest tables into a run, and merge it with those that are no larger."""
        for table in self._tables[len(self._starts) - 1 :]:
            keys, start = lookup_keys(table, names), self._starts[-1]
            keys, numbers = keys[keys != 0], start + np.nonzero(keys)[1]
            while self._runs and len(self._runs[-1][0]) <= 2 * len(keys):
                older = self._runs.pop()
                keys, numbers = np.append(older[0], keys), np.append(older[1], numbers)
            order = np.argsort(keys, kind="stable")
            self._runs.append((keys[order], numbers[order]))
            self._starts.append(start + len(table))
