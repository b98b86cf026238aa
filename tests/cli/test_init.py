import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.cli.main import app
from streamrec.pipelines.ingestion import ingest
from streamrec.settings import read_settings
from streamrec.storage import Commit, Store

ROWS = 60
ORDERS = [row // 3 for row in range(ROWS)]
USERS = [17850 + order % 7 for order in ORDERS]
ITEMS = [85123 + row * 7 % 11 for row in range(ROWS)]
TIMES = pd.to_datetime([1_513_000_000 + 40_000 * order for order in ORDERS], unit="s")
SECONDS = TIMES.as_unit("s").astype("int64")
ONCE = [row % 3 == 0 for row in range(ROWS)]


def only_where(which, values):
    return [value if keep else None for keep, value in zip(which, values)]


def cycle(*values):
    return [values[row % len(values)] for row in range(ROWS)]


EXPORTS = {
    "Shopify": (
        {
            "Name": [f"#{order}" for order in ORDERS],
            "Email": [f"{user}@example.com" for user in USERS],
            "Financial Status": only_where(ONCE, cycle("paid")),
            "Paid at": only_where(ONCE, TIMES),
            "Created at": TIMES.strftime("%Y-%m-%d %H:%M:%S -0500"),
            "Lineitem quantity": 1,
            "Lineitem name": [f"Shirt {item}" for item in ITEMS],
            "Lineitem price": 9.5,
            "Lineitem sku": ITEMS,
            "Id": only_where(ONCE, ORDERS),
        },
        {
            "user": "Email",
            "item": "Lineitem sku",
            "time": "Created at",
            "basket": "Name",
            "quantity": "Lineitem quantity",
            "amount": "Lineitem price * Lineitem quantity",
        },
    ),
    "GA4": (
        {
            "event_date": TIMES.strftime("%Y%m%d"),
            "event_timestamp": SECONDS * 10**6,
            "event_name": cycle("view_item", "add_to_cart", "purchase", "remove_from_cart", "page_view"),
            "user_id": only_where(cycle(1, 0, 0, 0, 0), USERS),
            "user_pseudo_id": [f"{user}.1513000000" for user in USERS],
            "user_first_touch_timestamp": SECONDS[0] * 10**6,
            "items.item_id": only_where(cycle(1, 1, 1, 1, 0), map(str, ITEMS)),
        },
        {"user": "user_id", "item": "items.item_id", "time": "event_timestamp", "type": "event_name"}
        | {"visitor": "user_pseudo_id"}
        | {"weights": {"view_item": 1, "add_to_cart": 3, "purchase": 5}},
    ),
    "Personalize": (
        {
            "USER_ID": USERS,
            "ITEM_ID": ITEMS,
            "EVENT_TYPE": cycle("click", "watch"),
            "EVENT_VALUE": 1,
            "TIMESTAMP": SECONDS,
        },
        {
            "user": "USER_ID",
            "item": "ITEM_ID",
            "time": "TIMESTAMP",
            "type": "EVENT_TYPE",
            "weights": {"click": 1, "watch": 1},
        },
    ),
    "MovieLens": (
        {"userId": USERS, "movieId": ITEMS, "rating": cycle(4.0, 3.5), "timestamp": SECONDS},
        {"user": "userId", "item": "movieId", "time": "timestamp", "dismissed": {"rating": {"lt": 3}}},
    ),
    "RetailRocket": (
        {
            "timestamp": SECONDS * 1000,
            "visitorid": USERS,
            "event": cycle("transaction", "view", "addtocart"),
            "itemid": ITEMS,
            "transactionid": only_where(ONCE, ORDERS),
        },
        {
            "user": "visitorid",
            "item": "itemid",
            "time": "timestamp",
            "basket": "transactionid",
            "type": "event",
        }
        | {"weights": {"view": 1, "addtocart": 3, "transaction": 5}},
    ),
    "H&M": (
        {
            "t_dat": TIMES.date,
            "customer_id": USERS,
            "article_id": ITEMS,
            "price": 0.05,
            "sales_channel_id": cycle(1, 2),
        },
        {"user": "customer_id", "item": "article_id", "time": "t_dat", "amount": "price"},
    ),
    "Online Retail": (
        {
            "InvoiceNo": ORDERS,
            "StockCode": ITEMS,
            "Description": [f"LANTERN {item}" for item in ITEMS],
            "Quantity": cycle(6, 8, -1),
            "InvoiceDate": TIMES.strftime("%m/%d/%Y %H:%M"),
            "UnitPrice": 2.55,
            "CustomerID": only_where(cycle(1, 1, 1, 0), USERS),
            "Country": "France",
        },
        {
            "user": "CustomerID",
            "item": "StockCode",
            "time": "InvoiceDate",
            "basket": "InvoiceNo",
            "quantity": "Quantity",
            "amount": "UnitPrice * Quantity",
        },
    ),
    "clicks": (
        {
            "year": 2008,
            "month": 4,
            "day": cycle(1),
            "order": cycle(1, 2, 3),
            "session ID": ORDERS,
            "page 2 (model)": ITEMS,
        },
        {
            "user": "session ID",
            "item": "page 2 (model)",
            "time": ["year", "month", "day"],
            "order": "order",
            "basket": False,
        },
    ),
    "till": (
        {
            "Datum": TIMES.strftime("%d.%m.%Y"),
            "Uhrzeit": TIMES.time,
            "Kunde": USERS,
            "Artikel": ITEMS,
            "order": ORDERS,
        },
        {"user": "Kunde", "item": "Artikel", "time": ["Datum", "Uhrzeit"], "basket": "order"},
    ),
}


pytestmark = pytest.mark.usefixtures("folder")


def init(columns, *options, out="streamrec.toml"):
    pd.DataFrame(columns).to_csv("orders.csv", index=False)
    result = CliRunner().invoke(app, ["init", "orders.csv", "--out", out, *options], catch_exceptions=False)
    return tomllib.loads(Path(out).read_text(encoding="utf-8")), result.output


def events_under(config):
    settings = read_settings(config)
    return ingest(settings, Store(settings.store), Commit(), None).counts.events


@pytest.mark.parametrize("export", EXPORTS)
def test_the_columns_of_a_common_export_are_found(export):
    columns, expected = EXPORTS[export]
    named = {
        key: value
        for key, value in init(columns)[0]["events"].items()
        if key not in ("keep", "query", "per_file")
    }
    assert named == {"path": "orders.csv", **expected}
    assert events_under("streamrec.toml") >= ROWS / 2


def test_choices_are_shown_with_values_and_other_candidates():
    line = next(line for line in init(EXPORTS["GA4"][0])[1].splitlines() if line.startswith("events.time"))
    assert "1513000000000000" in line and "event_date" in line


def test_a_catalogues_key_is_found_and_its_attributes_go_from_coarse_to_fine():
    numbers = range(85100, 85180)
    catalogue = {
        "row": range(80),
        "title": [f"Thing {number}" for number in numbers],
        "tags": [f"a|{number % 2}" for number in numbers],
        "category_no": [number // 5 for number in numbers],
        "category": [f"c{number // 5}" for number in numbers],
        "price": [number % 70 for number in numbers],
        "ref": numbers,
        "department": [f"d{number // 20}" for number in numbers],
        "in_stock": True,
    }
    pd.DataFrame(catalogue).to_parquet("items.parquet")
    settings, _ = init(EXPORTS["MovieLens"][0], "--items", "items.parquet", out="conf/a.toml")
    assert settings["items"] == {
        "path": "../items.parquet",
        "id": "ref",
        "available": {"in_stock": {"not": ["false", "no", "0"]}},
        "name": "title",
    } | {
        "attributes": ["department", "category", "tags", "price"],
        "numbers": ["price"],
    }
    assert events_under("conf/a.toml") == ROWS


@pytest.mark.parametrize("sparse", ["customer_id", "sku", "date"])
def test_a_log_whose_rows_mostly_lack_something_still_fits_and_says_so(sparse):
    columns = {"customer_id": USERS, "sku": ITEMS, "date": TIMES}
    _, output = init(columns | {sparse: only_where(ONCE, columns[sparse])})
    assert "67% of the rows will be rejected" in output and events_under("streamrec.toml") == ROWS / 3


def test_an_id_that_some_items_share_is_no_event_id():
    columns = {"user": USERS, "item": ITEMS, "time": TIMES}
    assert init(columns | {"event_id": range(ROWS)})[0]["events"]["id"] == "event_id"
    assert "id" not in init(columns | {"event_id": [1, *range(1, ROWS)]}, "--force")[0]["events"]


def test_a_price_that_is_sometimes_unknown_is_still_an_amount():
    pd.DataFrame({"movieId": range(85123, 85127), "price": [1.5, 2, "n/a", 3]}).to_csv(
        "items.csv", index=False
    )
    assert init(EXPORTS["MovieLens"][0], "--items", "items.csv")[0]["items"]["numbers"] == ["price"]


def test_a_list_of_bare_ids_is_read_and_no_other_column_stands_in():
    event = {"user_id": 1, "timestamp": 1, "page": {"model": "a"}, "items": ["a", "b"]}
    Path("events.jsonl").write_text(json.dumps(event))
    CliRunner().invoke(app, ["init", "events.jsonl"], catch_exceptions=False)
    assert events_under("streamrec.toml") == 2


@pytest.mark.parametrize("options", [[], ["--item", "items.item_id"]])
@pytest.mark.parametrize("name", ["events.json", "events.parquet"])
def test_a_ga4_export_fits_with_its_items_nested(name, options):
    items = [{"item_id": item, "item_name": item.upper(), "quantity": 2} for item in "ab"]
    events = [("page_view", [])] * 150 + [("view_item", items[:1]), ("purchase", items)] * 5
    frame = pd.DataFrame(events, columns=["event_name", "items"])
    frame = frame.assign(event_timestamp=1_513_000_000_000_000 + frame.index * 10**8, user_pseudo_id="1.2")
    frame.to_json("events.json", orient="records", lines=True)
    frame.to_parquet("events.parquet")
    CliRunner().invoke(app, ["init", name, *options], catch_exceptions=False)
    settings = read_settings("streamrec.toml")
    assert (settings.events.item, settings.events.quantity) == ("items.item_id", "items.quantity")
    assert settings.items.name == "items.item_name" and events_under("streamrec.toml") == 15


def test_an_existing_file_is_replaced_only_when_asked():
    Path("streamrec.toml").write_text("mine")
    with pytest.raises(SettingsError, match="--force"):
        init(EXPORTS["MovieLens"][0])
    assert Path("streamrec.toml").read_text() == "mine"
    assert init(EXPORTS["MovieLens"][0], "--force")[0]["store"] == "shop.store"


def test_a_log_without_times_is_told_what_to_supply():
    with pytest.raises(InputError, match=r"no column of times.*2017-12-31"):
        init({"user_id": USERS, "item_id": ITEMS, "order_number": ORDERS, "order_hour_of_day": 8})
    assert not Path("streamrec.toml").exists()


def test_columns_with_unknown_names_can_be_named():
    columns = {"a": USERS, "b": ITEMS, "c": cycle("01/02/2017", "03/04/2017")}
    with pytest.raises(InputError, match=r"It has a, b, c\. Settle it with --user COLUMN and --item"):
        init(columns)
    settings, output = init(columns, "--user", "A", "--item", "b")
    assert settings["events"] == {"path": "orders.csv", "user": "a", "item": "b", "time": "c"}
    assert "time_format" in output


def test_users_text_stays_text_in_the_settings_and_the_terminal():
    user, kind = 'user "id"\nstore = "x" \x1b[31m\x9b', '[red]buy[/red]\n"\\ \u202e'
    settings, output = init(
        {"user_id": USERS, user: USERS, "item": "\x1b]0;x\x07", "time": SECONDS, "event": kind}
    )
    assert settings["store"] == "shop.store" and settings["events"]["weights"] == {kind: 5}
    assert not set("\x1b\x9b\x07\u202e") & set(output + Path("streamrec.toml").read_text(encoding="utf-8"))
    assert "[red]" in output and events_under("streamrec.toml") == ROWS


@pytest.mark.slow
def test_init_and_then_fit_work_on_a_spreadsheets_export():
    table = pd.DataFrame(EXPORTS["Online Retail"][0]).assign(Country="Curaçao").to_csv(sep=";", index=False)
    Path("orders.csv").write_text(f"Orders 2017\n\n{table}Total;;;260\n", encoding="cp1252")

    def run(*arguments):
        return subprocess.run([sys.executable, "-m", "streamrec", *arguments], capture_output=True, text=True)

    refused = run("init", "orders.csv")
    assert refused.returncode and "--encoding" in refused.stderr and "Traceback" not in refused.stderr
    assert not run("init", "orders.csv", "--encoding", "cp1252").returncode
    fitted = json.loads(run("fit", "streamrec.toml", "--json").stdout)
    assert [fitted[fate] for fate in ("read", "events", "rejected", "skipped")] == [60, 40, 0, 20]


LOG = {"customer_id": USERS, "sku": ITEMS, "date": TIMES}


@pytest.mark.parametrize(
    ("columns", "key", "chosen"),
    [
        (LOG | {"Item #": cycle(1, 2, 3)}, "item", "sku"),
        (LOG | {"item_id": range(900, 900 + 2 * ROWS, 2)}, "item", "sku"),
        (LOG | {"item_id": [item + 1 for item in ITEMS]}, "item", "item_id"),
        (LOG | {"qty_canceled": 0, "qty_invoiced": 2}, "quantity", "qty_invoiced"),
        (LOG | {"quantity": only_where(ONCE, cycle(2))}, "quantity", None),
        (LOG | {"customer_unique_id": USERS}, "user", "customer_unique_id"),
        (
            {"Customer Note": "Hi", "Billing Email": USERS, "sku": ITEMS, "date": TIMES},
            "user",
            "Billing Email",
        ),
        ({"user": USERS, "sku": ITEMS, "ship_date": TIMES, "sale_date": TIMES}, "time", "sale_date"),
        (LOG | {"event": cycle("view_item_list", "impression", "view_item")}, "weights", {"view_item": 1}),
    ],
)
def test_a_column_that_only_sounds_right_is_passed_over(columns, key, chosen):
    assert init(columns)[0]["events"].get(key) == chosen


@pytest.mark.parametrize(
    ("columns", "doubt"),
    [
        (LOG | {"sku": cycle("4.00638E+12", "A1")}, "a spreadsheet has rounded ids"),
        (LOG | {"customer_id": [row * (row % 2) for row in range(ROWS)]}, "50% of the rows have a user such"),
    ],
)
def test_ids_that_would_be_learned_wrongly_are_pointed_out(columns, doubt):
    assert "check it" not in init(LOG | {"customer_id": cycle(0, 1, 2)})[1]
    assert doubt in " ".join(init(columns, "--force")[1].split())
