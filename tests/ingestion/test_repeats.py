"""Without ids, a row that an earlier source or request gave is a duplicate."""

import json
import random
from collections import Counter

import dask.dataframe as dd
import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import Feed, Sizes, judging, sources
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.pipelines.ingestion.feeds.reception import Reception
from streamrec.rows import table_of
from streamrec.rows.columns import REQUEST
from streamrec.storage import log
from tests.ingestion.shop import HEADER, TINY, Shop, fates
from tests.naive.ingestion import new_rows

COLUMNS = ["user", "item", "time"]


def days(start, stop):
    return pd.DataFrame([(f"u{t % 3}", "a", t) for t in range(start, stop)], columns=COLUMNS)


def stored(shop):
    return Counter((user, item, time // 10**6) for user, item, time in shop.rows(*COLUMNS))


def rewrite(shop, change):
    """Commit the store with every block changed."""
    draft = shop.head.draft("rewrite")
    draft.log = tuple(
        log.write_entry(shop.store, "block", change(log.read_entry(shop.store, entry))) for entry in draft.log
    )
    shop.store.commit(draft)


@pytest.mark.parametrize("seed", range(8))
def test_any_mixture_of_sources_gives_each_row_as_often_as_one_source_did(shop, seed, monkeypatch):
    shop.events["time_format"] = "unix"
    draw, given = random.Random(seed), Counter()
    monkeypatch.setattr(log, "RUN", 2)
    monkeypatch.setattr(judging, "_EXACT_TIMES", draw.choice([0, 1000]))

    def some():
        start = draw.randrange(1, 6)
        return [(draw.choice("uv"), "a", start + draw.randrange(3)) for _ in range(draw.randrange(3, 14))]

    for step in range(5):
        groups, options = [some() for _ in range(draw.randrange(1, 4))], {}
        if (kind := draw.choice(["files", "frame", "posts"])) == "files":
            for number, rows in enumerate(groups):
                name = f"{step}-{number}.{draw.choice(['csv', 'jsonl', 'parquet'])}"
                shop.save(name, pd.DataFrame(rows, columns=COLUMNS).assign(unnamed=name))
        elif kind == "frame":
            groups = groups[:1]
            options["events"] = dd.from_pandas(
                pd.DataFrame(groups[0], columns=COLUMNS).assign(unnamed=step), 2
            )
        else:
            posted = [
                dict(zip(COLUMNS, row)) | {REQUEST: str(k)} for k, rows in enumerate(groups) for row in rows
            ]
            options["feeds"] = [Feed("http", table_of(posted, shop.settings))]
        new = sum(len(new_rows(rows, given)) for rows in groups)
        ingested = shop.ingest(sizes=draw.choice([TINY, Sizes()]), **options)
        assert fates(ingested) == (new, 0, 0, sum(map(len, groups)) - new)
        draft = shop.head.draft("compact")
        log.compact(shop.store, draft)
        shop.store.commit(draft)
    assert stored(shop) == +given


def test_overlapping_files_are_compared_on_a_cluster(shop, client):
    shop.events["time_format"] = "unix"
    shop.save("a.csv", days(20, 40))
    shop.ingest()
    shop.save("b.csv", days(10, 50).sample(frac=1, random_state=0))
    shop.save("c.parquet", days(0, 15))
    assert fates(shop.ingest(client, sizes=Sizes(200, 20))) == (30, 0, 0, 25)


def test_a_log_in_order_is_compared_with_nothing(shop, monkeypatch):
    shop.events["time_format"] = "unix"
    monkeypatch.setattr(judging, "judge", None)
    for start in (0, 20):
        shop.save(f"{start}-a.csv", days(start, start + 10))
        shop.save(f"{start}-b.csv", days(start + 10, start + 20))
        assert fates(shop.ingest(sizes=TINY)) == (20, 0, 0, 0)


@pytest.mark.parametrize("settle", [None, 0])
def test_a_rotated_log_that_starts_before_the_old_one_ends_is_learned_whole(shop, settle):
    shop.load(HEADER + "u,z,11\n", settle=settle)
    shop.save("log.csv", days(10, 111))
    assert fates(shop.ingest(settle=settle)) == (101, 0, 0, 0)


def test_a_file_that_grows_by_a_row_that_it_had_gains_an_event(shop):
    shop.load(HEADER + "u,a,1\n")
    shop.append("log.csv", "u,a,1\n")
    assert fates(shop.ingest()) == (1, 0, 0, 0)
    assert shop.load(HEADER + "u,a,1\n" * 3, "longer.csv") == (1, 0, 0, 0)
    assert shop.load(HEADER + "u,b,1\n" + "u,a,1\n" * 4, "other.csv") == (2, 0, 0, 3)


def test_a_topic_is_one_source_which_repeats_others(shop):
    def consume(name, count):
        rows = [{"user": "u", "item": "a", "time": 1}] * count
        return fates(shop.ingest(feeds=[Feed(name, table_of(rows, shop.settings))]))

    assert [consume("kafka:orders", 1), consume("kafka:orders", 1)] == [(1, 0, 0, 0)] * 2
    assert consume("anew:orders", 3) == (1, 0, 0, 2)


def test_a_request_that_is_sent_again_adds_nothing_however_the_two_are_grouped(shop):
    reception, inbox = Reception(shop.store, shop.settings, "events"), Inbox(shop.store)
    request = [{"user": "u", "item": "a", "time": 1}] * 2
    reception._store_good([request, request])
    reception._store_good([request])
    inbox.put("events", request)
    feeds = inbox.take(shop.head, shop.settings, 1000).feeds
    assert fates(shop.ingest(feeds=feeds)) == (2, 0, 0, 6)
    assert fates(shop.ingest(feeds=feeds)) == (0, 0, 0, 8)


@pytest.mark.parametrize(
    "column", [*COLUMNS, "basket", "type", "quantity", "order", "device", "shown", "unnamed"]
)
def test_clicks_differ_by_any_named_column_and_by_no_other(tmp_path, column):
    names = {name: name for name in ("basket", "type", "quantity", "order")}
    shop = Shop(tmp_path, **names, weights={"1": 1, "2": 1, "buy": 2}, context="device", passed_over="shown")
    row = dict.fromkeys([*COLUMNS, *names, "device", "shown", "unnamed"], 1)
    shop.ingest(events=pd.DataFrame([row]))
    assert shop.ingest(events=pd.DataFrame([row | {column: 2}])).counts.events == (column != "unnamed")


def test_blocks_that_lack_the_order_are_compared_without_it(tmp_path):
    shop = Shop(tmp_path, order="time")
    shop.ingest(events=days(0, 5))
    rewrite(shop, lambda block: block.drop_columns("order"))
    assert fates(shop.ingest(events=days(2, 8))) == (3, 0, 0, 3)


def test_word_of_a_bad_outcome_counts_once(tmp_path):
    shop = Shop(tmp_path, bad_outcome="bad")
    shop.load("user,item,time,bad\nu,a,1,no\nu,b,1,yes\n")
    assert shop.load("user,item,time,bad\nu,a,1,yes\nu,b,1,yes\n", "2.csv") == (0, 0, 1, 1)
    assert shop.load("user,item,time,bad\nu,b,1,yes\nu,a,1,yes\n", "3.csv") == (0, 0, 0, 2)


def test_a_day_of_ga4_that_is_exported_again_adds_its_late_events(tmp_path):
    shop = Shop(tmp_path, item="items.item_id")
    events = [
        json.dumps({"user": "u", "time": t, "items": [{"item_id": "a"}, {"item_id": "b"}]}) for t in range(5)
    ]
    shop.load("\n".join(events[::2]), "day.jsonl")
    assert shop.load("\n".join(events[::-1]), "day.jsonl") == (4, 0, 0, 6)


def test_a_file_less_a_users_rows_adds_nothing_and_serves_a_reread_once_they_are_erased(shop):
    shop.save("log.csv", days(0, 9))
    shop.ingest()
    shop.save("log.csv", days(0, 9).query("user != 'u1'"))
    assert fates(shop.ingest()) == (0, 0, 0, 6)
    shop.events["timezone"] = "Asia/Tokyo"
    with pytest.raises(InputError, match=r"would be lost: \S*log\.csv cannot"):
        shop.ingest(reread=True)
    rewrite(shop, lambda block: block.filter([user != "u1" for user in block["user"].to_pylist()]))
    assert fates(shop.ingest(reread=True)) == (6, 0, 0, 0)


@pytest.mark.parametrize("ids", [{}, {"id": "id"}])
@pytest.mark.parametrize("name", ["log.csv", "renamed.csv"])
def test_a_line_that_was_cut_is_replaced_when_it_is_completed(tmp_path, name, ids):
    shop = Shop(tmp_path, {"attributes": "kind"}, **ids)
    path = shop.write("log.csv", "id,kind,time,user,item\ne1,x,1,u1,p1\ne2,y,2,u2,p12")
    shop.ingest()
    shop.append("log.csv", "345\n").rename(path.with_name(name))
    assert fates(shop.ingest()) == (1, 0, 0, 0)
    assert shop.column("item") == shop.column("id", "items") == ["p1", "p12345"]
    assert (shop.head.totals.events, shop.head.baskets) == (2, 2)
    assert fates(shop.ingest(reread=True)) == (2, 0, 0, 0)


def test_a_whole_last_line_stays_when_another_file_starts_alike(shop):
    shop.load("time,user,item\n1,u,p1")
    shop.load("time,user,item\n1,u,p12\n", "other.csv")
    assert shop.column("item") == ["p1", "p12"]


def test_a_file_is_read_again_when_the_source_that_it_repeated_is_excepted(shop):
    shop.save("first.csv", days(0, 2))
    shop.ingest()
    shop.save("bad.csv", days(2, 6))
    shop.ingest()
    shop.save("good.csv", days(4, 8))
    shop.ingest()
    draft = shop.head.draft("rollback")
    draft.log = draft.log[::2]
    sources.withdraw(shop.store, shop.head, draft, {1}, {1})
    shop.store.commit(draft)
    assert fates(shop.ingest()) == (2, 0, 0, 2)
    assert sorted(time for _, _, time in stored(shop)) == [0, 1, 4, 5, 6, 7]
    assert not shop.ingest().changed
