"""Rows from databases and from Delta tables."""

import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import duckdb
import pandas as pd
import psutil
import pyarrow as pa
import pytest

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.reading.sql import cursors, polling, servers
from streamrec.pipelines.reading.sql.databases import Session
from tests.ingestion.shop import TINY, Shop, fates
from tests.postgres import PASSWORD, postgres  # noqa: F401
from tests.processes import until
from tests.s3 import s3  # noqa: F401

TABLE = "create table sales (n integer, who varchar, item varchar, sold timestamp, changed timestamp)"
QUERY = 'select n, who as "user", item, sold as "time", changed from sales; '


def moment(seconds):
    return f"'{pd.Timestamp('2024-01-01') + pd.Timedelta(seconds=seconds)}'"


def insert(*rows):
    """Rows of a number, an item and the cursor's second."""
    values = (
        f"({n}, '007', '{item}', {moment(0)}, {'null' if at is None else moment(at)})" for n, item, at in rows
    )
    return f"insert into sales values {', '.join(values)}"


@pytest.fixture(params=["sqlite", "duckdb", pytest.param("postgresql", marks=pytest.mark.slow)])
def shop(request, tmp_path):
    """A shop whose `execute` runs a statement in its database."""
    shop = Shop(tmp_path, query=QUERY, cursor="changed")
    if request.param == "postgresql":
        server = request.getfixturevalue("postgres")
        shop.events["path"], shop.execute = server.address, server.execute
    else:

        def execute(statement):
            with closing(
                {"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(tmp_path / "shop.db")
            ) as own:
                own.execute(statement)
                own.commit()

        shop.events["path"], shop.execute = f"{request.param}:///{tmp_path}/shop.db", execute
    shop.execute(TABLE)
    return shop


def test_a_cursor_reads_each_row_once_though_values_are_shared_late_or_missing(shop):
    shop.execute(insert((1, "a", 5), (2, "b", 5)))
    assert fates(shop.ingest()) == (2, 0, 0, 0)
    assert shop.rows("user", "item") == [("007", "a"), ("007", "b")]
    assert not shop.ingest().changed
    for row in [(3, "shared", 5), (4, "late", 1), (5, "missing", None), (6, "new", 9)]:
        shop.execute(insert(row))
        assert fates(shop.ingest()) == (1, 0, 0, 0)
    shop.execute(f"update sales set changed = {moment(20)} where n = 1")
    assert not shop.ingest().changed
    shop.execute(insert((7, "a", 21)))
    assert shop.ingest().counts.events == 1
    assert fates(shop.ingest(reread=True)) == (7, 0, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("ids", [False, True])
def test_any_order_of_commits_gives_each_row_once(shop, monkeypatch, ids):
    monkeypatch.setattr(cursors, "STEP", 3)
    monkeypatch.setattr(cursors, "_HASHED_ROWS", 8)
    shop.events |= {"id": "n"} if ids else {}
    chance, rows = random.Random(1), []
    for step in range(25):
        late = chance.randrange(step + 1) if chance.random() < 0.3 else 0
        new = [
            (len(rows) + k, f"i{len(rows) + k}", 2 * (step - late) + chance.randrange(3))
            for k in range(chance.randint(1, 9))
        ]
        shop.execute(insert(*new))
        if rows and step % 4 == 0:
            shop.execute(f"update sales set changed = {moment(2 * step)} where n = {chance.choice(rows)[0]}")
        rows += new
        shop.ingest(sizes=TINY if step % 8 == 0 else TINY._replace(task_rows=999))
        assert sorted(shop.column("item")) == sorted(row[1] for row in rows)


def test_reading_on_leaves_the_old_rows_in_the_database(shop):
    shop.events["cursor"] = "n"
    shop.execute(insert(*((n, f"i{n}", 0) for n in range(10, 5010))))
    shop.ingest()
    shop.execute(insert((6000, "new", 0), (4990, "late", 0)))
    assert fates(shop.ingest()) == (2, 0, 0, 0)
    shop.execute(insert((4500, "later", 0)))
    counts = shop.ingest().counts
    assert counts.events == 1 and counts.read < 1500
    assert len(shop.head.part("inputs").state["sources"]) == 1


def orders(first, last):
    rows = (f"({n}, 'u{n % 50}', 'i{n}', {moment(n)}, 'paid')" for n in range(first, last))
    return f"insert into orders values {', '.join(rows)}"


@pytest.fixture
def ordering(shop):
    """The shop, with 3,000 paid orders whose cursor is their id."""
    shop.execute("create table orders (n integer, who varchar, item varchar, sold timestamp, status varchar)")
    shop.execute(orders(0, 3000))
    query = 'select n, who as "user", item, sold as "time", status from orders'
    shop.events |= {"query": query, "cursor": "n", "id": "n", "keep": {"status": "paid"}}
    assert shop.ingest().counts.events == 3000
    return shop


def test_a_cancellation_is_caught_though_the_cursor_does_not_move(ordering, monkeypatch):
    monkeypatch.setattr(cursors, "_RECENT_ROWS", 100)
    for changes, skipped in [
        (["update orders set status = 'void' where n = 2999"], 1),
        (["update orders set status = 'void' where n = 7"], 2),
        (["update orders set status = 'void' where n = 8", "delete from orders where n = 9"], 3),
        (["update orders set status = case n when 8 then 'paid' else 'void' end where n in (8, 10)"], 3),
    ]:
        for change in changes:
            ordering.execute(change)
        assert ordering.ingest().counts.skipped == skipped
        ordering.ingest()
        assert not ordering.ingest().changed
    assert {"i2999", "i7", "i10"} <= set(ordering.column("item", "outcomes"))


def test_a_changed_account_is_caught_though_the_cursor_does_not_move(ordering):
    ordering.execute("update orders set who = 'ann' where n = 7")
    ordering.ingest()
    assert ordering.rows("user", "item", kind="outcomes") == [("u7", "i7"), ("ann", "i7")]


def test_a_late_row_is_caught_though_another_left_its_range(shop):
    shop.execute(insert(*((n, f"i{n}", 2 * n) for n in range(1000))))
    shop.ingest()
    shop.execute("delete from sales where n = 3")
    shop.execute(insert((1000, "late", 9)))
    assert shop.ingest().counts.events == 1


def test_following_counts_only_the_latest_rows_and_the_whole_table_seldom(ordering, monkeypatch):
    monkeypatch.setattr(polling, "_WHOLE_SECONDS", 1000)
    monkeypatch.setattr(polling, "_ANSWER_SECONDS", 60)
    monkeypatch.setattr(polling, "_REST", 0)
    assert not ordering.ingest(settle=30).changed
    ordering.execute("update orders set status = 'void' where n = 7")
    assert not ordering.ingest(settle=30).changed
    ordering.execute(orders(3000, 3002))
    assert fates(ordering.ingest(settle=30)) == (2, 0, 0, 0)
    ordering.execute("update orders set status = 'void' where n = 2500")
    assert ordering.ingest(settle=30).counts.skipped == 1
    later = time.monotonic() + 100_000
    monkeypatch.setattr(polling, "time", SimpleNamespace(monotonic=lambda: later))
    assert ordering.ingest(settle=30).counts.skipped == 2


def test_without_a_cursor_the_rule_for_repeats_decides_and_the_catalogue_comes_too(shop, client):
    del shop.events["cursor"]
    query = "select distinct item, 'k' as kind from sales"
    shop.sections["items"] = {"path": shop.events["path"], "query": query, "attributes": ["kind"]}
    for step in range(2):
        shop.execute(insert((step, f"i{step}", 0)))
        assert shop.ingest(client).counts.events == 1
    assert not shop.ingest().changed and shop.column("id", "items") == ["i0", "i1"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"query": "select * from absent"}, "events.query failed in .*absent"),
        ({"query": "delete from sales"}, "events.query failed"),
        ({"cursor": "nothing"}, "no column 'nothing'.*Set events.cursor"),
        ({"item": "sku"}, "no column 'sku'"),
        ({"query": None, "cursor": None}, "query"),
    ],
)
def test_a_mistake_gives_one_message_and_commits_nothing(shop, change, cause):
    shop.execute(insert((1, "a", 0)))
    shop.events |= change
    with pytest.raises((InputError, SettingsError), match=cause) as raised:
        shop.ingest()
    assert "\n" not in str(raised.value) and not shop.head.version


def test_sqlite_columns_may_mix_types_and_start_with_nulls(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as own, own:
        own.execute("create table sales (user, item, time, basket)")
        rows = [(7, number, 1_700_000_000, None) for number in range(3000)] + [
            ("007", "A12", 1_700_000_001, "b")
        ]
        own.executemany("insert into sales values (?, ?, ?, ?)", rows)
    shop = Shop(tmp_path, path=tmp_path / "shop.sqlite", query="select * from sales", basket="basket")
    assert fates(shop.ingest()) == (3001, 0, 0, 0)
    assert shop.rows("user", "item", "basket")[-2:] == [("7", "2999", None), ("007", "A12", "b")]


@pytest.mark.parametrize("scheme", ["", "sqlite:///"])
def test_the_callers_own_connection_to_sqlite_keeps_its_locks(tmp_path, scheme):
    """Without them, another program takes itself for the last user, and deletes the write-ahead log."""
    path = tmp_path / "shop.db"
    count = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(*c.execute(sys.argv[2])); c.close()"

    def seen_by_another_program():
        command = [sys.executable, "-c", count, path, "select count(*) from sales"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    with closing(sqlite3.connect(path, isolation_level=None)) as own:
        own.executescript(f"pragma journal_mode = wal; {TABLE}; {insert((0, 'a', 0))}")
        assert Shop(tmp_path, path=f"{scheme}{path}", query=QUERY, cursor="n").ingest().counts.events == 1
        with pytest.raises((InputError, SettingsError), match="needs a query"):
            Shop(tmp_path, path=f"{scheme}{path}").ingest()
        assert seen_by_another_program() == "(1,)"
        for number in range(1, 51):
            own.execute(insert((number, "a", number)))
        assert seen_by_another_program() == "(51,)"


def test_a_duckdb_file_takes_its_times_in_the_settings_zone(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as own:
        own.execute("create table sales as select 'u' as user, 'i' as item, '2024-01-01 09:00' as sold")
    query = "select user, item, sold::timestamptz as time from sales"
    shop = Shop(tmp_path, path=tmp_path / "shop.duckdb", query=query, timezone="Asia/Tokyo")
    shop.ingest()
    assert shop.column("time") == [pd.Timestamp("2024-01-01").value // 1000]


@pytest.mark.slow
def test_money_is_read_in_whole_units_and_a_uuid_is_a_cursor(postgres, tmp_path):  # noqa: F811
    def sell(first, last):
        postgres.execute(
            "insert into sales select lpad(to_hex(n), 32, '0')::uuid, 'u', n, '2024-01-01', 12.5 "
            f"from generate_series({first}, {last}) n"
        )

    postgres.execute('create table sales (key uuid, "user" text, item int, time timestamp, paid money)')
    shop = Shop(tmp_path, path=postgres.address, query="select * from sales", cursor="key", amount="paid")
    sell(1, 1000)
    assert fates(shop.ingest()) == (1000, 0, 0, 0) and set(shop.column("amount")) == {12.5}
    sell(1001, 1003)
    assert fates(shop.ingest()) == (3, 0, 0, 0)


@pytest.mark.slow
def test_an_idle_poll_uses_the_index(postgres, tmp_path, monkeypatch):  # noqa: F811
    def scans():
        busy = "select count(*) from pg_stat_activity where backend_type = 'client backend'"
        with postgres.connect() as connection, connection.cursor() as cursor:
            until(lambda: cursor.execute(busy).fetchall() == [(1,)])  # a client reports when it leaves
            cursor.execute("select seq_scan, idx_scan from pg_stat_user_tables")
            return cursor.fetchall()[0]

    monkeypatch.setattr(polling, "_ANSWER_SECONDS", 60)
    monkeypatch.setattr(polling, "_REST", 0)
    postgres.execute(
        "create table sales as select n, 'u' || n % 99 as user, n % 7 as item, timestamp '2024-01-01' + "
        "n * interval '1 s' as time from generate_series(1, 60000) n",
        "create index on sales (n)",
        "analyze sales",
    )
    shop = Shop(tmp_path, path=postgres.address, query="select * from sales", cursor="n")
    shop.ingest()
    shop.ingest(settle=30)
    whole, indexed = scans()
    for _ in range(3):
        assert not shop.ingest(settle=30).changed
    assert scans()[0] == whole and scans()[1] > indexed


@pytest.mark.slow
def test_a_database_that_does_not_answer_is_reported_and_not_waited_for(postgres, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(polling, "_ANSWER_SECONDS", 0)
    monkeypatch.setattr(polling, "_SILENT_SECONDS", 0)
    postgres.execute(TABLE, insert((1, "a", 0)))
    query = QUERY.replace(";", " where (select pg_sleep(600)) is not null")
    shop = Shop(tmp_path, path=postgres.address, query=query, cursor="n")
    assert "has not answered" in shop.ingest(settle=30).set_aside["events.query"]


@pytest.mark.slow
def test_a_slow_query_is_waited_for_and_a_server_that_freezes_is_not(postgres, tmp_path, monkeypatch):  # noqa: F811
    def freeze(self, *arguments):
        server.suspend()
        frozen.extend([server, *server.children()])
        for process in frozen:
            process.suspend()
        return rows(self, *arguments)

    monkeypatch.setattr(servers, "_SILENT_SECONDS", 0.1)
    monkeypatch.setattr(servers, "_ANSWER_SECONDS", 3)
    postgres.execute(TABLE, insert((1, "a", 0)))
    query = QUERY.replace(";", " where (select pg_sleep(0.5)) is not null")
    shop = Shop(tmp_path, path=postgres.address, query=query, cursor="n")
    assert shop.ingest().counts.events == 1

    postgres.execute(insert((2, "b", 1)))
    server = psutil.Process(int((postgres.folder / "data/postmaster.pid").read_text().split()[0]))
    frozen, rows = [], Session.rows
    try:
        with monkeypatch.context() as patch, pytest.raises(InputError, match="stopped answering"):
            patch.setattr(Session, "rows", freeze)
            shop.ingest()
    finally:
        for process in frozen:
            process.resume()
    assert shop.ingest().counts.events == 1


def test_a_missing_driver_and_a_written_password_are_named(tmp_path, monkeypatch):
    shop = Shop(tmp_path, path="postgresql://shop@127.0.0.1:1/shop", query=QUERY)
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql.dbapi", None)
    with pytest.raises(InputError, match=r"pip install 'streamrec\[postgres\]'"):
        shop.ingest()
    for address in ("shop:hunter2@127.0.0.1:1/shop", "shop@127.0.0.1:1/shop?password=hunter2"):
        shop.events["path"] = f"postgresql://{address}"
        with pytest.raises(SettingsError, match="PGPASSWORD") as raised:
            shop.ingest()
        assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_a_transaction_that_commits_late_is_read_and_its_types_stay_text(postgres, tmp_path):  # noqa: F811
    postgres.execute(
        "create table sales (n bigserial, who uuid, item numeric, sold timestamptz default now())",
        "insert into sales (who, item) select gen_random_uuid(), 1.10 from generate_series(1, 2000)",
    )
    shop = Shop(
        tmp_path, path=postgres.address, query="select * from sales", user="who", time="sold", cursor="sold"
    )
    uuid = "550e8400-e29b-41d4-a716-446655440000"
    with postgres.connect(autocommit=False) as slow, slow.cursor() as cursor:
        cursor.execute(f"insert into sales (who, item) values ('{uuid}', 9007199254740993)")
        for _ in range(3):
            postgres.execute(
                "insert into sales (who, item) select gen_random_uuid(), 2 from generate_series(1, 400)"
            )
        assert shop.ingest().counts.events == 3200
        slow.commit()
    assert shop.ingest().counts.events == 1
    assert shop.rows("user", "item")[-1] == (uuid, "9007199254740993") and shop.column("item")[0] == "1.10"


@pytest.mark.slow
def test_no_password_reaches_the_store_or_a_message_and_following_rides_out_an_outage(
    postgres,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    postgres.execute(TABLE, insert((1, "a", 0)))
    shop = Shop(
        tmp_path, path=postgres.address.replace("@", ":${SHOP_SECRET}@"), query=QUERY, cursor="changed"
    )
    with pytest.raises(InputError, match="SHOP_SECRET, which is not set"):
        shop.ingest()
    monkeypatch.setenv("SHOP_SECRET", "wrong-one")
    with pytest.raises(InputError, match="authentication failed") as raised:
        shop.ingest()
    assert "wrong-one" not in str(raised.value)
    monkeypatch.setenv("SHOP_SECRET", PASSWORD)
    assert shop.ingest().counts.events == 1
    assert not any(b"s3cr" in path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())
    postgres.execute(insert((2, "b", 1)))
    postgres.stop()
    with pytest.raises(InputError, match=r"Cannot connect to postgresql://.*refused"):
        shop.ingest()
    assert shop.ingest(settle=30).set_aside
    postgres.start()
    assert fates(shop.ingest(settle=30)) == (1, 0, 0, 0)


def sales(*items, day=1):
    return pa.table({"user": ["007"] * len(items), "item": items, "time": [f"2024-01-0{day}"] * len(items)})


@pytest.mark.parametrize("place", ["disk", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_delta_table_is_read_by_its_log(tmp_path, request, place):
    from deltalake import DeltaTable, write_deltalake

    path = f"{request.getfixturevalue('s3').url}/sales" if place == "s3" else str(tmp_path / "logs/sales")
    options = {"storage_options": {"allow_http": "true"}} if place == "s3" else {}
    write_deltalake(path, sales("a", "deleted", "b"), partition_by=["time"], **options)
    DeltaTable(path, **options).delete("item = 'deleted'")
    shop = Shop(tmp_path, path=path if place == "s3" else tmp_path / "logs")
    assert fates(shop.ingest()) == (2, 0, 0, 0) and not shop.ingest().changed
    write_deltalake(path, sales("c", day=2), mode="append", **options)
    assert fates(shop.ingest()) == (1, 0, 0, 0)
    write_deltalake(path, sales("c", day=2), mode="append", **options)
    DeltaTable(path, **options).optimize.compact()
    shop.ingest()
    assert sorted(shop.column("item")) == ["a", "b", "c", "c"]
    shop.events["query"] = "from events where item <> 'z'"
    assert fates(shop.ingest(reread=True)) == (4, 0, 0, 0)
    shop.events |= {"path": f"{path}/*/*.parquet", "query": None}
    with pytest.raises(InputError, match="Delta table"):
        shop.ingest()


def test_a_delta_table_with_deletion_vectors_is_read_whole(tmp_path):
    from deltalake import DeltaTable, write_deltalake

    path, shop = tmp_path / "logs/sales", Shop(tmp_path)
    write_deltalake(path, sales("a", "deleted"), configuration={"delta.enableDeletionVectors": "true"})
    assert "deletionVectors" in DeltaTable(path).protocol().reader_features
    DeltaTable(path).delete("item = 'deleted'")
    assert fates(shop.ingest()) == (1, 0, 0, 0)
    write_deltalake(path, sales("b"), mode="append")
    assert shop.ingest().counts.events == 1
