import pytest

import streamrec
from streamrec.pipelines.cluster.progress import Progress
from streamrec.pipelines.evaluation.sources import gather_log, temporary_store
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.settings import read_settings
from streamrec.storage import Store
from tests.evaluation.shops import orders, settings_in
from tests.s3 import s3  # noqa: F401


def gathered_users(client, settings):
    """The user of each event that `evaluate` would replay."""
    settings, frames = read_settings(settings), dict.fromkeys(("events", "items", "users"))
    with temporary_store(client, settings) as store:
        blocks = gather_log(client, settings, frames, store, Progress()).tables["block"]
        return [user for ref in blocks for user in store.read_table(ref)["user"].to_pylist()]


@pytest.fixture
def settings(client, tmp_path):
    """A fitted store that lies inside the log's folder, and a second file that it has yet to learn."""
    settings = settings_in(tmp_path, events={"path": str(tmp_path)})
    orders(baskets=10, users=3).to_csv(tmp_path / "first.csv", index=False)
    streamrec.fit(settings, client=client, quiet=True)
    orders(baskets=20)[30:].assign(user="later").to_csv(tmp_path / "second.csv", index=False)
    return settings


def test_files_count_whether_or_not_they_were_fitted_but_a_forgotten_user_does_not(client, settings):
    assert set(gathered_users(client, settings)) == {"0", "1", "2", "later"}
    forget_users(Store(settings["store"]), ["1"])
    assert set(gathered_users(client, settings)) == {"0", "2", "later"}


def test_a_store_with_events_from_elsewhere_is_replayed_instead_of_the_files(client, settings):
    streamrec.fit(settings, orders(baskets=30)[60:].assign(user="elsewhere"), client=client, quiet=True)
    assert set(gathered_users(client, settings)) == {"0", "1", "2", "elsewhere"}


@pytest.mark.slow
def test_a_store_on_s3_is_evaluated_and_keeps_exactly_its_objects(client, tmp_path, s3):  # noqa: F811
    def objects():
        return Store(s3.url).files.client.list().collect()

    settings = settings_in(tmp_path) | {"store": f"{s3.url}/shop"}
    streamrec.fit(settings, orders(baskets=300), client=client, quiet=True)
    before = objects()
    report = streamrec.evaluate(settings, client=client, quiet=True)
    assert report.to_json()["log"]["source"] == "the store's version 1"
    assert objects() == before
