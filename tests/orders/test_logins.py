"""Visitors are not accounts, and each anonymous row is at most one account's."""

import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import streamrec
from streamrec.errors import InputError
from streamrec.features.hashing import hash_texts
from streamrec.features.logins import plain_ids_of
from streamrec.pipelines.cli.main import app
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.records import with_columns
from streamrec.rows import values
from streamrec.rows.guests import INPUTS
from streamrec.storage import Part, Store, cleanup
from streamrec.storage import store as store_module
from tests.orders.shop import TYPES, Shop, bought, days, table
from tests.storage import living_shop

ZEROS = "00000000-0000-0000-0000-000000000000"


def visits(*rows):
    return table("user device item day", *rows)


def items(model, user=None, **asked):
    return sorted(days(model, user, **asked))


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path, visitor="device")


def test_visitor_42_is_not_customer_42(shop):
    model = shop.send(visits("42 - tea 1", "- 42 jam 2", "77 42 figs 3", "- 5 oats 4"))
    assert (items(model, 42), items(model, 77)) == (["tea"], ["figs", "jam"])
    assert items(model, visitor=42) == ["figs", "jam"]
    assert items(model, 5) == items(model, visitor=5) == ["oats"]
    assert items(model, visitor=77) == [] and model.recommend(visitor=77).guest
    assert model.recommend(visitor=42).scores == model.recommend(77).scores
    assert model.users() == ["42", "5", "77"]
    assert shop.forget("77").rows["block"] == 2
    assert items(shop.model, 42) == items(shop.fit(rebuild=True), 42) == ["tea"]


def test_an_unknown_account_goes_by_its_visitor_unless_that_is_anothers(shop):
    model = shop.send(visits("- phone tea 1", "ann tablet jam 2"))
    assert items(model, "new", visitor="phone") == ["tea"]
    assert items(model, "new", visitor="tablet") == []
    assert items(model, "ann", visitor="phone") == ["jam"]


def test_forgetting_a_number_that_only_a_visitor_has_erases_nobody_else(shop):
    shop.send(visits("- 42 jam 2", "77 42 figs 3"))
    result = CliRunner().invoke(app, ["forget", shop.store.location, "--user", "42"])
    assert "holds nothing" in result.stdout and "--visitor 42" in result.stdout
    assert items(shop.fit(), 77) == ["figs", "jam"]
    result = CliRunner().invoke(app, ["forget", shop.store.location, "--visitor", "42"])
    assert "erases visitor '42' and 1 linked ids: 2 events" in result.stdout
    assert shop.fit().users() == []


def test_a_store_without_visitors_refuses_to_forget_one(tmp_path):
    (shop := Shop(tmp_path)).send(visits("ann - tea 1"))
    with pytest.raises(InputError, match="--user"):
        shop.forget(visitors=["ann"])


@pytest.mark.parametrize("backwards", [False, True])
def test_forget_erases_only_its_accounts_rows_on_a_shared_tablet(shop, backwards):
    rows = ["- t a 1", "ann t b 2", "- t c 3", "bob t d 4", "- t e 5", "ann t f 6", "- t g 7"]
    for row in rows[::-1] if backwards else rows:
        shop.send(visits(row))
    assert (items(shop.model, "ann"), items(shop.model, "bob")) == ([*"abcfg"], [*"de"])
    assert shop.forget("ann").rows["block"] == 5
    assert items(shop.model, visitor="t") == [*"de"]
    shop.send(visits(*rows))
    for model in (shop.model, shop.fit(rebuild=True)):
        assert (model.users(), items(model, "bob"), shop.events) == (["bob"], [*"de"], 2)


@pytest.mark.parametrize("login", ["- - -", "- - login", "tea - page", "figs - refund", "- o9 refund"])
@pytest.mark.parametrize("way", ["files", "posts", "learn"])
def test_any_row_with_both_ids_links_them(tmp_path, login, way):
    shop, header = (
        Shop(tmp_path, way, visitor="device", basket="order", **TYPES),
        "user device day item order type",
    )
    shop.send(table(header, "- phone 1 jam - view"))
    assert items(shop.send(table(header, f"ann phone 2 {login}", "bob - 2 tea - view")), "ann") == ["jam"]
    if way != "learn":
        assert items(shop.exported().model, "ann") == ["jam"]
        assert shop.forget("ann").rows["block"] == 1 and shop.model.users() == ["bob"]


def test_a_stand_in_is_nobodys_visitor(tmp_path):
    shop, header = Shop(tmp_path, visitor="device", basket="order"), "user device order item day"
    model = shop.send(table(header, f"- {ZEROS} o1 tea 1", f"ann {ZEROS} o2 jam 2", f"- {ZEROS} o3 figs 3"))
    assert (model.users(), items(model, "ann"), shop.events) == (["ann"], ["jam"], 3)


@pytest.mark.parametrize("one_run", [False, True])
def test_a_till_passes_no_history_on(shop, one_run):
    rows = [row for k in range(7) for row in (f"- till stranger-{k} {k}", f"c{k} till own-{k} {k}.5")]
    for some in [rows] if one_run else [rows[:4], rows[4:11], rows[11:]]:
        shop.send(visits(*some))
    assert [items(shop.model, f"c{k}") for k in range(7)] == [[f"own-{k}"] for k in range(7)]
    assert shop.model.recommend(visitor="till").guest
    assert shop.forget("c0").rows["block"] == 1


def test_a_refund_on_a_shared_tablet_goes_to_the_one_who_ordered(tmp_path):
    shop, header = (
        Shop(tmp_path, visitor="device", basket="order", **TYPES),
        "user device day item order type",
    )
    shop.send(table(header, "ann t 1 - - -", "- t 2 tea o1 purchase", "bob t 3 tea o2 purchase"))
    model = shop.send(table(header, "- - 4 - o1 refund"))
    assert (bought(model, "ann"), bought(model, "bob")) == ([], ["tea"])


def test_a_store_of_format_2_opens_whole_grows_and_keeps_its_forgotten_user_out(tmp_path):
    store = Store(
        shutil.copytree(Path(living_shop.__file__).parent / "stores/living-shop-format-2", tmp_path / "s")
    )
    settings, known = (
        living_shop.settings(store.location),
        {"ann": ["jam", "tea"], "bob": ["tea"], "laptop": ["milk"]},
    )

    def fit(*rows, **options):
        return streamrec.fit(settings, events=living_shop.export(rows), quiet=True, **options)

    model = streamrec.load(store.location)
    assert {user: bought(model, user) for user in model.users()} == known
    assert bought(model, visitor="phone") == known["ann"]
    assert model.learn(living_shop.export(living_shop.FIRST[:2])).duplicates == 2

    model = fit(*living_shop.FIRST[:2], *living_shop.FIRST[4:], *living_shop.SECOND)
    assert {user: bought(model, user) for user in model.users()} == known
    assert store.head().totals.events == 8
    model = fit(
        ("dee", "laptop", "o10", "figs", 11, 1, "paid"),
        ("ann", None, "o3", "oats", 3, 1, "paid"),
        ("bob", None, "o4", "tea", 4, 2, "cancelled"),
        (None, "ann", "o11", "rice", 12, 1, "paid"),
    )
    for grown in (model, fit(living_shop.FIRST[0], rebuild=True)):
        found = [bought(grown, user) for user in ("ann", "bob", "cy", "dee")]
        assert found == [["jam", "oats", "tea"], [], [], ["figs", "milk"]]
    assert forget_users(store, ["dee"]).rows["block"] == 2
    assert cleanup.verify(store).problems == []


def test_a_row_whose_user_is_its_visitor_is_that_accounts_until_another_logs_in(shop):
    model = shop.send(visits("ann b1 tea 1", "ann ann jam 2", "v7 v7 figs 3"))
    assert (items(model, "ann"), items(model, "v7")) == (["jam", "tea"], ["figs"])
    model = shop.send(visits("bob v7 oats 4"))
    assert (
        items(model, "bob") == items(model, "v7") == items(shop.exported().model, "bob") == ["figs", "oats"]
    )
    assert shop.forget("ann", "bob").rows["block"] == 4 and not shop.fit(rebuild=True).users()


def test_a_till_stays_one_when_its_customers_are_forgotten(shop):
    shop.send(visits(*(row for k in range(5) for row in (f"c{k} till own {k}", f"- till stranger {k}.5"))))
    shop.forget("c0")
    assert items(shop.fit(rebuild=True), "c1") == ["own"]
    assert shop.forget("c1").rows["block"] == 1


def test_anonymous_rows_with_a_stand_in_are_guests_even_without_baskets(shop):
    shop.send(visits("ann - tea 1", *(f"- {ZEROS} jam {day}" for day in range(12))))
    assert (shop.events, shop.model.users()) == (13, ["ann"])


def test_a_later_file_of_nothing_but_logins_is_learned(tmp_path):
    shop, header = Shop(tmp_path, visitor="device", **TYPES), "user device day item type"
    shop.send(table(header, "- phone 1 jam view"))
    assert items(shop.send(table(header, "ann phone 2 - login")), "ann") == ["jam"]


def test_forget_erases_the_guests_order_that_its_account_claimed(tmp_path):
    shop, header = Shop(tmp_path, basket="order", **TYPES), "user day item order type"
    shop.send(table(header, "- 1 tea o1 purchase", "- 1 tea o2 purchase"))
    shop.send(table(header, "ann 1 tea o1 purchase"))
    assert (shop.forget("ann").rows["block"], shop.events) == (1, 1)


def test_a_visitors_order_that_comes_again_under_an_account_moves_there(tmp_path):
    shop, header = (
        Shop(tmp_path, visitor="device", basket="order", **TYPES),
        "user device day item order type",
    )
    shop.send(table(header, "- phone 1 tea o1 purchase"))
    model = shop.send(table(header, "ann - 2 tea o1 purchase"))
    assert (shop.events, model.users()) == (1, ["ann"])


def test_the_rows_of_format_2_in_a_log_with_types_are_indexed_and_recalled(tmp_path):
    shop, header = (
        Shop(tmp_path, visitor="device", basket="order", **TYPES),
        "user device day item order type",
    )
    rows = table(
        header,
        "42 - 1 tea o1 purchase",
        "- 7 2 jam - view",
        "42 - 3 tea o1 refund",
        "42 - 4 figs o2 purchase",
    )
    shop.send(rows)
    as_format_2(shop.store)
    model = shop.send(rows[::-1], table(header, "88 42 5 oats - view"))
    assert (shop.events, items(model, 42), items(model, 88)) == (4, ["figs"], ["oats"])


def test_ids_that_format_2_stored_with_a_decimal_comma_are_one_with_todays(tmp_path, monkeypatch):
    shop, rows = Shop(tmp_path), table("user item day", "42,0 7,0 1", "43,0 7,0 1")
    with monkeypatch.context() as patch:
        patch.setattr(values, "_FLOATED_WITH_COMMA", "^(never)$")
        patch.setattr(store_module, "FORMAT", 2)
        shop.send(rows)
        shop.forget("43,0")
        as_format_2(shop.store)
    model = shop.send(rows[::-1], table("user item day", "42,0 8,0 2"))
    assert (shop.events, model.users(), items(model, 42)) == (2, ["42"], ["7", "8"])


def as_format_2(store):
    """Commit the log as release 0.2.0 would have stored it."""

    def old(entry):
        rows = store.read_table(entry.ref)
        rows = with_columns(rows, **{name: plain_ids_of(rows[name]) for name in ("user", "visitor")})
        if entry.kind == "block":
            rows = with_columns(rows, user_hash=hash_texts(rows["user"])).drop_columns(
                ["kind", "copy", "updated"]
            )
        else:
            rows = rows.filter(rows["returned"].is_valid())
            rows = rows.select(["user", "item", "basket", "event_id", "time", "source", "returned"])
        return entry.model_copy(update={"ref": store.write_table(entry.kind, rows)})

    draft = store.head().draft("fit")
    draft.log, draft.snapshot = tuple(map(old, draft.log)), None
    draft.parts[INPUTS] = Part(state=draft.part(INPUTS).state | {"format": 2})
    store.commit(draft)
