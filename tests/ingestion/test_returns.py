"""Returns, and rows that are not kept, are no events. They take purchases back."""

import random
from math import inf

import pandas as pd
import pytest

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import Feed, sources
from streamrec.records import CANCELLATION
from streamrec.rows import check_events, records_of, table_of
from streamrec.rows.columns import REQUEST
from tests.ingestion.shop import TINY, Shop, fates

TYPES = {"type": "type", "weights": {"cart": 1, "buy": 3}, "undo": "Refund", "quantity": "quantity"}
ORDERS = "user,order,item,time,status\n"


def returns(shop):
    return shop.rows("item", "returned", kind="outcomes") if shop.head.entries("outcomes") else []


def cancelled(shop):
    return [item for item, kind in shop.rows("item", "kind", kind="outcomes") if kind == CANCELLATION]


@pytest.fixture
def keeping(tmp_path):
    return Shop(tmp_path, basket="order", keep={"status": ["paid", "shipped"]})


def test_a_return_is_skipped_and_kept_with_what_it_takes_back(tmp_path):
    shop = Shop(tmp_path, **TYPES)
    rows = [
        "a,1,buy,3",
        "a,2,buy,-1",
        "b,3,REFUND,2",
        "c,4,refund,",
        "d,5,cart,-1",
        "e,6,buy,0",
        "f,7,credit,-4",
    ]
    path = shop.write("log.csv", "user,item,time,type,quantity\n" + "".join(f"u,{row}\n" for row in rows))
    assert shop.ingest().counts.skips == {"return": 4, "quantity of zero or less": 2}
    assert returns(shop) == [("a", 1), ("b", 2), ("c", inf), ("f", 4)]
    in_memory = records_of(pd.read_csv(path), shop.settings, 0)
    assert in_memory.outcomes.drop_columns(["source", "copy"]) == shop.table("outcomes").drop_columns(
        ["source", "copy"]
    )
    assert in_memory.counts.skips["return"] == 4


@pytest.mark.parametrize("ids", [{}, {"id": "id"}])
def test_a_return_that_comes_again_is_a_duplicate(tmp_path, ids):
    shop = Shop(tmp_path, quantity="quantity", **ids)
    header, bought, returned = "id,user,item,time,quantity\n", "e1,u,a,1,2\n", "e1,u,a,2,-1\n"
    assert shop.load(header + bought + returned) == (1, 0, 1, 0)
    draft = shop.head.draft("rollback")
    sources.withdraw(shop.store, shop.head, draft, ())
    shop.store.commit(draft)
    assert shop.load(header + returned + "e2,u,a,2,-2\n" + bought, "again.csv") == (0, 0, 1, 2)
    assert returns(shop) == [("a", 1), ("a", 2)]


def test_the_outcomes_of_a_commit_are_in_order_of_time_across_tables(tmp_path):
    shop, times = (
        Shop(tmp_path, time_format="unix", quantity="quantity"),
        random.Random(0).sample(range(60), 60),
    )
    shop.ingest(events=pd.DataFrame({"user": "u", "item": "a", "time": times, "quantity": -1}), sizes=TINY)
    assert len(shop.head.entries("outcomes")) > 2
    assert shop.column("time", "outcomes") == [time * 10**6 for time in range(60)]


def test_rows_that_are_not_kept_are_skipped_by_value_whatever_else_is_wrong_with_them(tmp_path):
    shop = Shop(tmp_path, keep={"status": "paid", "rating": {"gte": 3}})
    shop.write(
        "log.csv", "user,item,time,status,rating\nu,a,1,PAID,3\nu,b,2,paid,0.5\n,,never,void,5\nu,d,4,,5\n"
    )
    ingested = shop.ingest()
    assert (fates(ingested), shop.column("item")) == ((1, 0, 3, 0), ["a"])
    assert ingested.counts.skips["'status' not in events.keep: 'void'"] == 1
    assert not len(check_events(table_of([{"status": "void"}], shop.settings), shop.settings).rejected)


def test_a_first_log_of_which_nothing_is_kept_fails_with_its_values(keeping):
    with pytest.raises(
        InputError, match=r"(?s)'status' not in events\.keep: 'bezahlt'.*Correct events\.keep"
    ):
        keeping.load(ORDERS + "u,o1,a,1,bezahlt\n")
    with pytest.raises(InputError, match=r"no column 'status'.*Set events\.keep"):
        keeping.load("user,order,item,time\nu,o1,a,1\n")


@pytest.mark.parametrize("one_run", [False, True])
def test_a_later_export_takes_a_cancelled_order_back_once(keeping, one_run):
    states = [("pending", "void"), ("paid", "void"), ("refunded", "void"), ("refunded", "failed")]
    for number, (first, second) in enumerate(states):
        rows = f"u,o1,a,1,{first}\nu,o1,b,1,{first}\nu,o2,a,2,{second}\nu,o3,c,3,paid\n"
        keeping.write(f"{number}.csv", ORDERS + rows)
        if not one_run or number == 3:
            keeping.ingest(sizes=TINY)
    assert sorted(keeping.column("item")) == list("abc")
    assert sorted(cancelled(keeping)) == ["a", "b"]
    assert keeping.head.totals.to_json() == {
        "read": 16,
        "events": 3,
        "rejected": 0,
        "skipped": 10,
        "duplicates": 3,
    }
    draft = keeping.head.draft("rollback")
    sources.withdraw(keeping.store, keeping.head, draft, ())
    keeping.store.commit(draft)
    keeping.load(ORDERS + "u,o3,c,9,void\nu,o1,a,1,void\n", "last.csv")
    assert cancelled(keeping)[2:] == ["c"]


def test_a_row_beside_its_kept_twin_takes_nothing_back(keeping):
    for name, more in (("1.csv", ""), ("2.csv", "u,o2,b,2,paid\n")):
        keeping.load(ORDERS + more + "u,o1,a,1,paid\nu,o1,a,1,child\n", name)
    assert (keeping.column("item"), returns(keeping)) == (["a", "b"], [])


def test_a_later_request_or_a_later_time_takes_a_purchase_back(keeping):
    words = [("a", 1, "paid", "r1"), ("a", 1, "void", "r2"), ("b", 1, "paid", "r2"), ("b", 2, "void", "r2")]
    rows = [dict(zip(("item", "time", "status", REQUEST), row), user="u", order="o") for row in words]
    keeping.ingest(feeds=[Feed("http", table_of(rows, keeping.settings))])
    assert cancelled(keeping) == ["a", "b"]
    assert records_of(pd.DataFrame(rows), keeping.settings, 0).outcomes["item"].to_pylist() == ["b"]
