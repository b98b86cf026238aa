"""Ids that a login ties together share a lane for a round, whatever their hashes."""

import numpy as np
import pyarrow as pa

from streamrec.features.histories import shard_ties
from streamrec.features.logins import logins_in
from streamrec.features.users import SHARDS
from streamrec.pipelines.ties import replaced, smallest_of_ties
from streamrec.storage.commits import Commit, Snapshot
from streamrec.storage.log import records_between
from streamrec.storage.snapshots import shards_of
from streamrec.storage.store import Scratch


def find_ties(scratch: Scratch, commit: Commit, piece: tuple[int, int], start: Snapshot) -> str:
    """Spill pairs of hashes: a piece's logins, and the earlier logins of the ids that it names."""
    ties, named = [np.zeros((2, 0), np.uint64)], [np.zeros(0, np.uint64)]
    for kind, table in records_between(scratch.store, commit, *piece):
        if kind == "block":
            named.append(table["user_hash"].to_numpy())
            logins = logins_in(table)
            named.append(logins["visitor"])
            ties.append(np.stack([logins["visitor"], logins["account"]]))
    hashes, shards = np.unique(np.concatenate(named)), shards_of(scratch.store, start)
    while shards:  # one at a time is in memory
        shard = shards.pop()
        shard.wake(hashes[hashes % SHARDS == len(shards)])
        ties.append(shard_ties(shard))
    visitors, accounts = np.concatenate(ties, axis=1)
    return scratch.write(pa.table({"visitor": visitors, "account": accounts}))


def find_moves(scratch: Scratch, ties: list[str]) -> str:
    """Spill the hashes that go to the lane of another, and those others."""
    table = pa.concat_tables(map(scratch.read, ties))
    tied, smallest = smallest_of_ties(np.stack([column.to_numpy() for column in table.columns]))
    return scratch.write(pa.table({"tied": tied, "smallest": smallest}))


def lanes_of(hashes: np.ndarray, count: int, moves: pa.Table | None) -> np.ndarray:
    """The lane of each user's hash, given what `find_moves` spilled."""
    if moves is not None:
        hashes = replaced(hashes, moves["tied"].to_numpy(), moves["smallest"].to_numpy())
    return (hashes % count).astype(np.uint8)
