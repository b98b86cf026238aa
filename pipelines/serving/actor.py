"""The actor: a recommender on a Dask worker that follows its store."""

import pickle
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from streamrec.pipelines import quality
from streamrec.recommender import Recommender
from streamrec.storage import Store
from streamrec.storage.loading import catch_up, load

Question = Callable[[Recommender], Any]

_BATCH_SECONDS = 0.05


class Status(NamedTuple):
    """What an actor serves, and what keeps it from the latest version."""

    version: int | None = None  # None until a model is loaded and its kernels are compiled
    error: Exception | None = None
    rows: dict[str, int] | None = None  # the version's totals: events, rejected, skipped, duplicates
    quality: dict[str, Any] | None = None


class ServingActor:
    """Answers questions in the worker's actor thread, and reads the store in a thread of its own."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._model: Recommender | None = None
        self._status = Status()
        self._follower = threading.Thread()

    async def poll(self) -> Status:
        """Start to look for a new commit. A coroutine, so that it never waits behind a batch."""
        if not self._follower.is_alive():
            self._follower = threading.Thread(target=self._follow, name="streamrec-follow", daemon=True)
            self._follower.start()
        return self._status

    def answer(self, batch: bytes) -> bytes:
        """The result or error of each pickled question, as far as they fit into a short while."""
        model = self._model
        assert model is not None, "batches come only after a poll has shown a version"
        deadline = time.monotonic() + _BATCH_SECONDS
        answers = []
        for question in pickle.loads(batch):
            try:
                with model.lock:  # a question may make several calls, and all must see one version
                    answers.append(pickle.loads(question)(model))
            except Exception as error:
                answers.append(error)
            if time.monotonic() > deadline:
                break
        return pickle.dumps(answers)

    def _follow(self) -> None:
        try:
            if self._model is None and not self._store.latest_version():
                return
            model = catch_up(self._model, self._store) if self._model else load(self._store.location)
            if model is not self._model:
                model.warm_up()
            self._model, commit = model, model.commit
            live = quality.figures(commit.part("quality").state)
            self._status = Status(model.version, None, dict(commit.totals), live)
        except Exception as error:  # the version in memory is still good
            self._status = self._status._replace(error=error)
