"""The store: immutable Zarr objects, named by create-only commits.

    commits/000000000042.json      one for each kept version
    commits/000000000042.TIME      empty, beside the latest commit, so that its loss is noticed
    objects/KIND-TIME-RANDOM/      Zarr v3 groups, which never change
    inbox/                         rows accepted over HTTP and not yet committed: gzipped JSON arrays
    exposures/                     who was shown what, as Parquet files by day
    turns/                         asks `watch` to pause for another writer
    scratch/                       the spills of running jobs

A commit is JSON. Its first key, `checksum`, is the CRC-32 of the bytes after the first comma.

    format, version, time, action  3; the commit's number; seconds since 1970; what made it
    settings                       every setting that reading and serving need, defaults included
    log                            tables of the kinds items, users, block, outcomes, shown and rejected,
                                   each with the `first` and `last` version that its rows arrived with
    next_sequence, baskets,
    totals, users, items           the next event's number, and counts
    snapshot                       the ranker after the records up to its `version`: a `shared` object with
                                   its `patch`, and the `layers` of each shard of users, oldest first
    forest, parts                  the forests and shortlists; the state of sources, feeds and live quality
    lineage                        changes when a version is not the one before plus new records
    withdrawn, lacking, forgotten  what rollbacks took out, its events by source, and marks of erased users
    kept, horizon                  the earlier versions, and the time before which unneeded files may go

A version's ranker is its snapshot, followed by the later records: in order of arrival, and within one version
item rows, then user rows, then blocks with the outcomes and shown lists among them by time.
`streamrec.records` has the columns. A merged table gives each row's version in a column `arrival`. Item and
user rows that came by HTTP are stored whole: they are true in a column `posted`, and `posted_fields` names
what was posted. Item rows that later ones have replaced keep only what the ranker learned from, as `thinning`
says.

A commit names an object with the CRC-32 of the group's `zarr.json`, whose attribute `checksums` holds that of
every other file. All are synced to disk before the commit is made. The attribute `arrays` gives each array's
`dtype` and `shape`. Those of 1 MiB or more are flat Zarr arrays under their own names. The others lie in the
array `packed`, at a byte `offset`. In a table, a text column is codes into `NAME.text` cut at `NAME.bounds`,
a list column is lengths into `NAME.values`, `NAME.null` marks nulls, and a column that is all null has no
array. Nor has one of the type `hash`: `user_hash` and `item_hash` then follow from `user` and `item`.
Tables of format 1 have no `format` in their `meta`. They lack the columns `order`, `amount`, `visitor`
and `returned`, and their ids such as `14006.0` are read as `14006`. Tables of format 2 lack `updated`, `copy`
and `kind`, and do not mark visitors' ids; `migration` says how they are read.

Users are divided into 16 shards by the hash of their id. A snapshot writes the users who changed as a new
layer of their shard, and merges it with the layers below unless they have four times the users. A layer's
`pages` are LZ4 blocks of about 16 KiB of users, in the order of their `hashes`. The shared state is written
as a patch, and whole again once the patches would together outweigh it, or after `forget`. A model keeps its
layers' files open, so it works on when they are deleted. From S3 or a network disk it copies them to files
without a name, which vanish with the process.

A commit is created only if it does not exist, so there is no lock to expire. A file is deleted only if it is
older than the horizon, which trails the clock by the grace and never passes the latest commit. A commit that
would name such a file is refused, and a reader that outlasts the grace starts again on the latest version.
Every writer cleans up first, so a disk that expired files have filled recovers.
"""

from streamrec.storage.backends.faults import Conflict, Damaged, Unavailable
from streamrec.storage.commits import Commit, ForestState, Part, Ref
from streamrec.storage.store import Scratch, Store

__all__ = ["Commit", "Conflict", "Damaged", "ForestState", "Part", "Ref", "Scratch", "Store", "Unavailable"]
