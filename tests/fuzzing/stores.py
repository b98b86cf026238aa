"""The store's decoders: one file of a small store is spoiled, and the store is then used."""

import atexit
import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from typer.testing import CliRunner

import streamrec
from streamrec import examples
from streamrec.errors import StreamrecError
from streamrec.pipelines.cli.main import app
from streamrec.pipelines.exporting import export_lists
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.storage import Store
from tests.fuzzing.mutation import spoiled


def _settings(store):
    settings = examples.settings(store)
    experiments = {"trial": {"shelf": "home", "arms": {"usual": {}, "varied": {"variety": 0.5}}}}
    return settings | {"ranker": {"bits": 8}, "forest": {"enabled": False}, "experiments": experiments}


def _list_of(model):
    return model.recommend("ada", n=5).items


@cache
def whole_store():
    """A store with two versions, rows in its inbox and records of lists. Also a list that it gives."""
    store = Path(tempfile.mkdtemp()) / "store"
    atexit.register(shutil.rmtree, store.parent)
    for rows in (slice(100), slice(100, 200)):
        model = streamrec.fit(
            _settings(store), events=examples.events()[rows], items=examples.items(), quiet=True
        )
    Inbox(Store(store)).put("events", [{"user": "ada", "item": "tea", "time": "2024-02-01"}])
    export_lists(store, store.parent / "lists.parquet", shelf="home", record=True)
    show_page(model)
    return store, _list_of(model)


def show_page(model):
    model.page("ada", ["home"])
    model.recorder.flush()


def _use_with_spoiled_file(draw, part):
    whole, expected = whole_store()
    with tempfile.TemporaryDirectory() as folder:
        store = shutil.copytree(whole, Path(folder) / "store")
        files = [path for path in sorted((store / part).rglob("*")) if path.is_file() and path.stat().st_size]
        path = draw.choice(files)
        path.write_bytes(spoiled(draw, path.read_bytes()))
        with suppress(StreamrecError):
            assert _list_of(streamrec.load(store)) == expected
        with suppress(StreamrecError):
            show_page(streamrec.load(store))
        for command in ("verify", "info"):
            with suppress(StreamrecError):
                CliRunner().invoke(app, [command, str(store)], catch_exceptions=False)
        streamrec.fit(_settings(store), events=examples.events()[200:210], quiet=True)


def commits(draw):
    _use_with_spoiled_file(draw, "commits")


def objects(draw):
    _use_with_spoiled_file(draw, "objects")


def inbox(draw):
    _use_with_spoiled_file(draw, "inbox")


def records_of_lists(draw):
    _use_with_spoiled_file(draw, "exposures")
