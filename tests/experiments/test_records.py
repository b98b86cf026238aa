"""Exposures in the store."""

import pickle
import subprocess
import sys
import time

import pandas as pd
import pytest

import streamrec
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.storage import Damaged, Store, Unavailable, exposures, recorder
from streamrec.storage.backends.local import Folder
from streamrec.storage.recorder import flush_all
from tests.experiments.shop import SHOWN, fit, numbered, rows, settings_in, show
from tests.processes import until
from tests.s3 import s3  # noqa: F401


@pytest.fixture
def model(tmp_path, client):
    return fit(settings_in(tmp_path), client)


def recorded(model):
    store = Store(model.settings.store)
    tables = exposures.read_all(store, exposures.current_files(store, store.head()))
    return sorted(user for table in tables for user in table["user"].to_pylist())


def test_a_loaded_model_records_by_itself_and_commits_nothing(model, tmp_path):
    loaded = streamrec.load(tmp_path / "shop.store")
    arms = show(loaded, numbered(9))
    show(loaded, ["preview"], record=False)
    show(pickle.loads(pickle.dumps(loaded)), ["copy"])
    loaded.page("elsewhere", ["cart"])
    loaded.recommend("no shelf")
    until(lambda: recorded(model) == [*numbered(9), "copy", "elsewhere"])
    table = pd.read_parquet(tmp_path / "shop.store/exposures/days").set_index("user")
    assert table.loc[arms["model"][0], "items"].tolist() == model.recommend(n=3, at=SHOWN).items
    assert streamrec.load(tmp_path / "shop.store").version == model.version


@pytest.mark.slow
def test_a_program_that_ends_leaves_its_exposures(model):
    code = "import streamrec, sys; streamrec.load(sys.argv[1]).page('last', ['home'])"
    subprocess.run([sys.executable, "-c", code, model.settings.store], check=True)
    assert recorded(model) == ["last"]


def test_small_files_are_merged_and_a_reader_of_the_old_ones_misses_nothing(model):
    store, users = Store(model.settings.store), numbered(40)
    for user in users:
        show(model, [user])
        flush_all()
        if user == "c9":
            early = exposures.current_files(store, store.head())
    assert recorded(model) == sorted(users)
    assert len(exposures.current_files(store, store.head())) == 2 + 8
    assert {user for table in exposures.read_all(store, early) for user in table["user"].to_pylist()} >= {
        *users[:10]
    }


def test_pages_go_on_while_the_store_refuses_and_their_exposures_wait(model, monkeypatch, caplog):
    def refuse(*_):
        raise Unavailable("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "create", refuse)
        patch.setattr(recorder, "MOST_WAITING", 3)
        show(model, numbered(5))
        flush_all()
        assert "The disk is full" in caplog.text
    until(lambda: recorded(model) == numbered(3))
    assert model.recorder.lost == 2


def test_forget_erases_the_written_and_the_waiting_also_under_a_visitors_id(model, tmp_path, client):
    fit(settings_in(tmp_path), client, rows({"user": "ada", "device": "phone"}))
    show(model, ["ada", "phone", "bo", "stranger"], at=None)
    flush_all()
    show(model, ["ada"], at=None)
    assert forget_users(Store(model.settings.store), ["ada", "stranger"]).rows["exposures"] >= 3
    flush_all()
    assert recorded(model) == ["bo"]
    show(model, ["ada"], at=None)
    flush_all()
    assert recorded(model) == ["ada", "bo"]


def test_a_forget_during_a_write_leaves_nothing(model, monkeypatch):
    write = exposures.write

    def overtaken(store, *arguments):
        monkeypatch.undo()
        forget_users(store, ["ada"])
        return write(store, *arguments)

    monkeypatch.setattr(exposures, "write", overtaken)
    show(model, ["ada", "bo"])
    flush_all()
    assert recorded(model) == ["bo"]


def test_exposures_expire_and_the_next_fit_removes_them(model, tmp_path, client):
    show(model, ["ada"])
    flush_all()
    (today,) = (days := tmp_path / "shop.store/exposures/days").iterdir()
    today.rename(days / exposures.day_of(time.time() - 5 * 86_400))
    assert recorded(model) == ["ada"]
    fit(settings_in(tmp_path, retention={"exposure_days": 3}), client, rows({"user": "bo"}))
    assert not list(days.iterdir())


def test_a_damaged_file_is_named(model, tmp_path, client):
    show(model, ["ada"])
    flush_all()
    (file,) = tmp_path.rglob("*.parquet")
    file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(Damaged, match=file.name):
        streamrec.experiment(model.settings.store, "test", client=client)


@pytest.mark.slow
def test_a_store_on_s3_records_judges_and_forgets(tmp_path, client, s3):  # noqa: F811
    model = fit(settings_in(tmp_path, store=f"{s3.url}/shop"), client)
    show(model, ["ada", "bo"])
    assert streamrec.experiment(model.settings.store, "test", client=client).to_json()["users"] == 2
    forget_users(Store(model.settings.store), ["ada"])
    assert recorded(model) == ["bo"]
