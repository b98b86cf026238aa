"""Campaigns on the cluster: many users' lists as one Parquet file, and an item's audience."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, Future

from streamrec.arguments import one_of, whole
from streamrec.errors import InputError
from streamrec.lists.arms import moment_of
from streamrec.lists.campaigns import item_details
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.cluster.preflight import check_store
from streamrec.pipelines.cluster.progress import showing_progress
from streamrec.pipelines.cluster.task_progress import follow, reporter
from streamrec.pipelines.export_records import lists_by_user, recording
from streamrec.pipelines.reading.id_lists import read_ids
from streamrec.pipelines.reading.paths import find_places
from streamrec.pipelines.reading.stored_events import stored_events
from streamrec.recommender import Recommender
from streamrec.requests import REQUESTS
from streamrec.settings import Settings
from streamrec.storage import Commit, Store
from streamrec.storage.loading import open_commit
from streamrec.storage.stored_settings import settings_of

LISTS = pa.schema(
    [("user", pa.string()), ("rank", pa.int32()), ("item", pa.string()), ("score", pa.float64())]
)
_AUDIENCE = LISTS.remove(LISTS.get_field_index("item"))

_ROWS_A_PART = 1_000_000
_USERS_WORTH_PROCESSES = 10_000
_USERS_A_REPORT = 200
_ENDINGS = {".parquet", ".parq", ".pq"}

# A job's tasks that run together in one process share a model, which goes when the last of them ends.
_models: WeakValueDictionary[str, Recommender] = WeakValueDictionary()
_loading = threading.Lock()


Share = Callable[[int], Iterator[list[str]]]  # a task's users, so many at a time
Job = Callable[[Recommender, Share], Any]


class Cluster(NamedTuple):
    """Where a job runs. `processes` lets a local cluster use them where that pays; `quiet` hides progress."""

    client: Client | None = None
    scheduler: str | None = None
    processes: bool = False
    quiet: bool = True


_QUIET = Cluster()


class Exported(NamedTuple):
    """What a file holds."""

    version: int
    users: int
    rows: int


def export_lists(
    store: str | os.PathLike[str],
    out: str | os.PathLike[str],
    users: str | os.PathLike[str] | None = None,
    shelves: Mapping[str, Any] | None = None,
    cluster: Cluster = _QUIET,
    record: bool = False,
    **given: Any,
) -> Exported:
    """Write the lists that `recommend_many` gives under the `given` arguments, whole or not at all.

    `users` is a file of ids; by default all get a list. `shelves` take the place of the stored ones.
    With `record`, the lists are recorded as shown once the file is whole.
    """
    source = Store(store)
    head = source.head()
    listed = 0
    rows = 0
    settings = settings_of(source, head)
    checked = REQUESTS["recommend_many"].checked(given)  # before a cluster starts
    shelf = given.get("shelf")
    known = settings.shelves if shelves is None else shelves
    own = {} if shelf is None else known[one_of("shelf", shelf, list(known))]
    ids = None if users is None else read_ids(users, settings.events.user)
    job = partial(_lists, {shelf: own} if shelf else {}, given, record)
    size = min(checked.get("n") or own.get("n", 10), head.items)
    moment = moment_of(settings.events, checked.get("at"))
    with (
        recording(source, shelf, moment) as note_shown,
        _drafting(_target(os.fspath(out), settings, users)) as draft,
        closing(_over_users(source, head, cluster, "Exporting", job, ids, size)) as parts,
    ):
        first = next(parts)  # the workers know the types of the fields
        with pq.ParquetWriter(draft, first[0].schema) as writer:
            for table, shown in chain([first], parts):
                writer.write_table(table)
                note_shown(shown)
                listed, rows = listed + len(table["user"].unique()), rows + len(table)
    return Exported(head.version, listed, rows)


def find_audience(
    store: str | os.PathLike[str],
    item: str,
    n: int,
    users: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    cluster: Cluster = _QUIET,
    **given: Any,
) -> pd.DataFrame:
    """What `audience` gives, among all users or those in a file. It is also written to `out`."""
    source, n = Store(store), whole("n", n)
    head = source.head()
    settings = settings_of(source, head)
    ids = None if users is None else read_ids(users, settings.events.user)
    path = None if out is None else _target(os.fspath(out), settings, users)
    found = _best(
        n, _over_users(source, head, cluster, "Scoring", partial(_audience, item, n, given), ids, 0)
    )
    if path:
        with _writing(path, _AUDIENCE) as writer:
            writer.write_table(pa.Table.from_pandas(found, _AUDIENCE))
    return found


def _lists(
    shelves: Mapping[str, Any], given: Mapping[str, Any], record: bool, model: Recommender, share: Share
) -> tuple[pa.Table, pa.Table]:
    """Some users' lists, as LISTS with any names and fields, and what is to be recorded of them."""
    model.use_shelves(shelves)
    frames = (model.recommend_many(users, **given) for users in share(_USERS_A_REPORT))
    table = pa.concat_tables([LISTS.empty_table(), *(pa.Table.from_pandas(one, LISTS) for one in frames)])
    # From the catalogue, since in a dataframe a column's type depends on which items it holds.
    with model.lock.shared():
        details = item_details(model.shop(shelves), REQUESTS["recommend_many"].checked(given), table["item"])
    for name, cells in details.items():
        table = table.append_column(name, cells)
    return table, lists_by_user(model, table if record else table[:0])


def _audience(item: str, n: int, given: Mapping[str, Any], model: Recommender, share: Share) -> pd.DataFrame:
    return _best(n, (model.audience(item, n, users=users, **given) for users in share(10 * _USERS_A_REPORT)))


def _best(n: int, audiences: Iterable[pd.DataFrame]) -> pd.DataFrame:
    best = pd.concat(audiences).sort_values(["score", "user"], ascending=[False, True], ignore_index=True)[:n]
    return best.assign(rank=range(1, len(best) + 1))


def _over_users(
    store: Store, head: Commit, cluster: Cluster, stage: str, job: Job, ids: list[str] | None, rows_each: int
) -> Generator[Any]:
    """The result of `job` for one share of the users after another."""
    count, done = head.users if ids is None else len(ids), 0
    processes = cluster.processes and count >= _USERS_WORTH_PROCESSES
    with (
        connect(cluster.client, cluster.scheduler, processes, dashboard=not cluster.quiet) as client,
        showing_progress(client.dashboard_link, cluster.quiet) as progress,
    ):
        progress(stage, 0, count, "users")
        check_store(client, store)
        placement = away_from_serving(client)
        workers = len(placement.get("workers") or client.nthreads()) or 1
        parts = workers * (1 + count * max(rows_each, 1) // (_ROWS_A_PART * workers))
        name, running = uuid4().hex, deque[Future]()
        for part in range(parts):
            # As Arrow, since Dask would look through a list for futures.
            some = None if ids is None else pa.array(_part_of(ids, part, parts), pa.string())
            task = (_run, name, store, head, job, some, part, parts)
            running.append(client.submit(*task, key=f"export-{name}-{part}", **placement))
            # Finished parts wait in the workers' memory, so only a few run ahead of the file.
            while running and (len(running) >= 2 * workers or part == parts - 1):
                follow(client, running[0], progress, stage, count, "users", count * done // parts)
                yield running.popleft().result()
                done += 1


def _run(
    name: str, store: Store, commit: Commit, job: Job, ids: pa.Array | None, part: int, parts: int
) -> Any:
    """Takes the commit itself, since a watcher retires a version long before the objects that it names."""
    report = reporter()
    with _loading:
        model = _models[name] = _models.get(name) or open_commit(store, commit, lazy=True)
    users = _users_of(model, part, parts) if ids is None else ids

    def share(size: int) -> Iterator[list[str]]:
        for done in range(0, len(users) or 1, size):
            report(done)
            yield users[done : done + size].to_pylist()

    return job(model, share)


def _users_of(model: Recommender, part: int, parts: int) -> pa.ChunkedArray:
    """One part of all the users, shard after shard. It opens only the shards that the part lies in."""
    own = _part_of(range(model.ranker.user_count), part, parts)
    first = 0
    ids = []
    for shard in model.ranker.histories.shards:
        if max(own.start, first) < min(own.stop, first + shard.count):
            some = shard.ids().sort()[max(own.start - first, 0) : own.stop - first]
            ids.append(model.ranker.histories.public_ids(some))
        first += shard.count
    return pa.chunked_array(ids, pa.large_string())


def _part_of(users: Any, part: int, parts: int) -> Any:
    return users[len(users) * part // parts : len(users) * (part + 1) // parts]


def export_events(store: str | os.PathLike[str], out: str | os.PathLike[str]) -> Exported:
    """Write what `streamrec.events` holds, one block at a time. The file appears whole or not at all."""
    source = Store(store)

    def write(head: Commit) -> Exported:
        events, rows = stored_events(source, head), 0
        with _writing(_target(os.fspath(out), settings_of(source, head)), events.schema) as writer:
            for table in map(events.table, range(len(events.reads))):
                writer.write_table(table)
                rows += len(table)
        return Exported(head.version, head.users, rows)

    return source.with_head(write)


def _target(out: str, settings: Settings, users: str | os.PathLike[str] | None = None) -> Path:
    """Where a Parquet file may be written: not over a source, nor over the file of `users`."""
    if "://" in out:
        raise InputError(f"An export is written to a file on this machine. Name one, and copy it to {out}.")
    path = Path(out).expanduser().absolute()  # pyarrow takes a relative name with a colon for a URL
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'lists.parquet'}.")
    if not _ENDINGS & {ending.lower() for ending in path.suffixes}:
        raise InputError(
            f"An export is written as Parquet, so name a file that ends in .parquet, not {path}."
        )
    sources = (*settings.events.path, *settings.items.path, *settings.users.path)
    places = (place for source in sources if "://" not in source for place in find_places(source))
    if path.exists() and any(path.samefile(place.path) for place in places):
        raise InputError(f"The store learns from {path}, and the export would replace it. Name another file.")
    if path.exists() and users and os.path.exists(users) and path.samefile(users):
        raise InputError(f"{path} lists the users, and would be replaced. Name another file.")
    return path


@contextmanager
def _writing(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """A Parquet file that appears whole or not at all."""
    with _drafting(path) as draft, pq.ParquetWriter(draft, schema) as writer:
        yield writer


@contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    """Where to write a file, which takes its place at `path` only if all goes well."""
    draft = path.with_name(f".{path.name}.{uuid4().hex}")
    try:
        draft.touch()
        yield draft
        draft.replace(path)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise InputError(f"Cannot write {path}: {reason}. Check its folder and the free space.") from None
    finally:
        if draft.exists():
            draft.unlink()
