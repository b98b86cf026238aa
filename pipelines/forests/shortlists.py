"""The window of sampled shortlists, as a store keeps it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from zlib import crc32

import numpy as np
import pyarrow as pa

from streamrec.ranking.shortlists import FEATURES, Shortlists
from streamrec.records import basket_bounds
from streamrec.reranking import window
from streamrec.settings import Settings
from streamrec.settings.forest import ForestSettings
from streamrec.storage import Commit, ForestState, Store
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import Entry

_LAYOUT = crc32(str(FEATURES).encode())


def choose_baskets(store: Store, settings: Settings, commit: Commit, last: float) -> np.ndarray:
    """The sequence numbers of the baskets that get a shortlist, among the `last` events of a commit's log."""
    blocks = _whole_blocks(store, commit.entries("block")[::-1])
    return window.sampled(blocks, settings.forest.shortlists, settings.ranker.seed, last)


def _whole_blocks(store: Store, entries: Iterable[Entry]) -> Iterator[pa.Table]:
    """A damaged block that was learned before must not keep new events from being learned."""
    for entry in entries:
        with suppress(Damaged):
            yield store.read_table(entry.ref, window.BLOCK_COLUMNS)


def sample_baskets(block: pa.Table, chosen: np.ndarray) -> np.ndarray:
    """Whether each of a block's baskets is among those that `choose_baskets` gave."""
    return np.isin(block["sequence"].to_numpy()[basket_bounds(block)[:-1]], chosen)


def add_shortlists(
    store: Store, settings: Settings, state: ForestState, shortlists: Sequence[Shortlists]
) -> ForestState:
    """Append to the window, and drop the tables that it has outgrown."""
    if state.notes.get("layout") != _LAYOUT:  # what another release kept of other features is of no use
        state = ForestState(notes={"layout": _LAYOUT})
    tables = [window.to_table(lists) for lists in shortlists if len(lists.sequence)]
    if not tables:
        return state
    size, kept = settings.forest.shortlists, list(state.window)
    # A table joins the one before it once it is as large, so there are few and each is rewritten seldom.
    while kept and kept[-1].rows <= min(sum(map(len, tables)), size // 16):
        tables.insert(0, store.read_table(kept.pop()))
    kept.append(store.write_table("shortlists", pa.concat_tables(tables)[-size:]))
    while sum(ref.rows for ref in kept[1:]) >= size:
        del kept[0]
    return state.model_copy(update={"window": kept})


def forget_users(store: Store, state: ForestState, users: Collection[int]) -> ForestState:
    """The state without the shortlists of the users with these hashes. Nothing else in it names a user."""
    kept, hashes = [], np.fromiter(users, np.uint64)
    for ref in state.window:
        others = ~np.isin(store.read_table(ref, ["user_hash"])["user_hash"].to_numpy(), hashes)
        if others.all():
            kept.append(ref)
        elif others.any():
            kept.append(store.write_table("shortlists", store.read_table(ref).filter(others)))
    return state.model_copy(update={"window": kept})


def read_window(store: Store, state: ForestState, settings: ForestSettings) -> Shortlists:
    """The latest shortlists, as many as the settings allow."""
    table = pa.concat_tables(store.read_table(ref) for ref in state.window)
    return window.from_table(table[-settings.shortlists :])
