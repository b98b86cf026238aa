import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from streamrec.features.hashing import hash_text
from streamrec.forest.trees import Trees
from streamrec.forest.trunk import branches_of
from streamrec.pipelines.cluster.connection import connect
from streamrec.pipelines.forests.refresh import refresh_forests
from streamrec.pipelines.forests.shortlists import WindowWriter, forget_users
from streamrec.ranking.shortlists import FEATURES
from streamrec.reranking import reranker, status, window
from streamrec.reranking.calibration import Calibration, calibrate
from streamrec.reranking.reranker import Reranker
from streamrec.settings import read_settings
from streamrec.storage import ForestState, Store
from tests.forest.planted import shortlists, stripes, true_chances
from tests.naive.cart import leaf_value


def add_shortlists(store, settings, state, runs):
    writer = WindowWriter(store, settings, state)
    for lists in runs:
        writer.add(lists)
    return writer.finish()


class Shop:
    """A store's forest state, moved on as `fit` moves it."""

    def __init__(self, client, folder, **forest):
        self.client, self.store, self.state, self.version = client, Store(folder), ForestState(), 0
        self.configure(**forest)

    def configure(self, **forest):
        events = {"user": "user", "item": "item", "time": "time"}
        forest = {"shortlists": 4000, "trees": 8, "branches": 4, **forest}
        self.settings = read_settings({"store": self.store.location, "events": events, "forest": forest})

    def fit(self, *lists):
        self.version += 1
        state = add_shortlists(self.store, self.settings, self.state, lists)
        self.state = refresh_forests(self.client, self.store, self.settings, state, self.version, [], None)
        return self

    @property
    def reranker(self):
        parts = {name: self.store.read_arrays(ref) for name, ref in self.state.parts.items()}
        return Reranker(self.settings.forest, parts)

    @property
    def versions(self):
        return [branch["version"] for branch in status.summary(self.state.notes)["branches"]]

    @property
    def said(self):
        return " ".join(status.sentences(self.state.notes))


@pytest.fixture
def shop(client, tmp_path):
    return Shop(client, tmp_path)


LATER = shortlists(10**6, 1000)


def judge(shop, **options):
    return shop.reranker.judge(LATER.features, LATER.item, **options)


def test_the_forest_learns_what_the_ranker_missed_and_its_chances_are_calibrated(shop):
    verdict, alone = judge(shop.fit(shortlists(0, 2000))), judge(shop, rerank=False)
    truth = true_chances(LATER.features)
    assert shop.versions == [1] * 4
    assert "The forest is live" in shop.said
    assert np.abs(verdict.probabilities - truth).mean() < np.abs(alone.probabilities - truth).mean() * 0.8
    for chances in verdict.probabilities, alone.probabilities:
        assert chances.mean() == pytest.approx(truth.mean(), rel=0.05)
    served = np.argsort(LATER.features[:, 0] + verdict.forest)
    assert np.diff(verdict.probabilities[served]).min() > -1e-9
    assert np.mean(verdict.spreads > 0) > 0.9  # trees agree exactly only where nothing was ever taken
    assert not alone.forest.any()


def test_a_verdict_equals_its_slow_twin(shop):
    verdict = judge(shop.fit(shortlists(0, 1000)))
    parts = {name: shop.store.read_arrays(ref) for name, ref in shop.state.parts.items()}
    trunk = Trees.from_arrays(parts["trunk"][0])
    for row in range(0, len(LATER.item), 401):
        features = LATER.features[row]
        branch = leaf_value(trunk.nodes, np.cumsum(trunk.nodes["left"] == 0) - 1, 0, features)
        arrays, (_, slope, _) = parts[f"branch-{branch}"]
        trees = Trees.from_arrays(arrays)
        ratios = [
            1 + 0.7 * leaf_value(trees.nodes, trees.values[:, 0], root, features) for root in trees.roots
        ]
        shift = np.log(np.mean(ratios)) / slope
        chance = Calibration(*parts["calibration"][1]["forest"]).chances(features[:1] + shift)[0]
        spread = chance * (1 - chance) * np.std(ratios) / np.mean(ratios)
        np.testing.assert_allclose(
            np.array(verdict)[:, row], [shift, 0, chance, spread], rtol=1e-5, atol=1e-9
        )


def test_a_verdict_depends_on_its_row_alone(shop):
    few = shop.fit(shortlists(0, 1000)).reranker.judge(LATER.features[7:10], LATER.item[7:10])
    np.testing.assert_array_equal(few, np.array(judge(shop))[:, 7:10])


def test_new_rows_in_one_branch_refit_that_branch_alone(shop):
    before = shop.fit(shortlists(0, 2000)).state.parts
    more = shortlists(2000, 800, scores=(-5, -3.5))
    (branch,) = set(branches_of(Trees.from_arrays(shop.store.read_arrays(before["trunk"])[0]), more.features))
    after = shop.fit(more).state.parts
    assert {name for name in after if after[name] != before[name]} == {"calibration", f"branch-{branch}"}
    assert shop.versions == [1 + (number == branch) for number in range(4)]
    assert "(new rows)" in shop.said


def test_planted_drift_triggers_a_refresh_and_as_many_steady_rows_do_not(client, tmp_path):
    steady, drifting = (Shop(client, tmp_path / name).fit(shortlists(0, 2000)) for name in "ab")
    assert steady.fit(shortlists(2000, 700)).state.notes["gate"]["version"] == 1
    gate = drifting.fit(shortlists(2000, 700, effect=-1.5)).state.notes["gate"]
    assert (gate["version"], set(gate["refitted"].values())) == (2, {"drift"})
    assert not drifting.reranker.live  # most of its rows still teach the old effect
    drifting.fit(shortlists(2700, 3000, effect=-1.5))
    assert np.corrcoef(judge(drifting).forest, stripes(LATER.features))[0, 1] < -0.5


def test_the_trunk_is_refitted_when_its_branches_fall_out_of_balance(shop):
    shop.fit(shortlists(0, 1000)).fit(shortlists(1000, 4000, scores=(-2, 0)))
    assert status.summary(shop.state.notes)["trunk"]["version"] == 2
    assert "out of balance" in shop.said


def test_the_trunk_is_refitted_when_it_no_longer_holds(shop):
    later = shortlists(1000, 4000)
    later.taken[:] = np.random.default_rng(0).random(len(later.taken)) < 0.2 + 0.15 * np.sign(
        later.features[:, -1]
    )
    shop.fit(shortlists(0, 1000)).fit(later)
    assert "trunk no longer holds" in shop.said
    assert shop.reranker.trunk["root"]["feature"] == FEATURES[-1]


def test_the_gate_keeps_out_a_forest_trained_on_noise(shop):
    shop.fit(shortlists(0, 2000, effect=0))
    assert list(shop.state.parts) == ["calibration"]
    assert not judge(shop).forest.any()
    assert "kept out" in shop.said
    assert "The ranker serves alone" in shop.said


def test_the_last_good_forest_serves_when_a_new_one_fails(shop):
    before = shop.fit(shortlists(0, 1000)).state.parts
    shop.fit(shortlists(1000, 3200, effect=-1.5), shortlists(4200, 800))
    assert shop.state.parts["branch-0"] == before["branch-0"]
    assert "The last good forest serves" in shop.said


def test_a_forest_that_outlived_its_settings_gets_no_branch_of_another_size(shop):
    shop.fit(shortlists(0, 1000)).configure(trees=5)
    shop.fit(shortlists(1000, 3200, effect=-1.5), shortlists(4200, 800))
    assert "The last good forest serves" in shop.said
    shop.fit(shortlists(5000, 1500, scores=(-5, -3.5)))
    assert list(shop.state.notes["gate"]["refitted"].values()) == ["new settings"] * 4


def test_the_gate_judges_on_shortlists_that_no_live_branch_has_learned(shop):
    shop.fit(shortlists(0, 2000))
    shop.state.notes["branches"][0] |= {"until": 2599, "tried": 2799}  # as if it had just been refitted
    gate = shop.fit(shortlists(2000, 1000, scores=(-1, 0))).state.notes["gate"]
    assert (gate["version"], gate["baskets"]) == (2, 400)


def test_nothing_made_with_other_features_is_applied(shop, monkeypatch):
    shop.fit(shortlists(0, 1000))
    monkeypatch.setattr(reranker, "FEATURES", FEATURES[::-1])
    monkeypatch.setattr("streamrec.pipelines.forests.shortlists._LAYOUT", 0)
    assert not judge(shop).forest.any()
    summary = status.summary(shop.fit(shortlists(1000, 10)).state.notes)
    assert (summary["live"], summary["shortlists"], list(shop.state.parts)) == (False, 10, ["calibration"])


def test_a_small_log_gets_a_calibration_and_no_forest(shop):
    chances = judge(shop.fit(shortlists(0, 100))).probabilities
    assert chances.mean() == pytest.approx(true_chances(LATER.features).mean(), rel=0.2)
    assert "too small" in shop.said
    assert not status.summary(shop.state.notes)["live"]


def test_little_news_changes_nothing_but_changed_settings_do(shop):
    parts = shop.fit(shortlists(0, 1000)).state.parts
    assert shop.fit(shortlists(1000, 10)).state.parts == parts
    shop.configure(branches=2)
    assert shop.fit().versions == [3, 3]
    shop.configure(branches=2, enabled=False)
    assert list(shop.fit().state.parts) == ["calibration"]
    assert "switched off" in shop.said
    shop.configure(branches=2)
    assert shop.fit().versions == [5, 5]


def test_the_forest_does_not_depend_on_the_workers(shop, tmp_path):
    with connect(workers=1, dashboard=False) as alone:
        other = Shop(alone, tmp_path / "other").fit(shortlists(0, 1000))
    np.testing.assert_array_equal(judge(shop.fit(shortlists(0, 1000))), judge(other))


def test_the_window_stays_bounded_and_forgets_a_user(shop):
    shop.configure(shortlists=320)
    for first in range(0, 700, 10):
        shop.state = add_shortlists(shop.store, shop.settings, shop.state, [shortlists(first, 10)])
    assert len(shop.state.window) < 12
    state = forget_users(shop.store, shop.state, [int(hash_text("u3"))])
    kept = np.concatenate([shop.store.read_table(ref)["sequence"] for ref in state.window])
    assert 700 - 360 <= kept[0] <= 700 - 320
    assert kept.tolist() == [number for number in range(kept[0], 700) if number % 10 != 3]


def blocks_of(users, size=1):
    """The blocks of a log that has a basket of `size` events for each of the users, the newest first."""
    rows = np.arange(len(users) * size)
    log = pa.table({"sequence": rows, "first": rows % size == 0, "user_hash": np.uint64(users).repeat(size)})
    return [log[start : start + 5000] for start in range(0, len(log), 5000)][::-1]


def test_about_a_window_of_baskets_is_sampled_from_the_latest_third():
    chosen = window.sampled(blocks_of(np.arange(90_000) % 5000, 10), 9000, seed=0)
    assert len(chosen) == pytest.approx(3000, rel=0.06)  # a third, since the baskets are large
    assert chosen.min() >= 600_000
    assert len(window.sampled(blocks_of(np.arange(500), 10), 3000, seed=0)) == 500


@pytest.mark.parametrize("size", [100, 9000])
def test_a_robot_neither_fills_the_window_nor_shortens_it(size):
    people = np.arange(30_000) % 3000
    clean = window.sampled(blocks_of(people), size, seed=0)
    chosen = window.sampled(blocks_of(np.append(people, np.full(200_000, 9999))), size, seed=0)
    assert len(np.setxor1d(chosen, clean)) <= 0.02 * size


@pytest.mark.parametrize(("slope", "found"), [(0.7, 0.7), (2.5, 2.5), (-1, 0.05)])
def test_calibration_finds_the_slope_and_never_turns_the_ranker_round(slope, found):
    random = np.random.default_rng(0)
    scores = random.normal(-4, 1, 300_000)
    taken = random.random(len(scores)) < 1 / (1 + np.exp(3 - slope * (scores + 4)))
    calibration = calibrate(scores, taken)
    assert calibration.slope == pytest.approx(found, rel=0.05)
    assert calibration.chances(scores).mean() == pytest.approx(taken.mean(), rel=0.02)


def test_serving_imports_neither_scikit_learn_nor_river():
    program = "import sys, streamrec.reranking.reranker; assert not {'sklearn', 'river'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
