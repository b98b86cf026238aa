"""Shops' exports, through `init` and `fit` alone. Each is made from one table of purchases."""

import json
import zipfile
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


def shopify(lines=LINES, void=VOID, repeated=True):
    first = lines.line == 0
    return pd.DataFrame(
        {
            "Name": "#" + lines.order.astype(str),
            "Email": lines.user.where(first | repeated),
            "Financial Status": pd.Series(np.where(void, "voided", "paid")).where(first),
            "Total": pd.Series(99, lines.index).where(first),
            "Created at": (lines.time + " -0500").where(first | repeated),
            "Lineitem quantity": lines.units,
            "Lineitem name": lines.name,
            "Lineitem price": lines.price,
            "Lineitem sku": lines.item,
            "Lineitem fulfillment status": "pending",
            "Cancelled at": lines.time.where(first & void),
        }
    )


@pytest.mark.parametrize("repeated", [True, False])
def test_what_stands_on_an_orders_first_line_holds_for_all_its_lines(fit, repeated):
    proposal = init(shopify(repeated=repeated))
    assert f"leaves out {VOID.sum()} of the sample's 60 rows" in proposal.said
    assert fit() == pairs(LINES[~VOID])
    assert proposal.events["amount"] == "Lineitem price * Lineitem quantity"


def test_an_order_that_a_later_export_shows_as_cancelled_is_left_out_though_the_sample_had_none(fit):
    init(shopify(void=VOID & False))
    shopify().to_csv("log.csv", index=False)
    assert fit() == pairs(LINES[~VOID])


def test_neither_a_stray_row_nor_another_order_of_rows_hides_that_layout(fit):
    stray = pd.DataFrame({"Total": ["EUR"], "Financial Status": "voided"})
    init(pd.concat([stray, shopify(repeated=False).sample(frac=1, random_state=0)])[shopify().columns])
    assert fit() == pairs(LINES[~VOID])


def test_exports_that_overlap_in_a_folder_give_each_purchase_once(fit):
    Path("orders").mkdir()
    shopify()[LINES.order < 1020].to_csv("orders/may.csv", index=False)
    for order in range(1010, 1030, 2):
        shopify()[LINES.order.between(order, order + 2)].to_csv(f"orders/{order}.csv", index=False)
    init("orders")
    assert fit() == pairs(LINES[~VOID])
    Path("orders/empty.csv").touch()
    shopify().to_csv("orders/all.csv", index=False)
    Path("orders/may.csv").unlink()
    assert fit() == pairs(LINES[~VOID])


def test_lines_without_even_an_order_number_belong_to_the_order_above(fit):
    log = PLAIN.assign(Status=np.where(VOID, "Annulée", "Livrée"))
    log.loc[~FIRST, ["order_id", "customer_id", "date", "Status"]] = None
    Path("log.txt").write_text(f"Orders of May\n\n{log.to_csv(index=False)}")
    init("log.txt")
    assert fit() == pairs(LINES[~VOID])


def test_an_item_without_a_code_goes_by_its_name(fit):
    bare = LINES.item < "70104"
    init(shopify(LINES.assign(item=LINES.item.mask(bare)), VOID & False))
    assert fit() == pairs(LINES.assign(item=LINES.item.mask(bare, LINES.name)))


@pytest.mark.parametrize(
    ("column", "sound", "void"),
    [
        ("status", ["completed", "on-hold", "partially_refunded"], ["cancelled", "failed", "Refunded"]),
        ("post_status", ["wc-completed"], ["wc-cancelled", "wc-checkout-draft"]),
        ("Bestellstatus", ["Versendet", "Teilweise erstattet", "nicht storniert"], ["Storniert"]),
        ("Estado", ["Entregado"], ["Cancelado", "Devuelto"]),
        ("注文ステータス", ["発送済み"], ["キャンセル済み"]),
        ("outcome", ["shipped", "paid"], ["CANCELED"]),
        ("canceled_on", [None, "0000-00-00 00:00:00"], ["2024-06-01 10:00:00"]),
        ("is_refunded", [0], [1]),
        ("Storniert", ["nein"], ["ja"]),
        ("test", [False], [True]),
        ("order_item_type", ["line_item"], ["shipping", "fee"]),
        ("Itemization Type", ["Physical Item"], ["Custom Amount"]),
        ("Status", ["Sales Order", "Locked"], ["Cancelled", "Quotation Sent"]),
    ],
)
def test_rows_that_a_column_marks_as_no_choice_are_left_out_and_counted(fit, column, sound, void):
    values = [(void if bad else sound)[row % len(void if bad else sound)] for row, bad in enumerate(VOID)]
    proposal = init(PLAIN.assign(**{column: values}))
    assert f"{VOID.sum()} rows" in proposal.said and "?" not in proposal.said
    assert fit() == pairs(LINES[~VOID])


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("order_status", [1, 4, 7]),
        ("status", ["paid", "zrc"]),
        ("status", ["cancelled"]),
        ("cancel_reason", [None, "too late"]),
        ("refund_amount", [0, 0, 12.5]),
        ("rating", [-7.31, 2.17]),
        ("feedback", ["A", "B"]),
        ("event_type", ["view", "zap"]),
        ("timezone", ["Shop time"]),
    ],
)
def test_a_column_that_looks_decisive_and_is_not_understood_gets_a_question(column, values):
    proposal = init(PLAIN.assign(**{column: np.resize(np.array(values, object), len(PLAIN))}))
    question = proposal.said.partition("It leaves out none")[2]
    assert "?" in question and column in question and read_settings("streamrec.toml")


def test_columns_that_only_sound_decisive_are_left_alone():
    columns = {
        "State": ["Ohio", "New York"],
        "Ship State Code": ["OK", "TX"],
        "marital_status": ["single", "wed"],
        "avg_rating": [1.5, 4.0],
    }
    columns |= {
        "parent_id": ["a", None],
        "return_policy": ["30 days", "none"],
        "shipping_type": ["post", "van"],
    }
    proposal = init(PLAIN.assign(**{name: values * 30 for name, values in columns.items()}))
    assert "keep" not in proposal.events and "?" not in proposal.said


def test_a_purchase_in_a_parent_row_and_a_child_row_is_one_and_wholly_cancelled_lines_are_none(fit):
    parents = PLAIN.assign(item_id=2 * PLAIN.index + 1, parent_item_id=None, qty_ordered=LINES.units + 1)
    parents = parents.assign(qty_canceled=VOID * LINES.units, qty_refunded=1)
    children = parents[::2].assign(
        parent_item_id=parents.item_id, item_id=parents.item_id + 1, qty_canceled=0
    )
    init(pd.concat([parents, children]).sort_values("item_id"))
    assert fit() == pairs(LINES[~VOID])


@pytest.mark.parametrize(
    "services",
    [
        {"POST": "POSTAGE", "M": "Manual", "BANK CHARGES": "Bank Charges", "79999": "Next Day Carriage"},
        {"V-1": "Versandkosten", "PORT": "Frais de port"},
    ],
)
def test_postage_is_no_product_and_guests_baskets_are_learned(fit, services):
    lines = LINES.assign(user=(LINES.order % 7 + 14000).where(LINES.order % 5 > 0))
    extra = lines[FIRST].assign(item=np.resize([*services], 30), name=np.resize([*services.values()], 30))
    names = {"order": "InvoiceNo", "item": "StockCode", "name": "Description", "units": "Quantity"}
    names |= {"time": "InvoiceDate", "user": "CustomerID"}
    proposal = init(pd.concat([lines, extra]).sort_values("order")[[*names]].rename(columns=names))
    assert "30 lines that are no products" in proposal.said
    assert fit() == pairs(lines.assign(user=lines.user.astype("Int64").astype("string").fillna("")))
    model = streamrec.load("shop.store")
    assert model.history("14003") and set(model.recommend(None, n=20).names) == set(NAMES)


def tracked(products=list):
    events = []
    for order, lines in LINES.groupby("order"):
        who = {"type": "track", "userId": lines.user.iloc[0], "anonymousId": f"a{lines.user.iloc[0]}"}
        who |= {"timestamp": lines.time.iloc[0], "context": {"page": {"title": "Shop"}}}
        listed = products(
            {"product_id": int(line.item), "quantity": line.units} for line in lines.itertuples()
        )
        one = {"product_id": lines.item.iloc[0], "quantity": 1}
        events += [
            who | {"event": "Product Viewed", "properties": one},
            who | {"event": "Product Removed", "properties": one},
            who | {"event": "Signed In", "properties": {}},
            who | {"event": "Order Completed", "properties": {"order_id": order, "products": listed}},
        ]
    return [event | {"messageId": f"m{number}"} for number, event in enumerate(events)]


@pytest.mark.parametrize("flat", [False, True])
def test_views_that_name_one_item_and_orders_that_list_theirs_are_both_learned(fit, flat):
    events = init(pd.json_normalize(tracked(lambda each: json.dumps([*each]))) if flat else tracked()).events
    assert events["weights"] == {"Product Viewed": 1, "Order Completed": 5}
    assert events["visitor"] == "anonymousId" and fit() == pairs() + pairs(LINES[FIRST])


def test_an_item_in_either_of_two_columns_is_read(fit):
    log = PLAIN.drop(columns="sku").assign(event=np.where(VOID, "purchase", "view"))
    init(log.assign(viewed_product_id=LINES.item.mask(VOID), bought_product_id=LINES.item.where(VOID)))
    assert fit() == pairs()


def test_a_listed_item_without_a_code_goes_by_its_title(fit):
    lines = LINES.assign(sku=LINES.item.mask(LINES.item < "70104"), title=LINES.name)
    listed = [
        json.loads(rows[["sku", "title"]].to_json(orient="records")) for _, rows in lines.groupby("order")
    ]
    init(wide().assign(line_items=listed).to_dict("records"))
    assert fit() == pairs(LINES.assign(item=lines.sku.fillna(LINES.name)))


def test_a_credit_note_undoes_an_invoice():
    events = init(PLAIN.assign(document_type=np.where(VOID, "Credit note", "Invoice"))).events
    assert (events["weights"], events["undo"]) == ({"Invoice": 5}, ["Credit note"])


def test_a_tracked_event_that_two_files_hold_counts_once(fit):
    for name, events in {"a": tracked()[:80], "b": tracked()[76:]}.items():
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, events)))
    init("*.jsonl")
    assert fit() == pairs() + pairs(LINES[FIRST])


def test_a_session_that_lists_its_events_is_read_and_plural_types_are_ranked(fit):
    kinds = ["clicks", "carts", "orders"]
    sessions = [
        {
            "session": user,
            "events": [{"aid": int(r.item), "ts": r.time, "type": kinds[r.line]} for r in rows.itertuples()],
        }
        for user, rows in LINES.groupby("user")
    ]
    assert init(sessions).events["weights"] == {"clicks": 1, "carts": 3, "orders": 5} and fit() == pairs()


@pytest.mark.parametrize(
    "kinds",
    [
        ["pv", "fav", "cart", "buy", "refund"],
        ["ViewContent", "AddToWishlist", "InitiateCheckout", "checkout_completed", "Order Cancelled"],
        ["Ansicht", "Merkliste", "In den Warenkorb", "Kauf", "Retoure"],
        ["detail-page-view", "likes", "add-to-basket", "PURCHASES", "returned"],
    ],
)
def test_types_are_weighed_in_any_usual_spelling_and_refunds_undo(kinds):
    events = init(PLAIN.assign(what=kinds * 12)).events
    assert events["weights"] == dict(zip(kinds, [1, 2, 3, 5])) and events["undo"] == kinds[4:]


def wide(**cells):
    """A row for each order. Each of `cells` names numbered columns, and gives a value for each line."""
    table = PLAIN[FIRST].drop(columns="sku").set_index("order_id")
    for line in range(3):
        for name, values in cells.items():
            table[name.format(line + 1)] = values[LINES.line == line].set_axis(
                LINES.order[LINES.line == line]
            )
    return table.reset_index()


PACKED = "name:" + LINES.name + "|product_id:" + LINES.item + "|quantity:" + LINES.units.astype(str)


def gathered(name, values, join):
    return wide().assign(**{name: values.groupby(LINES.order).agg(join).to_numpy()})


@pytest.mark.parametrize(
    "log",
    [
        wide(**{"line_item_{}": PACKED}),
        wide(**{"line_item_{}": PACKED}).assign(
            shipping_items="items:x|method_id:flat", fees=0, refund_items=None
        ),
        wide(**{"sku{}": LINES.item, "qty{}": LINES.units}),
        wide(**{"Product Item {} Name": LINES.name, "Product Item {} SKU": LINES.item}),
        gathered("line_items", PACKED, ";".join),
        gathered("Product Details", "Product ID: " + LINES.item + ", Product Qty: 1", "|".join),
        wide(**{"Item {}": "sku=" + LINES.item + ";qty=1"}),
        gathered("product_ids", LINES.item, ", ".join),
        gathered("sku", LINES.item, lambda items: str(list(items))),
        gathered("items", LINES.item, list).to_dict("records"),
    ],
)
def test_an_order_in_one_row_gives_an_event_for_each_item(fit, log):
    init(log)
    assert fit() == pairs()


def test_names_with_a_path_are_known_by_their_last_part(fit):
    log = PLAIN.assign(sku="[" + LINES.item + "] " + LINES.name)
    log.loc[~FIRST, ["order_id", "customer_id", "date"]] = None
    log.columns = ["Order Reference", "Customer", "Order Lines/Product", "Order Date"]
    assert init(log).events["basket"] == "Order Reference"
    assert fit() == pairs(LINES.assign(item=log["Order Lines/Product"]))


def test_a_type_and_items_in_cells_of_json_are_read(fit):
    kinds = np.where(FIRST, "transaction", "product_view")
    log = pd.DataFrame({"user_id": None, "user_ipaddress": "10.0.0.1", "domain_userid": LINES.user})
    log = log.assign(derived_tstamp=LINES.time, event_name="shop_action")
    log["unstruct_event_action"] = [json.dumps({"type": kind, "mood": "calm"}) for kind in kinds]
    log["contexts_product_1"] = [json.dumps([{"id": item, "quantity": None}]) for item in LINES.item]
    pages = log[:9].assign(event_name="page_view", unstruct_event_action=None, contexts_product_1="[]")
    proposal = init(pd.concat([pages, log]))
    assert proposal.events["weights"] == {"product_view": 1, "transaction": 5}
    assert "unstruct_event_action.mood" in proposal.said and fit() == pairs()


def test_an_item_deep_in_a_cell_of_json_is_read_whatever_its_keys(fit):
    cells = [json.dumps({"it's/a.b": {"product_id": item}}) for item in LINES.item]
    init(PLAIN.drop(columns="sku").assign(properties=cells))
    assert fit() == pairs()


def test_an_entity_and_its_target_are_the_user_and_the_item(fit):
    events = [
        {"event": "buy", "entityId": line.user, "targetEntityId": line.item, "eventTime": line.time}
        for line in LINES.itertuples()
    ]
    init([{"event": "$set", "entityId": "70100", "eventTime": "2024-01-01"}, *events])
    assert fit() == pairs()
    with pytest.raises(InputError, match="no customer column"):
        init(PLAIN.rename(columns={"customer_id": "entity_id"}))


def test_attributes_are_found_in_a_log_whose_items_hardly_recur():
    items = np.minimum(LINES.index, 50)
    log = PLAIN.assign(sku=items, brand=np.where(items % 3, items % 7, None), category_code=items % 4)
    proposal = init(log.assign(price=items + 0.5, browser=cycled("a", "b", "c")))
    assert proposal.items["attributes"] == ["category_code", "brand", "price"]


def test_items_in_prose_are_refused_by_the_layouts_name():
    with pytest.raises(
        InputError, match="packs an order's items and their quantities into the text of 'Items'"
    ):
        init(gathered("Items", "2 x " + LINES.name, ", ".join))


@pytest.mark.parametrize("key", ["order_id", "id", "entity_id", "document_no"])
@pytest.mark.parametrize("files", [("lines.csv", "orders.csv"), ("orders.csv", "lines.csv")])
def test_two_tables_are_joined_and_one_alone_suggests_that(fit, files, key):
    lines = {"id": LINES.index + 1000, "order_id": LINES.order, "product_id": LINES.item, "status": "ok"}
    pd.DataFrame(lines | {"shipping_limit_date": "2024-07-01"}).to_csv("lines.csv", index=False)
    orders = wide().assign(status=np.where(VOID[FIRST], "canceled", "delivered"))
    orders.rename(columns={"order_id": key})[::-1].to_csv("orders.csv", index=False, sep=";")
    with pytest.raises(InputError, match="--join"):
        init(files[0])
    init(files[0], "--join", files[1], "--out", "streamrec.toml")
    assert fit() == pairs(LINES[~VOID])


@pytest.mark.parametrize("decimals", [".0", ",0"])
def test_a_key_that_one_table_has_as_a_float_is_joined(fit, decimals):
    wide().to_csv("orders.csv", index=False)
    lines = pd.DataFrame({"order_id": LINES.order.astype(str) + decimals, "sku": LINES.item})
    init(lines, "--join", "orders.csv")
    assert fit() == pairs()


def test_ids_with_a_decimal_comma_find_their_catalogue_and_raise_no_doubt(fit):
    LINES[["item", "name"]].drop_duplicates().to_csv("products.csv", index=False)
    settings = init(PLAIN.assign(sku=LINES.item + ",0"), "--items", "products.csv")
    assert settings.items["id"] == "item"
    assert "check it" not in settings.said
    assert fit() == pairs()


def test_tables_with_nothing_in_common_are_not_joined():
    pd.DataFrame({"shop": ["a", "b"], "town": ["x", "y"]}).to_csv("shops.csv", index=False)
    with pytest.raises(InputError, match="need a column in common"):
        init(PLAIN, "--join", "shops.csv")


def test_a_header_is_found_though_pandas_gave_its_index_no_name(fit):
    PLAIN.to_csv("log.csv")
    init("log.csv")
    assert fit() == pairs()


def test_a_learned_order_is_taken_back_when_the_next_export_shows_it_as_cancelled(fit, client):
    init(shopify(void=VOID & False))
    assert fit() == pairs()
    shopify().to_csv("log.csv", index=False)
    again = run_fit(read_settings("streamrec.toml"), {}, client=client, quiet=True)
    assert f"Took back {VOID.sum()} purchases" in again.sentences()[0] and not again.ingested.counts.events


def test_a_file_without_a_header_is_refused_until_its_columns_are_named(fit):
    LINES[["user", "time", "item", "line"]].to_csv("clicks.dat", index=False, header=False)
    with pytest.raises(InputError, match=r"no header.*--columns"):
        init("clicks.dat")
    init("clicks.dat", "--columns", "session, time,item,")
    assert fit() == pairs()


@pytest.mark.parametrize(("mark", "header"), [("::", False), ("^", True), (" ", False)])
def test_an_odd_separator_is_read(fit, mark, header):
    rows = [("user", "item", "time")] * header + [
        (r.user, r.item, str(1_700_000_000 + 3600 * r.order)) for r in LINES.itertuples()
    ]
    Path("log.dat").write_text("".join(f"{mark.join(row)}\n" for row in rows))
    init("log.dat", *["--columns", "user,item,time"] * (not header))
    assert fit() == pairs()


@pytest.mark.parametrize("name", ["log.zip", "log.json"])
def test_a_zip_and_a_json_array_are_read(fit, name):
    PLAIN.to_json("log.json", orient="records", indent=1)
    with zipfile.ZipFile("log.zip", "w") as archive:
        archive.writestr("log.csv", PLAIN.to_csv(index=False))
    init(name)
    assert fit() == pairs()


def test_a_catalogue_that_lost_its_leading_zeros_gets_them_back_with_its_variants_and_texts(fit):
    numbers = np.arange(len(NAMES))
    catalogue = {"article_id": numbers + 70100, "style_id": numbers // 2, "prod_name": NAMES}
    catalogue |= {"detail_desc": [f"A plain {name}" for name in NAMES], "colour": numbers % 3}
    pd.DataFrame(catalogue).to_csv("articles.csv", index=False)
    items = init(PLAIN.assign(sku="00" + PLAIN.sku), "--items", "articles.csv").items
    assert (items["parent"], items["text"], items["attributes"]) == ("style_id", ["detail_desc"], ["colour"])
    assert fit() == pairs(LINES.assign(item="00" + LINES.item))
    top = streamrec.load("shop.store").recommend(None, n=20)
    assert len(top) == 6 and all(top.names) and all(item.startswith("00") for item in top.items)


def test_a_table_of_users_gives_attributes_but_no_personal_details():
    users = {"id": [f"c{k}" for k in range(7)], "email": list("aabbccd"), "likes": list("xyxyxyx")}
    pd.DataFrame(users).to_csv("users.csv", index=False)
    assert init(PLAIN, "--users", "users.csv").users == {
        "path": "users.csv",
        "id": "id",
        "attributes": ["likes"],
    }


@pytest.mark.parametrize(
    ("given", "offset", "zone"),
    [
        ("Pacific Time (US & Canada)", "", "America/Los_Angeles"),
        ("Europe/Paris", "", "Europe/Paris"),
        ("Tokyo", "", "Asia/Tokyo"),
        ("GMT+5:30", "", "+05:30"),
        ("Europe/Paris", "Z", None),
    ],
)
def test_times_without_an_offset_are_in_the_zone_that_a_column_gives(given, offset, zone):
    assert init(PLAIN.assign(date=PLAIN.date + offset, **{"Time Zone": given})).events.get("timezone") == zone


def test_names_and_values_stay_text_in_the_query_and_the_settings(fit):
    odd = "'''\"); drop table events; --\nstore = 'x' \\"
    log = shopify(repeated=False).rename(
        columns={"Email": f"Email {odd}", "Financial Status": f"Status {odd}"}
    )
    proposal = init(log.replace("voided", f"voided {odd}").drop(columns="Cancelled at"))
    assert proposal.store == "shop.store" and fit() == pairs(LINES[~VOID])
