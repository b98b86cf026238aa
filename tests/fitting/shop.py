"""A small shop whose log the tests of `fit` write day by day. Import the `shop` fixture."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
from typer.testing import CliRunner

import streamrec
from streamrec.pipelines.cli.main import app
from streamrec.settings import read_settings
from streamrec.storage import Store

ITEMS = pd.DataFrame({"item": [f"i{k}" for k in range(30)], "kind": [f"k{k % 4}" for k in range(30)]})
USERS = [f"user-{k}" for k in range(8)]
_MOMENT = pd.Timedelta(milliseconds=1)


def day(number, baskets=12, users=USERS):
    """One day's events: baskets of three items."""
    basket = np.arange(baskets).repeat(3)
    chosen = np.random.default_rng(number).random((baskets, len(ITEMS))).argsort()[:, :3].ravel()
    columns = {"user": np.resize(users, baskets)[basket], "item": ITEMS["item"].to_numpy()[chosen]}
    columns["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(number * 86_400 + basket, "s")
    return pd.DataFrame(columns | {"id": [f"e{number}-{row}" for row in range(len(basket))]})


def lately(events):
    """The same events, moved so that the first happens now."""
    return events.assign(time=events["time"] - events["time"].min() + pd.Timestamp.now("UTC") + _MOMENT)


def scores(model, users=USERS):
    """Every item's score for each user and a guest."""
    lists = [model.recommend(user, n=len(ITEMS), rerank=False, search="exact") for user in (*users, None)]
    return [dict(zip(top.items, map(float, top.scores))) for top in lists]


def flip_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


class Shop:
    """A folder with a catalogue, logs, settings and a store."""

    def __init__(self, folder, client):
        self.folder, self.client, self.store = folder, client, Store(folder / "store")
        (folder / "logs").mkdir(parents=True)
        ITEMS.to_csv(folder / "items.csv", index=False)
        self.values = {
            "store": self.store.location,
            "events": {
                "path": str(folder / "logs"),
                "user": "user",
                "item": "item",
                "time": "time",
                "id": "id",
            },
            "items": {"path": str(folder / "items.csv"), "id": "item", "attributes": ["kind"]},
            "ranker": {"bits": 10},
        }

    @property
    def settings(self):
        return read_settings(self.values)

    @property
    def config(self):
        (self.folder / "streamrec.toml").write_text(tomli_w.dumps(self.values))
        return self.folder / "streamrec.toml"

    def write(self, name, events):
        events.to_csv(self.folder / "logs" / name, index=False)

    def fit(self, *days, **options):
        """Add a file for each of these days, and fit."""
        for number in days:
            self.write(f"day-{number}.csv", day(number))
        return streamrec.fit(self.values, **{"client": self.client, "quiet": True} | options)

    def twin(self):
        """Another shop with the same settings and no log."""
        twin = Shop(self.folder / f"twin-{len(list(self.folder.glob('twin-*')))}", self.client)
        twin.values["ranker"] = self.values["ranker"]
        return twin

    def load(self, version=None):
        return streamrec.load(self.store.location, version)

    def run(self, command, *arguments):
        """A command's standard output. A user's mistake is raised."""
        first = [self.config] if command == "fit" else [self.store.location]
        with self.client.as_current():
            result = CliRunner().invoke(
                app, [command, *map(str, [*first, *arguments])], catch_exceptions=False
            )
        assert result.exit_code == 0, result.output
        return result.stdout

    def info(self):
        return json.loads(self.run("info", "--json"))

    def files(self, pattern="**/*"):
        """The content of the store's files, by path."""
        paths = sorted(Path(self.store.location).glob(pattern))
        return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.fixture
def shop(tmp_path, client):
    return Shop(tmp_path, client)
