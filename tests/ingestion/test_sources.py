"""Sources are tracked by their content."""

import gzip
import os

import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.features.hashing import hash_text
from streamrec.features.logins import LATEST
from streamrec.pipelines.ingestion import Feed, sources
from streamrec.rows import table_of
from streamrec.rows.erased import Marks
from streamrec.storage.forgetting import Eraser
from streamrec.storage.people import Erasure
from tests.ingestion.shop import HEADER, Shop, fates

FORMATS = ["log.csv", "log.csv.gz", "log.jsonl", "log.parquet", "log.xlsx"]


def days(start, stop):
    times = range(start, stop)
    return pd.DataFrame({"user": [f"u{t % 3}" for t in times], "item": "a", "time": times, "id": times})


@pytest.mark.parametrize("name", FORMATS)
def test_a_copy_is_skipped_and_named_and_a_grown_file_is_read_on(shop, name):
    shop.events["time_format"] = "unix"
    path = shop.save(name, days(0, 10))
    shop.write(f"twin {name}", path.read_bytes())
    first = shop.ingest()
    assert fates(first) == (10, 0, 0, 0) and f"twin {name}" in first.sentences()[0]
    shop.write(f"copy {name}", path.read_bytes())
    again = shop.ingest()
    assert not again.changed and f"copy {name}" in again.sentences()[0]
    shop.save(name, days(0, 14))
    assert fates(shop.ingest()) == (4, 0, 0, 0)
    for file in path.parent.iterdir():
        os.utime(file, (1, 1))
    assert not shop.ingest().changed
    assert shop.column("time") == [day * 10**6 for day in range(14)]


def test_a_rerun_of_a_dataframe_doubles_nothing_and_a_longer_one_adds_its_rest(shop):
    counts = [shop.ingest(events=days(0, stop)).counts.read for stop in (5, 5, 8, 5, 8)]
    assert counts == [5, 0, 3, 0, 0]
    assert fates(shop.ingest(events=days(0, 9)[::-1])) == (1, 0, 0, 8)


def test_cumulative_exports_side_by_side_count_each_row_once(shop):
    for stop in (9, 3, 6):
        shop.save(f"to-{stop}.csv", days(0, stop))
    assert fates(shop.ingest()) == (9, 0, 0, 9)
    shop.save("to-12.csv", days(0, 12))
    assert fates(shop.ingest()) == (3, 0, 0, 0)
    assert fates(shop.ingest(reread=True)) == (12, 0, 0, 18)


def test_an_export_with_a_total_may_grow_above_it(shop):
    shop.load(HEADER + "u,a,1\nTotal,1\n")
    assert shop.load(HEADER + "u,a,1\n,b,2\nu,c,3\nTotal,3\n") == (1, 1, 0, 0)
    assert shop.column("line", "rejected") == [3]


def test_a_rotated_log_is_new_and_its_unread_end_is_found_under_the_old_files_new_name(shop):
    shop.load(HEADER + "u,a,1\nu,b,2\n")
    shop.write("log.csv.1.gz", gzip.compress(f"{HEADER}u,a,1\nu,b,2\nu,c,3\n".encode()))
    assert shop.load(HEADER + "u,d,4\n") == (2, 0, 0, 0)
    assert shop.column("item") == list("abcd")


def test_the_unread_end_of_a_rotated_log_is_found_even_outside_the_path(shop):
    shop.events["path"] = shop.folder / "logs/*.csv"
    shop.load(HEADER + "u,a,1\n")
    shop.append("log.csv", "u,b,2\n").rename(shop.folder / "logs/log.csv.1")
    assert shop.load("", settle=60) == (1, 0, 0, 0)
    shop.append("log.csv.1", "u,c,3\n")
    assert shop.load(HEADER + "u,d,4\n", settle=60) == (2, 0, 0, 0)
    assert shop.column("item") == list("abcd")


def test_late_rows_in_a_new_file_are_no_repeats(shop):
    shop.events["time_format"] = "unix"
    shop.save("a.csv", days(0, 30))
    shop.ingest()
    shop.save("b.csv", days(0, 30).assign(item="b"))
    assert fates(shop.ingest()) == (30, 0, 0, 0)


def test_with_ids_an_overlapping_export_may_even_replace_the_file(tmp_path):
    shop = Shop(tmp_path, time_format="unix", id="id")
    shop.save("log.csv", days(0, 30))
    shop.ingest()
    shop.save("log.csv", days(5, 35))
    assert fates(shop.ingest()) == (5, 0, 0, 25)


def test_a_last_row_without_newline_is_taken_and_never_taken_twice(shop):
    assert shop.load(HEADER + "u,a,1") == (1, 0, 0, 0)
    shop.append("log.csv", "\nu,b")
    assert fates(shop.ingest()) == (0, 1, 0, 0)
    shop.append("log.csv", ",2\nu,c,3")
    assert fates(shop.ingest()) == (2, 0, 0, 0)
    shop.append("log.csv", "0\nu,d,40\n")
    assert fates(shop.ingest()) == (2, 0, 0, 0)
    assert shop.rows("item", "time") == list(zip("abcd", [10**6 * time for time in (1, 2, 30, 40)]))
    assert shop.column("line", "rejected") == [3]


@pytest.mark.parametrize("half", ["u,b,2", 'u,"b\n'])
def test_a_followed_files_half_written_row_waits(shop, half):
    path = shop.write("log.csv", HEADER[:5])
    assert shop.ingest(settle=60).waiting == [str(path)]
    shop.write("log.csv", HEADER + "u,a,1\n" + half)
    ingested = shop.ingest(settle=60)
    assert (fates(ingested), ingested.waiting) == ((1, 0, 0, 0), [str(path)])
    shop.append("log.csv", '",2' * ('"' in half))
    assert not shop.ingest(settle=60).changed
    os.utime(path, (1, 1))
    assert fates(shop.ingest(settle=60)) == (1, 0, 0, 0)


def test_a_followed_bad_file_is_set_aside_once_and_the_rest_go_on(shop):
    good = shop.save("good.csv", days(0, 30).assign(time="2017-01-31"))
    half = shop.write("half.parquet", shop.save("half.parquet", days(40, 50)).read_bytes()[:-20])
    bad = [shop.write("bad.csv", "who,what\n1,2\n"), shop.write("dates.csv", HEADER + "u,a,01/02/2017\n")]
    ingested = shop.ingest(settle=60)
    assert (fates(ingested), ingested.waiting) == ((30, 0, 0, 0), [str(half)])
    assert list(ingested.set_aside) == list(map(str, bad))
    assert not any(shop.ingest(settle=60).set_aside.values())
    half.unlink()
    with pytest.raises(InputError, match="no column"):
        shop.ingest()
    good.unlink()
    shop.write("bad.csv", HEADER + "u,z,2017-02-01\n")
    assert fates(shop.ingest(settle=60)) == (1, 0, 0, 0)


def test_a_file_that_rests_on_one_that_is_set_aside_is_read_in_full_next_time(shop):
    shop.write("a.csv", HEADER + "u,a,01/02/2017\n")
    shop.write("b.csv", HEADER + "u,a,01/02/2017\n")
    assert len(shop.ingest(settle=0).set_aside) == 1
    assert shop.load(HEADER + "u,b,13/02/2017\n", "c.csv") == (2, 0, 0, 0)


def test_an_unchanged_catalogue_adds_nothing_and_a_changed_one_its_changed_rows(tmp_path):
    shop = Shop(tmp_path, items={"path": tmp_path / "logs/items.csv", "attributes": "colour"})
    shop.write("log.csv", HEADER + "u,a,1\n")
    changes = []
    for colour in ("red", "red", "blue", "red"):
        shop.write("items.csv", f"item,colour\na,{colour}\nb\n")
        changes.append(shop.ingest().changed)
    assert changes == [True, False, True, True]
    assert shop.column("id", "items") == ["a", "b", "a", "a"]


def test_a_catalogue_from_a_dataframe_need_not_be_passed_again(tmp_path):
    shop = Shop(tmp_path, items={"attributes": "tags"})
    changes = [
        shop.ingest(events=days(0, 2), items=pd.DataFrame({"item": ["a"], "tags": [tags]})).changed
        for tags in (["x"], ["x"], ["y"])
    ]
    assert changes == [True, False, True]
    assert fates(shop.ingest(events=days(2, 4))) == (2, 0, 0, 0)


def test_a_feed_needs_no_files_and_is_never_refused(shop):
    rows = [{"user": float("nan"), "item": "a", "time": 1}] * 20
    feeds = [
        Feed("http", table_of(each, shop.settings)) for each in (rows, [{**rows[0], "user": "u"}, *rows])
    ]
    assert fates(shop.ingest(feeds=feeds)) == (1, 40, 0, 0)
    assert shop.rows("file", "line", kind="rejected")[-1] == ("http", 41)


def test_a_reread_refuses_to_lose_events(shop):
    shop.save("kept.parquet", days(0, 3))
    gone = shop.save("gone.csv", days(3, 6))
    shop.ingest()
    shop.ingest(events=days(6, 9))
    text = gone.read_bytes()
    gone.unlink()
    shop.events["basket"] = "id"
    with pytest.raises(InputError, match=r"would be lost: \S*gone\.csv, dataframe 3 cannot"):
        shop.ingest(reread=True)
    shop.write("renamed.csv", text)
    with pytest.raises(InputError, match="would be lost: dataframe 3 cannot"):
        shop.ingest(reread=True)


def test_a_withdrawn_file_is_not_learned_again_but_its_correction_is(tmp_path):
    shop = Shop(tmp_path, id="id")
    shop.save("good.csv", days(0, 3))
    shop.ingest()
    before = shop.head
    bad = shop.save("bad.csv", days(3, 6))
    shop.ingest()
    draft = shop.head.draft("rollback")
    draft.log, draft.next_sequence = before.log, before.next_sequence
    sources.withdraw(shop.store, shop.head, draft, {1})
    shop.store.commit(draft)
    os.utime(bad, (1, 1))
    assert not shop.ingest().changed
    assert fates(shop.ingest(reread=True)) == (3, 0, 0, 0)
    assert not shop.ingest().changed
    shop.save("bad.csv", days(2, 6).assign(item="b"))
    assert fates(shop.ingest()) == (3, 0, 0, 1)


def test_a_forgotten_users_rows_stay_out_even_under_another_time_zone(tmp_path):
    shop = Shop(tmp_path, users={"path": tmp_path / "logs/users.csv", "attributes": "city"})
    shop.write("users.csv", "user,city\ngone,Rome\nu,Oslo\n")
    shop.load(HEADER + "u,a,2017-01-01\ngone,a,2017-01-02\ngone,,2017-01-03\n")
    eraser = Eraser(shop.store, Erasure(Marks({int(hash_text("gone")): LATEST})))
    draft = eraser.without_users(shop.head).draft("forget")
    draft.forgotten = eraser.mark(shop.head)
    shop.store.commit(draft)
    for zone in ("UTC", "America/New_York"):
        shop.events["timezone"] = zone
        assert shop.ingest(reread=True).counts.skips["forgotten"]
        assert shop.column("user") == shop.column("id", "users") == ["u"]
        assert not shop.head.entries("rejected")


def test_the_ledger_and_the_id_index_stay_small_over_many_batches(tmp_path):
    shop, sizes = Shop(tmp_path, id="id"), []
    for batch in range(40):
        shop.save(f"{batch}.csv", days(2 * batch, 2 * batch + 2))
        retry = table_of(days(batch, batch + 1).to_dict("records"), shop.settings)
        ingested = shop.ingest(settle=0, feeds=[Feed("inbox", retry)])
        assert fates(ingested) == (2, 0, 0, 1)
        sizes.append((len(ingested.part.model_dump_json()), len(ingested.part.refs())))
    assert max(size for size, _ in sizes) < 9_000 and max(refs for _, refs in sizes) <= 12
    shop.write("copy.csv", (tmp_path / "logs/3.csv").read_bytes())
    assert not shop.ingest().changed
    assert len(sources.names(shop.store, shop.head)) == 41


@pytest.mark.parametrize("path", ["logs/orders/**/*.parquet", "logs/orders/day=1"])
def test_a_part_of_a_delta_table_is_refused_by_name(shop, path):
    shop.write("orders/_delta_log/00000000000000000000.json", "{}")
    shop.write("orders/day=1/part-0.parquet", days(0, 3).to_parquet())
    shop.events["path"] = shop.folder / path
    with pytest.raises(InputError, match="logs/orders is a Delta table"):
        shop.ingest()
