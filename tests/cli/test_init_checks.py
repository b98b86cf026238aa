"""`init` tests each choice on the sample, and says what it leaves aside."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.errors import InputError
from streamrec.pipelines.fitting import run_fit
from streamrec.settings import read_settings
from tests.cli.exports import FIRST, LINES, NAMES, PLAIN, VOID, cycled, init, pairs

pytestmark = pytest.mark.usefixtures("folder")

NO_USER, NO_ITEM, NO_TIME = (PLAIN.drop(columns=name) for name in ("customer_id", "sku", "date"))
ADDRESSES = "10.0.0." + LINES.user.str[1:]
NTH_ORDER = (LINES.order - 1000) // 7 + 1
TIMES = pd.to_datetime(LINES.time)
SECONDS = TIMES.dt.as_unit("s").astype("int64")


@pytest.mark.parametrize(
    ("log", "role", "reason"),
    [
        (NO_USER.assign(client=ADDRESSES), "user", "IP addresses"),
        (
            NO_USER.assign(user_nth=np.minimum(LINES.order % 11, LINES.order % 7) ** 2 // 4 + 1),
            "user",
            "count",
        ),
        (
            NO_USER.drop(columns="order_id").assign(customer_line=LINES.index + 500),
            "user",
            "another value in every row",
        ),
        (NO_USER.assign(customer_mood=cycled("glad", "sad")), "user", "too few different values"),
        (
            NO_USER.assign(ledger_account=4000 + LINES.index % 11),
            "user",
            "several values within one 'order_id'",
        ),
        (PLAIN.assign(user_id="clerk" + (LINES.order % 5).astype(str)), "user", "disagree"),
        (NO_ITEM.assign(reference=LINES.order), "item", "seems to number orders"),
        (NO_ITEM.assign(item_id=LINES.index + 500), "item", "seems to number orders or their lines"),
        (NO_ITEM.assign(Item=10 * LINES.line + 10), "item", "numbers the lines of each order"),
        (PLAIN.assign(item_id=cycled(7, 3, 5, 9, 4, 2, 8)), "item", "disagree"),
        (NO_ITEM.assign(product_range=LINES.price // 2, matnr=LINES.item), "item", "'matnr' fit alike"),
        (NO_ITEM.assign(product="{'id': " + LINES.item + "}"), "item", "JSON in a cell"),
        (NO_TIME.assign(timestamp=LINES.order), "time", "too small to be Unix times"),
        (NO_TIME.assign(timestamp=1_700_000_000 + LINES.index), "time", "spans only minutes"),
        (NO_TIME.assign(created_at=pd.to_datetime(LINES.price * 9 + 19000, unit="D")), "time", "each item"),
        (NO_TIME.assign(book_date=TIMES, stay_date=TIMES + pd.Timedelta(days=9)), "time", "disagree"),
    ],
)
def test_a_choice_that_fails_or_is_close_stops_and_the_option_that_it_names_settles_it(log, role, reason):
    with pytest.raises(InputError, match=f"{reason}.*--{role} COLUMN"):
        init(log)
    assert not Path("streamrec.toml").exists()
    assert init(log, f"--{role}", log.columns[-1]).events[role] == log.columns[-1]


@pytest.mark.parametrize(
    ("log", "key", "chosen"),
    [
        (NO_USER.assign(user_session_count=NTH_ORDER, cookie_id=LINES.user), "user", "cookie_id"),
        (NO_USER.assign(user=ADDRESSES, member_no=LINES.user), "user", "member_no"),
        (PLAIN.assign(user_id="admin"), "user", "customer_id"),
        (PLAIN.assign(item_id="NULL"), "item", "sku"),
        (NO_USER.assign(session_id=LINES.order, customer_ref=LINES.user), "user", "customer_ref"),
        (NO_ITEM.assign(reference=LINES.order, bought_article=LINES.item), "item", "bought_article"),
        (PLAIN.assign(date=TIMES.dt.date, logged=SECONDS), "time", "logged"),
        (PLAIN.assign(date=TIMES.dt.strftime("%Y%m%d"), server_ts=LINES.time), "time", "server_ts"),
        (PLAIN.assign(date=TIMES.dt.date, shipped_at=TIMES + pd.Timedelta(hours=2)), "time", "date"),
        (PLAIN.assign(timestamp="2024-09-01 12:30:11"), "time", "date"),
        (PLAIN.assign(created_at="2020-01-1" + LINES.user.str[1:]), "time", "date"),
        (PLAIN.assign(order_id=LINES.line, invoice=LINES.order), "basket", "invoice"),
        (PLAIN.assign(order_id=NTH_ORDER), "basket", "order_id"),
        (PLAIN.assign(order_id="web"), "basket", None),
        (PLAIN.assign(updated_at=TIMES + pd.Timedelta(days=2)), "updated", "updated_at"),
        (PLAIN.assign(updated_at=pd.to_datetime(LINES.price + 19000, unit="D")), "updated", None),
        (PLAIN.assign(updated_at=LINES.time.mask(VOID, "0000-00-00")), "updated", None),
        (NO_TIME.assign(updated_at=TIMES), "updated", None),
    ],
)
def test_the_values_decide_among_the_candidates(log, key, chosen):
    assert init(log).events.get(key) == chosen


def test_a_choice_by_a_part_of_a_name_is_pointed_out():
    assert (
        "'bought_article' was chosen by a part of its name"
        in init(NO_ITEM.assign(bought_article=LINES.item)).said
    )


@pytest.mark.parametrize("used_by_customers", [True, False])
def test_a_till_is_no_visitor(fit, used_by_customers):
    walk_in = LINES.order % 2 == 0
    till = pd.Series(1, LINES.index).where(walk_in | used_by_customers)
    proposal = init(PLAIN.assign(customer_id=LINES.user.mask(walk_in), **{"Device ID": till}))
    assert "visitor" not in proposal.events and "till" in proposal.said
    assert fit() == pairs(LINES.assign(user=LINES.user.mask(walk_in, "")))


def test_a_customers_own_device_is_a_visitor():
    log = PLAIN.assign(customer_id=LINES.user.mask(VOID | (LINES.order < 1007)), device_id="d" + LINES.user)
    assert init(log).events["visitor"] == "device_id"


def test_every_column_that_is_not_used_is_listed():
    pd.DataFrame({"sku": range(70100, 70112), "name": NAMES, "image": "x"}).to_csv("items.csv", index=False)
    said = init(PLAIN.assign(gift_note=None, weather="fine"), "--items", "items.csv").said
    assert "columns of log.csv: gift_note, weather." in said and "columns of items.csv: image." in said
    assert "# Not used: gift_note, weather" in Path("streamrec.toml").read_text()


@pytest.mark.parametrize(
    ("column", "values", "asked"),
    [
        ("q7", [1, 2, 4, 5, 5, None, 3], True),
        ("EVENT_VALUE", [0.5, 3, 4.5, 5, 1, 2, 2], True),
        ("feedback", [1, 2, 3, 4, 5], True),
        ("w", [1, -1, 1], True),
        ("store_id", [1, 2, 3], False),
        ("day_of_week", [1, 2, 3], False),
        ("w", [0, 1], False),
        ("w", [1, 30, 200], False),
    ],
)
def test_a_few_small_numbers_get_a_question_about_ratings_whatever_their_name(column, values, asked):
    proposal = init(PLAIN.assign(**{column: cycled(*values)}))
    assert ("a rating of the item?" in proposal.said) == asked and "dismissed" not in proposal.events


def test_day_numbers_are_read_as_days_once_they_are_named(fit):
    log = NO_TIME.assign(DAY=(LINES.order - 1000) * 12 + 1)
    with pytest.raises(InputError, match=r"'DAY' holds numbers that are too small.*--time"):
        init(log)
    init(log, "--time", "DAY")
    assert fit() == pairs()
    days = streamrec.events("shop.store").compute(scheduler="synchronous").DAY
    assert (days.max() - days.min()).days == 348


def test_fit_refuses_small_integers_as_unix_times(fit):
    assert "time_format: what do the numbers" in init(NO_TIME.assign(step=LINES.order), "--time", "step").said
    with pytest.raises(InputError, match=r"too small to be Unix times.*time_format"):
        fit()
    with open("streamrec.toml", "a") as file:
        file.write('time_format = "unix"\n')
    assert fit() == pairs()


BASKETS = LINES.groupby("order").name.agg(list)


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ('<?xml version="1.0"?>\n<rss>\n<item><g:id>a, b</g:id></item>\n</rss>\n', "is XML.*CSV"),
        ('\ufeff<orders shop="1">\r\n<order/>\r\n</orders>', "is XML.*CSV"),
        ("<html><table><tr><td>user</td></tr></table></html>", "is HTML.*CSV"),
        ("\n".join(map(",".join, BASKETS)), "one basket a line.*a row for each item"),
        (BASKETS.apply(pd.Series).to_csv(sep=";", header=False, index=False), "one basket a line"),
        (BASKETS.apply(pd.Series).add_prefix("Item ").to_csv(index=False), "one basket a line"),
        ("\n".join(LINES.groupby("order").item.agg(" ".join)), "one basket a line"),
        (NO_USER.to_csv(index=False), "no customer column.*--user 'order_id'.*--join"),
        (NO_ITEM.assign(extra='{"a": [{"b": 1}]}').to_csv(index=False), "JSON in a cell of 'extra'.*query"),
    ],
    ids=range(9),
)
def test_a_refusal_names_the_layout_and_the_way_forward(text, layout):
    Path("log.txt").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=layout):
        init("log.txt")


def test_a_file_in_another_encoding_is_told_the_option():
    PLAIN.assign(town="Köln").to_csv("log.txt", index=False, encoding="cp1252")
    with pytest.raises(InputError, match="--encoding"):
        init("log.txt")
    assert init("log.txt", "--encoding", "cp1252").events["encoding"] == "cp1252"


UNITS = 1 + LINES.index % 4
TOTALS = LINES.price * UNITS


@pytest.mark.parametrize(
    "columns",
    [
        {"qty": UNITS, "price": LINES.price},
        {"qty": UNITS, "price": TOTALS},
        {"qty": UNITS, "amount": LINES.price},
        {"qty": UNITS, "price": LINES.price, "total": TOTALS},
        {"qty": UNITS, "price": LINES.price, "total": TOTALS.groupby(LINES.order).transform("sum")},
        {"amount": UNITS, "sales_price": TOTALS},
        {"qty": UNITS, "Unit Price": LINES.price.map("CA${:.2f}".format)},
    ],
)
def test_the_amount_is_a_lines_total_whatever_the_columns_are_called(fit, client, columns):
    amount = init(PLAIN.assign(**columns)).events["amount"]
    assert fit() == pairs()
    stored = streamrec.events("shop.store").compute(scheduler="synchronous")
    assert stored[amount].sum() == TOTALS.sum()
    stored.to_parquet("log.csv")  # the store's own rows say the same as the log's
    again = run_fit(read_settings("streamrec.toml"), {}, client=client, quiet=True)
    assert again.ingested.counts.duplicates == len(LINES) and "orrected" not in " ".join(again.sentences())


@pytest.mark.parametrize("form", ["-${:.2f}", "(${:.2f})", "-{:.2f} USD"])
def test_refunds_are_read_with_their_money(fit, form):
    sales = PLAIN.assign(Qty=1, **{"Event Type": "Payment", "Net Sales": LINES.price.map("${:.2f}".format)})
    refunds = sales.assign(Qty=-1, **{"Event Type": "Refund", "Net Sales": LINES.price.map(form.format)})
    init(pd.concat([sales, refunds[FIRST & VOID].assign(date="2024-07-01 10:00:00")]))
    assert fit() == pairs()
