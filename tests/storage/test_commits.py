import json
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest

from streamrec.errors import StoreError
from streamrec.storage import Commit, Conflict, Damaged, Part, Store, Unavailable, cleanup
from streamrec.storage.retention import DAY, retire
from streamrec.storage.store import commit_key

BRIEF = {"retention": {"versions": 2, "days": 0, "grace_seconds": 1e-6}}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def drafted(store, head, value=0, settings=None):
    """A draft that replaces the one object of the version before."""
    draft = head.draft("test")
    draft.settings = settings or {}
    draft.parts["test"] = Part(objects={"value": [store.write_table("test", pa.table({"value": [value]}))]})
    return draft


def advance(store, value=0, settings=None):
    return store.commit(drafted(store, store.head(missing_ok=True), value, settings))


def value_of(store, commit):
    return store.read_table(commit.part("test").objects["value"][0])["value"][0].as_py()


def race(store, head, writers):
    """The values of the writers that won."""

    def tries(draft):
        try:
            return [value_of(store, Store(store.location).commit(draft))]
        except Conflict:
            return []

    drafts = [drafted(store, head, value) for value in range(writers)]
    with ThreadPoolExecutor(writers) as pool:
        return [value for won in pool.map(tries, drafts) for value in won]


def test_one_writer_wins_each_commit(store):
    for version in (1, 2, 3):
        assert race(store, store.head(missing_ok=True), 4) == [value_of(store, store.head())]
        assert store.head().version == version


def test_a_writer_that_slept_while_its_number_was_retired_does_not_win(store, monkeypatch):
    draft, create = drafted(store, advance(store), -1), store.files.create

    def late(key, data):
        for value in range(4):
            advance(Store(store.location), value, BRIEF)
        return create(key, data)

    monkeypatch.setattr(store.files, "create", late)
    with pytest.raises(Conflict):
        store.commit(draft)
    assert value_of(store, store.head()) == 3


def test_a_writer_who_always_loses_stops_with_a_message(store):
    def loses(head):
        advance(store)
        return store.commit(drafted(store, head))

    with pytest.raises(Conflict, match="Another writer"):
        store.with_head(loses, missing_ok=True)


def test_files_are_on_disk_before_the_commit_names_them(store, monkeypatch):
    synced, link, sync = set(), os.link, os.fsync

    def checked_link(source, target):
        objects = Path(store.location, "objects")
        assert {path.stat().st_ino for path in [source, objects, *objects.rglob("*")]} <= synced
        synced.clear()
        link(source, target)

    monkeypatch.setattr(os, "fsync", lambda file: (sync(file), synced.add(os.fstat(file).st_ino)))
    monkeypatch.setattr(os, "link", checked_link)
    advance(store)
    assert Path(store.location, "commits").stat().st_ino in synced


def test_a_newer_format_asks_for_an_upgrade(store):
    advance(store)
    path = Path(store.location, commit_key(1))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(StoreError, match=r"format 99.*Upgrade streamrec"):
        store.head()


def test_any_flipped_bit_of_a_commit_is_noticed(store):
    data = advance(store).to_bytes()
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(StoreError, match="the-commit"):
            Commit.from_bytes(bytes(flipped), "the-commit")


def test_what_is_no_store_is_named(tmp_path):
    (tmp_path / "orders.csv").write_text("a,b")
    for place in ("missing", "orders.csv", "."):
        with pytest.raises(StoreError, match="There is no store at"):
            Store(tmp_path / place).head()
    with pytest.raises(Unavailable, match=r"Cannot write to the store .*orders\.csv: Not a directory"):
        advance(Store(tmp_path / "orders.csv"))
    with pytest.raises(StoreError, match="folder or s3://"):
        Store("gs://bucket/store")


def test_the_latest_versions_and_one_a_day_for_a_week_are_kept():
    head = Commit()
    for hour in range(24 * 30):
        head = head.draft("test")
        retire(head, now=hour * 3600 + 1800)
    assert [kept.version for kept in head.kept][-9:] == list(range(711, 720))
    assert [kept.time // DAY for kept in head.kept][:-9] == list(range(22, 29))


def test_a_watchers_commits_do_not_crowd_out_what_a_person_made():
    head = Commit()
    for second, action in enumerate(["fit", *["watch"] * 30, "forget", *["watch"] * 30]):
        head = head.draft(action)
        retire(head, now=DAY + 1 + second)
    assert [kept.version for kept in head.kept] == [1, 32, *range(53, 62)]


def test_a_sweep_removes_leftovers_and_nothing_else(store):
    Path(store.location, "objects", "my-own-notes").mkdir(parents=True)
    store.write_arrays("orphan", {})
    for value in range(5):
        head = advance(store, value, BRIEF)
    cleanup.sweep(store, head)
    assert store.versions() == [4, 5]
    assert [value_of(store, store.at(version)) for version in (4, 5)] == [3, 4]
    assert [name[:4] for name in store.files.names("objects")] == ["my-o", "test", "test"]
    with pytest.raises(StoreError, match=r"no version 1\. It keeps 4, 5"):
        store.at(1)


def test_a_sweep_leaves_live_readers_and_writers_their_files(store):
    few = {"retention": {"versions": 2, "days": 0}}
    being_read = advance(store, 7, few)
    unfinished = drafted(store, being_read, 8, few)
    for _ in range(4):
        cleanup.sweep(store, advance(store, 0, few))
    assert value_of(store, being_read) == 7
    draft = store.head().draft("test")
    draft.parts = unfinished.parts
    assert value_of(store, store.commit(draft)) == 8


def test_a_writer_slower_than_the_grace_cannot_name_what_may_be_swept(store):
    slow = drafted(store, Commit())
    time.sleep(0.001)
    draft = advance(store, 0, BRIEF).draft("test")
    draft.parts = slow.parts
    with pytest.raises(Conflict):
        store.commit(draft)


def test_a_commit_made_under_a_clock_in_the_future_locks_nobody_out_and_sweeps_nothing(store, monkeypatch):
    real, own = time.time, threading.get_ident()
    with monkeypatch.context() as patch:
        # Only for this thread: a cluster in this process would put off its heartbeats for a year.
        patch.setattr(time, "time", lambda: real() + (365 * DAY if threading.get_ident() == own else 0))
        head = advance(store)
    draft = drafted(store, head, 5)
    cleanup.sweep(store, head)
    store.commit(draft)
    assert value_of(store, store.head()) == 5 and store.head().horizon < time.time()


def test_a_reader_slower_than_the_grace_starts_again_on_the_latest_version(store):
    def slow(head):
        for value in range(3 if head.version == 1 else 0):
            cleanup.sweep(store, advance(store, value, BRIEF))
        return value_of(store, head)

    advance(store, -1)
    assert store.with_head(slow) == 2
    store.files.delete("objects")
    with pytest.raises(Damaged, match=r"is damaged: objects/test-.* is missing"):
        store.with_head(slow)


def test_a_lost_latest_commit_is_noticed_by_readers_and_writers(store):
    for value in (1, 2):
        draft = drafted(store, advance(store, value))
    Path(store.location, commit_key(2)).unlink()
    for job in (store.head, lambda: cleanup.verify(store), lambda: store.commit(draft)):
        with pytest.raises(
            Damaged, match=r"000000000002\.json is missing.*deleting commits/000000000002\.\*"
        ):
            job()
    for path in Path(store.location).glob("commits/000000000002.*"):
        path.unlink()
    assert value_of(store, store.head()) == 1


def test_a_draft_cannot_be_committed_to_another_store_in_the_same_place(store):
    old = advance(store)
    shutil.rmtree(store.location)
    new = advance(store)
    assert store.is_latest(new) and not store.is_latest(old)
    with pytest.raises(Conflict):
        store.commit(drafted(store, old))
