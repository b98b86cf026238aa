"""The window of sampled shortlists, as a store keeps it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from zlib import crc32

import numpy as np
import pyarrow as pa

from streamrec.pipelines.cluster.memory import release_memory
from streamrec.ranking.shortlists import FEATURES, Shortlists
from streamrec.records import basket_bounds
from streamrec.reranking import window
from streamrec.settings import Settings
from streamrec.settings.forest import ForestSettings
from streamrec.storage import Commit, ForestState, Store
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import Entry

_LAYOUT = crc32(f"{FEATURES} in bins".encode())
_TABLES = 16  # a table is complete once it holds more than one in so many of the window's shortlists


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


class WindowWriter:
    """Appends shortlists to the window, and holds no more of them than make one table."""

    def __init__(self, store: Store, settings: Settings, state: ForestState) -> None:
        if state.notes.get("layout") != _LAYOUT:  # what another release kept of other features is of no use
            state = ForestState(notes={"layout": _LAYOUT})
        self._store, self._state, self._size = store, state, settings.forest.shortlists
        self._written = list(state.window)
        self._waiting: list[pa.Table] = []

    def add(self, lists: Shortlists) -> None:
        if len(lists.sequence):
            self._waiting.append(window.to_table(lists))
        if self._waiting_rows() > self._size // _TABLES:
            self._write()

    def finish(self) -> ForestState:
        """The state with the new tables, and without those that the window has outgrown."""
        if self._waiting:
            self._write()
        return self._state.model_copy(update={"window": self._written})

    def _waiting_rows(self) -> int:
        return sum(map(len, self._waiting))

    def _write(self) -> None:
        written = self._written
        # A table joins the one before it once it is as large, so there are few and each is rewritten seldom.
        while written and written[-1].rows <= min(self._waiting_rows(), self._size // _TABLES):
            self._waiting.insert(0, self._store.read_table(written.pop()))
        written.append(self._store.write_table("shortlists", pa.concat_tables(self._waiting)[-self._size :]))
        self._waiting = []
        while sum(ref.rows for ref in written[1:]) >= self._size:
            del written[0]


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
    release_memory()  # that of the ranker
    table = pa.concat_tables(store.read_table(ref) for ref in state.window)
    return window.from_table(table[-settings.shortlists :])
