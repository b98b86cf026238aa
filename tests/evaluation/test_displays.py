import asyncio
import html
import re
from dataclasses import replace
from pathlib import Path

import nbclient
import nbformat
import pytest

import streamrec
from streamrec.pipelines.evaluation import Report
from streamrec.pipelines.evaluation.predictions import with_attribute_names
from streamrec.pipelines.reports import charts
from tests.browser import browser, check_accessible, page  # noqa: F401
from tests.evaluation.shops import SCRIPT, catalogue, orders, settings_in

NOTEBOOK = Path(__file__).parents[2] / "docs/tour.ipynb"
SHOWN_SIZES = "texts => texts.map(t => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)"
RIGHT_EDGES = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
BRANCH = {"branch": 0, "rows": 1200}
SPLIT = {"feature": SCRIPT, "threshold": 1250.0, "stability": 0.87, "left": BRANCH, "right": BRANCH}


@pytest.fixture(scope="module")
def shop(client, tmp_path_factory):
    """A model and a report, made inside a running event loop, of a shop with markup in every text."""
    log, items = orders(baskets=500), catalogue().assign(aisle=SCRIPT)
    log["user"] += SCRIPT
    described = {"id": "item", "attributes": ["aisle"], "name": "name"}
    settings = settings_in(tmp_path_factory.mktemp("shop"), items=described)

    async def cell():
        return [job(settings, log, items, client=client) for job in (streamrec.fit, streamrec.evaluate)]

    return asyncio.run(cell())


def displays(model, report):
    user = f"1{SCRIPT}"
    return [shown._repr_html_() for shown in (model.recommend(user), model.explain(user, "1"), report)]


def test_users_text_stays_text_in_every_display(shop):
    for markup in [*displays(*shop), charts.trunk("trunk", SPLIT)]:
        assert html.escape(SCRIPT) in markup
        assert "<script" not in markup


def test_a_model_shows_what_it_has_learned(shop):
    assert all(fact in shop[0]._repr_html_() for fact in (">60<", ">80<", "aisle", "2024-01-21 19:00:00"))


def test_a_list_shows_no_blank_name_as_nan_and_no_figure_that_it_lacks(shop):
    markup = replace(shop[0].similar("1", n=2), names=["tea", None])._repr_html_()
    assert ">tea<" in markup
    assert not any(word in markup for word in ("nan", "None", "probability", "user"))


def test_a_drawn_trunk_calls_an_attribute_by_its_name():
    split = SPLIT | {"feature": "attribute 2 share of baskets"}
    named = with_attribute_names(SPLIT | {"left": split}, ["aisle", "brand"])
    assert named == SPLIT | {"left": split | {"feature": "brand: share of baskets"}}


def test_a_report_that_cannot_be_written_names_the_path(shop, tmp_path):
    with pytest.raises(streamrec.StreamrecError, match=r"missing.report\.html"):
        shop[1].save(tmp_path / "missing/report.html")


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_works_offline_in_a_browser(shop, page, tmp_path, width):  # noqa: F811
    forest = {"trunk": {"stability": 0.6, "root": SPLIT}, "notes": []}
    figures = shop[1].to_json() | {"forest": forest}
    figures["samples"][0]["list"][0]["name"] = "Donaudampfschifffahrtsgesellschaftskapitänsmützenhalter"
    Report(figures).save(tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator(".verdict").inner_text() == shop[1].verdict
    first = page.locator("header")
    assert all(words in first.inner_text() for words in ("of 100 visits, against", "does not prove"))
    assert first.bounding_box()["height"] < 880
    for_managers, _, evidence = page.locator("main").inner_text().partition("A manager can stop reading here")
    assert shop[1].to_json()["summary_new"] in for_managers
    for term in ("NDCG@10", "streamrec-no-forest"):
        assert term in evidence and term not in for_managers
    assert set(re.findall(r"\d\d:\d\d:\d\d ?(\w*)", evidence)) == {"UTC"}
    assert not re.search(r"\de[+-]\d", evidence)
    assert max(page.locator("td:visible").evaluate_all(RIGHT_EDGES)) <= width
    assert min(page.locator("svg text:visible").evaluate_all(SHOWN_SIZES)) >= 12
    assert SCRIPT in page.locator("table.list").first.inner_text()
    assert "87% of draws" in page.locator(".trunk").text_content()
    check_accessible(page)


@pytest.mark.slow
def test_a_browser_shows_markup_in_a_notebooks_output_as_text(shop, page):  # noqa: F811
    for markup in displays(*shop):
        page.set_content(markup)
        assert SCRIPT in page.locator("body").inner_text()


@pytest.mark.slow
def test_the_notebook_runs_from_top_to_bottom(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=900)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    for expected in ("Dask dashboard", "streamrec Recommender", "Why item", "best simple rule", "a guest"):
        assert expected in shown
    for on_the_pages in ("buy-it-again</th>", "goes-with</th>", "spaghetti dry"):
        assert on_the_pages in shown
