"""Ids that a login ties together share a lane for a round, whatever their hashes."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from streamrec.features.hashing import hash_texts
from streamrec.features.users import LINK, SHARDS
from streamrec.storage.commits import Commit, Snapshot
from streamrec.storage.log import records_between
from streamrec.storage.snapshots import shards_of
from streamrec.storage.store import Scratch


def find_ties(scratch: Scratch, commit: Commit, piece: tuple[int, int], start: Snapshot) -> str:
    """Spill pairs of hashes: a piece's logins, and the earlier logins of the ids that it names."""
    ties, named = [np.zeros((2, 0), np.uint64)], [np.zeros(0, np.uint64)]
    for kind, table in records_between(scratch.store, commit, *piece):
        if kind == "block":
            named.append(users := table["user_hash"].to_numpy())
            if "visitor" in table.column_names:
                rows = np.flatnonzero(table["visitor"].is_valid().to_numpy())
                named.append(visitors := hash_texts(table["visitor"].take(rows)))
                ties.append(np.stack([visitors, users[rows]]))
    hashes, shards = np.unique(np.concatenate(named)), shards_of(scratch.store, start)
    while shards:  # one at a time is in memory
        shard = shards.pop()
        shard.wake(hashes[hashes % SHARDS == len(shards)])
        accounts = shard.rows["totals"][: shard.registry.count, LINK].view(np.uint64)
        rows = np.flatnonzero(accounts)
        ties.append(np.stack([shard.registry.hashes[rows], accounts[rows]]))
    visitors, accounts = np.concatenate(ties, axis=1)
    return scratch.write(pa.table({"visitor": visitors, "account": accounts}))


def find_moves(scratch: Scratch, ties: list[str], count: int) -> str:
    """Spill the ascending hashes that go to another of `count` lanes than their own, and that lane."""
    table = pa.concat_tables(map(scratch.read, ties))
    hashes, ends = np.unique(np.append(table["visitor"], table["account"]), return_inverse=True)
    graph = sparse.coo_matrix((np.ones(len(table)), ends.reshape(2, -1)), (len(hashes), len(hashes)))
    groups = sparse.csgraph.connected_components(graph, directed=False)[1]
    lanes = (hashes % count)[np.unique(groups, return_index=True)[1]][groups]  # of each group's least hash
    moved = lanes != hashes % count
    return scratch.write(pa.table({"hash": hashes[moved], "lane": lanes[moved]}))


def lanes_of(hashes: np.ndarray, count: int, moves: pa.Table | None) -> np.ndarray:
    """The lane of each user's hash, given what `find_moves` spilled."""
    lanes = hashes % count
    if moves is not None and len(moves):
        rows = (known := moves["hash"].to_numpy()).searchsorted(hashes).clip(max=len(moves) - 1)
        lanes = np.where(known[rows] == hashes, moves["lane"].to_numpy()[rows], lanes)
    return lanes.astype(np.uint8)
