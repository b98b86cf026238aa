"""A shop for the tests of the page, and what a merchandiser does there."""

from contextlib import contextmanager

import pandas as pd
from playwright.sync_api import expect

import streamrec
from tests.browser import check_accessible
from tests.serving.shop import SETTINGS, serving, write_orders, write_products

expect.set_options(timeout=30_000)

SCREENS = {"desk": {"width": 1280, "height": 900}, "phone": {"width": 390, "height": 740}}
SHELVES = """
[shelves.home]
n = 6
where = { brand = { not = "brand 3" } }
[shelves.instead]
kind = "alternatives"
n = 3
[shelves.beside]
kind = "similar"
n = 3
"""
EXPERIMENT = """
[experiments.trial]
shelf = "home"
arms.own = { holdout = true }
arms.model = {}
"""


def write_shop(folder, client, shelves=SHELVES):
    """A fitted shop with shelves, prices, and milk under the names of products that sell unequally."""
    write_orders(folder, day=0)
    write_products(folder)
    products = pd.read_csv(folder / "products.csv").assign(price=lambda rows: rows.index + 0.5)
    products.loc[[58, 59], "name"] = "Milk, white", "Chocolate milk"
    products.loc[57, ["name", "price"]] = "Teacup, 50's Christmas", 1234567.5
    unsold = [{"product": f"m{n}", "name": f"Goat milk {n}", "department": f"Aisle {n}"} for n in range(29)]
    pd.concat([pd.DataFrame(unsold).assign(in_stock=True), products]).to_csv(
        folder / "products.csv", index=False
    )
    settings = SETTINGS.format(store="shop.store").replace("[items]", '[items]\nfields = ["price"]')
    (folder / "streamrec.toml").write_text(settings + shelves)
    model = streamrec.fit(folder / "streamrec.toml", client=client, quiet=True)
    model.recorder = None  # the tests ask it what the page should show
    return model


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@contextmanager
def opened(page, folder, client, address, key=None, watch=False):
    with serving(folder / "streamrec.toml", client, key, watch=watch) as http:
        page.goto(f"{http.base_url}{address}")
        yield http
        page.goto("about:blank")  # it polls, and would report the server's end


def shows(page, shelves):
    expect(page.locator(".shelf")).to_have_count(len(shelves))
    for name, top in shelves.items():
        expect(page.locator(f".shelf[aria-label={name}] .name")).to_have_text(top.names)


def enter(page, field, text):
    page.fill(field, text)
    page.press(field, "Enter")


def start_rule(page, action, column):
    if not page.locator("#rule").is_visible():
        page.click("#try summary")
    page.get_by_label(action, exact=True).check()
    page.select_option("#column", column)


def try_rule(page, action, column, test=None, **fields):
    start_rule(page, action, column)
    if test:
        page.select_option("#test", test)
    for name, text in fields.items():
        page.press(f"#{name}", "Control+a")  # in Firefox, `fill` leaves a number field's old text
        page.keyboard.type(text)
    page.press(f"#{name}", "Enter")


def check_screens(page):
    """The page as it stands is accessible, and fits both a desk and a phone."""
    for size in SCREENS.values():
        page.set_viewport_size(size)
        check_accessible(page)
