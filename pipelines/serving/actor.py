"""The actor: a recommender on a Dask worker that follows its store."""

import json
import math
import pickle
import threading
import time
from contextlib import suppress
from typing import Any, NamedTuple

from streamrec.errors import StreamrecError
from streamrec.pipelines import quality
from streamrec.pipelines.cluster.preflight import out_of_reach
from streamrec.recommender import Recommender
from streamrec.storage import Store
from streamrec.storage.loading import catch_up, load

_BATCH_SECONDS = 0.05
_RETRY_SECONDS = 2.0  # a failed try may have read a whole model, at the requests' expense
# While commits keep coming, the actor looks for the next between the service's polls. Between two looks it
# waits ten times as long as the last took, and from one to five times this.
_LOOK_SECONDS = 0.02
_STREAM_SECONDS = 1.0  # without a commit, after which it waits for the polls again


class Status(NamedTuple):
    """What an actor serves, and what keeps it from the latest version."""

    version: int | None = None  # None until a model is loaded and its kernels are compiled
    error: Exception | None = None
    rows: dict[str, int] | None = None  # the version's totals: events, rejected, skipped, duplicates
    quality: dict[str, Any] | None = None
    shelves: str | None = None  # the last good ones, as `Settings.shelving` gives them
    shelf_problem: str = ""  # what is wrong with newer ones


class ServingActor:
    """Answers batches in the worker's actor thread, and reads the store in a thread of its own."""

    def __init__(self, store: Store, worker: str) -> None:
        self._store, self._worker = store, worker
        self._model: Recommender | None = None
        self._status = Status()
        self._follower = threading.Thread()
        self._polled = 0.0  # when the service last asked
        self._shelves: tuple[str | None, str | None] = None, None  # what it then gave as wanted, and as good
        self._refused: tuple[str, int] | None = None  # shelves, and the version that they did not suit

    async def poll(self, wanted: str | None = None, good: str | None = None) -> Status:
        """Start to look for a new commit. A coroutine, so that it never waits behind a batch.

        The shelves are the `wanted` ones, by default the store's. If those are wrong, the `good`.
        """
        self._polled, self._shelves = time.monotonic(), (wanted, good)
        if not self._follower.is_alive():
            self._follower = threading.Thread(None, self._keep_up, "streamrec-follow", daemon=True)
            self._follower.start()
        return self._status

    def answer(self, batch: bytes) -> bytes:
        """The result or error of each pickled question, as far as they fit into a short while."""
        model = self._loaded()
        deadline = time.monotonic() + _BATCH_SECONDS
        answers = []
        for question in pickle.loads(batch):
            try:
                with model.lock.shared():  # a question may make several calls, and all must see one version
                    answers.append(pickle.loads(question)(model))
            except Exception as error:
                answers.append(error)
            if time.monotonic() > deadline:
                break
        return pickle.dumps(answers)

    async def answer_at_once(self, batch: bytes) -> bytes:
        """`answer` in the worker's event loop, which spares a light question two changes of thread.

        The loop must not wait for a model that is learning, so then nothing is answered.
        """
        lock = self._loaded().lock.shared()
        if not lock.acquire(timeout=_BATCH_SECONDS):
            return pickle.dumps([])
        try:
            return self.answer(batch)
        finally:
            lock.release()

    def _loaded(self) -> Recommender:
        assert self._model is not None, "batches come only after a poll has shown a version"
        return self._model

    def _keep_up(self) -> None:
        last_commit = -math.inf
        while True:
            began, version = time.monotonic(), self._status.version
            self._follow(*self._shelves)
            now = time.monotonic()
            if self._status.version != version:
                last_commit = now
                began = now
            if now > min(last_commit, self._polled) + _STREAM_SECONDS:
                return
            time.sleep(min(max(10 * (now - began), _LOOK_SECONDS), 5 * _LOOK_SECONDS))

    def _follow(self, wanted: str | None, good: str | None) -> None:
        try:
            # The service saw a version before it polled.
            if self._model is None and not self._store.latest_version():
                raise out_of_reach(self._worker, f"the store {self._store.location}")
            model = catch_up(self._model, self._store) if self._model else load(self._store.location)
            if model is not self._model:
                model.warm_up()
                model.recorder = None  # the service records the answers that it hands out
            shelves = self._shelve(model, wanted or model.settings.shelving(), good)
            self._model, commit = model, model.commit
            live = quality.figures(commit.part(quality.PART).state)
            self._status = Status(model.version, None, commit.totals.fates(), live, *shelves)
        except Exception as error:  # the version in memory is still good
            self._status = self._status._replace(error=error)
            time.sleep(_RETRY_SECONDS)

    def _shelve(self, model: Recommender, wanted: str, good: str | None) -> tuple[str | None, str]:
        """Give a model its shelves. Returns those that it has, and what is wrong with the wanted ones."""
        kept = self._status.shelves if model is self._model else None
        if wanted == kept:
            return kept, ""
        if model is self._model and (wanted, model.version) == self._refused:
            return kept, self._status.shelf_problem
        try:
            model.use_shelves(**json.loads(wanted))
            return wanted, ""
        except StreamrecError as error:
            self._refused = wanted, model.version
            if good and not kept:
                with suppress(StreamrecError):
                    model.use_shelves(**json.loads(good))
                    kept = good
            return kept, str(error)
