"""A bound on each user's weight in what is worked out from a stretch of the log.

The forests, their gate, the calibration, the risk, live quality and `evaluate` all average over baskets, so
one robot could decide them. A user who has more baskets or events than a limit keeps the share
(limit / count)² of them, as in the ranker's `streamrec.features.influence`. So nobody weighs more than the
limit, and the more extreme a user, the less they weigh.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import combine, uniform
from streamrec.features.logins import NOBODY
from streamrec.jit.compiler import kernel
from streamrec.records import basket_bounds

# The limit is the higher of these two. The first spares the regulars of a shop with few users, and the second
# the wholesale customers of a shop where most people buy once.
_TIMES_THE_MEDIAN = 16
_SHARE_OF_ALL = 0.02


class Shares:
    """The share of each user's baskets that counts. It is 1 for all but the few who are far too active."""

    def __init__(self, users: np.ndarray, counts: np.ndarray) -> None:
        """`users` are ascending hashes. `counts` has a column for each measure of their activity."""
        self._limited, self._shares = users[:0], np.zeros(0)  # those below 1
        is_named = users != NOBODY
        if len(named := counts[is_named]):
            usual_limit = _TIMES_THE_MEDIAN * np.median(named, axis=0)
            total = np.minimum(named, usual_limit).sum(axis=0) + counts[~is_named].sum(axis=0)
            shares = (np.maximum(usual_limit, _SHARE_OF_ALL * total) / named).min(axis=1) ** 2
            self._limited, self._shares = users[is_named][shares < 1], shares[shares < 1]

    @classmethod
    def among(cls, users: np.ndarray) -> "Shares":
        """The shares in a set of rows, from the hash of each row's user."""
        distinct, counts = np.unique(users, return_counts=True)
        return cls(distinct, counts[:, None])

    @classmethod
    def in_blocks(cls, blocks: Iterable[pa.Table]) -> "Shares":
        """The shares in some blocks, by their columns `first` and `user_hash`. It holds one at a time."""
        users, counts = [np.zeros(0, np.uint64)], [np.zeros((0, 2))]
        for block in blocks:
            bounds = basket_bounds(block)
            users.append(block["user_hash"].to_numpy()[bounds[:-1]])
            counts.append(np.column_stack([np.ones(len(bounds) - 1), np.diff(bounds)]))
            if sum(map(len, users[1:])) > len(users[0]):
                distinct, totals = _added(users, counts)
                users, counts = [distinct], [totals]
        return cls(*_added(users, counts))

    def of(self, users: np.ndarray) -> np.ndarray:
        """The share of each of these users, by their hashes."""
        shares, is_limited = np.ones(len(users)), np.isin(users, self._limited)
        shares[is_limited] = self._shares[self._limited.searchsorted(users[is_limited])]
        return shares


def _added(users: list[np.ndarray], counts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct users, ascending, and the sums of their rows of `counts`."""
    distinct, owners = np.unique(np.concatenate(users), return_inverse=True)
    return distinct, np.column_stack([np.bincount(owners, column) for column in np.concatenate(counts).T])


def thinned(chances: np.ndarray, keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """Whether each row is kept, with its chance. The draw depends on the row's key and the seed alone."""
    return _random_numbers(np.array(keys, np.int64), seed) < chances


@kernel
def _random_numbers(keys: np.ndarray, seed: int) -> np.ndarray:
    numbers = np.empty(len(keys))
    for row in range(len(keys)):
        numbers[row] = uniform(combine(combine(seed, 0x5A17), keys[row]))
    return numbers
