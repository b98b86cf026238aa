"""The health line and the Results tab, in a browser."""

import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import streamrec
from tests.serving.pages import EXPERIMENT, SHELVES, check_screens, opened, write_shop
from tests.serving.shop import HOSTILE, SETTINGS, write_orders, write_products

pytestmark = pytest.mark.slow

RIGHT_EDGES = "cells => cells.map(cell => cell.getBoundingClientRect().right)"


def show_pages(http, users, shelves, **more):
    for user in users:
        body = {"user": f"u{user}", "shelves": shelves, "at": "2024-01-01T12:00"} | more
        http.post("/v1/page", json=body).raise_for_status()


def test_the_tab_shows_the_librarys_figures_and_says_when_they_are_old(page, tmp_path, client):
    write_shop(tmp_path, client, SHELVES + EXPERIMENT)
    store, sales, trial = tmp_path / "shop.store", page.locator("#sales"), page.locator(".experiment")
    with opened(page, tmp_path, client, "#page=results") as http:
        expect(sales.locator(".lead")).to_contain_text("No list was recorded")
        expect(trial.locator(".advice")).to_be_visible()
        show_pages(http, range(30), ["home", "beside"], context=["p3"])
        show_pages(http, [1], ["instead"], context=["p1"], pin={"1": "p0"})
        expect(sales.locator(".freshness")).to_contain_text("Newer lists or orders may be missing")
        write_orders(tmp_path, day=1)
        streamrec.fit(tmp_path / "streamrec.toml", client=client, quiet=True)
        report = streamrec.report(store, client=client).to_json()
        result = streamrec.experiment(store, "trial", client=client).to_json()
        assert report["total"]["bought"] and http.post("/v1/report", json={}).json()["rows"] == report["rows"]

        page.reload()
        assert sales.locator(".lead").text_content() == report["verdict"]  # the first that it shows
        assert trial.locator(".lead").text_content() == result["advice"]["text"]
        expect(sales).to_contain_text(report["caveat"])
        expect(sales.locator(".freshness p")).to_have_text(re.compile(r"^Counted at \d\d:\d\d:\d\d \S+$"))
        for name, arm in result["arms"].items():
            expect(trial.locator(f"[data-key={name}]")).to_contain_text(
                f"{arm['shows']}{arm['users']} shoppers"
            )
        keys = ("lists", "shown", "clicked", "bought")
        cells = [str(shelf[key]) for shelf in report["shelves"] for key in keys]
        expect(page.locator("#by-shelf td")).to_have_text(cells)
        expect(page.locator("#best-items tbody th")).to_have_text(
            [f"{row['name']} {row['item']}" for row in report["best_items"]]
        )
        page.click("#charted >> text=beside")
        (beside,) = (shelf for shelf in report["shelves"] if shelf["shelf"] == "beside")
        expect(page.locator(".charts b")).to_have_text([str(beside[key]) for key in keys])
        expect(page.locator(".charts [data-key=lists] rect[height='100']")).to_have_text("1 Jan 2024: 30")
        page.click("text=Each day's figures")
        expect(page.locator("#by-day tbody th")).to_have_text(["1 Jan 2024 · beside"])
        assert HOSTILE in sales.text_content()
        check_screens(page)
        assert max(page.locator("td").evaluate_all(RIGHT_EDGES)) <= page.viewport_size["width"]

        show_pages(http, [2], ["instead"], context=["p1"])
        expect(sales.locator(".lead")).to_contain_text(
            f"{report['total']['lists'] + 1} lists", timeout=120_000
        )
        expect(page.locator("#by-day")).to_be_visible()

        page.evaluate("() => { window.fetch = () => Promise.reject(new TypeError()); }")
        sales.get_by_text("Count again").click()
        expect(sales.locator(".freshness .warning")).to_contain_text("these figures may be out of date")


@pytest.mark.parametrize("shelves", ["", SHELVES], ids=["no shelves", "shelves"])
def test_the_sample_experiment_works_as_given(page, tmp_path, client, shelves):
    write_shop(tmp_path, client, shelves)
    config = tmp_path / "streamrec.toml"
    with opened(page, tmp_path, client, "#page=results"):
        config.write_text(config.read_text() + page.text_content("#no-experiment pre"))
        expect(page.locator(".experiment h3")).to_have_text(["before", "streamrec"])
        expect(page.locator(".advice")).to_contain_text("No user has been shown the shelf")
    assert streamrec.fit(config, client=client, quiet=True).experiments


def test_the_health_line_names_what_is_wrong_and_a_fall_of_quality_lasts(page, tmp_path, client):
    write_products(tmp_path)
    config, line = tmp_path / "streamrec.toml", page.locator("#health-line")
    good = SETTINGS.format(store="shop.store") + "[watch]\nsettle_seconds = 0.1\n"
    config.write_text(good)
    start = pd.Timestamp.now("UTC").floor("D").tz_localize(None) - pd.Timedelta(days=8)
    for day in range(3):
        write_orders(tmp_path, day, start=start)
    streamrec.fit(config, client=client, quiet=True)
    for day in range(3, 8):  # from now on, no item is ever sold twice
        times = start + pd.Timedelta(days=day) + pd.to_timedelta(range(300), "s")
        columns = {
            "customer": [f"u{n % 30}" for n in range(300)],
            "product": times.astype(str),
            "time": times,
        }
        pd.DataFrame(columns).to_csv(tmp_path / f"orders-{day}.csv", index=False)
    streamrec.fit(config, client=client, quiet=True)
    with opened(page, tmp_path, client, "#page=results", watch=True) as http:
        expect(line).to_have_text(
            re.compile(r"^Needs attention: live quality fell from \d\d to 0 around [\d-]+\.$")
        )
        expect(page.locator("#quality .warning")).to_contain_text("of 100 until about")
        yesterday = start + pd.Timedelta(days=7)
        expect(page.locator(".trend .dates").last).to_contain_text(f"{yesterday.day} {yesterday:%b}")

        (tmp_path / "orders-bad.csv").write_text("who,what\nu1,p1\n")
        config.write_text(good + "[shelves.home]\nwhere = { colour = 'red' }")
        http.post("/v1/events", json={"events": [{"customer": "u1"}]})
        for words in (
            "orders-bad.csv is set aside",
            "settings were refused",
            "1 of 1 posted rows was rejected",
        ):
            expect(line).to_contain_text(words)
        expect(page.locator(".tiles li", has_text="posted rows").locator("b")).to_have_text("1")
        line.click()
        expect(page.locator("#health-details")).to_contain_text("'colour' is unknown")
        check_screens(page)


def test_the_health_line_tells_of_an_old_log_and_of_rows_that_nothing_learns(
    page, tmp_path, client, monkeypatch
):
    monkeypatch.setattr("streamrec.pipelines.serving.health.UNLEARNED_SECONDS", 0)
    write_shop(tmp_path, client)
    line = page.locator("#health-line")
    with opened(page, tmp_path, client, "") as http:
        expect(line).to_have_text(re.compile(r"^Needs attention: the newest event is \d+ years old\.$"))
        now = pd.Timestamp.now("UTC").isoformat()
        http.post("/v1/events", json={"events": [{"customer": "u1", "product": "p1", "time": now}]})
        expect(line).to_contain_text("accepted, but nothing learns them")
        streamrec.fit(tmp_path / "streamrec.toml", client=client, quiet=True)
        expect(line).to_contain_text("Healthy and up to date")
