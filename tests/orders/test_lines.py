"""What a user has bought, when, and in which variant, is what their standing lines say."""

import pandas as pd
import pytest

import streamrec
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.ingestion import Feed
from streamrec.rows import table_of
from tests.ingestion.shop import Shop as Ingester
from tests.ingestion.shop import fates
from tests.orders.shop import ORDERS, TYPES, Shop, bought, days, orders, table

SIZES = pd.DataFrame({"item": ["S", "M", "L", "tea"], "style": ["shirt", "shirt", "shirt", None]})
OTHERS = "cy o0 jam 0 1 paid"


@pytest.fixture(params=["files", "posts", "learn"])
def way(request):
    return request.param


def test_an_order_that_is_pending_fails_and_is_paid_is_bought_once(tmp_path, way):
    shop = Shop(tmp_path, way, **ORDERS | {"keep": {"status": ["pending", "paid"]}})
    for status, items in [("pending", ["tea"]), ("failed", []), ("paid", ["tea"]), ("paid", ["tea"])]:
        assert bought(shop.send(orders(OTHERS, f"ann o1 tea 1 1 {status}")), "ann") == items
    assert shop.events == 2
    assert bought(shop.fit(rebuild=True), "ann") == ["tea"]


def test_the_exports_of_one_run_stand_in_their_order(tmp_path):
    exports = [
        orders(f"ann o1 tea 1 1 {a}", f"ann o2 jam 2 1 {b}") for a, b in [["paid", "paid"], ["no", "no"]]
    ]
    assert bought(Shop(tmp_path, **ORDERS).send(*exports, exports[0][:1]), "ann") == ["tea"]


def test_the_later_updated_version_stands_whenever_it_is_read(tmp_path, way):
    shop, header = (
        Shop(tmp_path, way, **ORDERS, updated="updated"),
        "user order item day quantity status updated",
    )
    shop.send(table(header, "ann o1 tea 1 1 refunded 5", "ann o2 jam 1 1 paid 1", "ann o2 jam 1 1 paid 6"))
    model = shop.send(table(header, "ann o1 tea 1 1 paid 2", "ann o2 jam 1 1 failed 3"))
    assert bought(model, "ann") == ["jam"]
    assert bought(shop.send(table(header, "ann o1 tea 1 1 paid 7")), "ann") == ["jam", "tea"]


def test_a_cancelled_order_takes_back_only_its_own_variants(tmp_path, way):
    shop = Shop(tmp_path, way, {"parent": "style"}, **ORDERS)
    shop.send(orders("ann o1 M 1 1 paid", "ann o2 S 35 1 paid", "ann o2 L 35 1 paid"), items=SIZES)
    model = shop.send(orders("ann o2 S 35 1 cancelled", "ann o2 L 35 1 cancelled"))
    assert (bought(model, "ann"), list(days(model, "ann").values())) == (["M"], [1])


@pytest.mark.parametrize("known_before", [True, False])
def test_a_refund_that_shows_as_a_status_and_as_a_line_takes_back_one_order(tmp_path, way, known_before):
    shop = Shop(tmp_path, way, **ORDERS)
    shop.send(orders("ann o1 tea 1 1 paid", *(["ann o2 tea 2 1 paid"] if known_before else [])))
    assert days(shop.send(orders("ann o2 tea 2 1 refunded", "ann o2 tea 3 -1 paid")), "ann") == {"tea": 1}


def test_the_order_that_stands_gives_the_time(tmp_path, way):
    shop = Shop(tmp_path, way, **ORDERS)
    shop.send(orders(OTHERS, "ann o1 tea 0 1 paid", "ann o2 tea 31 1 paid"))
    model = shop.send(orders("ann o1 tea 0 1 refunded"))
    assert days(model, "ann") == {"tea": 31}
    assert model.recommend("ann", exclude_bought=7, at="2024-02-02").items == ["jam"]


def test_buy_it_again_offers_the_variant_that_was_kept(tmp_path, way):
    shop = Shop(tmp_path, way, {"parent": "style"}, **ORDERS)
    shop.send(orders("ann o1 S 1 1 paid", "ann o1 L 1 1 paid"), items=SIZES)
    assert bought(shop.send(orders("ann r1 L 3 -1 paid")), "ann") == ["S"]


@pytest.mark.parametrize("basket", ["order", None])
def test_a_changed_amount_corrects_its_line(tmp_path, basket):
    shop, header = Shop(tmp_path, basket=basket, amount="total"), "user order item day total"
    shop.send(table(header, "ann o1 tea 1 10"))
    model = shop.send(table(header, "ann o1 tea 1 7"))
    assert shop.events == 1 and any("once" in part for part in model.explain("ann", "tea").parts)
    assert streamrec.events(shop.store.location).compute()["total"].tolist() == [7]


@pytest.mark.parametrize("events", [ORDERS, {"basket": "order"}, ORDERS | {"id": "id"}])
@pytest.mark.parametrize("one_run", [True, False])
def test_a_guests_order_that_appears_under_the_account_is_learned_once(tmp_path, events, one_run):
    shop = Shop(tmp_path, **events)
    guest, named = (orders(f"{user} o1 tea 1 1 paid").assign(id="e1") for user in ("-", "ann"))
    for frames in [[guest, named]] if one_run else [[guest], [named]]:
        shop.send(*frames)
    model = shop.send(guest.assign(note="the old export again"))
    assert (shop.events, days(model, "ann")) == (1, {"tea": 1})
    assert days(shop.exported().model, "ann") == {"tea": 1}


def test_users_whose_baskets_are_numbered_alike_keep_their_own_lines(tmp_path):
    shop = Shop(tmp_path, **ORDERS)
    shop.send(orders("ann 1 tea 1 1 paid"))
    shop.send(orders("bob 1 tea 1 1 paid"))
    model = shop.send(orders("ann 1 tea 1 1 cancelled"))
    assert (shop.events, bought(model, "ann"), bought(model, "bob")) == (2, [], ["tea"])


@pytest.mark.parametrize("order", ["o1", "r1"])
def test_a_return_that_is_read_before_its_purchase_counts(tmp_path, way, order):
    shop = Shop(tmp_path, way, **ORDERS)
    shop.send(orders(OTHERS, f"ann {order} tea 5 -1 paid"))
    assert shop.model.ranker.item_count == 1
    assert bought(shop.send(orders("ann o1 tea 1 1 paid", "ann o1 jam 1 1 paid")), "ann") == ["jam"]
    assert way == "learn" or bought(shop.fit(rebuild=True), "ann") == ["jam"]


def test_users_follow_a_variant_to_its_new_parent(tmp_path):
    shop = Shop(tmp_path, "frames", {"parent": "style"}, **ORDERS)
    shop.send(orders("ann o1 S 1 1 paid", "bob o2 M 1 1 paid", "bob o2 tea 1 1 paid"), items=SIZES)
    shop.fit(items=SIZES.replace("shirt", "top"))
    shop.send(orders("bob r1 M 3 -1 paid"))
    for model in (shop.model, shop.fit(rebuild=True)):
        assert model.recommend("ann", exclude_seen=True).items == ["tea"]
        assert (bought(model, "ann"), bought(model, "bob")) == (["S"], ["tea"])
    assert days(shop.send(orders("ann o3 M 9 1 paid")), "ann") == {"top": 9}


def test_the_cancellation_of_a_withdrawn_order_takes_back_no_other(tmp_path):
    shop = Shop(tmp_path, **ORDERS)
    for row in ("ann o1 tea 1 1 paid", "ann o2 tea 2 1 paid", "ann o2 tea 2 1 cancelled"):
        shop.send(orders(row))
    roll_back(shop.store, 1, reapply=True, omit=["2.csv"])
    assert days(streamrec.load(shop.store.location), "ann") == {"tea": 1}


def test_a_store_fitted_from_an_export_applies_a_repeated_cancellation_once(tmp_path):
    shop, cancelled = Shop(tmp_path, **ORDERS), orders("ann o2 tea 2 1 cancelled")
    shop.send(orders("ann o1 tea 1 1 paid", "ann o2 tea 2 1 paid"))
    shop.send(cancelled)
    new = shop.exported()
    assert days(new.model, "ann") == days(new.send(cancelled), "ann") == {"tea": 1}


@pytest.mark.parametrize("user", ["ann", "-"])
@pytest.mark.parametrize("refund_first", [False, True])
def test_a_refund_that_names_only_its_order_takes_all_of_it_back(tmp_path, way, user, refund_first):
    shop, header = Shop(tmp_path, way, basket="order", **TYPES), "user order item day type"
    first = table(header, "ann o1 tea 1 purchase", "ann o2 tea 2 purchase", "ann o2 jam 2 purchase")
    second = table(header, f"{user} o2 - 3 refund", "bob o3 jam 3 purchase")
    for frame in (second, first) if refund_first else (first, second):
        shop.send(frame)
    assert days(shop.model, "ann") == {"tea": 1}


@pytest.mark.parametrize("one_file", [False, True])
def test_a_purchase_that_is_sent_twice_is_stored_once(tmp_path, one_file):
    shop, header = Shop(tmp_path, basket="order", **TYPES), "user order item day type"
    rows = ["ann o1 tea 1 purchase", "ann o1 tea 1.01 purchase"]
    for some in [rows] if one_file else [rows[:1], rows[1:]]:
        shop.send(table(header, *some))
    assert shop.events == 1 and any("once" in part for part in shop.model.explain("ann", "tea").parts)


@pytest.mark.parametrize(("order", "left"), [("o1", 2), ("-", 1)])
def test_a_return_without_a_quantity_takes_its_orders_line_or_else_the_latest(tmp_path, way, order, left):
    shop, header = (
        Shop(tmp_path, way, basket="order", quantity="quantity", **TYPES),
        "user order item day type",
    )
    shop.send(table(header, "ann o1 tea 1 purchase", "ann o2 tea 2 purchase").assign(quantity=3))
    refund = table(header, f"ann {order} tea 3 refund")
    assert days(shop.send(refund if way == "posts" else refund.assign(quantity=None)), "ann") == {"tea": left}


def test_an_item_that_stands_twice_in_one_order_is_two_lines(tmp_path, way):
    shop, twice = Shop(tmp_path, way, **ORDERS), orders("ann o1 tea 1 1 paid", "ann o1 tea 1 2 paid")
    shop.send(twice)
    shop.send(twice[::-1])
    assert shop.events == 2
    assert bought(shop.send(twice.assign(status=["cancelled", "paid"])), "ann") == ["tea"]
    assert way == "learn" or bought(shop.exported().model, "ann") == ["tea"]
    assert bought(shop.send(twice.assign(status="cancelled")), "ann") == []


@pytest.mark.parametrize("events", [TYPES, {}])
def test_a_second_click_on_an_item_in_a_visit_is_a_new_event(tmp_path, events):
    shop = Shop(tmp_path, "posts", basket="visit", **events)
    for day in (1, 1.001):
        shop.send(table("user visit item day type", f"ann v1 tea {day} view"))
    assert shop.events == 2


def test_a_cancellation_with_an_id_of_its_own_finds_its_orders_line(tmp_path):
    shop = Shop(tmp_path, "posts", id="id", **ORDERS)
    shop.send(
        orders("ann o1 tea 1 1 paid", "ann o1 jam 1 1 paid", "ann o1 jam 1 1 void").assign(id=[1, 2, 3])
    )
    assert bought(shop.send(orders("ann o1 tea 2 1 cancelled").assign(id=4)), "ann") == ["jam"]


def test_a_topic_that_tells_each_status_of_an_order_gives_one_line(tmp_path):
    shop = Ingester(tmp_path, basket="order", keep={"status": ["paid", "shipped"]})
    rows = orders(*(f"ann o1 tea 1 1 {status}" for status in ("paid", "shipped", "refunded"))).to_dict(
        "records"
    )
    ingested = shop.ingest(feeds=[Feed("kafka:orders", table_of(rows, shop.settings))])
    assert fates(ingested) == (1, 0, 1, 1) and "Took back 1 purchases" in ingested.notes[-1]


def test_learn_counts_rows_as_fit_does(tmp_path):
    first, second = orders("ann o1 tea 1 1 paid"), orders("ann o1 tea 1 1 paid", "ann o2 jam 2 1 paid")
    shop = Shop(tmp_path, "learn", **ORDERS)
    shop.send(first)
    for counts in ((1, 1), (0, 2)):
        shop.send(second)
        assert (shop.counts.events, shop.counts.duplicates) == counts


@pytest.mark.parametrize("way", ["frames", "database"])
def test_an_export_that_says_what_an_older_one_said_restores_its_line(tmp_path, way):
    shop = Shop(tmp_path, way, id="id", **ORDERS)
    for status, items in [("paid", ["tea"]), ("failed", []), ("paid", ["tea"])]:
        assert bought(shop.send(orders(f"ann o1 tea 1 1 {status}").assign(id="e1")), "ann") == items


def test_a_file_that_starts_like_an_older_one_is_read_whole(tmp_path):
    shop = Shop(tmp_path, **ORDERS)
    for rows in (["ann o1 tea 1 1 paid"], ["ann o1 tea 1 1 failed"], ["ann o1 tea 1 1 paid", OTHERS]):
        shop.send(orders(*rows))
    assert bought(shop.model, "ann") == ["tea"]


def test_a_return_counts_although_its_status_is_not_kept(tmp_path, way):
    shop = Shop(tmp_path, way, **ORDERS)
    shop.send(orders("ann o1 tea 1 2 paid"))
    for rows, items in [
        (["ann o1 tea 3 -1 refunded"], ["tea"]),
        (["ann o1 tea 3 -1 refunded", OTHERS], ["tea"]),
    ]:
        assert bought(shop.send(orders(*rows)), "ann") == items
    assert bought(shop.send(orders("ann o1 tea 4 -1 refunded")), "ann") == []


def test_a_discount_without_an_item_refunds_no_order(tmp_path):
    model = Shop(tmp_path, **ORDERS).send(orders("ann o1 tea 1 1 paid", "ann o1 - 1 -1 paid"))
    assert bought(model, "ann") == ["tea"]


def test_the_return_of_a_guests_or_a_withdrawn_order_takes_back_no_other(tmp_path):
    shop = Shop(tmp_path, **ORDERS)
    shop.send(orders("ann o1 tea 1 1 paid", "- o2 tea 2 1 paid"))
    shop.send(orders("ann o3 tea 3 1 paid"))
    shop.send(orders("ann o2 tea 4 -1 paid", "ann o3 tea 4 -1 paid"))
    assert days(shop.model, "ann") == {"tea": 1}
    roll_back(shop.store, 1, reapply=True, omit=["2.csv"])
    assert days(streamrec.load(shop.store.location), "ann") == {"tea": 1}


def test_a_return_with_its_purchases_id_takes_back_that_one(tmp_path):
    shop, header = Shop(tmp_path, id="id", **TYPES), "id user item day type"
    shop.send(table(header, "e1 ann tea 1 purchase", "e2 ann tea 30 purchase"))
    assert days(shop.send(table(header, "e1 ann tea 40 refund")), "ann") == {"tea": 30}


def test_a_later_purchase_with_a_returns_id_restores_the_line(tmp_path, way):
    shop, header = Shop(tmp_path, way, id="id", **TYPES), "id user item day type"
    for row, left in [
        ("1 purchase", {"tea": 1}),
        ("2 refund", {}),
        ("1 purchase", {}),
        ("3 purchase", {"tea": 3}),
    ]:
        assert days(shop.send(table(header, f"e1 ann tea {row}")), "ann") == left
    assert days(shop.send(table(header, "e1 ann tea 4 refund")), "ann") == {}


def test_a_line_that_is_corrected_to_no_quantity_is_not_bought(tmp_path):
    shop = Shop(tmp_path, basket="order", quantity="quantity")
    shop.send(orders("ann o1 tea 1 1 -", "ann o1 jam 1 1 -"))
    assert (
        bought(shop.send(orders("ann o1 tea 1 0 -")), "ann")
        == bought(shop.exported().model, "ann")
        == ["jam"]
    )


def test_two_lines_of_one_item_are_told_apart_by_their_quantities(tmp_path):
    shop, path = Shop(tmp_path, **ORDERS), tmp_path / "logs/1.csv"
    shop.send(orders("ann o1 tea 1 1 paid"))
    orders("ann o1 tea 1 2 paid").to_csv(path, mode="a", header=False, index=False)
    shop.fit()
    assert shop.events == 2
    assert bought(shop.send(orders("ann o1 tea 1 2 cancelled")), "ann") == ["tea"]
    assert bought(shop.send(orders("ann o1 tea 1 1 cancelled")), "ann") == []


@pytest.mark.parametrize("basket", ["order_id", "InvoiceNo"])
def test_a_bare_order_that_is_sent_again_with_another_time_is_stored_once(tmp_path, way, basket):
    shop, header = Shop(tmp_path, way, basket=basket), f"user {basket} item day"
    shop.send(table(header, "ann o1 tea 1"))
    model = shop.send(table(header, "ann o1 tea 1.5"))
    assert days(model, "ann") == {"tea": 1.5}
    assert any("once" in part for part in model.explain("ann", "tea").parts)


@pytest.mark.parametrize(
    "events", [TYPES | {"basket": "order"}, {"type": "type", "weights": {"purchase": 1}}]
)
@pytest.mark.parametrize("way", ["files", "posts", "learn", "database"])
def test_a_line_whose_type_becomes_unmapped_is_not_bought(tmp_path, way, events):
    shop, header = Shop(tmp_path, way, id="id", **events), "id user order item day type"
    shop.send(table(header, "e1 ann o1 tea 1 purchase", "e2 ann o1 jam 1 purchase"))
    assert bought(shop.send(table(header, "e1 ann o1 tea 1 voided", "e3 bo o2 tea 2 purchase")), "ann") == [
        "jam"
    ]
    if way == "files":
        assert bought(shop.exported().model, "ann") == ["jam"]
    model = shop.send(table(header, "e1 ann o1 tea 1 purchase", "e4 bo o3 jam 3 purchase"))
    assert bought(model, "ann") == ["jam", "tea"]


def test_other_rows_of_an_unmapped_type_cancel_nothing_and_are_not_stored(tmp_path, way):
    shop, header = Shop(tmp_path, way, id="id", **ORDERS, **TYPES), "id user order item day type"
    first = ["e1 ann o1 tea 1 purchase", "e1 ann o1 tea 1 confirmed", "e2 bo o2 tea 1 rated"]
    for rows in (first, ["e1 ann o1 tea 2 shipped"], ["e3 ann o1 tea 1 rated", "- ann o1 tea 1 rated"]):
        assert bought(shop.send(table(header, *rows).assign(quantity=1, status="paid")), "ann") == ["tea"]
    assert shop.events == 1 and not shop.store.head().entries("outcomes")
