"""The window of sampled shortlists: which baskets enter it, and its table, which has a row a shortlist."""

from collections.abc import Iterable
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.ranking.shortlists import FEATURES, Shortlists
from streamrec.records import basket_bounds
from streamrec.reranking.binned import BinnedFeatures
from streamrec.reranking.shares import NOBODY, Shares, thinned

BLOCK_COLUMNS = ("sequence", "first", "user_hash")  # what `sampled` reads

_EACH_LIST = ("sequence", "time", "user_hash", "history", "wanted", "wanted_new")
_EACH_ROW = ("item", "seen", "taken")
_WIDEST = 20  # the window spans at most this many baskets for each that it holds
_LEAST_USERS = 50
_SPANNED = 3  # and, in a log that is long enough, one basket in this many


def sampled(newest_first: Iterable[pa.Table], size: int, seed: int, last: float = inf) -> np.ndarray:
    """The sequence numbers of the baskets that enter a window of `size`, from the log's blocks.

    The window spans the log's latest third, where the ranker is much like the one that will serve, and no
    more than the `last` events. A large basket teaches more than a small one, so down to a third as many are
    drawn. Each basket counts by its user's share, so a robot neither fills the window nor shortens it.
    """
    if not (blocks := _latest(newest_first, _SPANNED * _WIDEST * size)):
        return np.zeros(0, np.int64)
    log = pa.concat_tables(blocks[::-1])
    bounds = basket_bounds(log)
    sizes, sequences = np.diff(bounds), log["sequence"].to_numpy()[bounds[:-1]]
    weights = Shares.in_blocks(blocks).of(log["user_hash"].to_numpy()[bounds[:-1]])
    events_a_basket = weights @ sizes / weights.sum()
    size = int(size / min(max(events_a_basket / 2, 1), 3))
    span = min(max(weights.sum() // _SPANNED, size), _WIDEST * size, max(last / events_a_basket, 1))
    recent = np.cumsum((weights * sizes)[::-1])[::-1] <= span * events_a_basket
    return sequences[recent & thinned(weights * min(size / span, 1), sequences, seed)]


def _latest(newest_first: Iterable[pa.Table], baskets: int) -> list[pa.Table]:
    """The first blocks that hold so many baskets between them, of enough users to tell what is usual."""
    blocks, users, next_look = [], [], baskets
    for block in newest_first:
        blocks.append(block)
        users.append(block["user_hash"].filter(block["first"]).to_numpy())
        if (read := sum(map(len, users))) >= next_look:
            hashes, counts = np.unique(np.concatenate(users), return_counts=True)
            if np.where(hashes == NOBODY, counts, counts.clip(max=baskets // _LEAST_USERS)).sum() >= baskets:
                break
            next_look = 2 * read
    return blocks


def to_table(lists: Shortlists) -> pa.Table:
    """Shortlists for storage, with their features in bins."""
    bounds, binned = lists.bounds.astype(np.int32), BinnedFeatures.of(lists.features)
    columns = {name: pa.array(getattr(lists, name)) for name in _EACH_LIST}
    columns |= {name: pa.ListArray.from_arrays(bounds, getattr(lists, name)) for name in _EACH_ROW}
    columns["scores"] = pa.ListArray.from_arrays(bounds, binned.scores.view(np.uint16))
    columns["bins"] = pa.ListArray.from_arrays(bounds * len(FEATURES), binned.bins.ravel())
    return pa.table(columns)


def from_table(table: pa.Table) -> Shortlists:
    """The inverse of `to_table`, but that the features stay in their bins."""

    def rows(name: str) -> np.ndarray:
        return np.concatenate([chunk.flatten().to_numpy(False) for chunk in table[name].chunks])

    return Shortlists(
        **{name: table[name].to_numpy() for name in _EACH_LIST},
        **{name: rows(name) for name in _EACH_ROW},
        bounds=np.append(0, np.cumsum(pc.list_value_length(table["item"]), dtype=np.int64)),
        features=BinnedFeatures(rows("scores").view(np.float16), rows("bins").reshape(-1, len(FEATURES))),
    )


def cut(lists: Shortlists, start: int, stop: int | None = None) -> Shortlists:
    """A run of the shortlists, without a copy."""
    bounds = lists.bounds[start : None if stop is None else stop + 1]
    return Shortlists(
        **{name: getattr(lists, name)[start:stop] for name in _EACH_LIST},
        **{name: getattr(lists, name)[bounds[0] : bounds[-1]] for name in (*_EACH_ROW, "features")},
        bounds=bounds - bounds[0],
    )


def owners(lists: Shortlists) -> np.ndarray:
    """The shortlist of each row."""
    return np.repeat(np.arange(len(lists.sequence)), np.diff(lists.bounds))
