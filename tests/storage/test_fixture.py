import json
import shutil

import pytest

import streamrec
from streamrec.storage import Store, upkeep
from streamrec.storage.commits import FORMAT
from tests.storage.fixture import FIXTURES, events, lists, settings

every_format = pytest.mark.parametrize("name", [f"format-{number + 1}" for number in range(FORMAT)])


@every_format
def test_a_released_store_opens_and_gives_its_recorded_lists(name):
    assert upkeep.verify(Store(FIXTURES / name)).problems == []
    recorded = json.loads((FIXTURES / f"{name}.json").read_text())
    for user, top in lists(FIXTURES / name).items():
        assert top["items"] == recorded[user]["items"]
        assert top["scores"] == pytest.approx(recorded[user]["scores"], abs=1e-3)


@every_format
def test_a_released_store_knows_its_events_and_takes_new_ones(name, tmp_path, client):
    store = Store(shutil.copytree(FIXTURES / name, tmp_path / "store"))
    before = store.head().totals
    for frame in (events(0)[2:4], events(5)):
        streamrec.fit(settings(store.location), events=frame, client=client, quiet=True)
    assert store.head().totals.events == before.events + len(events(5))
