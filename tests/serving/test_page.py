from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect

import streamrec
from tests.serving.shop import HOSTILE, serving, write_orders

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)


@contextmanager
def opened(page, shop, client, key=None):
    with serving(shop / "streamrec.toml", client, key) as http:
        page.goto(str(http.base_url))
        yield
        page.goto("about:blank")  # it polls, and would report the server's end


def shows(page, top):
    expect(page.locator("#list .name")).to_have_text(top.names)


def visit(page, user):
    page.fill("#user", user)
    page.press("#user", "Enter")


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_page_shows_the_librarys_lists_and_writes_nothing(page, fitted, client):
    model, before = streamrec.load(fitted / "shop.store"), files(fitted)
    with opened(page, fitted, client):
        visit(page, "u4")
        shows(page, top := model.recommend("u4", n=12))
        expect(page.locator("#history li")).to_have_count(len(model.history("u4", 30)))
        parts = model.explain("u4", top.items[0]).parts | {"baseline": 0}
        expect(page.locator("#list .why").first).to_have_text(max(parts, key=lambda part: abs(parts[part])))

        page.check("#unseen")
        shows(page, model.recommend("u4", n=12, exclude_seen=True))
        page.click("#guest")
        expect(page.locator("#title")).to_have_text("For a guest")
        shows(page, top := model.recommend(None, n=12))
        page.locator("#list .add").nth(3).click()
        shows(page, model.recommend(None, n=12, context=[top.items[3]]))
        page.select_option("#attribute", "brand")
        page.fill("#value", "brand 2")
        page.press("#value", "Enter")
        shows(page, model.recommend(None, n=12, context=[top.items[3]], where={"brand": ["brand 2"]}))
        page.click("#context .chip")
        page.click("#filters .chip")
        shows(page, top)
    assert files(fitted) == before


def test_enter_adds_an_item_or_a_filter_and_never_removes_one(page, fitted, client):
    with opened(page, fitted, client):
        for _ in range(2):
            for field, text in (("#value", "dairy"), ("#find", "p7")):
                page.fill(field, text)
                page.press(field, "Enter")
                expect(page.locator(field)).to_have_value("")
        expect(page.locator("#filters .chip")).to_have_text(["department: dairy"])
        expect(page.locator("#context .chip")).to_have_text(["Product no. 7"])


def test_markup_in_a_name_shows_as_text(page, fitted, client):
    with opened(page, fitted, client):
        visit(page, pd.read_csv(fitted / "orders-0.csv").query("product == 'p0'").customer.iloc[0])
        expect(page.locator("#history")).to_contain_text(HOSTILE)
        for attribute, value in (("department", "bakery"), ("brand", "brand 0")):
            page.select_option("#attribute", attribute)
            page.fill("#value", value)
            page.press("#value", "Enter")
        expect(page.locator("#list")).to_contain_text(HOSTILE)
        page.fill("#find", "ALERT(")
        page.click("#found button")
        expect(page.locator("#context")).to_have_text(HOSTILE)
        expect(page.locator("body script")).to_have_count(0)


def test_page_asks_for_the_key_and_follows_new_commits(page, shop, client):
    with opened(page, shop, client, key="sesame"):
        page.fill("#key", "barley")
        page.press("#key", "Enter")
        expect(page.locator("#problem")).to_have_text("That is not the key.")
        expect(page.locator("main")).to_be_hidden()
        assert "401" in page.problems.pop()
        page.fill("#key", "sesame")
        page.press("#key", "Enter")
        visit(page, "u0")
        write_orders(shop, day=1)
        shows(page, streamrec.fit(shop / "streamrec.toml", client=client).recommend("u0", n=12))
        expect(page.locator("#summary")).to_contain_text("version 2")
