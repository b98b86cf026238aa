"""The lists that services and exports have recorded, as a feed that gives each exactly once."""

import time
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from streamrec.features.hashing import hash_texts
from streamrec.features.occurrences import occurrences
from streamrec.pipelines.ingestion import Feed
from streamrec.pipelines.ingestion.feeds.batch import SERVED, Batch
from streamrec.records import OUTCOMES, SHOWN, conformed
from streamrec.storage import Commit, Damaged, Part, Store, exposures
from streamrec.storage.exposures import EXPOSURES, File
from streamrec.storage.retention import DAY


class ServedCursor(BaseModel):
    """What a commit has taken: all that was written before a day, and so many rows of each later series."""

    day: str = ""
    taken: dict[str, int] = Field(default_factory=dict)


def take_served(store: Store, head: Commit, limit: float) -> Batch:
    """The recorded lists that `head` lacks: about `limit` at most."""
    cursor, batch = ServedCursor.model_validate(head.part(SERVED).state or {}), Batch()
    listed = _files_by_series(store, head, cursor.day)
    wanted: dict[str, range] = {}
    for series, files in listed.items():
        start = max(cursor.taken.get(series, 0), min(file.numbers.start for file in files))
        end = max(file.numbers.stop for file in files)
        if start < (stop := int(min(end, start + limit))):
            wanted[series], limit = range(start, stop), limit - (stop - start)
        batch.more |= stop < end
    if not wanted:
        return batch

    # A listing can miss a file that is being merged. Two in a row do not both miss its rows.
    again = _files_by_series(store, head, cursor.day)
    for series, numbers in wanted.items():
        rows = _read(store, {*listed[series], *again[series]}, series, numbers, batch.problems)
        batch.feeds.append(Feed(SERVED, _as_lists(rows), "shown"))
        cursor.taken[series] = numbers.stop
    if not batch.more:  # yesterday stays open, as the writers' clocks may differ
        cursor.day = exposures.day_of(time.time() - DAY)
    recent = {series for series, files in listed.items() if any(file.day >= cursor.day for file in files)}
    cursor.taken = {series: count for series, count in cursor.taken.items() if series in recent}
    batch.parts[SERVED] = Part(state=cursor.model_dump())
    return batch


def _files_by_series(store: Store, head: Commit, since: str) -> defaultdict[str, list[File]]:
    found = defaultdict(list)
    for file in exposures.current_files(store, head, since):
        if file.series:
            found[file.series].append(file)
    return found


def _read(store: Store, files: set[File], series: str, numbers: range, problems: list[str]) -> pa.Table:
    """The rows of a series with some numbers, each once and in order. A damaged file's are lost."""
    tables = [EXPOSURES.empty_table()]
    for file in files:
        if file.numbers.start < numbers.stop and numbers.start < file.numbers.stop:
            try:
                tables += exposures.read_all(store, [file], files)
            except Damaged as damage:
                problems.append(str(damage))
    rows = pa.concat_tables(tables)
    rows = rows.filter(pc.equal(rows["series"], series))
    found, places = np.unique(rows["number"].to_numpy(), return_index=True)
    return rows.take(places[(found >= numbers.start) & (found < numbers.stop)])


def _as_lists(rows: pa.Table) -> pa.Table:
    """Exposures as rows of the log, less those with no item and those whose user cannot be told."""
    rows = rows.filter(pc.and_not(pc.greater(pc.list_value_length(rows["items"]), 0), rows["is_ambiguous"]))
    times = rows["time"].to_numpy()
    # The shelves of one page follow each other by a microsecond, so that they stay apart in an export.
    times = times + occurrences(hash_texts(rows["user"]), times)
    kinds = np.full(len(rows), SHOWN, np.int8)
    served = np.ones(len(rows), bool)
    return conformed(rows, OUTCOMES, time=times, passed_over=rows["items"], kind=kinds, served=served)
