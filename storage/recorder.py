"""Writing exposures to a store, away from the requests that make them."""

import logging
import secrets
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from weakref import WeakSet

import numpy as np
import pyarrow as pa

from streamrec.errors import StoreError
from streamrec.lists.arms import Exposure
from streamrec.records import conformed
from streamrec.rows.erased import Marks
from streamrec.settings.experiments import Experiment
from streamrec.storage import exposures
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.commits import Commit
from streamrec.storage.exposures import EXPOSURES, NO_EXPERIMENT, File, Shown
from streamrec.storage.forgetting import forgotten
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import settings_of

logger = logging.getLogger("streamrec.experiments")

FLUSH_SECONDS = 1.0
# While the store cannot be written, so many exposures wait, and later ones are lost. Those outside an
# experiment stop sooner, as they matter less and a store may be read-only for good.
MOST_WAITING, MOST_WAITING_UNTESTED = 200_000, 50_000
_AT_ONCE = 4096  # exposures. It bounds the time that a failing try takes from the requests
_UNLEARNED = ""  # in the place of a key, for the rows that belong to no series

_recorders: WeakSet["Recorder"] = WeakSet()


class Recorder:
    """Call it with exposures. A thread writes them soon after, and a program that ends waits for that.

    Reports count all that is recorded, but only a service's exposures are `to_be_learned`. If the store's
    `events.record_pages` is off, only those to experiments are recorded, and none is learned.
    """

    def __init__(self, store: Store, to_be_learned: bool = False) -> None:
        self.lost = 0
        self._to_be_learned, self._is_allowed = to_be_learned, True
        self._writer, self._written = secrets.token_hex(6), Counter[str]()  # rows by key
        self._store, self._waiting = store, deque[Exposure]()
        self._timer: threading.Thread = threading.Thread()
        self._scheduling, self._writing = threading.Lock(), threading.Lock()
        self._head = Commit()
        self._marks = Marks()
        self._stored = dict[str, str]()
        self._noted: dict[str, Shown] = {}
        self._day = self.problem = ""
        _recorders.add(self)

    def __reduce__(self) -> tuple[type, tuple[Store, bool]]:
        return Recorder, (self._store, self._to_be_learned)

    def __len__(self) -> int:
        return len(self._waiting)

    def __call__(self, new: Iterable[Exposure]) -> None:
        with self._scheduling:
            for exposure in new:
                if len(self._waiting) < (MOST_WAITING if exposure.experiment else MOST_WAITING_UNTESTED):
                    self._waiting.append(exposure)
                else:
                    self.lost += 1
            if self._waiting and not self._timer.is_alive():
                self._timer = threading.Thread(target=self._run, name="streamrec-exposures", daemon=False)
                self._timer.start()

    def flush(self) -> None:
        """Write all that waits. If the store refuses, that is logged, and it goes on waiting."""
        with self._writing:
            try:
                for _ in range(0, len(self._waiting), _AT_ONCE):
                    with self._scheduling:
                        batch = list(islice(self._waiting, _AT_ONCE))
                    self._follow()
                    wanted = [each for each in batch if each.experiment or self._is_allowed]
                    self._write(wanted, self._to_be_learned and self._is_allowed)
                    with self._scheduling:
                        for _ in batch:
                            self._waiting.popleft()
                    self._tidy()
                self.problem = ""
            except StoreError as error:
                if self.problem != str(error):
                    logger.warning("Cannot record exposures, and will try again. %s", error)
                self.problem = str(error)

    def write_now(self, shown: Sequence[Exposure]) -> None:
        """Write exposures that are to be learned, whatever the settings say. A store's refusal is raised."""
        with self._writing:
            self._follow()
            self._write(shown, is_learned=True)

    def _run(self) -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            self.flush()
            with self._scheduling:
                if not self._waiting or (self.problem and not threading.main_thread().is_alive()):
                    self._timer = threading.Thread()
                    return

    def _write(self, batch: Sequence[Exposure], is_learned: bool) -> None:
        """If this fails, the next try gives the same exposures the same numbers, so none counts twice."""
        groups, written = defaultdict(list), self._written.copy()
        for exposure in batch:
            groups[exposure.experiment].append(exposure)
        for text, group in groups.items():
            key = self._note(text) if text else NO_EXPERIMENT
            given = zip(EXPOSURES, list(zip(*group))[1:])
            columns = {field.name: pa.array(values, field.type) for field, values in given}
            if is_learned:
                columns["series"] = pa.repeat(f"{self._writer}-{key}", len(group))
                columns["number"] = written[key] + np.arange(len(group))
                written[key] += len(group)
            else:
                columns["number"] = int(self._writer, 16) + written[_UNLEARNED] + np.arange(len(group))
                written[_UNLEARNED] += len(group)
            self._put(exposures.day_of(time.time()), key, conformed(pa.table(columns), EXPOSURES), [])
        self._written = written

    def _note(self, text: str) -> str:
        """Keep the form in which an experiment is shown. Returns its key."""
        experiment = Experiment.from_text(text)
        if self._noted.get(experiment.name) != (shown := Shown(text, self._stored.get(experiment.name))):
            exposures.note_shown(self._store, experiment.name, shown)
            self._noted[experiment.name] = shown
        return experiment.key

    def _put(self, day: str, key: str, table: pa.Table, replaced: list[File]) -> None:
        if len(table := exposures.unforgotten(table, marks := self._marks)):
            file = exposures.write(self._store, day, key, table)
            self._follow()
            if self._marks is not marks:  # `forget` ran meanwhile, and may have missed the file
                exposures.erase_from(self._store, file, self._marks)
        for file in replaced:
            self._store.files.delete(file.path)

    def _tidy(self) -> None:
        if self._day != (day := exposures.day_of(time.time())):
            exposures.expire(self._store, self._head)
            self._day = day
        with suppress(Damaged):  # `experiment` names the file
            if small := exposures.mergeable(exposures.files_of(self._store, day)):
                tables = [exposures.read(self._store, file) for file in small]
                if all(table is not None for table in tables):  # or else another writer is at them
                    self._put(day, small[0].key, pa.concat_tables(tables), small)

    def _follow(self) -> None:
        def take(head: Commit) -> None:
            if head.forgotten != self._head.forgotten:
                self._marks = forgotten(self._store, head)
            if head.settings != self._head.settings:
                settings = settings_of(self._store, head)
                self._is_allowed = settings.events.record_pages
                running = settings.experiments_by_shelf().values()
                self._stored = {experiment.name: experiment.key for experiment in running}
            self._head = head

        if not self._store.is_latest(self._head):
            self._store.with_head(take)


def flush_all() -> None:
    """Write what waits anywhere in this process."""
    for recorder in list(_recorders):
        recorder.flush()
