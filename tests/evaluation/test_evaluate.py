import json
import tempfile
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import tomli_w
from typer.testing import CliRunner

import streamrec
from streamrec.metrics import measure_list
from streamrec.pipelines.cli.main import app
from streamrec.pipelines.evaluation import predictions
from tests.evaluation.shops import START, WITH_CATALOGUE, catalogue, orders, settings_in

CUT = START + pd.Timedelta(days=45)  # leaves 120 of the 1,200 baskets


@pytest.fixture
def evaluate(client, tmp_path):
    def run(events=None, cut=CUT, catalogue=None, forest=False, columns=None, **sections):
        settings = settings_in(tmp_path, events=columns or {}, forest={"enabled": forest}, **sections)
        return streamrec.evaluate(settings, events, catalogue, client=client, cut=cut, quiet=True)

    return run


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def test_the_figures_equal_a_replay_through_the_public_interface(evaluate, client, tmp_path):
    log = orders().assign(device=lambda rows: np.where(rows.index // 3 % 2, "phone", "desk"))
    events = {"context": ["device"]}
    report = streamrec.evaluate(settings_in(tmp_path, events=events), log, client=client, cut=CUT, quiet=True)
    model = streamrec.fit(
        settings_in(tmp_path, events=events), log[log.time < CUT], client=client, quiet=True
    )
    every, new = [], []
    for time, basket in log[log.time >= CUT].groupby("time"):
        user, request = basket.user.iloc[0], {"at": time, "features": {"device": basket.device.iloc[0]}}
        every.append(measure_list(model.recommend(user, **request).items, basket.item))
        if unseen := set(basket.item) - set(log.item[(log.user == user) & (log.time < time)]):
            new.append(measure_list(model.recommend(user, **request, exclude_seen=True).items, unseen))
        model.learn(basket)
    expected = dict(pd.DataFrame(every).mean()) | dict(pd.DataFrame(new).mean().add_suffix("_new"))
    assert {name: report.models["streamrec"][name] for name in expected} == pytest.approx(expected)


def test_the_figures_are_the_same_when_the_replay_moves_users_to_disk(evaluate, monkeypatch):
    expected, page_out = evaluate(orders()).models, Mock(wraps=predictions.page_out)
    monkeypatch.setattr(predictions, "_MOST_USERS", 20)
    monkeypatch.setattr(predictions, "page_out", page_out)
    assert evaluate(orders()).models == expected
    assert page_out.call_count > 1


def test_no_model_beats_chance_where_items_are_drawn_at_random(evaluate):
    report = evaluate(orders(users=200, items=200, size=2, taste=0), cut=None, forest=True)
    baskets = report.to_json()["scored"]["baskets"]
    chance = 10 / 200
    error = np.sqrt(chance * (1 - chance) / (2 * baskets))
    for figures in report.models.values():
        assert figures["recall@10"] == pytest.approx(chance, abs=3.5 * error)
        assert figures["recall@10_new"] == pytest.approx(chance, abs=4 * error)
    assert report.to_json()["outcome"] != "win"


def test_nobody_foresees_items_that_only_the_logs_own_columns_announce(evaluate):
    log = orders(size=1, taste=0)
    log["item"] = [f"once {row}" for row in log.index]
    report = evaluate(log.assign(aisle=log.user), items={"attributes": ["aisle"]})
    assert {figures["hit_rate@10"] for figures in report.models.values()} == {0}


def test_a_users_latest_row_does_not_give_away_their_last_basket(evaluate, client, tmp_path):
    log = orders(users=300, size=1, taste=0).assign(aisle=lambda rows: rows.item.astype(int) % 8)
    aisles = {"attributes": ["aisle"]}
    report = evaluate(log, items=aisles, users=aisles)
    assert report.models == evaluate(log, items=aisles).models
    assert "attributes are left out" in report.to_html()

    table = log.groupby("user", as_index=False).aisle.last()
    settings = settings_in(tmp_path, items=aisles, users=aisles, forest={"enabled": False})
    told = streamrec.evaluate(settings, log, users=table, client=client, cut=CUT, quiet=True)
    assert told.models["streamrec"]["ndcg@10"] > report.models["streamrec"]["ndcg@10"]
    assert not told.to_json()["caveats"]


def test_todays_stock_hides_nothing_from_the_past(evaluate):
    sold_out = catalogue().assign(stock=False)
    report = evaluate(orders(), catalogue=sold_out, items=WITH_CATALOGUE | {"available": "stock"})
    assert report.models["streamrec"]["ndcg@10"] > 1.5 * report.models["best-sellers"]["ndcg@10"]


def test_avoiding_returns_does_not_count_against_streamrec(evaluate):
    log = orders(baskets=400).assign(returned=lambda rows: rows.item.astype(int) < 40)
    log = log.drop_duplicates()
    report = evaluate(log, cut=None, columns={"bad_outcome": "returned"})
    assert report.models == evaluate(log, cut=None).models
    assert "no list is discounted" in report.to_html()


def test_guests_are_a_segment_of_their_own(evaluate):
    log = orders()
    log.loc[log.time >= log.time.max() - pd.Timedelta(hours=19), "user"] = "guest " + log.time.astype(str)
    figures = evaluate(log).to_json()
    guests, *others = figures["segments"]
    assert (guests["history"], guests["baskets"]) == ("guests", 20)
    assert figures["scored"]["baskets"] == sum(segment["baskets"] for segment in others) == 100


def test_a_store_filled_out_of_order_gives_the_figures_of_its_log_and_does_not_change(
    evaluate, client, tmp_path
):
    log = orders()
    late = log.time.dt.day % 3 == 0
    for part in (log[~late], log[late]):
        streamrec.fit(settings_in(tmp_path, forest={"enabled": False}), part, client=client, quiet=True)
    before = contents(tmp_path)
    assert evaluate().models == evaluate(log).models
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("log", "cut"),
    [
        (orders(baskets=40), None),
        (orders(baskets=1), None),
        (orders(), "2030-01-01"),
        (orders(), "2001-01-01"),
    ],
)
def test_a_log_too_short_is_told_how_much_is_needed(evaluate, tmp_path, log, cut):
    with pytest.raises(streamrec.StreamrecError, match=r"at least 100 baskets before the cut and 50 baskets"):
        evaluate(log, cut)
    assert not contents(tmp_path)


def test_without_any_log_the_remedy_is_named(evaluate):
    with pytest.raises(streamrec.StreamrecError, match=r"Set events\.path"):
        evaluate()


def test_the_command_prints_json_writes_the_report_and_leaves_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", tempfile.mkdtemp(dir=tmp_path))
    orders(baskets=400).to_csv("orders.csv", index=False)
    (tmp_path / "shop.toml").write_text(tomli_w.dumps(settings_in(tmp_path, events={"path": "orders.csv"})))
    result = CliRunner().invoke(app, ["evaluate", "shop.toml", "--json", "--report", "report.html"])
    figures = json.loads(result.stdout)
    rules = {"best-sellers", "trending", "buy-it-again", "what-follows"}
    assert set(figures["models"]) == {"streamrec", "streamrec-no-forest", *rules}
    assert figures["verdict_new"] in (tmp_path / "report.html").read_text()
    assert not [*tmp_path.glob("shop.store*"), *tmp_path.glob("*/streamrec-*")]

    again = CliRunner().invoke(app, ["evaluate", "shop.toml", "--cut", figures["cut"]])
    assert again.stdout.startswith(figures["verdict"])
    assert f"{figures['models']['trending']['mrr@10_new']:.4f}" in again.stdout


@pytest.mark.parametrize("name", ["orders.csv", "shop.toml"])
def test_a_report_never_replaces_a_file_of_another_kind(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    orders(baskets=400).to_csv("orders.csv", index=False)
    (tmp_path / "shop.toml").write_text(tomli_w.dumps(settings_in(tmp_path, events={"path": "orders.csv"})))
    before = contents(tmp_path)
    result = CliRunner().invoke(app, ["evaluate", "shop.toml", "--report", name])
    assert f"would replace {name}" in str(result.exception)
    assert contents(tmp_path) == before


def test_the_report_is_written_even_if_nobody_reads_the_output_to_its_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamrec.pipelines.cli.commands.evaluate.say", Mock(side_effect=BrokenPipeError))
    orders(baskets=250, users=20).to_csv("orders.csv", index=False)
    (tmp_path / "shop.toml").write_text(tomli_w.dumps(settings_in(tmp_path, events={"path": "orders.csv"})))
    CliRunner().invoke(app, ["evaluate", "shop.toml", "--report", "report.html"])
    assert "best simple rule" in (tmp_path / "report.html").read_text()
