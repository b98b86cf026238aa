"""Rows that SQL gives from files."""

import gzip
import json
import os
import time

import pandas as pd
import pyarrow as pa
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


SALES = [
    ("item", "price", "cost", "qty", "time", "test"),
    ("0012", "5", "20", "0.4", "25/12/2019", "no"),
    ("9", "100", "20.00", "0", "03/01/2024", "yes"),
    ("10", "20", "20.00", "-2", "13/02/2024 10:00", ""),
    ("007", "1234.5", "3", "10", "01/03/2024", "no"),
    ("0", "N/A", "1", "#DIV/0!", "02/02/2024", "no"),
]


def sales(folder, query, form="csv", **events):
    """The items that a query gives, in its order."""
    frame = pd.DataFrame(SALES[1:], columns=SALES[0]).assign(user="u")
    name = f"sales.{form}"
    shop = queried(folder, f"select item, user, '2024-01-01' as time from ({query})".replace("SALES", name))
    shop.events |= {"basket": False, **events}
    if form == "tsv":  # as a spreadsheet saves it in German
        frame[["price", "cost", "qty"]] = frame[["price", "cost", "qty"]].map(lambda at: at.replace(".", ","))
        shop.write(name, frame.to_csv(sep=";", index=False, lineterminator="\r\n").encode("utf-8-sig"))
    else:
        shop.save(name, frame.replace("", None))
    shop.ingest()
    return " ".join(shop.column("item"))


@pytest.mark.parametrize("form", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
def test_a_query_compares_numbers_and_times_in_any_format(tmp_path, form):
    query = "from SALES where price > cost and qty <> 0 and time >= '2024-01-01' or qty = 0.4 and item > 0"
    assert sales(tmp_path, query, form) == "0012 007"


@pytest.mark.parametrize(
    ("query", "items"),
    [
        ("from SALES where price > cost", "9 007"),
        ("from SALES where price = cost", "10"),
        ("from SALES where price between '20' and '200'", "9 10"),
        ("from SALES where qty <> 0", "0012 10 007"),
        ("from SALES where qty not in (0, 10) and coalesce(qty, 1) * price < 3", "0012 10"),
        ("from SALES where item > 0", "0012 9 10 007"),
        ("from SALES where item = '7' or item like '001%' or item = 10", "0012 10"),
        ("select * replace (coalesce(nullif(item, 0), 99) as item) from SALES", "0012 9 10 007 99"),
        ("from SALES where time >= '2024-01-01'", "9 10 007 0"),
        ("from SALES where time < '01/02/2024' or time = '2024-03-01'", "0012 9 007"),
        ("from SALES where time >= '2024-02'", "10 007 0"),
        ("from SALES where month(time) = 2 and strftime(time, '%d') = '13'", "10"),
        ("from SALES where time::date = date '2024-01-03'", "9"),
        (
            "from SALES where time - interval 1 day > (select min(time) from SALES) and time < now()",
            "9 10 007 0",
        ),
        ("from SALES where test = true", "9"),
        ("from SALES where not coalesce(test, false) and abs(qty) > 1", "10 007"),
        ("with named as (select *, price as p, cost as c from SALES) from named where p > c", "9 007"),
        ("from SALES where price > (select avg(cost) from SALES) and greatest(price, cost) < 200", "9 10"),
        ("from SALES where regexp_extract(item, '[1-9]+') > '8' and item <> '0'", "0012 9"),
        ("from SALES order by price desc", "007 9 10 0012 0"),
        ("select item, user, time as day from SALES order by 3", "0012 9 0 10 007"),
        ("select item, user, cost as price from SALES order by price, item desc", "0 007 0012 10 9"),
        ("from SALES union from SALES order by price limit 2", "0012 10"),
        ("from SALES qualify row_number() over (order by time desc) = 1", "007"),
        ("from SALES qualify price = max(price) over ()", "007"),
        ("from SALES qualify count(*) over (order by time range interval 12 day preceding) > 1", "10"),
        ("select max(item) as item, user from SALES group by user having sum(qty) = 8.4", "0012"),
        ("select arg_min(item, price) as item, any_value(user) as user from SALES", "0012"),
        ("with sales as (from sales.csv where qty < 0) from sales", "10"),
    ],
)
def test_cells_are_read_as_numbers_and_times_where_they_are_used_so_and_leave_as_text(tmp_path, query, items):
    assert sales(tmp_path, query) == items


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("from SALES where test > 0", "uses test as a number, but that holds 'no'.*try_cast"),
        ("from SALES where year(user) = 2024", "uses user as a time, but that holds 'u'"),
        ("from SALES where cost >= '2024-01-01'", "too small for a Unix time.*excel"),
        ("from SALES where upper(price) > upper(cost)", "not clear whether text such as"),
        (
            "select * from (values ('u', 'i', '01/02/2024')) t(user, item, day) where day > '2024-01-05'",
            "time_format",
        ),
    ],
)
def test_what_the_rule_cannot_settle_is_an_error(tmp_path, query, cause):
    with pytest.raises(InputError, match=f"events.query failed: .*{cause}"):
        sales(tmp_path, query)


def test_two_columns_of_one_name_and_different_kinds_are_not_sorted_as_one(tmp_path):
    query = "select user, item, time from 'a.csv' a join 'b.csv' using (user) order by {} desc limit 1"
    shop = queried(tmp_path, query.format("a.size"))
    shop.write("a.csv", "user,item,time,size\nu,small,2024-01-01,9\nu,large,2024-01-01,10\n")
    shop.write("b.csv", "user,size\nu,S\nv,M\nw,L\n")
    with pytest.raises(InputError, match=r"several columns have that name.*cast\(size as double\)"):
        shop.ingest()
    shop.events["query"] = query.format("cast(a.size as double)")
    shop.ingest()
    assert shop.column("item") == ["large"]


def test_unclear_dates_follow_the_format_or_the_earlier_files(tmp_path):
    query, unclear = (
        "from events where time >= '2024-02-01'",
        "user,item,time\nu,a,01/03/2024\nu,b,03/01/2024\n",
    )
    shop = Shop(tmp_path, query=query, per_file=True)
    with pytest.raises(InputError, match="time_format"):
        shop.load(unclear, "1.csv")
    shop.load("user,item,time\nu,c,13/02/2024\n", "1.csv")
    shop.load(unclear, "2.csv")
    assert shop.column("item") == ["c", "a"]
    shop = Shop(tmp_path / "formatted", query=query, time_format="%m/%d/%Y")
    shop.load(unclear)
    assert shop.column("item") == ["b"]


def test_a_number_in_the_query_is_not_taken_for_a_column(tmp_path):
    shop = Shop(tmp_path, query="select columns('^c_(.*)') as '\\1' from events where 0 <> 1 and 2 < 3")
    shop.load("c_user,c_item,c_time,n\n0,1,2024-01-01,2\n3,4,2024-01-02,5\n")
    assert shop.rows("user", "item") == [("0", "1"), ("3", "4")]


ORDER = '{"user": "%s", "time": "2024-01-02", "products": %s, "context": {"page": "home"}%s}'
PRODUCTS = '[{"id": "a", "price": "9.50", "cost": "10"}, {"id": "b", "price": "10", "cost": "9.50"}]'


@pytest.mark.parametrize("array", [False, True])
@pytest.mark.parametrize(
    ("products", "more", "rejected"),
    [
        (PRODUCTS, ', "User": "other", "TIME": 1', 0),
        (PRODUCTS.replace('"id"', '"ID"'), "", 0),
        (PRODUCTS, ', "note": 1, "note": {"a": 1, "a": 2}', 0),
        (PRODUCTS, r', "note": "cut \ud83d", "\ud83d": 1, "": 2, "a\u0000": NaN', 0),
        (PRODUCTS, ', "context": "none"', 0),
        ('"a, b"', "", 1),
        ('["a"]', "", 1),
        ('{"id": "b"}', "", 1),
    ],
)
def test_one_odd_json_event_costs_at_most_its_own_row(tmp_path, products, more, rejected, array):
    query = """select user, time, p.id as item from (select *, unnest(products) as p from events)
        where p.price > p.cost"""
    shop = Shop(tmp_path, query=query)
    lines = [ORDER % ("u", PRODUCTS, ""), ORDER % ("odd", products, more), ORDER % ("v", PRODUCTS, "")]
    assert shop.load(f"[{','.join(lines)}]" if array else "\n".join(lines), "log.json")[:2] == (
        3 - rejected,
        rejected,
    )
    assert set(shop.rows("user", "item")) - {("odd", "b")} == {("u", "b"), ("v", "b")}
    if rejected:
        assert shop.column("line", "rejected") == [2] and "'products'" in shop.column("reason", "rejected")[0]
    plain = Shop(tmp_path / "plain", item="products.id")
    assert plain.load("\n".join(lines), "log.json")[0] >= 4


def test_a_query_over_a_delta_table_has_its_records_and_lists(tmp_path):
    from deltalake import write_deltalake

    rows = [
        {"who": {"id": "007"}, "time": "2024-01-02", "items": [{"sku": "a", "n": 0}, {"sku": "b", "n": 2}]}
    ]
    write_deltalake(tmp_path / "logs/orders", pa.Table.from_pylist(rows), partition_by=["time"])
    query = (
        "select who.id as user, time, line.sku as item from events, unnest(items) as t(line) where line.n > 0"
    )
    shop = Shop(tmp_path, query=query)
    shop.ingest()
    assert shop.rows("user", "item") == [("007", "b")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_reader_with_options_follows_the_encoding(tmp_path, encoding):
    shop = queried(tmp_path, "from read_csv('log.dat', delim := '::')", encoding=encoding)
    shop.load("user::item::time\r\nJörg::5 €::2024-01-02\r\n".encode(encoding), "log.dat")
    assert shop.rows("user", "item") == [("Jörg", "5 €")]


@pytest.mark.parametrize("query", [None, "from events"])
def test_hidden_sheets_are_not_learned(tmp_path, query):
    shop = Shop(tmp_path, query=query)
    with pd.ExcelWriter(tmp_path / "logs/log.xlsx") as book:
        for state in ("visible", "hidden", "veryHidden"):
            pd.DataFrame({"user": ["u"], "item": state, "time": "2024-01-02"}).to_excel(
                book, sheet_name=state
            )
            book.sheets[state].sheet_state = state
    shop.ingest()
    assert shop.column("item") == ["visible"]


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


@pytest.mark.parametrize("table", ["'lines.csv'", "read_csv('lines.csv', header = true)", "'lines.jsonl'"])
def test_what_a_query_made_of_a_cut_line_is_replaced_when_the_line_is_completed(tmp_path, table):
    shop = queried(tmp_path, f"""from 'orders.csv' join {table} using ("order")""")
    name, start, rest = "lines.csv", "order,item\n1,p1\n2,p1\n2,p1", "23\n1,p4\n"
    if "jsonl" in table:  # a cut line of JSON is malformed, and was rejected
        text = "".join(
            json.dumps({"order": order, "item": item}) + "\n"
            for order, item in [("1", "p1"), ("2", "p1"), ("2", "p123"), ("1", "p4")]
        )
        name, start, rest = "lines.jsonl", text[: text.index("23")], text[text.index("23") :]
    shop.write(name, start)
    shop.ingest()
    shop.append(name, rest)
    shop.ingest()
    assert sorted(shop.rows("user", "item")) == [("007", "p1"), ("007", "p4"), ("7", "p1"), ("7", "p123")]
    assert shop.head.totals.events == 4


def test_a_whole_last_line_stays_though_the_query_no_longer_gives_its_row(tmp_path):
    latest = """qualify time = max(time) over ()"""
    shop = queried(tmp_path, f"from 'log.csv' {latest}")
    shop.write("log.csv", "user,time,item\nu,2024-01-01,first")
    shop.ingest()
    shop.append("log.csv", "\nu,2024-01-02,second\n")
    shop.ingest()
    assert shop.column("item") == ["first", "second"]


@pytest.mark.parametrize("endings", [("csv", "csv"), ("jsonl", "jsonl"), ("parquet", "jsonl")])
def test_a_row_that_overlapping_exports_repeat_counts_once(tmp_path, endings):
    def export(items):
        return pd.DataFrame({"user": "u", "item": list(items), "time": "2024-01-02", "note": None})

    shop = Shop(tmp_path, query="select user, item, time from events where item <> 'x'")
    shop.write(f"1.{endings[0]}", "")
    shop.save(f"1.{endings[0]}", export("aabbcx"))
    assert shop.ingest().counts.events == 5
    shop.save(f"2.{endings[1]}", export("bccxdd"))
    assert shop.ingest().counts.events == 3
    assert sorted(shop.column("item")) == list("aabbccdd")


def test_a_row_that_a_later_export_restores_stands(tmp_path):
    shop = Shop(tmp_path, query="select user, time, last(item) as item from events group by all")
    for number, item in enumerate("aba"):
        shop.write(f"{number}.csv", f"user,item,time\nu,{item},2024-01-02\n")
    shop.ingest()
    assert shop.column("item") == ["a"]
