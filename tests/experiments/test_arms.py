"""Who is in which arm, and what they are shown."""

import pandas as pd
import pytest

from streamrec import examples
from streamrec.errors import SettingsError
from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.settings import read_settings
from tests.experiments.shop import HOLDOUT, SHOWN, USUAL, numbered, rows, settings_in, show

THREE = {"control": {"share": 0.5, "kind": "newest"}, "model": {"share": 0.4}, "own": {"holdout": True}}


def in_memory(folder, arms=HOLDOUT, **sections):
    settings = read_settings(settings_in(folder, arms, **sections))
    model = Recommender(settings, Ranker(settings))
    model.learn(examples.events().assign(**USUAL))
    return model


def arms_of(model, users):
    return [model.page(user, ["home"])["home"].arm for user in users]


def test_arms_get_their_shares_and_their_forms_of_the_shelf(tmp_path):
    model = in_memory(tmp_path, THREE, shelves={"home": {"n": 2, "rerank": False}, "other": {"n": 2}})
    arms = show(model, numbered(2000))
    assert [len(arms[name]) / 2000 for name in THREE] == pytest.approx([0.5, 0.4, 0.1], abs=0.035)
    pages = {name: model.page(users[0], ["home", "other"]) for name, users in arms.items()}
    assert pages["control"]["home"].items == model.newest(n=2).items
    assert pages["model"]["home"].items == pages["own"]["other"].items == model.recommend(n=2).items
    assert (pages["own"]["home"].items, pages["own"]["other"].arm) == ([], None)


def test_the_split_never_changes_and_follows_the_ids_text(tmp_path):
    model = in_memory(tmp_path)
    assert "".join(arm[0] for arm in arms_of(model, range(16))) == "oooommmoomoomoom"
    assert arms_of(model, range(16)) == arms_of(model, [f"{number}.0" for number in range(16)])


@pytest.mark.parametrize("nobody", [None, "", "guest"])
def test_a_request_that_names_nobody_gets_the_plain_shelf_and_no_record(tmp_path, nobody):
    page = in_memory(tmp_path).page(nobody, ["home"])
    assert (page["home"].arm, len(page["home"]), page.exposures) == (None, 3, ())


@pytest.mark.parametrize("browsed", [True, False])
def test_a_visitor_keeps_the_arm_in_a_new_account_and_on_later_devices(tmp_path, browsed):
    model, devices, accounts = in_memory(tmp_path), numbered(30, "d"), numbered(30)
    first = arms_of(model, devices)
    if browsed:
        model.learn(rows(*({"device": device, "type": "view", "time": SHOWN} for device in devices)))
    model.learn(rows(*({"user": user, "device": device} for user, device in zip(accounts, devices))))
    later = SHOWN + pd.Timedelta(days=1)
    model.learn(rows(*({"user": user, "device": f"phone {user}", "time": later} for user in accounts)))
    assert arms_of(model, devices) == arms_of(model, accounts) == first
    assert arms_of(model, [f"phone {user}" for user in accounts]) == first


def test_a_known_customer_keeps_the_arm_whatever_device_logs_in(tmp_path):
    model = in_memory(tmp_path)
    first = arms_of(model, users := model.users())
    model.learn(rows(*({"user": user, "device": f"of {user}"} for user in users)))
    assert arms_of(model, users) == arms_of(model, [f"of {user}" for user in users]) == first


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"shelf": "hom"}, r"test\.shelf: .*'home'"),
        ({"arm": {}}, r"test\.arm: unknown key. Did you mean 'arms'"),
        ({"arms": {"a": {}}}, "expected 2 to 16 tables"),
        ({"arms": {"a": 0.5, "b": 0.5}}, "expected 2 to 16 tables"),
        ({"arms": {"a": {"share": 50}, "b": {"share": 50}}}, "add up to 100"),
        ({"arms": {"a": {"share": 1}, "b": {}}}, "leave nothing"),
        ({"arms": {"a": {"share": 0}, "b": {}}}, r"arms\.a\.share"),
        ({"arms": {"a": {"holdout": True, "n": 2}, "b": {}}}, r"arms\.a\.n: a holdout shows nothing"),
        ({"arms": {"a": {}, "b": {"where": {"colour": "red"}}}}, r"arms\.b\.where: .*colour"),
        ({"arms": {"a": {}, "b": {"kind": "newest", "explore": True}}}, r"arms\.b\.explore"),
    ],
)
def test_a_wrong_experiment_is_refused_by_its_key(tmp_path, change, words):
    with pytest.raises(SettingsError, match=words):
        read_settings(
            settings_in(tmp_path, experiments={"test": {"shelf": "home", "arms": HOLDOUT} | change})
        )


def test_a_shelf_has_one_experiment_at_a_time(tmp_path):
    both = {name: {"shelf": "home", "arms": HOLDOUT} for name in "ab"}
    with pytest.raises(SettingsError, match="one at a time"):
        read_settings(settings_in(tmp_path, experiments=both))
