"""Fails a job at one call to the store, and checks what it left and what the next run makes of that."""

import sys
from math import inf
from pathlib import Path
from typing import NamedTuple

from streamrec.errors import StoreError
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.storage import Store, exposures, line_index
from streamrec.storage.backends.local import birth
from streamrec.storage.cleanup import needed_names, verify
from streamrec.storage.log import records
from tests.faults.injection import Step, failing, image_of, recording, restore, torn
from tests.faults.jobs import forget
from tests.fitting.shop import Shop

ERROR, LATE_ERROR = "error", "error after"  # the second is a write that is made, and whose answer is lost
CRASH_BEFORE, CRASH_WITHIN, CRASH_AFTER = "crash before", "crash within", "crash after"
KINDS = (ERROR, LATE_ERROR, CRASH_BEFORE, CRASH_WITHIN, CRASH_AFTER)


class Fault(NamedTuple):
    kind: str
    step: Step

    @property
    def writes(self):
        return self.step.before is not self.step.after

    def __repr__(self):
        return f"{self.kind}: {self.step.call}"


class Trials:
    """Runs a job once unbroken, which gives `faults`. Then `survive` tries any of them."""

    def __init__(self, job, folder, client):
        self._shop = shop = Shop(folder, client)
        # Without a grace, the next commit's sweep must remove whatever a failed run left.
        shop.values["retention"] = {"versions": 2, "days": 0, "grace_seconds": 0.001}
        shop.values["shelves"] = {"home": {"n": 2}}
        self._root, self._job = Path(shop.store.location), job(shop)
        self._erases = job is forget  # which promises that the files are gone once it returns
        self._start = image_of(self._root)
        self.versions = [self._content()]
        with recording(self._root) as self.steps:
            self._run()
        self.result = self._outcome()
        assert self.result["leftovers"] == []
        self.versions += map(self._content_of, self._images_after_commits())
        self._recovered = []

    @property
    def faults(self):
        """Every fault of every call. A read has no effect, and `create` is whole or not at all."""
        found = []
        for step in self.steps:
            kinds = [ERROR, CRASH_BEFORE, CRASH_AFTER]
            if step.before is not step.after:
                kinds += [LATE_ERROR] if step.call.method == "create" else [LATE_ERROR, CRASH_WITHIN]
            found += (Fault(kind, step) for kind in kinds)
        return found

    @property
    def recoveries(self):
        """From how many different images the job has run again."""
        return len(self._recovered)

    def survive(self, fault):
        """Raises `AssertionError` if a promise is broken. False if this run did not make the call."""
        reached = True
        if fault.kind in (ERROR, LATE_ERROR):
            reached = self._run_into_error(fault)
            image = image_of(self._root)
        elif fault.kind == CRASH_WITHIN:
            image = torn(fault.step)
        else:
            image = fault.step.before if fault.kind == CRASH_BEFORE else fault.step.after
        if image not in self._recovered:
            assert self._content_of(image) in self.versions, "The store is neither the old nor the new."
            self._run()
            self._expect_result()
            self._recovered.append(image)
        return reached

    def _run(self):
        """The job, as in a new process, which has nothing of the store in memory."""
        line_index._at_hand.clear()
        for name, module in list(sys.modules.items()):
            if name.startswith(("streamrec.storage", "streamrec.pipelines.ingestion")):
                for value in vars(module).values():
                    if hasattr(value, "cache_clear") and value.__module__ == name:
                        value.cache_clear()
        self._job()

    def _run_into_error(self, fault):
        restore(self._root, self._start)
        try:
            with failing(self._root, fault.step.call, fault.kind == LATE_ERROR) as reached:
                self._run()
        except StoreError:
            assert reached.is_set()
            return True
        if self._erases:
            self._expect_result()
        else:
            assert self._content() == self.result["content"], "The job ended well, and is not done."
        return reached.is_set()

    def _expect_result(self):
        for name, found in self._outcome().items():
            assert found == self.result[name], f"Not the unbroken run's {name}: {found}"

    def _images_after_commits(self):
        return [
            s.after for s in self.steps if s.call.method == "create" and s.call.key.startswith("commits/")
        ]

    def _content_of(self, image):
        restore(self._root, image)
        return self._content()

    def _content(self):
        """What a reader gets from the latest version, once all the kept ones have proved whole."""
        store = Store(self._root)
        head = store.head(missing_ok=True)
        if not head.version:
            return None
        assert verify(store).problems == []
        model = self._shop.load()
        lists = [model.recommend(user, n=50, search="exact") for user in (None, *model.users())]
        log = [(kind, row) for kind, table in records(store, head) for row in table.to_pylist()]
        return head.totals, repr(log), model.users(), [(top.items, list(top.scores)) for top in lists]

    def _outcome(self):
        """All that a finished job leaves."""
        store, content = Store(self._root), self._content()
        head = store.head()
        files = [
            file for day in store.files.names("exposures/days") for file in exposures.files_of(store, day)
        ]
        shown = {repr(row) for table in exposures.read_all(store, files) for row in table.to_pylist()}
        unneeded = {*store.files.names("objects"), *store.files.names("scratch")} - needed_names(store, head)
        inbox = store.files.names("inbox")
        waiting = Inbox(store).take(head, self._shop.settings, inf).feeds
        outcome = {
            "content": content,
            "inbox": (inbox, [feed.table.to_pylist() for feed in waiting]),
            "exposures": shown,
            # What is younger than the latest commit may be another writer's, and stays until the next.
            "leftovers": [name for name in unneeded if birth(name) < head.time],
        }
        if self._erases:
            outcome["users"] = {user for kept in head.kept for user in self._shop.load(kept.version).users()}
        return outcome
