from collections import Counter

import pytest

from streamrec.pipelines.fitting import run_fit
from streamrec.settings import read_settings
from streamrec.storage import Store


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fit(client):
    """Fits the settings that `init` wrote, and gives each stored user and item with its count."""

    def run():
        settings = read_settings("streamrec.toml")
        fitted = run_fit(settings, {}, client=client, quiet=True)
        assert not fitted.ingested.counts.rejected
        blocks = [Store(settings.store).read_table(entry.ref) for entry in fitted.commit.entries("block")]
        return Counter((row["user"], row["item"]) for table in blocks for row in table.to_pylist())

    return run
