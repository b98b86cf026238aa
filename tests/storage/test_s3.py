import threading
from datetime import timedelta

import pytest

from streamrec.storage import Store, Unavailable, cleanup
from streamrec.storage.backends import s3 as buckets
from tests.s3 import Moto, Seaweed, s3  # noqa: F401
from tests.storage.test_commits import BRIEF, advance, race, value_of

pytestmark = pytest.mark.slow


@pytest.fixture
def store(s3):  # noqa: F811
    return Store(f"{s3.url}/some/prefix")


def test_one_writer_wins_each_commit(store):
    for _ in range(3):
        assert race(store, store.head(missing_ok=True), 4) == [value_of(store, store.head())]


def test_a_commit_whose_answer_was_lost_still_wins(store):
    assert [store.files.create("key", data) for data in (b"mine", b"mine", b"other")] == [True, True, False]


def test_the_endpoint_for_s3_alone_comes_first(s3, monkeypatch):  # noqa: F811
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.environment["AWS_ENDPOINT_URL"])
    for general in ("", "https://127.0.0.1:1"):
        monkeypatch.setenv("AWS_ENDPOINT_URL", general)
        assert Store(f"{s3.url}/prefix-{len(general)}").files.create("key", b"mine")


def test_leftovers_are_swept_and_damage_is_found(store):
    for value in range(4):
        head = advance(store, value, BRIEF)
    cleanup.sweep(store, head)
    assert store.versions() == [3, 4]
    oldest, _ = store.files.names("objects")
    assert cleanup.verify(store).problems == []
    store.files.delete(f"objects/{oldest}/packed/c.0")
    assert cleanup.verify(store).problems == [f"objects/{oldest}/packed/c.0 is missing. Needed by version 3."]


def test_a_brief_outage_is_waited_out(s3, store):  # noqa: F811
    advance(store, 1)
    s3.stop()
    restart = threading.Timer(1, s3.start)
    restart.start()
    advance(store, 2)
    restart.join()
    assert [value_of(store, store.at(version)) for version in (1, 2)] == [1, 2]


@pytest.mark.parametrize("s3", [Moto, Seaweed], indirect=True)
def test_a_long_outage_is_one_error_and_work_resumes_after_a_restart(s3, store, monkeypatch):  # noqa: F811
    advance(store, 1)
    s3.stop()
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="Cannot read the store s3://"):
        patch.setattr(buckets, "PATIENCE", timedelta(seconds=0.3))
        advance(Store(store.location), 2)
    s3.start()
    (winner,) = race(store, store.head(), 4)
    assert [value_of(store, store.at(version)) for version in (1, 2)] == [1, winner]


def test_a_missing_bucket_is_named(store):
    with pytest.raises(Unavailable, match="no-such-bucket"):
        Store("s3://no-such-bucket/store").head()
