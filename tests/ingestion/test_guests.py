"""Who a row belongs to: a user, a visitor or a guest."""

import pandas as pd
import pytest

from streamrec.records import VISITOR_MARK
from streamrec.rows import check_events, records_of, table_of
from tests.ingestion.shop import TINY, Shop, fates


def orders(users, start=0):
    numbers = range(start, start + len(users))
    return pd.DataFrame({"user": users, "order": numbers, "item": "a", "time": numbers})


def test_a_basket_without_a_user_is_a_guests_and_makes_no_user_row(tmp_path):
    shop = Shop(tmp_path, users={"attributes": "city"}, basket="order")
    rows = ",o1,a,1,Rome\nGuest,o1,b,2,Rome\nNULL,o2,a,3,\n,,c,4,\nu,o3,a,5,Oslo\n"
    assert shop.load("user,order,item,time,city\n" + rows) == (4, 1, 0, 0)
    assert shop.rows("user", "basket", "first") == [
        ("", "o1", True),
        ("", "o1", False),
        ("", "o2", True),
        ("u", "o3", True),
    ]
    assert shop.column("id", "users") == ["u"]


@pytest.mark.parametrize(
    ("users", "more", "guests"),
    [
        ([0, 14006] * 6, {}, True),
        ([0] * 20 + [1, 2, 3] * 4, {}, True),
        ([0, 1, 2, 0] * 6, {}, False),
        ([0] * 9, {}, False),
        ([0, 14006] * 6, {"guests": []}, False),
        ([0, 1, 2], {"guests": "0"}, True),
        ([0, 14006] * 6, {"basket": None}, False),
    ],
)
def test_user_0_is_all_guests_unless_the_log_numbers_its_users_from_0(tmp_path, users, more, guests):
    shop = Shop(tmp_path, time_format="unix", **{"basket": "order"} | more)
    shop.ingest(events=orders(users), sizes=TINY)
    expected = ["" if guests and not user else str(user) for user in users]
    assert (
        shop.column("user")
        == records_of(orders(users), shop.settings, 0).block["user"].to_pylist()
        == expected
    )
    shop.ingest(events=orders([0], 100))
    assert shop.column("user")[-1] == expected[0]


def test_rows_that_were_learned_before_0_proved_a_stand_in_do_not_come_twice(tmp_path):
    shop, log = Shop(tmp_path, basket="order"), orders([0, 77] * 8)
    shop.ingest(events=log[:4])
    ingested = shop.ingest(events=log[::-1])
    assert fates(ingested) == (12, 0, 0, 4) and "events.guests" in ingested.notes[0]


def test_a_visitor_stands_in_for_a_missing_user_and_is_linked_to_a_named_one(tmp_path):
    shop = Shop(tmp_path, visitor="cookie")
    assert shop.load("user,cookie,item,time\n,v1,a,1\nu,v1,b,2\nu,,c,3\n,,d,4\nguest,v2,e,5\n") == (
        4,
        1,
        0,
        0,
    )
    first, second = f"{VISITOR_MARK}v1", f"{VISITOR_MARK}v2"
    assert shop.rows("user", "visitor") == [(first, None), ("u", first), ("u", None), (second, None)]
    assert shop.load('{"cookie": "v3", "item": "a", "time": 6}\n', "visits.jsonl") == (1, 0, 0, 0)


def test_an_amount_is_stored_as_a_number(tmp_path):
    shop = Shop(tmp_path, amount="total")
    assert shop.load('user,item,time,total\nu,a,1,"$1,200.50"\nu,b,2,\nu,c,3,lots\nu,d,4,NaN\n') == (
        3,
        1,
        0,
        0,
    )
    assert shop.column("amount") == [1200.5, None, None]


def test_a_whole_number_that_was_written_as_a_float_is_the_same_id(tmp_path):
    shop = Shop(tmp_path, basket="order", id="id")
    items = ["7.0", "7", "1.10", "1.1", "007.0", "70.00"]
    shop.load(
        "id,user,order,item,time\n" + "".join(f"{k}.0,14006.0,5.0,{item},1\n" for k, item in enumerate(items))
    )
    assert shop.column("item") == ["7", "7", "1.10", "1.1", "007.0", "70"]
    assert set(shop.rows("user", "basket")) == {("14006", "5")}
    assert shop.load("id,user,order,item,time\n1,14006,5,7,1\n", "again.csv") == (0, 0, 0, 1)


def test_a_message_whose_user_is_misnamed_does_not_pass_for_a_guests(tmp_path):
    settings, row = Shop(tmp_path, basket="order").settings, {"order": "o", "item": "a", "time": 1}
    extras = [{"userId": "u"}, {"customer.id": 7}, {"user_agent": "x"}, {"user": None, "customer": "x"}, {}]
    checked = check_events(table_of([row | extra for extra in extras], settings), settings)
    assert checked.events["user"].to_pylist() == [""] * 3
    assert checked.rejected["reason"][0].as_py() == "has 'userId' and no 'user'; check events.user"
