import json
import shutil

import pytest

import streamrec
from streamrec.storage import Store, cleanup, snapshots
from tests.storage.fixture import CURRENT, FIXTURES, USERS, events, lists, settings

every_store = pytest.mark.parametrize("name", sorted(folder.name for folder in FIXTURES.glob("*/")))


@every_store
def test_a_released_store_opens_and_gives_its_recorded_lists(name):
    assert cleanup.verify(Store(FIXTURES / name)).problems == []
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    for user, top in lists(FIXTURES / name).items():
        assert top["items"] == recorded[user]["items"]
        assert top["scores"] == pytest.approx(recorded[user]["scores"], abs=1e-3)


@every_store
def test_a_released_store_knows_its_events_and_takes_new_ones(name, tmp_path, client):
    store = Store(shutil.copytree(FIXTURES / name, tmp_path / "store"))
    before = store.head().totals
    for frame in (events(0, 120)[2:4], events(9).assign(returned=False)):
        streamrec.fit(settings(store.location), events=frame, client=client, quiet=True)
    assert store.head().totals.events == before.events + len(events(9)) + 1  # which was in the inbox


def test_the_store_of_this_release_has_a_live_forest():
    model = streamrec.load(CURRENT)
    assert model.reranker.live
    assert any(model.recommend("anna").spreads)


def test_the_ranker_learns_as_it_did_unless_its_recipe_has_risen(monkeypatch):
    def scores():
        tops = [streamrec.load(CURRENT).recommend(user, rerank=False) for user in USERS["user"]]
        return [dict(zip(top.items, top.scores)) for top in tops]

    stored = scores()
    monkeypatch.setattr(snapshots, "RECIPE", snapshots.RECIPE + 1)
    assert scores() == [pytest.approx(each, abs=0.01) for each in stored]


@every_store
def test_a_released_store_keeps_its_forgotten_user_out(name, tmp_path, client):
    store = Store(shutil.copytree(FIXTURES / name, tmp_path / "store"))
    again = events(3).assign(user="cy", id=[f"again-{row}" for row in range(24)])
    model = streamrec.fit(settings(store.location), events=again, users=USERS, client=client, quiet=True)
    assert model.users() == ["anna", "bo"]
    assert cleanup.verify(store).problems == []
