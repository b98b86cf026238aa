"""Every user's list from one version, made on the workers and written to one Parquet file."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, Future

from streamrec.arguments import whole
from streamrec.errors import InputError
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.cluster.preflight import check_store
from streamrec.pipelines.cluster.progress import showing_progress
from streamrec.pipelines.cluster.task_progress import follow, reporter
from streamrec.pipelines.reading.paths import find_places
from streamrec.recommender import Recommender
from streamrec.settings import Settings
from streamrec.storage import Commit, Store
from streamrec.storage.loading import open_commit
from streamrec.storage.stored_settings import settings_of

LISTS = pa.schema(
    [("user", pa.string()), ("rank", pa.int32()), ("item", pa.string()), ("score", pa.float64())]
)

_ROWS_A_PART = 1_000_000
_USERS_WORTH_PROCESSES = 10_000
_USERS_A_REPORT = 200
_ENDINGS = {".parquet", ".parq", ".pq"}

# The tasks that run together in one process share a model, which goes when the last of them ends.
_models: WeakValueDictionary[tuple[str, float], Recommender] = WeakValueDictionary()
_loading = threading.Lock()


class Exported(NamedTuple):
    """What a file holds."""

    version: int
    users: int
    rows: int


def export_lists(
    store: str | os.PathLike[str],
    out: str | os.PathLike[str],
    n: int = 10,
    exclude_seen: bool = False,
    client: Client | None = None,
    scheduler: str | None = None,
    processes: bool = False,
    quiet: bool = True,
) -> Exported:
    """Write the lists that `recommend` gives; ranks start at 1. The file appears whole or not at all.

    `processes` lets a local cluster use worker processes where that pays. `quiet` hides the progress.
    """
    n, source = whole("n", n, 1), Store(store)
    head, users, rows = source.head(), 0, 0
    path = _target(os.fspath(out), settings_of(source, head))
    processes &= head.users >= _USERS_WORTH_PROCESSES
    with (
        _writing(path) as writer,
        connect(client, scheduler, processes, dashboard=not quiet) as client,
        showing_progress(client.dashboard_link, quiet) as progress,
    ):
        progress("Exporting", 0, head.users, "users")
        check_store(client, source)
        placement = away_from_serving(client)
        workers = len(placement.get("workers") or client.nthreads()) or 1
        parts = workers * (1 + head.users * min(n, head.items) // (_ROWS_A_PART * workers))
        job, running = uuid4().hex, deque[Future]()
        for part in range(parts):
            task = (_lists, source, head, part, parts, n, exclude_seen)
            running.append(client.submit(*task, key=f"export-{job}-{part}", **placement))
            # Finished parts wait in the workers' memory, so only a few run ahead of the file.
            while running and (len(running) >= 2 * workers or part == parts - 1):
                follow(client, running[0], progress, "Exporting", head.users, "users", users)
                table = running.popleft().result()
                writer.write_table(table)
                users, rows = users + len(table["user"].unique()), rows + len(table)
    return Exported(head.version, users, rows)


def _lists(store: Store, commit: Commit, part: int, parts: int, n: int, exclude_seen: bool) -> pa.Table:
    """Takes the commit itself, since a watcher retires a version long before the objects that it names."""
    report, key = reporter(), (store.location, commit.time)
    with _loading:
        model = _models[key] = _models.get(key) or open_commit(store, commit)
    columns: dict[str, list] = {name: [] for name in LISTS.names}
    users = model.ranker.user_ids()
    share = users[len(users) * part // parts : len(users) * (part + 1) // parts]
    for done, user in enumerate(share.to_pylist()):
        if not done % _USERS_A_REPORT:
            report(done)
        top = model.recommend(user, n=n, exclude_seen=exclude_seen)
        columns["user"] += [user] * len(top.items)
        columns["rank"] += range(1, len(top.items) + 1)
        columns["item"] += top.items
        columns["score"] += top.scores
    return pa.table(columns, LISTS)


def _target(out: str, settings: Settings) -> Path:
    if "://" in out:
        raise InputError(f"The lists are written to a file on this machine. Name one, and copy it to {out}.")
    path = Path(out).expanduser().absolute()  # pyarrow takes a relative name with a colon for a URL
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'lists.parquet'}.")
    if not _ENDINGS & {ending.lower() for ending in path.suffixes}:
        raise InputError(
            f"The lists are written as Parquet, so name a file that ends in .parquet, not {path}."
        )
    sources = (*settings.events.path, *settings.items.path, *settings.users.path)
    places = (place for source in sources if "://" not in source for place in find_places(source))
    if path.exists() and any(path.samefile(place.path) for place in places):
        raise InputError(f"The store learns from {path}, and the lists would replace it. Name another file.")
    return path


@contextmanager
def _writing(path: Path) -> Iterator[pq.ParquetWriter]:
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        with pq.ParquetWriter(draft, LISTS) as writer:
            yield writer
        draft.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}. Check its folder and the free space.") from None
    finally:
        if draft.exists():
            draft.unlink()
