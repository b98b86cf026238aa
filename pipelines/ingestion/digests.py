"""Finding the few rows that have changed in a large table of items or users, before any is checked.

Rows fall into buckets by their ids, and the store keeps a digest of each bucket's cells. Only the buckets
whose digests differ are checked and compared with the log.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_text, hash_texts
from streamrec.rows.keys import mixed
from streamrec.rows.values import as_texts, plain_ids, present

FEWEST_DIGESTED = 4096  # rows. A smaller table is compared in the time that its digests take to write
_BUCKET_ROWS = 16  # at most, on average. With more, digests take fewer bytes and a change takes longer
_UNKNOWN = 1  # in the place of a digest, for a bucket that is checked each time


class RowHashes(NamedTuple):
    """Of each row of a table."""

    ids: np.ndarray
    cells: np.ndarray

    @classmethod
    def of(cls, columns: Mapping[str, pa.Array], key: str) -> "RowHashes":
        cells = np.zeros(len(columns[key]), np.uint64)
        for name in sorted(columns):
            texts = as_texts(columns[name])
            cells = mixed(cells, hash_texts(texts) * present(texts) + hash_text(name))
        return cls(hash_texts(plain_ids(as_texts(columns[key]))), cells)


class Buckets(NamedTuple):
    """Some of the buckets."""

    is_chosen: np.ndarray  # bool a bucket

    def have(self, id_hashes: np.ndarray) -> np.ndarray:
        """Whether each id is in one of them."""
        return self.is_chosen[_buckets(id_hashes, len(self.is_chosen))]


EVERY_BUCKET = Buckets(np.ones(1, bool))


def digests_of(pieces: list[RowHashes], is_complete: bool) -> np.ndarray:
    """The digests of a table. The order of its rows does not count, so an id that repeats gives none."""
    ids, cells = (np.concatenate(hashes) for hashes in zip(*pieces))
    # A row that leaves a complete catalogue drops its item, so the two sorts of table never look alike.
    digests = np.full(1 << (len(ids) // _BUCKET_ROWS).bit_length(), 2 * is_complete, np.uint64)
    np.add.at(digests, _buckets(ids, len(digests)), cells)
    ids.sort()
    distrust(digests, ids[1:][ids[1:] == ids[:-1]])
    return digests


def distrust(digests: np.ndarray, id_hashes: np.ndarray) -> None:
    """Have the buckets of some ids checked the next time too."""
    digests[_buckets(id_hashes, len(digests))] = _UNKNOWN


def differing(digests: np.ndarray, known: np.ndarray) -> Buckets:
    """The buckets whose rows may differ between two tables."""
    if len(digests) != len(known):
        return EVERY_BUCKET
    return Buckets((digests != known) | (digests == _UNKNOWN))


def _buckets(id_hashes: np.ndarray, count: int) -> np.ndarray:
    return (id_hashes & np.uint64(count - 1)).view(np.int64)
