"""The ledger of sources as other jobs need it, and keeping it true when rows leave the log."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.logins import plain_ids_of
from streamrec.pipelines.ingestion.indexing import index_of
from streamrec.pipelines.ingestion.ingested import Correction
from streamrec.pipelines.ingestion.ledger import PART, Ledger
from streamrec.pipelines.ingestion.tasks import Job
from streamrec.pipelines.reading.formats.fingerprints import Fingerprint
from streamrec.pipelines.reading.pieces import USUAL_SIZES
from streamrec.records import basket_count, with_columns
from streamrec.rows.columns import Subject
from streamrec.rows.keys import hash_cells, row_keys
from streamrec.rows.values import present
from streamrec.storage import Commit, Ref, Store
from streamrec.storage.commits import Entry
from streamrec.storage.log import read_entry, select, write_entry
from streamrec.storage.migration import unmarked_visitors
from streamrec.storage.stored_settings import settings_of


def names(store: Store, commit: Commit) -> dict[int, str]:
    """The name of each source, by the number that its rows carry."""
    return {number: source.name for number, source in Ledger(store, commit).sources.items()}


def withdraw(
    store: Store, head: Commit, draft: Commit, numbers: Collection[int], omitted: Collection[int] = ()
) -> None:
    """Give a rollback's draft its ledger. `numbers` are the sources that now lack events.

    Their files stay known, so that they are not learned again, while a corrected one is. The `omitted` are
    to be as if they had never come, so the files whose duplicates they may have given are read again.
    """
    ledger, events = Ledger(store, head), Counter[int]()
    job = Job(settings_of(store, draft), store, None, USUAL_SIZES)
    ledger.upgrade(index_of(job, draft.log), unmarked_visitors(store.read_table, head))
    ledger.digests.clear()
    for entry in draft.entries("block"):
        found, counts = np.unique(store.read_table(entry.ref, ["source"])["source"], return_counts=True)
        events.update(dict(zip(found.tolist(), counts.tolist())))
    others = {n: source for n, source in ledger.sources.items() if n not in numbers and n not in omitted}
    again = {source.fingerprint for source in others.values() if omitted and source.duplicates}
    for number, source in list(ledger.sources.items()):
        now = source._replace(events=events[number], withdrawn=number in numbers)
        if number in others and source.fingerprint in again and source.fingerprint.length:
            now = now._replace(fingerprint=Fingerprint(), duplicates=0)
            ledger.sight(source.name, stamp="")
        if now != source:
            ledger.sources[number] = now
    draft.parts[PART] = ledger.to_part()


def without_rows(
    job: Job, log: Sequence[Entry], rows: pa.Table, sources: Collection[int], in_log: Sequence[Subject]
) -> list[Entry]:
    """A log less the latest records that the `sources` made of some checked rows.

    A user or an item goes too if only these rows, as columns of the log, told of it.
    """
    store = job.store
    times = rows["time"].to_numpy()
    rest = list(log)
    wanted = Counter(row_keys(rows).tolist())

    def keep(place: int, table: pa.Table, kept: np.ndarray) -> None:
        if not kept.all():
            kind = rest[place].kind
            rest[place : place + 1] = (
                [write_entry(store, kind, select(kind, table, kept))] if kept.any() else []
            )

    for place, entry in reversed(list(enumerate(rest))):
        span = entry.ref.span if entry.kind in ("block", "outcomes") else None
        if span and +wanted and span[0] <= times.max() and times.min() <= span[1]:
            table = read_entry(store, entry)
            keys, kept = row_keys(table), np.ones(len(table), bool)
            own = np.isin(keys, np.array(list(wanted), np.uint64)) & np.isin(table["source"], list(sources))
            for row in np.flatnonzero(own)[::-1]:
                kept[row] = wanted[int(keys[row])] <= 0
                wanted[int(keys[row])] -= 1
            keep(place, table, kept)
    if rest == list(log):
        return rest
    for subject in in_log:
        key = subject.removesuffix("s")
        ids = rows[key]
        for entry in (entry for entry in rest if entry.kind == "block" and len(ids)):
            ids = ids.filter(pc.invert(pc.is_in(ids, store.read_table(entry.ref, [key])[key].unique())))
        for place, entry in reversed(list(enumerate(rest))):
            if entry.kind == subject and len(ids):
                table = read_entry(store, entry)
                keep(place, table, ~present(pc.index_in(table["id"], ids)))
    return rest


def correction(store: Store, before: Sequence[Entry], after: Sequence[Entry]) -> Correction:
    """What a log lost by `without_rows`."""
    lost = Counter[str]()
    for sign, entries in ((1, set(before) - set(after)), (-1, set(after) - set(before))):
        for entry in entries:
            lost[entry.kind] += sign * entry.ref.rows
            if entry.kind == "block":
                lost["baskets"] += sign * basket_count(store.read_table(entry.ref, ["first"]))
    return Correction(tuple(after), lost["block"], lost["baskets"], lost["outcomes"])


def unmatched(store: Store, old: Sequence[Ref], new: Sequence[Ref], sources: Collection[int]) -> set[int]:
    """Those of the `sources` with an event in the `old` blocks that the `new` ones have no match for.

    The settings may have changed between the two, so only users and items are compared.
    """

    def pairs(ref: Ref) -> tuple[np.ndarray, np.ndarray]:
        rows = store.read_table(ref, ["user", "item", "source"])
        plain = plain_ids_of(rows["user"])  # format 2 had no mark
        return hash_cells(with_columns(rows, user=plain), ["user", "item"]), rows["source"].to_numpy()

    theirs = [
        np.stack([keys, owners.astype(np.uint64)])[:, np.isin(owners, list(sources))]
        for keys, owners in map(pairs, old)
    ]
    keys, owners = np.concatenate([np.empty((2, 0), np.uint64), *theirs], axis=1)
    distinct, places = np.unique(keys, return_inverse=True)
    lacking = np.zeros(len(distinct), int)
    for sign, refs in ((1, old), (-1, new)):
        for found, _ in map(pairs, refs):
            np.add.at(lacking, np.searchsorted(distinct, found[np.isin(found, distinct)]), sign)
    return set(owners[lacking[places] > 0].tolist())
