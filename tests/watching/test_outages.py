import errno
import os
from datetime import timedelta
from pathlib import Path

import pytest

from streamrec.errors import ClusterError
from streamrec.pipelines.ingestion import ingest
from streamrec.storage import Store, Unavailable
from streamrec.storage.backends import s3 as buckets
from streamrec.storage.cleanup import verify
from tests.fitting.shop import day
from tests.s3 import s3  # noqa: F401
from tests.watching.conftest import ids, logged, post, rows


@pytest.mark.parametrize("code", [errno.ENOSPC, pytest.param(errno.EROFS, marks=pytest.mark.slow)])
def test_a_store_that_refuses_writes_is_reported_and_nothing_is_lost(
    shop, watchers, monkeypatch, capsys, code
):
    shop.fit(0)
    post(shop, events=rows(1))
    shop.write("day-2.csv", day(2))
    watcher, write = watchers(shop), Path.write_bytes

    def refuse(path, data):
        write(path, data[: len(data) // 2] if code == errno.ENOSPC else b"")
        raise OSError(code, os.strerror(code))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", refuse)
        waits = [watcher.round() for _ in range(8)]
        with pytest.raises(Unavailable):
            post(shop, events=rows(3))
    assert waits == sorted(waits) and waits[0] < waits[-1] == 5
    assert capsys.readouterr().err.count(os.strerror(code)) == watcher.metric("problems") == 1

    watcher.until(lambda: not watcher.metric("problems") and len(logged(shop)) > 2 * len(day(0)))
    assert logged(shop) == ids(rows(0) + rows(1) + rows(2))
    assert verify(shop.store).problems == []


def test_files_that_the_cluster_cannot_read_do_not_hold_up_posted_events(shop, watchers, monkeypatch):
    def failing(*arguments, scan, **options):
        if scan:
            raise ClusterError("The task kept killing its worker.")
        return ingest(*arguments, scan=scan, **options)

    monkeypatch.setattr("streamrec.pipelines.watching.watcher.ingest", failing)
    monkeypatch.setattr("streamrec.pipelines.watching.watcher.RETRY_SECONDS", 600)
    post(shop, events=rows(0))
    watcher = watchers(shop)
    watcher.round()
    watcher.round()
    assert (logged(shop), watcher.metric("problems")) == (ids(rows(0)), 1)


def test_a_store_that_vanishes_is_not_replaced_by_a_new_one(shop, watchers, capsys):
    shop.fit(0)
    watcher, folder = watchers(shop), Path(shop.store.location)
    away = folder.rename(folder.with_name("away"))
    watcher.round()
    assert "vanished" in capsys.readouterr().err and not folder.exists()
    away.rename(folder)
    post(shop, events=rows(1))
    watcher.round()
    assert logged(shop) == ids(rows(0) + rows(1))


@pytest.mark.slow
def test_a_watcher_rides_out_an_s3_outage(shop, watchers, s3, monkeypatch):  # noqa: F811
    monkeypatch.setattr(buckets, "PATIENCE", timedelta(seconds=1))
    shop.values["store"] = f"{s3.url}/store"
    watcher, store = watchers(shop), Store(shop.values["store"])
    post(shop, events=rows(0))
    watcher.round()
    post(shop, events=rows(1))
    s3.stop()
    watcher.until(lambda: watcher.metric("problems"))
    s3.start()
    watcher.until(lambda: logged(shop) == ids(rows(0) + rows(1)))
    watcher.learned(store)
    assert verify(store).problems == store.files.names("inbox") == []


def test_a_commit_whose_answer_is_lost_is_found_in_the_next_round(shop, watchers, monkeypatch):
    def unanswered(store, draft, commit=Store.commit):
        commit(store, draft)
        raise Unavailable("The answer was lost.")

    monkeypatch.setattr("streamrec.pipelines.watching.watcher.IDLE_SECONDS", 600)  # as in a busy shop
    post(shop, events=rows(0))
    watcher = watchers(shop)
    watcher.round()
    post(shop, events=rows(1))
    with monkeypatch.context() as patch:
        patch.setattr(Store, "commit", unanswered)
        watcher.round()
    assert watcher.metric("problems") == 1

    post(shop, events=rows(2))
    watcher.round()
    assert watcher.metric("problems") == 0
    assert logged(shop) == ids(rows(0) + rows(1) + rows(2))
