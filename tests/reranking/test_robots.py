"""One user's flood of events, through `fit` and `evaluate` with the default settings."""

import numpy as np
import pandas as pd
import pytest

import streamrec
from streamrec.features.hashing import hash_text
from streamrec.pipelines.forests.shortlists import read_window
from streamrec.records import GUEST
from streamrec.reranking.shares import Shares
from streamrec.storage import Store
from tests.ranking.shops import START, frame
from tests.ranking.test_shops import aisles, quality

PEOPLE, LATER = frame(aisles(4000)), aisles(400, seed=1)
_STEPS = np.arange(40_000)
ROBOT = pd.DataFrame(
    {
        "user": "robot",
        "item": [f"i{step * 7 % 60}" for step in _STEPS],
        "basket": [f"r{step}" for step in _STEPS],
        "time": START + pd.Timedelta(days=360) + pd.to_timedelta(_STEPS, "s"),
    }
)


def settings_in(folder):
    return {"store": folder, "events": {name: name for name in PEOPLE.columns}}


@pytest.mark.parametrize("in_one_fit", [True, False])
def test_a_robot_moves_neither_the_lists_nor_their_chances(client, tmp_path, in_one_fit):
    clean = streamrec.fit(settings_in(tmp_path / "clean"), events=PEOPLE, client=client)
    for events in [pd.concat([PEOPLE, ROBOT])] if in_one_fit else [PEOPLE, ROBOT]:
        spoiled = streamrec.fit(settings_in(tmp_path / "spoiled"), events=events, client=client)
    assert quality(spoiled, LATER) >= 0.97 * quality(clean, LATER)
    chances = [
        np.mean([model.recommend(user).probabilities[0] for user, *_ in LATER]) for model in (clean, spoiled)
    ]
    assert chances[1] == pytest.approx(chances[0], rel=0.1)
    window = read_window(Store(tmp_path / "spoiled"), spoiled.commit.forest, spoiled.settings.forest)
    assert np.mean(window.user_hash == hash_text("robot")) < 0.02


def test_a_robot_does_not_decide_an_evaluation(client, tmp_path):
    clean, spoiled = (
        streamrec.evaluate(settings_in(tmp_path), events=events, client=client, quiet=True)
        for events in (PEOPLE, pd.concat([PEOPLE, ROBOT.assign(item="i11")]))
    )
    for model, figures in clean.models.items():
        assert spoiled.models[model]["ndcg@10"] == pytest.approx(figures["ndcg@10"], abs=0.02)


def test_regulars_and_nameless_guests_count_in_full():
    users = np.uint64([*range(100_000), *[7] * 1500, *[hash_text(GUEST)] * 50_000, *[9] * 60_000])
    shares = Shares.among(users).of(np.uint64([1, 7, hash_text(GUEST), 9]))
    assert shares[:3].tolist() == [1, 1, 1] and shares[3] < 0.01
