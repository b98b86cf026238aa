"""The tasks that read a table of items or users, check its changed rows, and store those that differ."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.pipelines.ingestion import on_sale
from streamrec.pipelines.ingestion.checking import Findings
from streamrec.pipelines.ingestion.digests import (
    Buckets,
    RowHashes,
)
from streamrec.pipelines.ingestion.posted import filed, flags_of, stored_rows
from streamrec.pipelines.ingestion.tasks import Job
from streamrec.pipelines.reading.formats.dialects import LINE
from streamrec.pipelines.reading.pieces import Piece
from streamrec.pipelines.reading.spills import Spill, gather, spill
from streamrec.records import COMPLETE
from streamrec.rows import check_profiles
from streamrec.rows.columns import Subject, id_column, select, wanted_columns, whole
from streamrec.rows.erased import among, belonging_to
from streamrec.rows.profiles import changed_profiles, merge_profiles
from streamrec.rows.values import as_texts
from streamrec.storage import Ref
from streamrec.storage.withdrawals import PROFILE_SOURCES

_TABLE_ROWS = 1 << 15  # of a stored table, which is read whole for the sake of one changed row
_ID_HASH = "\x1fid hash"  # a column beside the rows that were read


def read_pieces(job: Job, subject: Subject, name: str, pieces: Sequence[Piece]) -> tuple[Spill, RowHashes]:
    tables = [piece.read() for piece in pieces]
    if any(table.schema != tables[0].schema for table in tables):  # JSON's numbers may turn into text
        tables = [
            pa.table(
                {key: rows[key] if key == LINE else as_texts(whole(rows[key])) for key in rows.schema.names}
            )
            for rows in tables
        ]
    table = pa.concat_tables(tables, promote_options="default")
    columns = select(table, wanted_columns(job.settings, subject), name)
    hashes = RowHashes.of(columns, id_column(job.settings, subject))
    return spill(job.scratch, table.append_column(_ID_HASH, pa.array(hashes.ids))), hashes


def check_changed(
    job: Job, subject: Subject, forgotten: frozenset[int], changed: Buckets, name: str, read: Spill
) -> tuple[Findings, Spill, np.ndarray]:
    """Check the rows of some buckets. Also gives the hashed ids of those that gave no profile."""
    rows = read.read()
    if not changed.is_chosen.all():
        rows = rows.filter(changed.have(rows[_ID_HASH].to_numpy()))
    findings, profiles = check_rows(job, subject, forgotten, name, rows)
    lost = np.zeros(0, np.uint64)
    if len(profiles) < len(rows):
        lost = np.setdiff1d(rows[_ID_HASH].to_numpy(), hash_texts(profiles["id"]))
    return findings, spill(job.scratch, profiles), lost


def check_rows(
    job: Job, subject: Subject, forgotten: frozenset[int], name: str, table: pa.Table, *carried: str
) -> tuple[Findings, pa.Table]:
    """The good rows as profiles, with the `carried` columns of the table beside them."""
    profiles, rejected, counts = check_profiles(table, job.settings, subject, name)
    good = np.delete(np.arange(len(table)), rejected["index"].to_numpy())
    for column in carried:
        profiles = profiles.append_column(column, table[column].take(good))
    if forgotten and subject == "users":
        profiles = profiles.filter(~among(profiles["id"], forgotten))
        rejected = rejected.filter(~belonging_to(rejected, forgotten))
    findings = Findings(counts)
    findings.note_rejections(job, rejected, table[LINE].to_numpy(), PROFILE_SOURCES[subject], name)
    return findings, profiles


class Written(NamedTuple):
    tables: list[Ref]
    has_new_ids: bool
    changes_membership: bool


def write_changes(
    job: Job, subject: Subject, spills: list[Spill], earlier: Sequence[Ref], complete: bool, changed: Buckets
) -> Written:
    """Store the rows that differ from the `earlier` tables, and which items a `complete` catalogue has."""
    store, size = job.store, min(job.sizes.block_rows, _TABLE_ROWS)
    given = rows = gather(spills)
    has_new_ids = True
    if earlier:
        stored = stored_rows(store, earlier, changed)
        known = merge_profiles([filed(stored)])
        rows = changed_profiles(merge_profiles([given]), known)
        has_new_ids = pc.count(pc.index_in(rows["id"], known["id"])).as_py() < len(rows)
    elif complete:
        rows = rows.append_column(COMPLETE, pa.repeat(True, len(rows)))
    refs = [store.write_table(subject, rows[start : start + size]) for start in range(0, len(rows), size)]
    if not (complete and earlier):
        return Written(refs, has_new_ids, True)
    flags = pa.concat_tables([flags_of(stored), flags_of(rows)])
    membership = on_sale.write_membership(
        store, flags, given["id"].combine_chunks(), on_sale.is_complete(store, earlier)
    )
    return Written(refs + membership, has_new_ids, has_new_ids or bool(membership))
