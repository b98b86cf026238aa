"""What an experiment's figures are taken to say, and in which words."""

import re

import numpy as np
import pytest

from streamrec.pipelines.attribution.clocks import DAY
from streamrec.pipelines.experiments import ExperimentReport
from streamrec.pipelines.experiments.advice import advise
from streamrec.pipelines.experiments.describing import describe
from streamrec.pipelines.experiments.figures import Measured, figures_of
from streamrec.pipelines.experiments.sums import ArmSums
from streamrec.settings import read_settings
from tests.browser import browser, check_accessible, page  # noqa: F401
from tests.experiments.shop import settings_in


@pytest.fixture
def judge(tmp_path):
    def figures(days=14, **arms):
        """Each arm is (users, buyers, what each buyer spent)."""
        everyone = sum(users for users, _, _ in arms.values())
        shares = {name: {"share": users / everyone} for name, (users, _, _) in arms.items()}
        settings, moments = read_settings(settings_in(tmp_path, shares)), []
        for users, buyers, spent in arms.values():
            buyer, other = np.array([1, 1, 1, spent, 3, 1]), np.array([1, 0, 0, 0, 3, 0])
            moments.append(buyers * np.outer(buyer, buyer) + (users - buyers) * np.outer(other, other))
        measured = Measured(ArmSums(np.array(moments, float), 0, 0), False, 0, int(days * DAY))
        return figures_of(settings.experiments_by_shelf()["home"], measured, settings)

    return figures


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ((2000, 120, 10), (2000, 300, 10), "Switch to new."),
        ((2000, 300, 10), (2000, 120, 10), "Keep what you have: old."),
        ((2000, 200, 10), (2000, 200, 30), "Switch to new."),
        ((200_000, 20_000, 10), (200_000, 20_100, 10), "Either will do: old or new."),
        ((10_000, 1000, 10), (10_000, 1020, 10), "Wait about 5 weeks."),
        ((3, 1, 10), (3, 1, 10), "Wait about 7 days."),
    ],
)
def test_there_is_one_piece_of_advice(judge, old, new, text):
    assert judge(old=old, new=new)["advice"]["text"] == text


def test_a_test_that_is_a_minute_old_is_no_winner_yet(judge):
    figures = judge(days=1 / 1440, old=(2000, 120, 10), new=(2000, 300, 10))
    assert (figures["advice"]["action"], figures["advice"]["days"]) == ("wait", 7)
    assert figures["verdict"].startswith("new beats old so far")
    assert '<header class="draw">' in ExperimentReport(figures).to_html()


def test_an_arm_with_more_buyers_and_far_less_money_does_not_win(judge):
    figures = judge(old=(2000, 120, 100), new=(2000, 300, 8))
    assert (figures["advice"]["action"], figures["advice"]["arm"]) == ("keep", "old")
    assert figures["warnings"] == ["new has more buyers, but less money: 1.20 a user, against 6.00."]
    assert "beats" not in figures["verdict"]


def test_more_buyers_are_not_enough_while_the_money_looks_lower(judge):
    figures = judge(old=(2000, 120, 10), new=(2000, 300, 3.4))
    assert figures["advice"]["action"] == "wait"
    assert "Chance may still explain" in figures["warnings"][0]


def test_either_will_do_says_when_the_money_is_still_open():
    def reason(low):
        gaps = {"conversion": {"low": -0.001, "high": 0.001}, "amount": {"low": low, "high": 1}}
        arm = {"conversion": 0.1, "amount": 100, "differences": gaps}
        return advise({"old": arm, "new": arm}, age=14, kept_days=90).reason

    assert "may differ by -50.00 to +1.00 a user" in reason(-50)
    assert "money" not in reason(-1)


def test_of_two_winners_the_better_is_named(judge):
    advice = judge(old=(2000, 100, 10), good=(2000, 250, 10), best=(2000, 400, 10))["advice"]
    assert advice["arm"] == "best"
    assert "more money a user than good" in advice["reason"]


def test_six_shoppers_do_not_read_like_equal_arms(judge):
    assert (
        judge(old=(3, 1, 10), new=(3, 1, 10))["verdict"]
        == "Too early to tell new from old: 2 of 6 users bought."
    )


def test_a_wait_that_outlasts_the_records_says_so(judge):
    assert "exposure_days" in judge(old=(1000, 50, 10), new=(1000, 52, 10))["advice"]["reason"]


def test_differences_of_shares_are_in_points_and_no_number_has_an_exponent(judge):
    for new in [(30, 30, 1e7), (30_000_000, 25, 1e-3)]:
        markup = ExperimentReport(judge(old=(new[0], 0, 0), new=new)).to_html()
        words = re.sub(r"<style>.*?</style>|<[^>]*>", " ", markup, flags=re.S)
        assert " points" in words
        assert not re.search(r"\de[-+]\d|% to ", words)


@pytest.mark.parametrize(
    ("shelf", "words"),
    [
        (None, "No list from streamrec, so the shop shows what it had before."),
        (
            {"exclude_seen": True},
            "Personal recommendations: up to 10. Only items never had.",
        ),
        (
            {"kind": "newest", "where": {"brand": {"not": ["own", "north"]}}, "pin": {"1": "tea"}},
            "The newest items: up to 10. Hide brand own. Hide brand north. Pin tea at place 1.",
        ),
        (
            {"n": 3, "boost": [{"where": {"aisle": "pasta"}, "times": 3}, {"by": "price"}], "variety": 0.5},
            "Personal recommendations: up to 3. Boost ×3 aisle pasta. Boost by price. Variety 0.5.",
        ),
        (
            {"kind": "recommend_values", "attribute": "brand", "n": 2},
            "The likeliest values of brand for the user: up to 2.",
        ),
        (
            {"exclude_bought": 30, "max_shown": {"times": 3, "days": 7}, "exclude": ["tea"]},
            "Personal recommendations: up to 10. Hide what they bought in the last 30 days. "
            "Hide what they ignored 3 times in 7 days. Hide the item tea.",
        ),
    ],
)
def test_what_an_arm_shows_is_said_in_words(shelf, words):
    assert describe(shelf) == words


@pytest.mark.slow
def test_long_names_stay_whole_and_the_amber_label_is_legible_on_a_phone(judge, page, tmp_path):  # noqa: F811
    names = [f"personal-recommendations-with-a-boost-for-margin-{end}" for end in ("weak", "strong")]
    figures = judge(days=2, old=(2000, 120, 10), **dict.fromkeys(names, (2000, 300, 12_345.0)))
    ExperimentReport(figures).save(tmp_path / "report.html")
    page.set_viewport_size({"width": 360, "height": 900})
    page.goto((tmp_path / "report.html").as_uri())
    assert page.locator("header.draw").count() == 1
    assert page.locator(".intervals bdi").all_inner_texts() == names * 4
    check_accessible(page)
