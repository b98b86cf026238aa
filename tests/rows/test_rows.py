"""What becomes of single rows."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamrec.errors import InputError
from streamrec.records import token
from streamrec.rows import attribute_text, check_events, check_profiles, id_text, records_of, table_of
from tests.ingestion.shop import HEADER, TINY, Shop, fates


def test_ids_come_back_as_written(shop):
    shop.events["time_format"] = "unix"
    items = ["007", "7", "1.10", "1.1", "1e3", "NA", "A/B;1", "Größe", "null", "True"]
    shop.load(HEADER + "".join(f"u,{item},{time}\n" for time, item in enumerate(items)))
    assert shop.column("item") == items


def test_large_ids_stay_apart_and_a_blank_one_is_rejected_with_its_line(shop):
    assert shop.load(HEADER + "9007199254740992,a,1\n\n9007199254740993,a,2\n ,a,3\n") == (2, 1, 0, 0)
    assert shop.column("user") == ["9007199254740992", "9007199254740993"]
    (rejected,) = shop.rows("file", "line", "reason", kind="rejected")
    assert rejected == (str(shop.folder / "logs/log.csv"), 5, "'user' is empty")


@pytest.mark.parametrize("null", ["NULL", "\\N", "(not set)", "NA"])
def test_an_exports_word_for_nothing_makes_no_basket_and_no_duplicate(tmp_path, null):
    shop = Shop(tmp_path, basket="b", id="id", quantity="n", type="event", weights={"view": 1})
    rows = "".join(f"u,a,{time},{null},{null},{null},view\n" for time in (1, 2))
    assert shop.load("user,item,time,b,id,n,event\n" + rows) == (2, 0, 0, 0)
    assert shop.rows("basket", "first") == [(None, True)] * 2


def test_an_exports_mark_for_nothing_is_no_user_and_no_item(shop):
    assert shop.load(HEADER + "\\N,a,1\nu,(not set),2\n(u),\\n,3\n") == (1, 2, 0, 0)


def test_a_list_in_the_place_of_an_item_is_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match="'items' holds a list; give each value a row"):
        Shop(tmp_path, item="items").load('{"user": 1, "time": 1, "items": [{"item_id": 2}]}\n')


def test_a_float_that_has_lost_digits_is_no_id(shop):
    frame = pd.DataFrame({"user": [9007199254740993, 1, None], "item": "a", "time": [1, 2, 3]})
    assert fates(shop.ingest(events=frame)) == (1, 2, 0, 0)
    assert "store it as text" in shop.column("reason", "rejected")[0]


def test_user_42_is_one_user_in_every_format(shop):
    users = [
        [42],
        [42.0],
        pa.array([42], pa.float32()),
        [Decimal("42.00")],
        [b"42"],
        pa.array(["42"]).dictionary_encode(),
    ]
    for time, user in enumerate(users):
        pq.write_table(
            pa.table({"user": user, "item": ["a"], "time": [time]}), shop.folder / f"logs/{time}.parquet"
        )
    shop.write("a.jsonl", '{"user": 42, "item": "a", "time": 7}\n{"user": 42.0, "item": "a", "time": 8}\n')
    pd.DataFrame({"user": [42], "item": "a", "time": 9}).to_excel(shop.folder / "logs/a.xlsx")
    shop.load(HEADER + "42,a,10\n")
    assert shop.column("user") == ["42"] * 10


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl"])
def test_a_text_id_after_thousands_of_numbers_loads(shop, name):
    shop.events["time_format"] = "unix"
    frame = pd.DataFrame({"user": "u", "item": [*range(5000), "A12"], "time": range(5001)})
    text = frame.to_csv(index=False) if name.endswith("csv") else frame.to_json(orient="records", lines=True)
    assert shop.load(text, name) == (5001, 0, 0, 0)
    assert shop.column("item")[-2:] == ["4999", "A12"]


def test_quantities_are_skipped_rejected_or_learned(tmp_path):
    shop = Shop(tmp_path, time_format="unix", quantity="n")
    amounts = ["-1", "0", "0.0", "inf", "-inf", "NaN", "many", "1e20", '"1,5"', "2.0"]
    amounts += ["\u22121", "(1)", "1-"]
    assert shop.load("user,item,time,n\n" + "".join(f"u,i,1,{n}\n" for n in amounts)) == (3, 4, 6, 0)
    assert shop.column("quantity") == [1e20, 1.5, 2]


def test_unmapped_types_are_skipped_and_counted_by_type(tmp_path):
    shop = Shop(tmp_path, type="event", weights={"view": 1, "buy": 5}, quantity="n")
    shop.write(
        "a.csv", "user,item,time,event,n\nu,a,1,view,\nu,a,2,BUY,1\nu,,3,login,\nu,,4,login,\nu,a,5,like,\n"
    )
    ingested = shop.ingest()
    assert shop.column("type") == ["view", "buy"]
    assert list(ingested.counts.reasons["skipped"].values()) == [2, 1]
    assert "2: type not in events.weights: 'login'" in "\n".join(ingested.sentences())


def test_a_log_of_only_unmapped_types_fails_and_lists_them(tmp_path):
    shop = Shop(tmp_path, type="event", weights={"buy": 5})
    with pytest.raises(InputError, match=r"'purchase' \(2\), 'click' \(1\)"):
        shop.load("user,item,time,event\nu,a,1,purchase\nu,b,2,purchase\nu,b,3,click\n")
    assert shop.head.version == 0


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx", None])
def test_a_missing_column_fails_and_lists_those_found(tmp_path, name):
    shop, frame = (
        Shop(tmp_path, basket="order"),
        pd.DataFrame({"user": ["u"], "item": "a", "time": 1, "no": 2}),
    )
    if name:
        shop.save(name, frame)
    with pytest.raises(
        InputError, match=r"no column 'order'; it has user, item, time, no\. Set events\.basket"
    ):
        shop.ingest(events=None if name else frame)
    assert shop.head.version == 0


def test_a_time_more_than_a_day_ahead_is_rejected(shop):
    soon, later = (datetime.now(UTC) + timedelta(hours=hours) for hours in (23, 25))
    rows = f"u,a,{soon.isoformat()}\nu,b,{later.isoformat()}\nu,c,9999-12-31\nu,d,0001-01-01\nu,e,1e300\n"
    assert shop.load(HEADER + rows) == (1, 4, 0, 0)


def test_mostly_rejected_rows_fail_unless_they_are_expected(shop):
    shop.events["time_format"] = "unix"
    with pytest.raises(InputError, match=r"20 of 25 rows(.|\n)*20: 'user' is empty \(first in .*line 2"):
        shop.load(HEADER + ",a,1\n" * 20 + "u,a,1\n" * 5)
    assert shop.head.version == 0
    shop.events["max_rejected"] = 0.9
    assert fates(shop.ingest()) == (5, 20, 0, 0)


def test_a_first_log_without_one_good_row_fails(shop):
    with pytest.raises(InputError, match=r"every row was rejected(.|\n)*time_format"):
        shop.load(HEADER + "u,a,yesterday\n")


def test_an_id_seen_before_is_a_duplicate(tmp_path):
    shop = Shop(tmp_path, id="id", basket="basket")
    header = "user,item,time,basket,id\n"
    assert shop.load(header + "u,a,1,b1,e1\nu,a,2,b2,e2\nu,a,3,b3,e2\n") == (2, 0, 0, 1)
    assert shop.load(header + "u,a,4,b4,e1\nu,a,5,b5,\nu,a,5,b5,\n", "more.csv") == (2, 0, 0, 1)


def test_identical_rows_without_ids_are_two_events(shop):
    assert shop.load(HEADER + "u,a,1\nu,a,1\n") == (2, 0, 0, 0)


def test_a_later_bad_outcome_marks_the_purchase_whatever_its_quantity(tmp_path):
    shop = Shop(tmp_path, basket="basket", quantity="n", bad_outcome="returned")
    header = "user,item,time,basket,n,returned\n"
    assert shop.load(header + "u,a,1,b1,1,no\nu,b,1,b1,1,\nu,c,1,b1,1,yes\n") == (3, 0, 0, 0)
    assert shop.load(header + "u,a,8,b1,1,TRUE\nu,b,9,b1,-1,1\nu,a,9,b2,1,1\n", "more.csv") == (1, 0, 2, 0)
    assert shop.rows("item", "basket", kind="outcomes") == [("a", "b1"), ("b", "b1")]


@pytest.mark.parametrize("sizes", [TINY, TINY._replace(piece_bytes=10**6, task_rows=10**6)])
def test_rows_are_ordered_by_time_then_natural_file_order_then_row(shop, sizes):
    shop.write("part-10.csv", HEADER + "u1,d,5\nu2,e,5\nu3,a,1\n")
    shop.write("part-2.csv", HEADER + "u4,f,9\nu5,b,5\nu6,c,5\n")
    shop.ingest(sizes=sizes)
    assert shop.column("item") == list("abcdef")


@pytest.mark.parametrize(
    ("spellings", "text"),
    [
        ([3.5, "3.50", "3,5", "$3.50", "3,50 €", "3.5E+00", Decimal("3.500")], "3.5"),
        (["1,234.5", "1.234,5", "1\xa0234,5", "1'234.50"], "1234.5"),
        ([3, 3.0, "3", "3.0"], "3"),
        ([True, "TRUE", "True"], "true"),
        ([None, float("nan"), "NaN", "", "#N/A", "#DIV/0!", "NULL"], ""),
        (["Größe", "Gro\u0308ße", " Größe "], "Größe"),
        (["007"], "007"),
        (["1e3"], "1e3"),
    ],
)
def test_an_attribute_has_one_spelling(spellings, text):
    assert set(map(attribute_text, spellings)) == {text}


@pytest.mark.parametrize("name", ["items.csv", "items.jsonl", "items.parquet", "items.xlsx"])
def test_attributes_of_every_kind_read_the_same_in_every_format(tmp_path, name):
    items = {"path": tmp_path / "logs" / name, "attributes": ["price", "new", "tags"], "available": "stock"}
    shop = Shop(tmp_path, items=items)
    columns = {"price": [2.5, 3.0, None], "new": [True, False, None], "tags": [["x", "y"], [], None]}
    shop.save(name, pd.DataFrame({"item": [1, 2, 3], **columns, "stock": [4, 0, None]}))
    shop.load(HEADER + "u,1,1\n")
    assert shop.rows("id", "attributes", "available", kind="items") == [
        ("1", ["price\x1f2.5", "new\x1ftrue", "tags\x1fx", "tags\x1fy"], True),
        ("2", ["price\x1f3", "new\x1ffalse"], False),
        ("3", None, None),
    ]


def test_attributes_in_the_log_are_those_of_the_latest_row_that_has_any(tmp_path):
    shop = Shop(tmp_path, items={"attributes": "colour"}, users={"attributes": "city"})
    shop.load("user,item,time,colour,city\nu,a,3,,\nu,a,2,red,Rome\nu,a,1,blue,Oslo\n")
    assert shop.rows("id", "attributes", kind="items") == [("a", ["colour\x1fred"])]
    assert shop.rows("id", "attributes", kind="users") == [("u", ["city\x1fRome"])]


@pytest.mark.parametrize("shown", [["b", 7], "b|7", " b | 7 |", '["b", 7]', "['b', '7']"])
def test_passed_over_items_are_a_list_however_it_is_written(tmp_path, shown):
    settings = Shop(tmp_path, passed_over="shown", context="device.kind").settings
    row = {"user": "u", "item": "a", "time": 1, "shown": shown, "device": {"kind": "phone"}}
    (event,) = records_of(table_of([row], settings), settings, 0).block.to_pylist()
    assert (event["passed_over"], event["occasion"]) == (["b", "7"], ["device.kind=phone"])


def test_malformed_messages_are_rejected_by_their_index(shop):
    good = {"USER": "\ud800", "item": 10**30, "time": "2017-01-01"}
    messages = [b"{", good, b"[1]", b"\xff", json.dumps(good).encode(), {**good, "item": [1, 2]}, {}, 7]
    checked = check_events(table_of(messages, shop.settings), shop.settings)
    assert checked.rejected["index"].to_pylist() == [0, 2, 3, 5, 6, 7]
    assert checked.events["item"].to_pylist() == [str(10**30)] * 2


def test_an_item_can_be_hidden_without_a_setting_for_it(shop):
    rows = table_of(
        [{"item": 1, "available": False}, {"id": 2}, {"item": 3, "available": "?"}], shop.settings, "items"
    )
    profiles, rejected, _ = check_profiles(rows, shop.settings, "items")
    assert (profiles["available"].to_pylist(), rejected["index"].to_pylist()) == ([False, None], [2])


def test_a_dataframe_may_hold_mixed_objects_and_an_index(shop):
    frame = pd.DataFrame({"User ": [1, "1", pd.NA], "item": pd.Categorical(["a", "b", "c"]), 5: object()})
    frame.index = pd.DatetimeIndex(["2017-01-01 01:00"] * 3, tz="Europe/Berlin", name="time")
    assert fates(shop.ingest(events=frame)) == (2, 1, 0, 0)
    assert shop.rows("user", "time") == [("1", 1_483_228_800_000_000)] * 2


def test_ids_that_were_saved_as_floats_with_a_decimal_comma_are_whole_numbers(shop):
    items = ["7,00", "1,5", "1,000", "07,0"]
    shop.load("user;item;time\n" + "".join(f"14006,0;{item};2024-01-01\n" for item in items))
    assert shop.rows("user", "item") == [("14006", item) for item in ("7", *items[1:])]


def test_an_integer_of_thousands_of_digits_is_an_id_like_any_other():
    assert id_text(10**5000) == "1" + "0" * 5000


@pytest.mark.parametrize(
    ("ids", "parents", "expected"),
    [
        ("abc", [0, 0, 7], "--7"),
        ("abcd", [0, 0, 0, 1], "---1"),
        ("a1c", [0, 0, 1], "--1"),
        ("0bc", [0, 0, 7], "007"),
        ("abc", [0, 0, 1], "001"),
    ],
)
def test_a_parent_of_0_is_none_unless_it_looks_like_a_product(tmp_path, ids, parents, expected):
    shop = Shop(tmp_path)
    shop.sections["items"] = {"parent": "parent"}
    rows = pd.DataFrame({"item": list(ids), "parent": pd.Series(parents, dtype=float)})
    tokens = check_profiles(rows, shop.settings, "items").profiles["attributes"].to_pylist()
    assert tokens == [None if one == "-" else [token("parent", one)] for one in expected]


def test_a_parent_of_0_in_the_logs_own_column_is_none(tmp_path):
    shop = Shop(tmp_path)
    shop.sections["items"] = {"parent": "parent"}
    shop.load("user,item,time,parent\nu,a,2024-01-01,0\nu,b,2024-01-01,7\n")
    assert shop.rows("id", "attributes", kind="items") == [("b", [token("parent", "7")])]
