"""What `init` makes of a catalogue: nothing is listed that cannot be bought."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.errors import InputError
from tests.cli.exports import LINES, NAMES, PLAIN, init

pytestmark = pytest.mark.usefixtures("folder")

IDS = [str(70100 + number) for number in range(len(NAMES))]
ITEMS = pd.DataFrame({"sku": IDS, "name": NAMES})


def first(*values, rest):
    """A column whose first items have these values."""
    return [*values, *[rest] * (len(IDS) - len(values))]


def proposed(catalogue):
    catalogue.to_csv("items.csv", index=False)
    return init(PLAIN, "--items", "items.csv")


def listed(**rules):
    return set(streamrec.load("shop.store").recommend(None, n=99, **rules).items)


def can_be_listed():
    """Every variant that a list may hold, though one list holds only one of each product."""
    model = streamrec.load("shop.store")
    return {item for item in IDS if item in model.recommend(None, n=99, pin={1: item}).items}


@pytest.mark.parametrize(
    ("columns", "hidden"),
    [
        ({"status": first("draft", "Archived", None, rest="active")}, 2),
        ({"lifecycle": first("discontinued", rest="active")}, 1),
        ({"is_active": first(False, rest=True), "Stock": first(3, 0, -2, rest=7)}, 3),
        ({"stock_quantity": first("0,0", None, rest="4,5")}, 1),
        ({"qty": first(0, 0, rest=4), "Backorders allowed?": first(0, "notify", rest=0)}, 1),
        ({"deleted_at": first("2024-01-05", rest=None), "hidden": first(0, 1, rest=0)}, 2),
        ({"product_online": first(2, rest=1), "is_in_stock": first(1, 0, rest=1), "qty": 0}, 2),
        ({"availability": first("out_of_stock", "out of stock", "preorder", rest="in_stock")}, 2),
        (
            {
                "Published": first("'-1", 0, rest=1),
                "Visibility in catalog": first("visible", "visible", "hidden", "search", rest="visible"),
                "In stock?": first(1, 1, 1, "backorder", rest=1),
                "Stock": first(5, 5, 5, 0, rest=None),
                "Attribute 1 visible": 0,
                "Tax status": first("none", rest="taxable")[::-1],
            },
            3,
        ),
    ],
)
def test_items_that_any_column_takes_off_sale_are_not_listed(fit, columns, hidden):
    proposal = proposed(ITEMS.assign(**columns))
    assert (
        f"Lists leave out {hidden} of" in proposal.said and "? " not in proposal.said.split("Lists leave")[1]
    )
    assert not set(columns) - {"Tax status"} & set(proposal.items.get("attributes", []))
    fit()
    assert listed() == set(IDS[hidden:])


def test_a_status_that_only_a_later_export_has_hides_an_item_too(fit):
    proposed(ITEMS.assign(status="active"))
    ITEMS.assign(status=first("draft", rest="active")).to_csv("items.csv", index=False)
    fit()
    assert listed() == set(IDS[1:])


@pytest.mark.parametrize("columns", [{"status": first(2, 3, rest=1)}, {"stock": 0}])
def test_an_unknown_status_or_a_stock_that_nobody_counts_gets_a_question(fit, columns):
    assert re.search(r"available: .*\?", proposed(ITEMS.assign(**columns)).said)
    fit()
    assert listed() == set(IDS)


def test_sold_items_that_the_catalogue_lacks_are_not_listed(fit):
    proposed(ITEMS[2:])
    fit()
    assert listed() == set(IDS[2:])


def variants():
    """Six products of two variants each, with a row for a further image."""
    is_first = np.arange(len(IDS)) % 2 == 0
    own = {"Title": NAMES, "Type": ["Box", "Box", "Mat", "Mat"] * 3, "Status": first("draft", rest="active")}
    table = pd.DataFrame({"Handle": np.arange(len(IDS)) // 2, **pd.DataFrame(own)[is_first]}, range(len(IDS)))
    table = table.assign(
        Handle="p" + table.Handle.astype(str), **{"Option1 Value": ["S", "L"] * 6, "Variant SKU": IDS}
    )
    return pd.concat([table, pd.DataFrame({"Handle": "p1", "Image Src": "x.jpg"}, [3.5])]).sort_index()


@pytest.mark.parametrize("layout", ["plain", "counted", "no handles", "first without a code"])
def test_a_products_fields_on_its_first_variant_hold_for_all(fit, layout):
    table, expected = variants(), set(IDS[2:])
    if layout == "counted":
        stock = pd.Series(first(5, 5, 0, 0, 0, rest=5))
        table["Variant Inventory Qty"] = stock
        table["Variant Inventory Policy"] = pd.Series(first("deny", "deny", "deny", "continue", rest="deny"))
        table["Variant Inventory Tracker"] = pd.Series(first(*["shopify"] * 4, None, rest="shopify"))
        expected.remove(IDS[2])
    elif layout == "no handles":
        table["Handle"] = table.Handle.where(table.Title.notna())
    elif layout == "first without a code":
        table.loc[[4, 6], "Variant SKU"] = None
        expected -= {IDS[4], IDS[6]}
    assert proposed(table).items["parent"] == "Handle"
    fit()
    assert can_be_listed() == expected
    top = streamrec.load("shop.store").recommend(None, n=99, where={"Type": "Mat"}, exclude=[IDS[2]])
    assert len(top) >= 2 and all(top.names)


@pytest.mark.parametrize(
    "dates",
    [
        first("2020-04-01", "2021-12-24", rest="2099-01-01"),
        first("01.04.2020", "24.12.2021", None, rest="01.02.2099"),
        first("2020-04-01T10:00:00+02:00", "2021-12-24T10:00:00Z", rest=None),
    ],
)
def test_an_expiry_date_is_kept_as_a_field_with_the_filter_that_works_on_it(fit, dates):
    proposal = proposed(ITEMS.assign(expiration_date=dates))
    fit()
    where = json.loads(re.search(r"where=(\{.*?\}\})", proposal.said)[1])
    assert listed(where=where) == set(IDS[2:])


def test_prices_with_a_currency_can_be_compared(fit):
    proposed(ITEMS.assign(price=[f"{3 * number}.00 USD" for number in range(len(IDS))]))
    fit()
    assert listed(where={"price": {"lt": 10}}) == set(IDS[:4])


def test_of_the_logs_ids_the_one_that_the_catalogue_has_is_the_item():
    ITEMS.to_csv("items.csv", index=False)
    assert init(PLAIN.assign(product_id=LINES.price * 2), "--items", "items.csv").events["item"] == "sku"


def test_embeddings_are_no_attribute():
    vectors = [str([number / 7, 0.25, -0.5, 0.125]) for number in range(len(IDS))]
    assert "attributes" not in proposed(ITEMS.assign(vector=vectors)).items


def test_a_feed_in_xml_is_refused_by_name():
    with open("feed.xml", "w") as file:
        file.write('<?xml version="1.0"?>\n<rss><item><g:id>70100</g:id></item></rss>')
    with pytest.raises(InputError, match=r"feed\.xml is XML.*TSV"):
        init(PLAIN, "--items", "feed.xml")
