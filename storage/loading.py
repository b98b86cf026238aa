"""Opening a store as a `Recommender`, and keeping that one fresh. No cluster is needed."""

import os
from contextlib import suppress

from streamrec.recommender import Recommender
from streamrec.reranking.reranker import Reranker
from streamrec.rows.erased import Marks
from streamrec.settings import Settings
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import Commit, Snapshot
from streamrec.storage.forgetting import marks_of
from streamrec.storage.log import is_dated, records, rows_since
from streamrec.storage.migration import has_line_index
from streamrec.storage.recall import StoredPast
from streamrec.storage.recorder import Recorder
from streamrec.storage.snapshots import learn_records, ranker_at, usable_forest, usable_snapshot
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import conventions_of, settings_of

# Requests wait while a model learns. Past this many events and lists, a newer snapshot is opened instead.
CATCH_UP_EVENTS = 100_000
# A user who changes is unpacked into memory. Once those take this much, the next snapshot is opened, which
# has them on disk. For a large model that is worth it only once they take about as much as the rest of it.
CHANGED_BYTES = 32 << 20
_UNPACKING = 3  # about how many times its files' size the shared state takes in memory


def load(location: str | os.PathLike[str], version: int | None = None) -> Recommender:
    """Open a store as a recommender. No cluster is needed.

    Parameters
    ----------
    location
        The store's folder, or its `s3://` address.
    version
        An earlier version that the store keeps; by default the latest.

    Examples
    --------
    >>> import streamrec
    >>> from streamrec import examples
    >>> _ = streamrec.fit(examples.settings("shop.store"), examples.events(), examples.items(), quiet=True)
    >>> streamrec.load("shop.store").version
    1
    """
    store = Store(location)
    return store.with_head(
        lambda head: open_commit(store, head if version is None else store.at(version, head))
    )


def catch_up(model: Recommender, store: Store) -> Recommender:
    """The latest version: `model` itself after it has learned the new records, where that is possible.

    Other threads may use `model` meanwhile. If the store cannot be read, it stays as it was.
    """
    if (newer := store.newer_than(model.commit)) is None:
        return model
    with suppress(Damaged):  # a later commit may have replaced what this one names
        return _advance(model, store, newer)
    return store.with_head(lambda head: _advance(model, store, head))


def open_commit(store: Store, commit: Commit, lazy: bool = False) -> Recommender:
    """The model of one commit. Its files outlast its retirement by `retention.grace_seconds`.

    A `lazy` model opens each shard of users when it is first needed. Any other is done with the store.
    """
    settings = settings_of(store, commit)
    ranker = ranker_at(store, settings, commit)
    if not lazy:
        for shard in ranker.histories.shards:
            shard.open()
    model = Recommender(settings, ranker, _reranker(store, settings, commit), commit.version)
    model.commit, model.recorder = commit, Recorder(store)
    _follow_past(model, store, commit, marks_of(store, commit))
    return model


def _advance(model: Recommender, store: Store, head: Commit) -> Recommender:
    known: Commit = model.commit
    snapshot = usable_snapshot(head)
    far_behind = rows_since(known, head) > CATCH_UP_EVENTS
    if head.time == known.time:
        return model
    if head.lineage != known.lineage or head.version <= known.version:
        return open_commit(store, head)
    if far_behind and snapshot and snapshot.version > known.version:
        return open_commit(store, head)
    if snapshot and snapshot != known.snapshot and _has_many_changed_users(model, snapshot):
        return open_commit(store, head)
    settings, reranker = model.settings, model.reranker
    if (head.settings, head.forest.parts) != (known.settings, known.forest.parts):
        settings = settings_of(store, head)
        reranker = _reranker(store, settings, head)
    tables, marks = list(records(store, head, after=known.version)), model.past.marks
    if (head.forgotten, has_line_index(head)) != (known.forgotten, has_line_index(known)):
        marks = marks_of(store, head)
    with model.lock:
        # Should the disk fail in between, the next call opens the store anew, and learns no record twice.
        model.commit = known.model_copy(update={"lineage": "-"})
        learn_records(model.ranker, tables)
        model.settings, model.reranker, model.version, model.commit = settings, reranker, head.version, head
        _follow_past(model, store, head, marks)
    return model


def _has_many_changed_users(model: Recommender, snapshot: Snapshot) -> bool:
    return model.ranker.bytes_of_users > max(CHANGED_BYTES, _UNPACKING * snapshot.shared.size)


def _follow_past(model: Recommender, store: Store, commit: Commit, marks: Marks) -> None:
    """Tell a model what `learn` needs to know of the commit that it holds."""
    model.past.conventions = conventions_of(commit)
    model.past.marks, model.past.stored = marks, StoredPast(store, commit, model.settings.events)
    model.past.is_dated = is_dated(commit.log)
    model.ranker.histories.unmarked_visitors = marks.unmarked


def _reranker(store: Store, settings: Settings, commit: Commit) -> Reranker:
    parts = usable_forest(commit).parts
    return Reranker(settings.forest, {name: store.read_arrays(ref) for name, ref in parts.items()})
