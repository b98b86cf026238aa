"""Other settings as a rival."""

import json

import numpy as np
import pytest
import tomli_w
from typer.testing import CliRunner

import streamrec
from streamrec.errors import InputError, SettingsError
from streamrec.pipelines.cli.main import app
from tests.evaluation.shops import orders, settings_in

NO_FOREST = {"forest": {"enabled": False}}


def test_the_same_settings_tie_exactly_and_a_rival_scores_as_it_does_alone(client, tmp_path):
    # Only days are known, and the rival drops the views, so neither rows nor times tell where a basket is.
    log = orders().assign(
        basket=lambda rows: rows.index // 3,
        type=lambda rows: np.where(rows.index // 3 % 4, "purchase", "view"),
        time=lambda rows: rows.time.dt.floor("D"),
    )
    own, other = (
        settings_in(tmp_path, events={"basket": "basket", "type": "type", "weights": weights}, **NO_FOREST)
        for weights in ({"view": 1, "purchase": 5}, {"purchase": 5})
    )
    options = {"client": client, "cut": "2024-02-15", "quiet": True}
    report = streamrec.evaluate(own, log, models={"same": own, "other": other}, **options)
    figures, alone = report.to_json(), streamrec.evaluate(other, log, **options)
    assert report.models["same"] == report.models["streamrec"] != report.models["other"]
    assert figures["carts"]["models"]["same"] == figures["carts"]["models"]["streamrec"]
    assert report.models["other"]["ndcg@10"] == pytest.approx(alone.models["streamrec"]["ndcg@10"])
    gap = figures["differences"]["other"]["ndcg@10"]
    assert gap["low"] < gap["mean"] < gap["high"]
    assert figures["own_models"]["same"].startswith("No clear difference between streamrec and the rival")
    assert not (tmp_path / "shop.store").exists()


def test_the_command_takes_rivals(client, tmp_path):
    orders().to_csv(tmp_path / "log.csv", index=False)
    settings = settings_in(tmp_path, events={"path": "log.csv"}, **NO_FOREST)
    own, other, page = (tmp_path / name for name in ("own.toml", "other.toml", "report.html"))
    own.write_text(tomli_w.dumps(settings))
    other.write_text(tomli_w.dumps(settings | {"ranker": {"bits": 16, "seed": 1}}))
    words = ["evaluate", own, "--rival", other, "--report", page, "--scheduler", client.scheduler.address]
    figures = json.loads(CliRunner().invoke(app, [*map(str, words), "--json"]).stdout)
    assert "95% interval of the difference" in figures["own_models"][str(other)]
    assert "streamrec with other settings" in page.read_text()


def test_a_rival_that_lacks_scored_purchases_is_refused(client, tmp_path):
    fewer = settings_in(tmp_path, events={"keep": {"item": {"not": "7"}}})
    with pytest.raises(InputError, match=r"'fewer' lacks \d+ of the"):
        streamrec.evaluate(
            settings_in(tmp_path, **NO_FOREST), orders(), client=client, quiet=True, models={"fewer": fewer}
        )


def test_a_rivals_settings_are_checked_before_any_work(tmp_path):
    with pytest.raises(SettingsError, match=r"missing\.toml"):
        streamrec.evaluate(settings_in(tmp_path), models={"other": tmp_path / "missing.toml"})
