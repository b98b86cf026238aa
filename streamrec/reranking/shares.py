"""A bound on each user's weight in what is worked out from a stretch of the log.

The forests, their gate, the calibration, the risk, live quality and `evaluate` all average over baskets, so
one robot could decide them. A user who has more baskets or events than a limit keeps the share
(limit / count)² of them, as in the ranker's `streamrec.features.influence`. So nobody weighs more than the
limit, and the more extreme a user, the less they weigh.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from streamrec.features.hashing import combine, hash_text, uniform
from streamrec.jit.compiler import kernel
from streamrec.records import GUEST, basket_bounds

# The limit is the higher of these two. The first spares the regulars of a shop with few users, and the second
# the wholesale customers of a shop where most people buy once.
_TIMES_THE_MEDIAN = 16
_SHARE_OF_ALL = 0.02
NOBODY = hash_text(GUEST)  # each of these baskets is another person's


class Shares:
    """The share of each user's baskets that counts. It is 1 for all but the few who are far too active."""

    def __init__(self, limited: pd.Series) -> None:
        self._limited = limited  # the shares below 1, by the user's hash

    @classmethod
    def among(cls, users: np.ndarray) -> "Shares":
        """The shares in a set of rows, from the hash of each row's user."""
        return cls._from_counts(pd.Series(users).value_counts(sort=False).to_frame())

    @classmethod
    def in_blocks(cls, blocks: Iterable[pa.Table]) -> "Shares":
        """The shares in some blocks, by their columns `first` and `user_hash`. It holds one at a time."""
        counts: list[pd.DataFrame] = []
        for block in blocks:
            bounds = basket_bounds(block)
            sizes = pd.Series(np.diff(bounds), block["user_hash"].to_numpy()[bounds[:-1]])
            counts.append(sizes.groupby(level=0, sort=False).agg(["size", "sum"]))
            if sum(map(len, counts[1:])) > len(counts[0]):
                counts = [_added(counts)]
        return (
            cls._from_counts(_added(counts)) if counts else cls(pd.Series([], np.zeros(0, np.uint64), float))
        )

    @classmethod
    def _from_counts(cls, counts: pd.DataFrame) -> "Shares":
        """`counts` has a row for each user, and a column for each measure of their activity."""
        named = counts[counts.index != NOBODY]
        usual_limit = _TIMES_THE_MEDIAN * named.median()
        total = named.clip(upper=usual_limit, axis=1).sum() + counts[counts.index == NOBODY].sum()
        shares = (np.maximum(usual_limit, _SHARE_OF_ALL * total) / named).min(axis=1) ** 2
        return cls(shares[shares < 1])

    def of(self, users: np.ndarray) -> np.ndarray:
        """The share of each of these users, by their hashes."""
        return np.append(self._limited.to_numpy(), 1.0)[self._limited.index.get_indexer(users)]


def _added(counts: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(counts).groupby(level=0, sort=False).sum()


def thinned(chances: np.ndarray, keys: np.ndarray, seed: int = 0) -> np.ndarray:
    """Whether each row is kept, with its chance. The draw depends on the row's key and the seed alone."""
    return _random_numbers(np.array(keys, np.int64), seed) < chances


@kernel
def _random_numbers(keys: np.ndarray, seed: int) -> np.ndarray:
    numbers = np.empty(len(keys))
    for row in range(len(keys)):
        numbers[row] = uniform(combine(combine(seed, 0x5A17), keys[row]))
    return numbers
