"""Rows that SQL gives from files."""

import gzip
import json
import os
import time

import pandas as pd
import pytest
import tomli_w

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.ingestion import ingest
from streamrec.settings import read_settings
from streamrec.settings.queries import mentions
from streamrec.storage import Commit, Store
from tests.ingestion.shop import TINY, Shop, fates

ORDERS = "order,user,time\n1,007,2024-01-02\n2,7,2024-01-03\n"
LINES = "order,item,quantity\n1,1.10,2\n1,1.1,1\n2,1e3,10\n2,NA,0\n"
JOINED = [("007", "1.10"), ("007", "1.1"), ("7", "1e3"), ("7", "NA")]


def queried(folder, query, **events):
    shop = Shop(folder, query=query, **events)
    shop.events["folder"] = str(folder / "logs")
    if "path" not in events:
        del shop.events["path"]
    shop.write("orders.csv", ORDERS)
    shop.write("lines.csv", LINES)
    return shop


@pytest.mark.parametrize(
    "query",
    [
        """from 'orders.csv' join 'lines.csv' using ("order")""",
        """select * from read_csv('orders.csv') o, read_csv_auto(['lines.csv']) l
        where o."order" = l."order";""",
        """with orders as (from orders.csv) select * from orders join "l*.csv" using ("order") -- 'x.csv'""",
        """select user, item, time from 'orders.csv' join 'lines.csv' on orders."order" = lines."order" """,
        """from read_csv('orders.csv', header = true)
        join read_csv('lines.csv', delim = ',') using ("order")""",
    ],
)
def test_a_query_joins_files_and_ids_stay_as_written(tmp_path, query):
    shop = queried(tmp_path, query)
    assert fates(shop.ingest()) == (4, 0, 0, 0)
    assert sorted(shop.rows("user", "item")) == sorted(JOINED)
    assert not shop.ingest().changed


def test_names_start_at_the_settings_file_and_path_is_a_table(tmp_path, client):
    queried(tmp_path, "")
    for path, table in [
        ([], "'orders.csv'"),
        ("orders.csv", "events"),
        ("orders.csv", "orders"),
        (".", "'orders.csv'"),
    ]:
        query = f"""from {table} join 'lines.csv' using ("order")"""
        events = {"path": path, "query": query, "user": "user", "item": "item", "time": "time"}
        (tmp_path / "logs/s.toml").write_text(tomli_w.dumps({"store": "../store", "events": events}))
        settings = read_settings(tmp_path / "logs/s.toml")
        assert read_settings(settings) == settings
        assert ingest(settings, Store(settings.store), Commit(), client, sizes=TINY).counts.events == 4


def test_a_column_becomes_a_number_or_a_time_only_where_the_query_needs_one(tmp_path):
    query = """select user, coalesce(item, 'none') as item, time + interval 1 hour as time
        from 'orders.csv' join 'lines.csv' using ("order") where quantity * 2 > 3 and user like '%7'"""
    shop = queried(tmp_path, query, timezone="+02:00")
    shop.ingest()
    assert shop.rows("user", "item") == [("007", "1.10"), ("7", "1e3")]
    assert shop.column("time")[0] == pd.Timestamp("2024-01-01 23:00").value // 1000


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: f"Orders of the shop\n\n{text.replace(',', ';')}Total;;\n".encode(),
        lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")),
    ],
)
def test_a_file_is_read_as_it_is_without_a_query(tmp_path, saved):
    shop = queried(tmp_path, """from 'orders.csv' join 'lines.csv' using ("order")""")
    shop.write("orders.csv", saved(ORDERS))
    shop.save("lines.xlsx", pd.read_csv(tmp_path / "logs/lines.csv", dtype=str, keep_default_na=False))
    shop.events["query"] = shop.events["query"].replace("lines.csv", "lines.xlsx")
    assert fates(shop.ingest()) == (4, 0, 0, 0)


def test_columns_name_the_log_and_not_the_file_that_it_joins(tmp_path):
    query = """from 'orders.csv' join events using ("order")"""
    shop = queried(tmp_path, query, path=tmp_path / "logs/lines.csv", columns=["order", "item", "quantity"])
    shop.load(LINES.partition("\n")[2], "lines.csv")
    assert sorted(shop.rows("user", "item")) == sorted(JOINED)


def test_a_separator_of_several_characters(tmp_path):
    shop = queried(
        tmp_path, "from read_csv('ratings.dat', delim = '::', names = ['user', 'item', 'rating', 'time'])"
    )
    shop.load("1::007::5::978300760\n1::7::3::978302109\n", "ratings.dat")
    assert shop.rows("user", "item") == [("1", "007"), ("1", "7")]


def test_fields_of_an_orders_first_line_and_numbered_columns(tmp_path):
    shop = queried(
        tmp_path,
        """with filled as (select max(user) over o as user, max(time) over o as time, a, b
            from 'wide.csv' window o as (partition by name)) unpivot filled on a, b into name k value item""",
    )
    shop.load("name,user,time,a,b\n#1,01,2024-01-02,x,\n#1,,,y,z\n", "wide.csv")
    assert sorted(shop.rows("user", "item")) == [("01", "x"), ("01", "y"), ("01", "z")]


@pytest.mark.parametrize(
    "table", ["'log.json'", "read_json('log.json')", "read_json('log.json', format = 'auto')"]
)
@pytest.mark.parametrize("array", [False, True])
def test_json_keeps_mixed_ids_and_dates_as_written(tmp_path, table, array):
    uuid = "550E8400-E29B-41D4-A716-446655440000"
    rows = [
        {"user": uuid, "time": "13/01/2024", "products": [{"id": 42}, {"id": "007"}]},
        {"user": uuid, "time": "02/03/2024", "products": [{"id": "A12"}]},
    ]
    shop = queried(tmp_path, f"select user, time, unnest(products).id as item from {table}")
    shop.load(json.dumps(rows, indent=1) if array else "\n".join(map(json.dumps, rows)), "log.json")
    assert shop.rows("user", "item") == [(uuid, "42"), (uuid, "007"), (uuid, "A12")]
    assert shop.column("time")[-1] == pd.Timestamp("2024-03-02").value // 1000


def test_malformed_rows_are_rejected_once_and_a_rerun_adds_only_what_is_new(tmp_path):
    shop = queried(tmp_path, """from 'orders.csv' join 'lines.csv' using ("order") order by item desc""")
    shop.append("lines.csv", "2,x,1,stray\n")
    assert fates(shop.ingest()) == (4, 1, 0, 0)
    assert shop.rows("line", "row", kind="rejected") == [(6, f"{tmp_path}/logs/lines.csv: 2,x,1,stray")]
    shop.append("lines.csv", "3,waits,1\n2,1e3,10\n")
    assert fates(shop.ingest())[:2] == (1, 0)
    shop.append("orders.csv", "3,u,2024-01-01\n")
    assert fates(shop.ingest())[:2] == (1, 0)
    assert sorted(shop.rows("user", "item")) == sorted([*JOINED, ("7", "1e3"), ("u", "waits")])
    assert fates(shop.ingest(reread=True)) == (6, 1, 0, 0)


def test_following_runs_the_query_again_and_waits_for_a_half_written_line(tmp_path):
    shop = queried(tmp_path, """from 'orders.csv' join 'line*.csv' using ("order")""")
    assert shop.ingest(settle=30).counts.events == 4
    path = shop.write("lines-2.csv", "order,quantity,item\n2,1,whole\n2,1,ha")
    assert shop.ingest(settle=30).counts.events == 1
    shop.append("lines-2.csv", "lf")
    os.utime(path, (time.time() - 60,) * 2)
    shop.ingest(settle=30)
    assert sorted(shop.column("item")[4:]) == ["half", "whole"]


def test_the_catalogue_and_the_users_can_come_from_queries(tmp_path):
    shop = queried(tmp_path, """from 'orders.csv' join 'lines.csv' using ("order")""")
    place = {"folder": str(tmp_path / "logs"), "attributes": ["kind"]}
    shop.sections["items"] = {"query": "select item, 'k' || quantity as kind from 'lines.csv'", **place}
    shop.sections["users"] = {"query": "select user, 'all' as kind from 'orders.csv'", **place}
    shop.ingest()
    assert shop.rows("id", "attributes", kind="items")[0] == ("1.10", ["kind\x1fk2"])
    assert shop.column("id", "users") == ["007", "7"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("selec 1", "syntax error"),
        ("select nothing from 'orders.csv'", "nothing"),
        ("from 'absent.csv'", r"no file to read at .*absent\.csv"),
        ("from 'orders.csv'", "events.query has no column 'item'"),
        ("select user, time, cast(item as int) as item from 'orders.csv', 'lines.csv'", "Could not convert"),
        ("select user, time, item from 'orders.csv', 'lines.csv' where item > 1", "cast"),
        ("copy (from 'orders.csv') to 'orders.csv'", "one SELECT"),
        ("from read_csv('orders' || '.csv')", "in quotes"),
    ],
)
def test_a_wrong_query_gives_one_message(tmp_path, query, cause):
    shop = queried(tmp_path, query)
    with pytest.raises((InputError, SettingsError), match=cause) as raised:
        shop.ingest()
    assert "\n" not in str(raised.value) and not shop.head.version


def test_texts_and_columns_are_not_taken_for_files():
    query = """select 'a.csv', extract(year from t.time), trim(both from 'x'),
        x is distinct from 'b.csv', 'c.csv'
        from 'it''s.csv' t /* from 'd.csv' */ where x in ('e.csv', 'f.csv') order by 1, 'g.csv'"""
    assert [each.files for each in mentions(query) if each.files] == [("it's.csv",)]
