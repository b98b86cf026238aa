"""The shelf report as a command, a page and a dataframe."""

import html
import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import streamrec
from streamrec import examples
from streamrec.errors import RequestError
from streamrec.pipelines.cli.main import app
from tests.browser import browser, check_accessible, page  # noqa: F401
from tests.evaluation.shops import SCRIPT
from tests.experiments.shop import SHOWN, numbered, record, rows, settings_in

LONG = "a-shelf-whose-name-goes-on-" * 4


@pytest.fixture(scope="module")
def store(tmp_path_factory, client):
    settings = settings_in(tmp_path_factory.mktemp("shop"), items={"id": "item", "name": "name"})
    items = examples.items().assign(name=lambda items: SCRIPT + items["item"].str.title())
    events = [
        *({"user": user, "total": 1_000_000.0} for user in numbered(3)),
        *({"user": user, "item": "milk"} for user in numbered(5)),
        {"user": "c1", "item": "penne", "type": "view"},
    ]
    streamrec.fit(settings, rows(*events), items, client=client, quiet=True)
    lists = [(user, SHOWN, LONG, ["tea", "milk", "penne", "sauce"]) for user in numbered(6)]
    record(settings, [*lists, ("bo", SHOWN.replace(month=3, day=9), SCRIPT, ["sauce", "gone"])])
    return settings["store"]


@pytest.fixture(scope="module")
def result(store, client):
    return streamrec.report(store, client=client)


def test_the_items_that_sell_and_those_that_nobody_takes_are_named(result):
    figures = result.to_json()
    assert [(item["name"], item["bought"]) for item in figures["best_items"]] == [
        (f"{SCRIPT}Tea", 3),
        (f"{SCRIPT}Milk", 5),
    ]
    assert [(item["item"], item["name"], item["shown"]) for item in figures["never_taken"]] == [
        ("sauce", f"{SCRIPT}Sauce", 7),
        ("gone", None, 1),
    ]
    assert html.escape(SCRIPT) in result.to_html() and "<script" not in result.to_html()
    assert all("no proof" in text for text in (result.to_html(), repr(result), figures["caveat"]))


def test_the_variants_of_a_product_are_named_once_and_together(tmp_path, client):
    settings = settings_in(tmp_path, items={"id": "item", "name": "name", "parent": "parent"})
    sizes = [(f"{kind}-{size}", kind.title(), kind) for kind in ("shirt", "hat") for size in "SML"]
    items = pd.DataFrame(sizes, columns=["item", "name", "parent"])
    bought = rows({"user": "ada", "item": "shirt-S"}, {"user": "bo", "item": "shirt-L"})
    streamrec.fit(settings, bought, items, client=client, quiet=True)
    shown = {"ada": "S", "bo": "M", "cy": "L"}
    record(
        settings, [(user, SHOWN, "home", [f"shirt-{size}", f"hat-{size}"]) for user, size in shown.items()]
    )
    figures = streamrec.report(settings["store"], client=client).to_json()
    assert figures["best_items"] == [
        {"item": "shirt", "name": "Shirt", "shown": 3, "clicked": 2, "bought": 2, "amount": 20}
    ]
    assert [(item["name"], item["shown"]) for item in figures["never_taken"]] == [("Hat", 3)]


def test_the_command_prints_tables_or_json_and_writes_the_page(store, result, client, tmp_path):
    with client.as_current():
        text = CliRunner().invoke(app, ["report", store, "--report", str(tmp_path / "r.html")]).stdout
        figures = json.loads(CliRunner().invoke(app, ["report", store, "--days", "2", "--json"]).stdout)
    assert text.startswith(result.verdict) and "3,000,050.00" in text and "no proof" in text
    assert (tmp_path / "r.html").read_text() == result.to_html()
    assert figures["rows"] == result.to_json()["rows"][1:]


def test_a_store_without_lists_gives_an_empty_frame_and_says_how_to_get_some(tmp_path, client, result):
    streamrec.fit(settings := settings_in(tmp_path), rows({"user": "ada"}), examples.items(), quiet=True)
    empty = streamrec.report(settings["store"], client=client)
    assert empty.to_frame().empty and empty.to_frame().dtypes.equals(result.to_frame().dtypes)
    assert "through `page`" in empty.to_html()


@pytest.mark.parametrize("wrong", [{"days": 0}, {"days": 1.5}, {"days": 10**9}, {"window_days": -1}])
def test_a_wrong_number_of_days_is_refused_by_its_name(store, wrong):
    with pytest.raises(RequestError, match=next(iter(wrong))):
        streamrec.report(store, **wrong)


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_no_figure_leaves_the_screen(result, page, tmp_path, width):  # noqa: F811
    result.save(tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    for summary in page.locator("summary").all():
        summary.click()
    assert page.locator("svg:visible").count() == 10
    edges = page.eval_on_selector_all("td, text", "all => all.map(one => one.getBoundingClientRect().right)")
    assert max(edges) <= width
    check_accessible(page)
