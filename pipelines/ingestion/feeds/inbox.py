"""The inbox: rows that were acknowledged and are not yet in the log, in a file for one or more requests.

The commit that takes files lists their names. They are deleted after it, and before that list is replaced.
On S3 a name stays listed for a while, since a write whose answer was lost is repeated and brings it back.
"""

import gzip
import json
import time
import zlib
from collections.abc import Iterator
from itertools import compress
from typing import Any

import pyarrow as pa

from streamrec.pipelines.ingestion import Feed
from streamrec.pipelines.ingestion.feeds.batch import INBOX, Batch
from streamrec.rows import check_events, id_text, table_of
from streamrec.rows.columns import REQUEST, Subject, id_column
from streamrec.rows.erased import Marks, among
from streamrec.settings import Settings
from streamrec.storage import Commit, Part, Store, Unavailable
from streamrec.storage.backends.local import birth, new_name, stamp
from streamrec.storage.stored_settings import conventions_of

SOURCE = "http"
SUBJECTS: tuple[Subject, ...] = ("items", "users", "events")

_HELD: dict[Subject, str] = {"events": "held", "users": "held-users"}  # the labels of a commit's objects
_TRIES = 3  # names for a new file
_AT_ONCE = 16  # files, since the time goes into waiting for S3
_FILE_ROWS = 25  # a file counts as at least this many rows towards the size of a batch


class Inbox:
    """A store's inbox. Any number of processes may put rows into it, and take them."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def put(self, subject: Subject, rows: list[Any]) -> None:
        """Store JSON objects durably."""
        content = gzip.compress(json.dumps(rows, separators=(",", ":")).encode(), compresslevel=1)
        if not any(self._store.files.create(_key(new_name(subject)), content) for _ in range(_TRIES)):
            raise Unavailable(f"The store {self._store.location} takes no new file. Send the rows again.")

    def take(self, head: Commit, settings: Settings, limit: float) -> Batch:
        """The oldest rows that `head` lacks: whole files, until there are `limit` rows."""
        taken = self._may_come_back(head)
        names = self.clear(head)
        rows: dict[str, list[Any]] = {subject: self._held(head, subject) for subject in SUBJECTS}
        batch = Batch()
        for name, content in self._read(names, batch.problems):
            if limit <= 0:
                batch.more = True
                break
            if name.startswith("events"):  # rows that name no request count as one
                content = [{REQUEST: name} | row if isinstance(row, dict) else row for row in content]
            rows[name.partition("-")[0]] += content
            taken.append(name)
            limit -= max(len(content), _FILE_ROWS)
        batch.parts[INBOX] = Part(state=taken)
        batch.feeds = [Feed(SOURCE, table_of(rows[s], settings, s), s) for s in SUBJECTS if rows[s]]
        return batch

    def clear(self, head: Commit) -> list[str]:
        """Delete the files that `head` has taken. Returns the names of the others, oldest first."""
        taken, names = set(head.part(INBOX).state or ()), self._names()
        self._store.files.each(self._store.files.delete, [_key(name) for name in names if name in taken])
        return sorted(set(names) - taken, key=lambda name: name.partition("-")[2])

    def erase(self, head: Commit, draft: Commit, settings: Settings, erased_rows: Marks) -> pa.Table:
        """Have a draft take the files with some people's rows, and hold the other rows. Returns their events.

        A file cannot just be rewritten: a watcher might take both the old and the new one.
        """
        day_first = conventions_of(head).day_first

        def theirs(rows: list[Any], subject: Subject) -> list[bool]:
            table = table_of(rows, settings, subject)
            if subject == "users":
                ids = map(id_text, table[id_column(settings, subject)].to_pylist())
                return among(pa.array(ids, pa.string()), erased_rows.until).tolist()
            checked = check_events(
                table, settings, day_first=day_first, marks=Marks(unmarked=erased_rows.unmarked)
            )
            return erased_rows.cover(checked.users, checked.times).tolist()

        taken = self._may_come_back(head)
        names = self.clear(head)
        held = dict(head.part(INBOX).objects)
        gone: dict[Subject, list[Any]] = {}
        for subject, label in _HELD.items():
            found = self._read([name for name in names if name.startswith(subject)], [])
            # A later user row overrides an earlier one, so those are all held, in their order.
            files = {name: rows for name, rows in found if subject == "users" or any(theirs(rows, subject))}
            rows = self._held(head, subject) + [row for content in files.values() for row in content]
            erased = theirs(rows, subject)
            gone[subject] = list(compress(rows, erased))
            if gone[subject]:
                rest = [row for row, is_erased in zip(rows, erased) if not is_erased]
                taken, held[label] = [*taken, *files], [self._store.write_arrays(INBOX, {}, rest)]
                draft.parts[INBOX] = Part(state=taken, objects=held)
        return table_of(gone["events"], settings)

    def waiting_since(self, head: Commit) -> float | None:
        """When the oldest file came that `head` has not taken, in seconds since 1970."""
        waiting = set(self._names()).difference(head.part(INBOX).state or ())
        return min(map(birth, waiting), default=None)

    def problems(self) -> list[str]:
        """A sentence for each file that is damaged."""
        found: list[str] = []
        for _ in self._read(self._names(), found):
            pass
        return found

    def _names(self) -> list[str]:
        return [name for name in self._store.files.names(INBOX) if name.partition("-")[0] in SUBJECTS]

    def _may_come_back(self, head: Commit) -> list[str]:
        """The taken files that must stay listed, even if `clear` is called after this."""
        since = stamp(time.time() - self._store.files.echo_seconds)
        return [name for name in head.part(INBOX).state or () if name.partition("-")[2] > since]

    def _held(self, head: Commit, subject: Subject) -> list[Any]:
        refs = head.part(INBOX).objects.get(_HELD.get(subject, ""), ())
        return [row for ref in refs for row in self._store.read_arrays(ref)[1]]

    def _read(self, names: list[str], problems: list[str]) -> Iterator[tuple[str, list[Any]]]:
        """The rows of each file that is whole, and that no other writer has deleted meanwhile."""
        files = self._store.files
        for start in range(0, len(names), _AT_ONCE):
            some = names[start : start + _AT_ONCE]
            for name, content in zip(some, files.each(files.get, list(map(_key, some)))):
                try:
                    if content is not None:
                        yield name, json.loads(gzip.decompress(content))
                except (OSError, EOFError, ValueError, zlib.error):
                    problems.append(
                        f"{self._store.location}/{_key(name)} is damaged. Restore it from a backup, "
                        "or send its rows again and delete it."
                    )


def _key(name: str) -> str:
    return f"{INBOX}/{name}"


def without_held(earlier: Commit) -> Commit:
    """An earlier version without the rows that it held. Only the latest version's are ever taken."""
    if not earlier.part(INBOX).objects:
        return earlier
    return earlier.model_copy(update={"parts": earlier.parts | {INBOX: Part()}})
