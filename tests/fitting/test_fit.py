import json
import shutil
import signal
from functools import partial

import pandas as pd
import pytest
from distributed import get_task_stream

import streamrec
from streamrec.errors import SettingsError, StreamrecError
from streamrec.pipelines.fitting import learning, run
from streamrec.pipelines.ingestion import ingest
from streamrec.pipelines.reading.pieces import Sizes
from streamrec.ranking.ranker import SHARDS
from streamrec.storage import Store
from streamrec.storage.loading import catch_up
from tests.fitting.shop import ITEMS, day, scores
from tests.processes import programs  # noqa: F401
from tests.s3 import s3  # noqa: F401


def test_split_fits_other_block_sizes_and_learning_in_memory_equal_one_fit(shop, monkeypatch):
    whole = scores(shop.twin().fit(0, 1, 2))
    monkeypatch.setattr(run, "ingest", partial(ingest, sizes=Sizes(block_rows=10)))
    monkeypatch.setattr(learning, "_SLICE_ROWS", 4)
    in_memory = shop.fit(0)
    in_memory.learn(pd.concat([day(1), day(2)]))
    shop.fit(1)
    assert scores(shop.fit(2)) == whole == scores(in_memory)
    assert scores(shop.load(version=1)) != whole
    assert len(shop.store.head().entries("block")) > 3


@pytest.mark.slow
def test_another_process_with_another_hash_seed_and_cluster_gives_the_same_scores(shop, programs):  # noqa: F811
    for number in range(2):
        shop.write(f"day-{number}.csv", day(number))
        programs("streamrec", "fit", shop.config, PYTHONHASHSEED=number + 1).succeeds()
    assert scores(shop.load()) == scores(shop.twin().fit(0, 1))


@pytest.mark.parametrize("limit", [None, "fitting.learning._FEW_EVENTS", "ingestion.run._SMALL_BYTES"])
def test_only_a_large_fit_starts_a_cluster_and_the_scores_are_the_same(shop, monkeypatch, capsys, limit):
    if limit:
        monkeypatch.setattr(f"streamrec.pipelines.{limit}", 0)
    model = shop.fit(0, 1, client=None, quiet=False)
    assert ("Dask dashboard" in capsys.readouterr().err) == bool(limit)
    assert scores(model) == scores(shop.twin().fit(0, 1))


def test_tiny_files_share_a_task_and_give_what_one_file_gives(shop, client):
    rows, whole = day(0), shop.twin().fit(0)
    for number in range(len(rows)):
        shop.write(f"{number}.csv", rows[number : number + 1])
    with get_task_stream(client) as stream:
        assert scores(shop.fit()) == scores(whole)
    assert 0 < sum(str(task["key"]).startswith("check") for task in stream.data) < len(rows) / 10


def test_a_fit_with_nothing_new_changes_no_file(shop):
    shop.fit(0)
    before = shop.files()
    assert "Nothing is new" in shop.run("fit")
    assert shop.files() == before


def test_a_dataframe_that_is_fitted_twice_counts_once(shop):
    for _ in range(2):
        assert shop.fit(events=day(0), items=ITEMS).version == 1
    assert shop.info()["events"] == len(day(0))


def test_fit_counts_its_own_rows_and_info_all_rows(shop):
    shop.fit(0)
    shop.write("odd.csv", pd.concat([day(1), day(0)[:2], day(2)[:1].assign(time="\x1b[2Jnever")]))
    counts = {"read": 39, "events": 36, "rejected": 1, "skipped": 0, "duplicates": 2}
    assert counts.items() <= json.loads(shop.run("fit", "--json")).items()
    totals = counts | {"read": 75, "events": 72, "version": 2, "users": 8, "items": 30, "baskets": 24}
    assert totals.items() <= shop.info().items()
    assert shop.info()["forest"]["live"] is False
    assert "72 events in 24 baskets" in shop.run("info")
    (line,) = shop.run("info", "--rejected").splitlines()
    assert "odd.csv:40: " in line and "never" in line and "\x1b" not in line


def test_a_snapshot_rewrites_only_the_shards_that_changed(shop):
    shop.fit(0)
    shop.write("one.csv", day(1, users=["user-3"]))
    shop.fit()
    before, after = (set(enumerate(shop.store.at(version).snapshot.shards)) for version in (1, 2))
    assert len(before & after) == SHARDS - 1


def test_the_learn_task_is_safe_to_repeat(shop):
    shop.fit(0)
    shop.fit(1)
    commit = shop.store.head().model_copy(update={"snapshot": shop.store.at(1).snapshot})
    for _ in range(2):
        learned, _ = learning.learn(shop.store, shop.settings, commit, lambda done: None)
        assert [ref.checksum for ref in learned.snapshot.refs()] == [
            ref.checksum for ref in shop.store.head().snapshot.refs()
        ]


def test_changed_ranker_settings_need_a_rebuild_which_needs_no_sources(shop):
    shop.fit(0, 1)
    shop.values["ranker"] = {"bits": 11}
    with pytest.raises(SettingsError, match=r"ranker\.bits was 10 and is now 11.*--rebuild"):
        shop.fit()
    (shop.folder / "logs" / "day-0.csv").unlink()
    rebuilt = shop.fit(rebuild=True)
    assert rebuilt.version == 2
    assert scores(rebuilt) == scores(shop.twin().fit(0, 1))


def test_a_rebuild_with_other_columns_reads_the_sources_again(shop):
    shop.fit(0)
    shop.fit(1)
    twin = shop.twin()
    shop.values["events"]["basket"] = twin.values["events"]["basket"] = False
    assert scores(shop.fit(rebuild=True)) == scores(twin.fit(0, 1))
    assert (shop.info()["events"], shop.info()["baskets"]) == (72, 72)


def test_a_rebuild_that_would_lose_events_names_their_source(shop):
    shop.fit(0, 1)
    (shop.folder / "logs" / "day-0.csv").unlink()
    shop.values["events"]["timezone"] = "Europe/Berlin"
    with pytest.raises(StreamrecError, match=r"day-0\.csv"):
        shop.fit(rebuild=True)
    assert shop.store.versions() == [1]


def test_other_settings_take_effect_without_a_rebuild(shop):
    shop.fit(0)
    shop.values["forest"] = {"risk_weight": 0.5}
    assert shop.fit().settings.forest.risk_weight == 0.5


def test_a_commit_holds_no_credentials(shop):
    shop.values["events"]["path"] = "https://anna:secret@127.0.0.1/log.csv?token=secret"
    shop.fit(events=day(0))
    assert not any(b"secret" in data for data in shop.files().values())


@pytest.mark.parametrize(
    ("section", "change", "cause"),
    [
        ("events", {"path": "absent.csv"}, "absent.csv"),
        ("events", {"user": "customer"}, "customer"),
        ("ranker", {"bitz": 3}, "bits"),
    ],
)
def test_a_mistake_is_named_and_commits_nothing(shop, section, change, cause):
    shop.values[section] |= change
    with pytest.raises(StreamrecError, match=cause):
        shop.fit(0)
    assert shop.store.versions() == []


def test_a_fit_without_any_source_asks_for_one(shop):
    del shop.values["items"], shop.values["events"]["path"]
    with pytest.raises(StreamrecError, match=r"Set events\.path"):
        shop.fit()


def test_a_fit_that_loses_to_another_writer_starts_again_and_doubles_nothing(shop, monkeypatch):
    shop.fit(0)

    def overtaken(*arguments):
        monkeypatch.undo()
        shop.fit()
        shop.write("day-2.csv", day(2))
        learning.learn_draft(*arguments)

    monkeypatch.setattr(run, "learn_draft", overtaken)
    model = shop.fit(1)
    assert (model.version, shop.info()["events"]) == (3, 108)
    assert scores(model) == scores(shop.twin().fit(0, 1, 2))


def test_a_live_model_catches_up_by_learning_and_reopens_after_a_rebuild(shop):
    live = shop.fit(0)
    assert catch_up(live, shop.store) is live
    shop.fit(1)
    latest = shop.fit(2)
    assert catch_up(live, shop.store) is live
    assert (live.version, scores(live)) == (3, scores(latest))
    shop.values["ranker"] = {"bits": 11}
    rebuilt = shop.fit(rebuild=True)
    assert scores(catch_up(live, shop.store)) == scores(rebuilt) != scores(live)


def test_a_live_model_follows_another_store_that_takes_the_place_of_its_own(shop):
    live, twin = shop.fit(0), shop.twin()
    expected = scores(twin.fit(1))
    shutil.rmtree(shop.store.location)
    shutil.move(twin.store.location, shop.store.location)
    assert scores(catch_up(live, shop.store)) == expected


def test_a_store_can_be_moved(shop):
    expected = scores(shop.fit(0))
    assert scores(streamrec.load(shutil.move(shop.store.location, shop.folder / "moved"))) == expected


@pytest.mark.slow
def test_a_store_on_s3_equals_a_local_one(shop, s3):  # noqa: F811
    shop.store = Store(f"{s3.url}/shop")
    shop.values["store"] = shop.store.location
    shop.fit(0)
    s3.stop()
    s3.start()
    shop.fit(1)
    shop.run("rollback", 1, "--reapply")
    assert scores(shop.load()) == scores(shop.twin().fit(0, 1))
    shop.run("forget", "--user", "user-1")
    assert "whole" in shop.run("verify")


@pytest.mark.slow
def test_ctrl_c_leaves_the_last_commit_whole(shop, programs):  # noqa: F811
    shop.fit(0)
    shop.write("long.csv", day(1, baskets=100_000))
    fit = programs("streamrec", "fit", shop.config)
    fit.wait_for("Learning")
    fit.send_signal(signal.SIGINT)
    assert fit.wait(120) == 130
    assert "Stopped" in fit.output and "Traceback" not in fit.output
    assert shop.store.versions() == [1] and "whole" in shop.run("verify")
