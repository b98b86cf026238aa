"""From exposures and the log to a verdict."""

import html
import json
import time

import pandas as pd
import pytest
from typer.testing import CliRunner

import streamrec
from streamrec import examples
from streamrec.pipelines.attribution import run
from streamrec.pipelines.cli.main import app
from streamrec.pipelines.experiments import experiment_names
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.storage import Store, exposures
from streamrec.storage.recorder import flush_all
from tests.browser import browser, check_accessible, page  # noqa: F401
from tests.evaluation.shops import SCRIPT
from tests.experiments.shop import HOLDOUT, SHOWN, USUAL, fit, numbered, rows, settings_in, show

SECOND, MINUTE, HOUR, DAY = (pd.Timedelta(1, unit) for unit in ("s", "min", "h", "D"))


@pytest.fixture
def judge(tmp_path, client):
    return lambda: streamrec.experiment(tmp_path / "shop.store", "test", client=client)


@pytest.fixture(scope="module")
def lifted(tmp_path_factory, client):
    """A store in which 10% of one arm bought, 30% of the next, and 11% of the last."""
    arms = {"own": {"holdout": True}, SCRIPT: {}, "newest": {"kind": "newest"}}
    settings = settings_in(tmp_path_factory.mktemp("lifted"), arms)
    users = show(fit(settings, client), numbered(1200))
    buyers = [
        user
        for arm, rate in zip(arms, (0.1, 0.3, 0.11))
        for user in users[arm][: int(rate * len(users[arm]))]
    ]
    bought = ({"user": user, "total": 5.0 + len(user)} for user in buyers)
    fit(settings, client, rows(*bought, {"user": "a week on", "time": SHOWN + 8 * DAY}))
    return settings["store"]


@pytest.mark.slow
def test_a_printed_result_leaves_out_no_column(lifted, client):
    with pd.option_context("display.max_columns", 3):
        assert "purchases" in repr(streamrec.experiment(lifted, "test", client=client))


def test_only_what_was_bought_after_the_first_exposure_and_kept_counts(tmp_path, client, judge):
    model = fit(settings := settings_in(tmp_path), client)
    users = show(model, numbered(40))["model"]
    show(model, users, at=SHOWN + 9 * HOUR)
    a, b, c, d, e, f, g = users[:7]
    listed = model.page(a, ["home"], at=SHOWN)["home"].items[0]
    cancelled = [{"user": e, "order": "e1"}, {"user": f, "order": "f1", "time": SHOWN - 99 * HOUR}]
    first = [
        {"user": a, "item": listed, "total": 7.0},
        {"user": a, "item": "truffles", "total": 19.0},
        {"user": b, "time": SHOWN - HOUR},
        {"user": b, "type": "view", "item": listed},
        {"user": c, "item": "truffles", "quantity": 4, "total": 40.0},
        {"user": c, "item": "truffles", "quantity": -1, "total": -10.0, "time": SHOWN + 2 * HOUR},
        {"user": d},
        {"user": d, "type": "refund", "quantity": None, "time": SHOWN + 2 * HOUR},
        *cancelled,
        {"user": g, "item": "truffles", "order": "g1", "time": SHOWN - 99 * HOUR},
        {"user": g, "item": "truffles", "order": "g2", "total": 3.0},
        {"user": g, "item": "truffles", "order": "g1", "type": "refund", "time": SHOWN + 2 * HOUR},
        {"user": "never shown"},
    ]
    fit(settings, client, rows(*first))
    fit(settings, client, rows(*(row | {"status": "cancelled"} for row in cancelled)))
    arms, count = judge().arms, len(users)
    assert (arms["model"]["users"], arms["own"]["users"], arms["own"]["taken"]) == (count, 40 - count, None)
    figures = [arms["model"][name] * count for name in ("conversion", "purchases", "amount", "taken")]
    assert figures == pytest.approx([3, 4, 7 + 19 + 30 + 3, 1 / 3])


def test_a_person_counts_once_in_the_arm_that_they_saw_first(tmp_path, client, judge):
    model = fit(settings := settings_in(tmp_path), client)
    users = model.users()
    first = show(model, [f"of {user}" for user in users])
    model = fit(settings, client, rows(*({"user": user, "device": f"of {user}"} for user in users)))
    later = show(model, users, at=SHOWN + HOUR / 2)
    figures = judge().to_json()
    assert {name: (arm["users"], arm["conversion"]) for name, arm in figures["arms"].items()} == {
        name: (len(devices), 1) for name, devices in first.items()
    }
    crossed = sum(f"of {user}" not in first[arm] for arm in later for user in later[arm])
    assert f"{crossed} of 40 users saw two arms" in figures["warnings"][0]


def test_another_variant_of_a_shown_product_counts_as_taken(tmp_path, client, judge):
    settings = settings_in(tmp_path, items={"id": "item", "parent": "aisle"})
    settings["shelves"] = {"home": {"n": 1, "pin": {1: "penne"}}}
    model = streamrec.fit(
        settings, examples.events().assign(**USUAL), examples.items(), client=client, quiet=True
    )
    users = show(model, numbered(10))["model"]
    fit(settings, client, rows(*({"user": user, "item": "spaghetti"} for user in users)))
    assert judge().arms["model"]["taken"] == 1


def test_a_clear_lift_wins_and_a_draw_says_how_many_more_users_it_needs(lifted, client, monkeypatch):
    result = streamrec.experiment(lifted, "test", client=client)
    frame = result.to_frame()
    assert frame["outcome"].tolist() == ["draw", "win", "draw"]
    assert 0 < frame.loc[SCRIPT, "low"] < 0.2 < frame.loc[SCRIPT, "high"]
    assert frame.loc["newest", "more_users"] > 10_000
    money = result.arms[SCRIPT]["differences"]["amount"]
    assert 0 < money["low"] < money["mean"] < money["high"]
    assert html.escape(SCRIPT) in result.to_html() and "<script" not in result.to_html()

    monkeypatch.setattr(run, "ROWS_A_PART", 300)
    in_parts = streamrec.experiment(lifted, "test", client=client)
    pd.testing.assert_frame_equal(in_parts.to_frame(), frame)
    assert in_parts.arms[SCRIPT]["differences"]["amount"] == pytest.approx(money)


def test_purchases_that_are_stamped_to_the_minute_of_the_list_count(tmp_path, client, judge):
    arms = show(fit(settings := settings_in(tmp_path), client), numbered(60), at=SHOWN + 20 * SECOND)
    fit(settings, client, rows(*({"user": user, "time": SHOWN} for user in arms["model"])))
    assert judge().to_frame()["conversion"].tolist() == [0, 1]


def test_users_and_purchases_are_cut_at_the_latest_purchase_however_far_clicks_reach(tmp_path, client, judge):
    settings = settings_in(tmp_path)
    settings["events"]["timezone"] = "Europe/Berlin"
    model, evening = fit(settings, client), pd.Timestamp("2024-04-01 23:50")
    arms = show(model, numbered(100), at=evening)
    flush_all()
    (today,) = (days := tmp_path / "shop.store/exposures/days").iterdir()
    today.rename(days / exposures.day_of(time.time() - 86_400))  # the records lie on both sides of midnight
    show(model, numbered(100), at=evening + 12 * MINUTE)
    show(model, numbered(300, "late"), at=evening + 9 * HOUR)
    bought = [{"user": user, "time": evening + 15 * MINUTE} for user in arms["model"]]
    fit(settings, client, rows(*bought, {"user": "late0", "type": "view", "time": evening + 10 * HOUR}))
    figures = judge().to_json()
    assert (figures["users"], figures["waiting"], figures["arms"]["model"]["conversion"]) == (100, 300, 1)
    assert "from 2024-04-01 23:50 CEST to 2024-04-02 00:05 CEST" in figures["period"]
    assert "300 later users" in judge().to_html()


def test_a_live_log_is_cut_at_its_latest_commit(tmp_path, client, judge):
    model = fit(settings := settings_in(tmp_path), client)
    show(model, ["buyer"], at=None)
    bought = rows({"user": "buyer", "time": pd.Timestamp.now("UTC")})
    show(model, numbered(5), at=None)
    fit(settings, client, bought)
    show(model, numbered(3, "late"), at=None)
    figures = judge().to_json()
    assert (figures["users"], figures["waiting"]) == (6, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("zone", "sign"), [("America/New_York", "4 hours before"), ("Asia/Tokyo", "9 hours after")]
)
def test_a_log_in_local_time_is_noticed_and_the_hint_mends_it(tmp_path, client, judge, zone, sign):
    arms = show(fit(settings := settings_in(tmp_path), client), numbered(60))
    local = (SHOWN + 3 * MINUTE).tz_localize("UTC").tz_convert(zone).tz_localize(None)
    bought = rows(*({"user": user, "time": local} for user in arms["model"]))
    fit(settings, client, bought)
    figures = judge().to_json()
    assert sign in figures["warnings"][0] and "events.timezone" in figures["warnings"][0]
    assert figures["verdict"].startswith("Do not rely") == (zone == "America/New_York")
    assert sign in streamrec.report(settings["store"], client=client).to_json()["warnings"][0]

    settings["events"]["timezone"] = zone
    everything = pd.concat([examples.events().assign(**USUAL), bought])
    streamrec.fit(settings, everything, examples.items(), client=client, rebuild=True, quiet=True)
    figures = judge().to_json()
    assert (figures["warnings"], figures["arms"]["model"]["conversion"]) == ([], 1)


@pytest.mark.slow
def test_with_posted_events_the_hint_asks_for_offsets_and_that_mends_it(tmp_path, client, judge):
    model = fit(settings := settings_in(tmp_path), client)

    def post_purchases(users, time):
        show(model, users)
        Inbox(Store(settings["store"])).put(
            "events", [USUAL | {"user": user, "item": "tea", "time": time} for user in users]
        )
        fit(settings, client)
        return judge().to_json()["warnings"]

    (warning,) = post_purchases(numbered(20), "2024-04-01T08:03:00")
    assert "offset" in warning and "events.timezone" in warning and "--rebuild" not in warning
    assert post_purchases(numbered(20, "new"), "2024-04-01T08:03:00-04:00") == []


@pytest.mark.slow
def test_orders_that_are_still_to_be_exported_are_not_taken_for_a_wrong_clock(tmp_path, client, judge):
    """So far the store has only what the users bought in the hours before their lists."""
    settings, users, now = settings_in(tmp_path), numbered(60), pd.Timestamp.now("UTC")
    model = fit(settings, client, rows(*({"user": user, "time": now - 3 * HOUR} for user in users)))
    show(model, users, at=None)
    assert not any("clock" in warning for warning in judge().to_json()["warnings"])

    users = numbered(110, "earlier")
    show(model, users, at=now)
    scattered = ({"user": user, "time": now - HOUR - 7 * place * MINUTE} for place, user in enumerate(users))
    fit(settings, client, rows(*scattered))
    assert not any("clock" in warning for warning in judge().to_json()["warnings"])


@pytest.mark.slow
def test_events_that_arrive_before_their_own_time_are_noticed(tmp_path, client, judge):
    show(fit(settings := settings_in(tmp_path), client), numbered(5), at=None)
    ahead = pd.Timestamp.now("UTC").tz_localize(None) + 0.9 * HOUR
    fit(settings, client, rows(*({"user": user, "time": ahead} for user in numbered(12))))
    assert "12 events reached the store before their own time" in judge().to_json()["warnings"][0]


@pytest.mark.slow
def test_an_experiment_that_outlives_its_records_says_so_before_and_after_their_removal(
    tmp_path, client, judge
):
    model = fit(settings := settings_in(tmp_path, retention={"exposure_days": 3}), client)
    show(model, ["ada", "bo"])
    assert judge().to_json()["users"] == 2
    (today,) = (days := tmp_path / "shop.store/exposures/days").iterdir()
    today.rename(days / exposures.day_of(time.time() - 5 * 86_400))
    assert judge().verdict == "The records of this experiment have expired."

    show(model, ["bo"], at=SHOWN + 5 * DAY)
    fit(settings, client, rows({"user": "bo"}, {"user": "ada", "time": SHOWN + 6 * DAY}))
    figures = judge().to_json()
    assert len(list(days.iterdir())) == 1
    assert (figures["users"], sum(arm["buyers"] for arm in figures["arms"].values())) == (1, 0)
    assert "Records expire after 3 days" in figures["warnings"][0]


def test_arms_whose_sizes_do_not_fit_are_reported_first(tmp_path, client, judge):
    model = fit(settings_in(tmp_path), client)
    arms = show(model, numbered(400), record=False)
    show(model, arms["model"] + arms["own"][:100])
    figures = judge().to_json()
    assert figures["verdict"].startswith("Do not rely") and not figures["sizes_fit"]
    assert "own has 100 where" in figures["warnings"][0] and "no purchase since" in figures["warnings"][1]


@pytest.mark.parametrize(
    "change",
    [
        {"arms": dict(reversed(HOLDOUT.items()))},
        {"arms": HOLDOUT | {"model": {"n": 2}}},
        {"shelves": {"home": {}}},
    ],
)
def test_a_changed_experiment_starts_anew(tmp_path, client, judge, change):
    show(fit(settings_in(tmp_path), client), numbered(20))
    assert judge().to_json()["users"] == 20
    model = fit(settings_in(tmp_path, **change), client)
    assert "No user has been shown" in judge().to_html()
    show(model, numbered(5))
    assert judge().to_json()["users"] == 5
    assert "Undoing the edit brings the result back" in judge().to_html()
    fit(settings_in(tmp_path), client)
    assert judge().to_json()["users"] == 20


def test_an_ended_experiment_can_still_be_judged_and_an_unknown_one_is_refused(tmp_path, client, judge):
    show(fit(settings_in(tmp_path), client), numbered(20))
    fit(settings_in(tmp_path, experiments={}), client)
    assert (judge().to_json()["users"], experiment_names(tmp_path / "shop.store")) == (20, ["test"])
    with pytest.raises(streamrec.StreamrecError, match="Did you mean 'test'"):
        streamrec.experiment(tmp_path / "shop.store", "tset")


def test_the_command_prints_the_verdict_or_json_and_writes_the_report(lifted, client, tmp_path):
    with client.as_current():
        text = CliRunner().invoke(app, ["experiment", lifted, "test", "--report", str(tmp_path / "r.html")])
        figures = json.loads(CliRunner().invoke(app, ["experiment", lifted, "test", "--json"]).stdout)
    assert figures["verdict"] in text.stdout and "amount a user" in text.stdout
    assert text.stdout.splitlines()[-1].startswith(f"Switch to {SCRIPT}. With")
    assert figures["arms"][SCRIPT]["outcome"] == "win"
    assert "beats own" in (tmp_path / "r.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 390])
def test_the_report_is_legible_in_a_browser(lifted, client, page, tmp_path, width):  # noqa: F811
    streamrec.experiment(lifted, "test", client=client).save(tmp_path / "report.html")
    page.set_viewport_size({"width": width, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("h1").first.inner_text() == f"Switch to {SCRIPT}."
    assert page.locator(".intervals bdi").all_inner_texts() == [SCRIPT, "newest"] * 3
    check_accessible(page)


def test_a_wholesale_order_before_the_experiment_widens_the_interval_for_money(tmp_path, client):
    def width(folder, largest):
        settings = settings_in(tmp_path / folder)
        past = [{"user": "u", "order": f"o{n}", "time": SHOWN - DAY} for n in range(100)]
        past.append({"user": "u", "order": "large", "time": SHOWN - DAY, "total": largest})
        users = show(fit(settings, client, rows(*past)), numbered(400))
        fit(settings, client, rows(*({"user": user} for arm in users.values() for user in arm[:40])))
        arm = streamrec.experiment(settings["store"], "test", client=client).arms["model"]
        return [gap["high"] - gap["low"] for gap in map(arm["differences"].get, ("conversion", "amount"))]

    retail, wholesale = width("retail", 10.0), width("wholesale", 1000.0)
    assert wholesale[0] == retail[0] and wholesale[1] > 5 * retail[1]
