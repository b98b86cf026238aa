"""A merchandiser's jobs, in a browser as wide as a desk's and as a phone's."""

import re
import tomllib
from contextlib import contextmanager

import pandas as pd
import pytest
from playwright.sync_api import expect

import streamrec
from tests.serving.shop import HOSTILE, SETTINGS, serving, write_orders, write_products

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)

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


def write_shop(folder, client, more=""):
    """A fitted shop with shelves, prices, and milk under the names of products that sell unequally."""
    write_orders(folder, day=0)
    write_products(folder)
    products = pd.read_csv(folder / "products.csv").assign(price=lambda rows: rows.index + 0.5)
    products.loc[[58, 59], "name"] = "Milk, white", "Chocolate milk"
    unsold = [{"product": f"m{n}", "name": f"Goat milk {n}", "department": f"Aisle {n}"} for n in range(29)]
    pd.concat([pd.DataFrame(unsold).assign(in_stock=True), products]).to_csv(
        folder / "products.csv", index=False
    )
    settings = SETTINGS.format(store="shop.store").replace("[items]", '[items]\nfields = ["price"]')
    (folder / "streamrec.toml").write_text(settings + SHELVES + more)
    return streamrec.fit(folder / "streamrec.toml", client=client, quiet=True)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def served(tmp_path_factory, client):
    """A shop's address and model. All the tests together leave its folder as it was."""
    model = write_shop(folder := tmp_path_factory.mktemp("page"), client)
    before = files(folder)
    with serving(folder / "streamrec.toml", client) as http:
        yield str(http.base_url), model
    assert files(folder) == before


@pytest.fixture(params=[(1280, 900), (390, 740)], ids=["desk", "phone"])
def screen(request, page):
    page.set_viewport_size(dict(zip(("width", "height"), request.param)))
    return page


@pytest.fixture
def model(screen, served):
    """The served model, with the page open on the shopper u4."""
    screen.goto(f"{served[0]}#user=u4")
    shows(screen, served[1].page("u4", ["home"]))
    yield served[1]
    assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")


@contextmanager
def opened(page, folder, client, address, key=None):
    with serving(folder / "streamrec.toml", client, key) as http:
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


def try_rule(page, action, column, **fields):
    start_rule(page, action, column)
    for name, text in fields.items():
        page.fill(f"#{name}", text)
    page.press(f"#{name}", "Enter")


def test_home_product_and_cart_show_the_librarys_pages(screen, model):
    first = model.page("u4", ["home"])["home"].items[0]
    expect(screen.locator(".why").first).to_have_text(model.explain("u4", first).reasons(1)[0])
    screen.locator(".card .name").first.click()
    shows(screen, model.page("u4", ["instead", "beside"], context=[first]))
    screen.click("#product .add")
    expect(screen.locator("#in-cart")).to_have_text("1")
    screen.click("#tabs [data-page=cart]")
    shows(screen, model.page("u4", ["beside"], context=[first]))
    screen.click("text=Guest")
    start_rule(screen, "Boost", "brand")
    screen.click("#offered >> text=home")
    shows(screen, model.page(None, ["beside", "home"], context=[first]))
    screen.go_back()
    shows(screen, model.page(None, ["beside"], context=[first]))
    enter(screen, "#user", "nobody")
    expect(screen.locator("#stranger")).to_contain_text("no shopper “nobody”")


def test_an_address_gives_the_same_view_again(screen, model):
    enter(screen, "#user", "u8")
    enter(screen, "#find", "p7")
    expect(screen.locator("#cart .chip")).to_have_text(["Product no. 7"])
    try_rule(screen, "Show only", "department", value="DAIRY")
    shows(screen, model.page("u8", ["home"], context=["p7"], where={"department": "dairy"}))
    address, seen = screen.url, screen.locator("#preview").text_content()
    screen.goto("about:blank")
    screen.goto(address)
    expect(screen.locator("#preview")).to_have_text(seen)
    expect(screen.locator("#user")).to_have_value("u8")


def test_an_address_with_a_wrong_rule_shows_the_rest_and_says_why(screen, model):
    screen.goto(screen.url + '&rule={"action":"only","column":"colour","value":"red"}&rule={"act')
    expect(screen.locator("#problem")).to_contain_text("'colour' is unknown")
    shows(screen, model.page("u4", ["home"]))
    assert "422" in screen.problems.pop()


def test_copied_settings_give_the_previewed_shelves(screen, model):
    screen.context.grant_permissions(["clipboard-read"])
    try_rule(screen, "Show only", "price", least="10", most="40")
    expect(screen.locator("#rules .chip")).to_have_text(["Show only price 10 to 40" + "30 items"])
    try_rule(screen, "Boost", "department", times="5000", value="garden")
    rules = {
        "where": {"price": {"gte": 10, "lte": 40}},
        "boost": {"where": {"department": "garden"}, "times": 5000},
    }
    shows(screen, tried := model.page("u4", ["home"], **rules))
    expect(screen.locator(".card").first).to_contain_text("▲ in" + "boosted ×5000")
    screen.click("#copy")
    pasted = streamrec.load(model.settings.store)
    pasted.use_shelves(tomllib.loads(screen.evaluate("navigator.clipboard.readText()"))["shelves"])
    assert pasted.page("u4", ["home"]) == tried
    for left in (1, 0):
        screen.locator("#rules .chip").last.click()
        expect(screen.locator("#rules .chip")).to_have_count(left)
    shows(screen, model.page("u4", ["home"]))


def test_a_dated_boost_of_a_text_and_variety_are_previewed(screen, model):
    start_rule(screen, "Boost", "name")
    screen.fill("#end", "2030-12-25")
    try_rule(screen, "Boost", "name", times="5000", contains="NO. 5")
    expect(screen.locator("#rules .chip")).to_contain_text(["name with “NO. 5” until 2030-12-25"])
    screen.select_option("#variety", "0.5")
    boost = [{"where": {"name": {"contains": "no. 5"}}, "times": 5000}]
    shows(screen, model.page("u4", ["home"], boost=boost, variety=0.5))
    start_rule(screen, "Boost", "price")
    screen.select_option("#test", "by")
    screen.click("#add-rule")
    expect(screen.locator("#rules .chip")).to_have_count(2)
    shows(screen, model.page("u4", ["home"], boost=[*boost, {"by": "price"}], variety=0.5))
    expect(screen.locator("#settings")).to_contain_text("variety = 0.5")


def test_search_puts_best_sellers_first_and_takes_words_in_any_order_and_arrow_keys(screen, model):
    screen.fill("#find", "white MILK")
    expect(labels := screen.locator("#found .label")).to_have_text(["Milk, white"])
    screen.fill("#find", "milk")
    expect(labels).to_have_count(8)
    expect(screen.locator("#found .footer")).to_contain_text("31 matches")
    names = labels.all_text_contents()
    assert sorted(names[:2]) == ["Chocolate milk", "Milk, white"]
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        screen.keyboard.press(key)
    expect(screen.locator("#cart .chip")).to_have_text([names[1]])


def test_every_value_is_offered_in_any_case(screen, model):
    start_rule(screen, "Show only", "department")
    screen.click("#value")
    expect(screen.locator("#values .label")).to_have_count(32)
    screen.fill("#value", "GARD")
    expect(screen.locator("#values .label")).to_have_text(["garden"])
    screen.click("#values .label")
    screen.click("#add-rule")
    shows(screen, model.page("u4", ["home"], where={"department": "garden"}))


def test_a_double_click_adds_one_item(screen, model):
    screen.locator(".card .add").first.click()  # the cart now has its line, so the next card takes this place
    expect(screen.locator("#cart .chip")).to_have_count(1)
    screen.locator(".card .add").first.hover()
    for clicks in (1, 2):
        screen.mouse.down(click_count=clicks)
        screen.mouse.up(click_count=clicks)
        expect(screen.locator("#cart .chip")).to_have_count(2)
    enter(screen, "#user", "u5")  # whose answer comes after any that the second click asked for
    expect(screen).to_have_url(re.compile("user=u5"))
    expect(screen.locator("#cart .chip")).to_have_count(2)


def test_the_list_and_errors_are_in_view_and_two_keys_away(screen, model):
    expect(screen.locator(".card").first).to_be_in_viewport(ratio=1)
    screen.keyboard.press("Tab")
    screen.keyboard.press("Enter")
    expect(screen.locator(".card .name").first).to_be_focused()
    try_rule(screen, "Show only", "price", least="cheap")
    screen.locator("#history").scroll_into_view_if_needed()
    expect(screen.locator("#problem")).to_contain_text("takes a number")
    expect(screen.locator("#problem")).to_be_in_viewport(ratio=1)
    expect(screen.locator("#least")).to_have_value("cheap")
    assert "422" in screen.problems.pop()


def test_markup_in_a_name_shows_as_text(screen, model):
    screen.click("#tabs [data-page=product]")
    expect(screen.locator("#find")).to_have_attribute("placeholder", "Find an item to open")
    screen.fill("#find", "ALERT(")
    screen.click("#found [role=option]")
    expect(screen.locator("#product h2")).to_have_text(HOSTILE)
    screen.click("#product .add")
    screen.click("#tabs [data-page=cart]")
    expect(screen.locator("body script")).to_have_count(0)


def test_a_locked_page_takes_only_the_key_and_keeps_its_state_while_events_arrive(screen, tmp_path, client):
    write_shop(tmp_path, client)
    rule = '{"action":"only","column":"price","least":"50"}'
    with opened(screen, tmp_path, client, f"#user=u4&rule={rule}", key="sesame"):
        enter(screen, "#key", "“sesame”")
        expect(screen.locator("#problem-text")).to_have_text("That is not the key.")
        expect(screen.locator("main")).to_be_hidden()
        assert "401" in screen.problems.pop()
        enter(screen, "#key", "sesame")
        expect(screen.locator(".move").first).to_be_visible()

        def arrive(day):
            write_orders(tmp_path, day)
            later = streamrec.fit(tmp_path / "streamrec.toml", client=client, quiet=True)
            expect(screen.locator("#summary")).to_contain_text(f"version {later.version}")
            shows(screen, later.page("u4", ["home"], where={"price": {"gte": 50}}))

        (row := screen.locator(".card[data-key=p58] .add")).focus()
        arrive(1)
        expect(row).to_be_focused()
        screen.fill("#user", "u1")
        arrive(2)
        expect(screen.locator("#user")).to_be_focused()
        expect(screen.locator("#user")).to_have_value("u1")
        expect(screen.locator(".move").first).to_be_visible()


def test_arms_are_previewed_without_an_exposure_and_results_are_the_librarys(screen, tmp_path, client):
    model = write_shop(tmp_path, client, EXPERIMENT)
    arms = {f"u{n}": model.page(f"u{n}", ["home"], record=False)["home"].arm for n in range(30)}
    held_out = next(user for user, arm in arms.items() if arm == "own")
    before = files(tmp_path)
    with opened(screen, tmp_path, client, f"#user={held_out}"):
        expect(screen.locator(".shelf .empty")).to_contain_text("holdout")
        screen.click(".arms >> text=model")
        shows(screen, {"home": model.recommend(held_out, **model.settings.shelves["home"])})
        screen.click("#tabs [data-page=results]")
        expect(screen.locator(".experiment")).to_contain_text("Measure again")
    assert files(tmp_path) == before

    with serving(tmp_path / "streamrec.toml", client) as http:
        for user in arms:
            http.post("/v1/page", json={"user": user, "shelves": ["home"], "at": "2024-01-01T12:00"})
    write_orders(tmp_path, day=1)
    streamrec.fit(tmp_path / "streamrec.toml", client=client, quiet=True)
    result = streamrec.experiment(tmp_path / "shop.store", "trial", client=client).to_json()
    with opened(screen, tmp_path, client, "#page=results"):
        expect(screen.locator(".experiment .lead")).to_have_text(result["verdict"])
        for arm in ("own", "model"):
            users = list(arms.values()).count(arm)
            expect(screen.locator(f".arm-list [data-key={arm}]")).to_contain_text(f"{users} shoppers")
        expect(screen.locator("#quality .lead")).to_contain_text("of 100 visits")
        assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")
