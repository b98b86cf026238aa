"""A merchandiser's jobs, in a browser as wide as a desk's and as a phone's."""

import re
import tomllib

import pytest
from playwright.sync_api import expect

import streamrec
from tests.browser import check_accessible
from tests.serving.pages import (
    EXPERIMENT,
    SCREENS,
    SHELVES,
    check_screens,
    enter,
    files,
    opened,
    shows,
    start_rule,
    try_rule,
    write_shop,
)
from tests.serving.shop import HOSTILE, serving, write_orders

pytestmark = pytest.mark.slow

LIVE_RULE = "Hide brand brand 3"
NOTE_COPIES = "addEventListener('copy', () => (window.copied = String(getSelection())))"


@pytest.fixture(scope="module")
def served(tmp_path_factory, client):
    """A shop's address and model. All the tests together leave its folder as it was."""
    model = write_shop(folder := tmp_path_factory.mktemp("page"), client)
    before = files(folder)
    with serving(folder / "streamrec.toml", client) as http:
        yield str(http.base_url), model
    assert files(folder) == before


@pytest.fixture(params=SCREENS)
def screen(request, page):
    page.set_viewport_size(SCREENS[request.param])
    return page


@pytest.fixture
def model(screen, served):
    """The served model, with the page open on the shopper u4."""
    screen.goto(f"{served[0]}#user=u4")
    shows(screen, served[1].page("u4", ["home"]))
    yield served[1]
    assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_home_product_and_cart_show_the_librarys_pages(screen, model):
    first = model.page("u4", ["home"])["home"].items[0]
    expect(screen.locator(".why").first).to_have_text(model.explain("u4", first).reasons(1)[0])
    check_accessible(screen)
    screen.locator(".card .name").first.click()
    shows(screen, model.page("u4", ["instead", "beside"], context=[first]))
    screen.click("#product .add")
    expect(screen.locator("#in-cart")).to_have_text("1")
    check_accessible(screen)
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
    screen.click("#value")
    expect(screen.locator("#values")).to_be_visible()
    check_accessible(screen)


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
    screen.goto(screen.url + '&drafts={"home":{"where":{"colour":"red"}}}&drafts={"ho')
    expect(screen.locator("#problem")).to_contain_text("'colour' is unknown")
    shows(screen, model.page("u4", ["home"]))
    assert "422" in screen.problems.pop()


def test_a_shelf_shows_exactly_the_rules_in_force_and_each_can_be_removed(screen, model):
    labels = screen.locator(".rules .label")
    expect(labels).to_have_text([LIVE_RULE])
    try_rule(screen, "Show only", "price", least="10", most="40")
    expect(screen.locator(".rules .draft")).to_have_text(["Show only price 10 to 40" + "30 items · not live"])
    try_rule(screen, "Show only", "price", least="30")
    expect(labels).to_have_text([LIVE_RULE, "Show only price 30 or more"])
    expect(screen.locator("#replaced")).to_contain_text("“Show only price 10 to 40”")
    try_rule(screen, "Boost", "department", times="5000", value="garden")
    rules = {"where": {"price": {"gte": 30}}, "boost": {"where": {"department": "garden"}, "times": 5000}}
    shows(screen, model.page("u4", ["home"], **rules))
    expect(screen.locator(".card").first).to_contain_text("▲ in" + "boosted ×5000")
    check_accessible(screen)
    for left in (2, 1, 0):
        screen.locator(".rules .chip").first.click()
        expect(labels).to_have_count(left)
    shows(screen, {"home": model.recommend("u4", n=6)})
    assert tomllib.loads(screen.text_content("#settings")) == {"shelves": {"home": {"n": 6}}}
    screen.click("#undo")
    expect(labels).to_have_text([LIVE_RULE])


def test_pasted_settings_are_not_applied_twice(page, tmp_path, client):
    model, config = write_shop(tmp_path, client, "[shelves.home]\nn = 6\n"), tmp_path / "streamrec.toml"
    with opened(page, tmp_path, client, "#user=u4"):
        expect(page.locator(".card")).to_have_count(6)
        try_rule(page, "Boost", "department", times="3", value="dairy")
        shows(page, tried := model.page("u4", ["home"], boost={"where": {"department": "dairy"}, "times": 3}))
        expect(page.locator(".rules .draft")).to_have_count(1)
        page.evaluate(NOTE_COPIES)
        page.click("#copy")
        expect(page.locator("#copy")).to_have_text("Copied")
        config.write_text(config.read_text().partition("[shelves.home]")[0] + page.evaluate("copied"))
        expect(page.locator("#draft")).to_be_hidden()
        expect(page.locator(".rules .chip:not(.draft) .label")).to_have_text(["Boost ×3 department dairy"])
        expect(page.locator(".boosted").first).to_have_text("boosted ×3")
        shows(page, tried)


def test_never_had_and_fields_hold_on_every_shelf(screen, model):
    start_rule(screen, "Boost", "brand")
    screen.click("#offered >> text=trending")
    expect(screen.locator(".shelf")).to_have_count(2)
    screen.get_by_label("Only items that the shopper has never had").click()
    screen.get_by_label("Fields sent with items").select_option("brand")
    home = model.page("u4", ["home"], exclude_seen=True, fields="brand")["home"]
    shows(
        screen,
        {"home": home, "trending": model.trending(4, user="u4", exclude_seen=True, exclude=home.items)},
    )
    expect(screen.locator("[aria-label=home] .field")).to_have_text(
        [f"brand: {b}" for b in home.fields["brand"]]
    )
    expect(screen.locator("#unseen")).to_be_checked()
    for shelf in tomllib.loads(screen.text_content("#settings"))["shelves"].values():
        assert (shelf["exclude_seen"], shelf["fields"]) == (True, ["brand"])


def test_after_a_failed_request_the_id_and_the_history_are_one_shoppers(screen, model):
    enter(screen, "#user", "u" * 5000)
    expect(screen.locator("#problem-text")).to_contain_text("The page cannot use that")
    expect(screen.locator("#user")).to_have_value("u4")
    screen.evaluate("() => { window.fetch = () => Promise.reject(new TypeError()); }")
    screen.click("text=Another")
    expect(screen.locator("#problem-text")).to_contain_text("does not answer")
    expect(screen.locator("#user")).to_have_value("u4")
    expect(screen.locator("#history h2")).to_have_text("History of u4")
    expect(screen.locator("#health-line")).to_contain_text(
        re.compile(r"does not answer.*from \d\d:\d\d:\d\d \w")
    )
    assert set(screen.problems) == {"422"}
    screen.problems.clear()


def test_prices_are_in_order_and_on_one_line(screen, model):
    start_rule(screen, "Hide", "price")
    screen.click("#value")
    expect(screen.locator("#values .label")).to_have_count(60)
    prices = list(map(float, screen.locator("#values .label").all_text_contents()))
    assert prices == sorted(prices)
    try_rule(screen, "Show only", "price", test="range", least="1000")
    expect(price := screen.locator(".price")).to_have_text(["1,234,567.50"])
    assert price.bounding_box()["height"] < 25
    assert screen.locator(".foot").evaluate("foot => foot.scrollWidth <= foot.clientWidth")


def test_a_dated_boost_of_a_text_and_variety_are_previewed(screen, model):
    start_rule(screen, "Boost", "name")
    screen.locator("label:visible", has_text="Last day").locator("input").fill("2030-12-25")
    try_rule(screen, "Boost", "name", times="5000", contains="NO. 5")
    expect(screen.locator(".rules .draft")).to_contain_text(["name with “NO. 5” until 2030-12-25"])
    screen.select_option("#variety", "0.5")
    boost = [{"where": {"name": {"contains": "no. 5"}}, "times": 5000}]
    shows(screen, model.page("u4", ["home"], boost=boost, variety=0.5))
    start_rule(screen, "Boost", "price")
    screen.select_option("#test", "by")
    screen.click("#add-rule")
    expect(screen.locator(".rules .draft")).to_have_count(3)
    shows(screen, model.page("u4", ["home"], boost=[*boost, {"by": "price"}], variety=0.5))
    expect(screen.locator("#settings")).to_contain_text("variety = 0.5")


def test_a_boost_that_is_not_yet_in_force_says_so_and_fits_a_phone(screen, model):
    start_rule(screen, "Boost", "name")
    screen.fill("#start", "2130-12-25")
    try_rule(screen, "Boost", "name", contains="milk")
    expect(screen.locator(".rules .wrong")).to_contain_text("not in force on 2024-01-01")
    check_screens(screen)


def test_search_puts_best_sellers_first_and_takes_words_in_any_order_and_arrow_keys(screen, model):
    screen.fill("#find", "white MILK")
    expect(labels := screen.locator("#found .label")).to_have_text(["Milk, white"])
    screen.fill("#find", "teacups 50s christmas")
    expect(labels).to_have_text(["Teacup, 50's Christmas"])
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
    screen.locator(".card .add").first.click()
    expect(screen.locator("#cart .chip")).to_have_count(
        1
    )  # and the next card has taken the first one's place
    screen.locator(".card .add").first.dispatch_event("click", {"detail": 2})
    enter(screen, "#user", "u5")  # whose answer comes after any that the second click asked for
    expect(screen).to_have_url(re.compile("user=u5"))
    expect(screen.locator("#cart .chip")).to_have_count(1)


def test_the_list_and_errors_are_in_view_and_two_keys_away(screen, model):
    expect(screen.locator(".card").first).to_be_in_viewport(ratio=1)
    screen.keyboard.press("Tab")
    screen.keyboard.press("Enter")
    expect(screen.locator(".card .name").first).to_be_focused()
    try_rule(screen, "Show only", "price", least="cheap")
    screen.locator("#history").scroll_into_view_if_needed()
    expect(screen.locator("#problem")).to_contain_text("“cheap” is not a number such as 2.50")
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


def test_a_locked_page_takes_only_the_key_and_keeps_its_state_while_events_arrive(page, tmp_path, client):
    write_shop(tmp_path, client)
    drafts = '{"home":{"where":{"price":{"gte":50}}}}'
    with opened(page, tmp_path, client, f"#user=u4&drafts={drafts}", key="sesame"):
        expect(page.locator("#key")).to_be_focused()
        check_accessible(page)
        enter(page, "#key", "“sesame”")
        expect(page.locator("#problem-text")).to_have_text("That is not the key.")
        expect(page.locator("#main")).to_be_hidden()
        assert "401" in page.problems.pop()
        enter(page, "#key", "sesame")
        expect(page.locator(".move").first).to_be_visible()

        def arrive(day):
            write_orders(tmp_path, day)
            later = streamrec.fit(tmp_path / "streamrec.toml", client=client, quiet=True)
            expect(page.locator("#summary")).to_contain_text(f"version {later.version}")
            shows(page, {"home": later.recommend("u4", n=6, where={"price": {"gte": 50}})})

        (row := page.locator(".card[data-key=p58] .add")).focus()
        arrive(1)
        expect(row).to_be_focused()
        page.fill("#user", "u1")
        arrive(2)
        expect(page.locator("#user")).to_be_focused()
        expect(page.locator("#user")).to_have_value("u1")
        expect(page.locator(".move").first).to_be_visible()


def test_show_more_takes_the_keyboard_to_the_first_new_line(page, tmp_path, client):
    write_shop(tmp_path, client)
    lines = "".join(f"u4,p{number},2024-01-02\n" for number in range(60))
    (tmp_path / "orders-1.csv").write_text(f"customer,product,time\n{lines}")
    streamrec.fit(tmp_path / "streamrec.toml", client=client, quiet=True)
    with opened(page, tmp_path, client, "#user=u4"):
        page.press("text=Show more", "Enter")
        expect(page.locator("#history li")).to_have_count(60)
        expect(page.locator("#history li a").nth(30)).to_be_focused()


def test_arms_are_previewed_without_an_exposure(page, tmp_path, client):
    model = write_shop(tmp_path, client, SHELVES + EXPERIMENT)
    arms = {f"u{n}": model.page(f"u{n}", ["home"], record=False)["home"].arm for n in range(30)}
    held_out = next(user for user, arm in arms.items() if arm == "own")
    before = files(tmp_path)
    with opened(page, tmp_path, client, f"#user={held_out}"):
        expect(page.locator(".shelf .empty")).to_contain_text("holdout")
        page.click(".arms >> text=model")
        shows(page, {"home": model.recommend(held_out, **model.settings.shelves["home"])})
        page.click("#tabs [data-page=results]")
        expect(page.locator(".experiment .advice")).to_be_visible()
    assert files(tmp_path) == before
