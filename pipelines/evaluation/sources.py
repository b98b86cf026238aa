"""The log to evaluate, in time order, in a temporary store. The user's store is only ever read."""

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client

from streamrec.errors import InputError
from streamrec.pipelines.cluster.connection import away_from_serving, is_local
from streamrec.pipelines.cluster.progress import Progress
from streamrec.pipelines.ingestion import ingest
from streamrec.pipelines.ingestion.ledger import Ledger
from streamrec.pipelines.ingestion.sort import order_blocks
from streamrec.pipelines.ingestion.tasks import Job, Runner
from streamrec.pipelines.reading.partitions import Partitions
from streamrec.pipelines.reading.pieces import USUAL_SIZES
from streamrec.records import BLOCK
from streamrec.settings import Settings
from streamrec.storage import Commit, Ref, Store
from streamrec.storage.commits import Kind
from streamrec.storage.interleaving import ARRIVAL
from streamrec.storage.stored_settings import Remedy, changes, check_settings


@dataclass(frozen=True)
class Log:
    """Records in `store`. `source` and `notes` tell people where they came from, and what was left out."""

    store: Store
    tables: dict[Kind, list[Ref]]
    baskets: int
    has_catalogue: bool  # the item rows do not come from the log's own columns
    has_user_table: bool  # nor do the user rows
    source: str
    notes: list[str]


@contextmanager
def temporary_store(client: Client, settings: Settings) -> Iterator[Store]:
    """A store that is removed on leaving. For workers elsewhere, it lies beside the user's."""
    if is_local(client):
        with tempfile.TemporaryDirectory(prefix="streamrec-", ignore_cleanup_errors=True) as folder:
            yield Store(folder)
        return
    # On S3 it lies inside, since credentials often end at the store's prefix and no folder stays behind.
    # On a disk it is hidden, so that it is not taken for a part of a log in the same folder.
    own, name = Store(settings.store).location, f".streamrec-evaluation-{secrets.token_hex(4)}"
    store = Store(f"{own}/{name}" if "://" in own else Path(own).with_name(name))
    try:
        yield store
    finally:
        store.files.delete("")


def gather_log(
    client: Client, settings: Settings, frames: dict[str, Any], target: Store, progress: Progress
) -> Log:
    """The dataframe if there is one; else the files, unless the store holds other events than they do."""
    own = Store(settings.store)
    head = own.head(missing_ok=True)
    has_catalogue = bool(settings.items.path) or frames["items"] is not None
    has_user_table = bool(settings.users.path) or frames["users"] is not None
    unreadable = Remedy.REREAD in changes(own, head, settings).values()
    if frames["events"] is None and (
        not settings.events.path or (_differs_from_files(own, head) and not unreadable)
    ):
        if any(frame is not None for frame in frames.values()):
            raise InputError("items= and users= need events= too: this log is read from the store.")
        if unreadable:
            check_settings(own, head, settings)
        progress("Reading the store")
        tables = _copy_of_store(client, settings, own, head, target)
        source = f"the store's version {head.version}"
        return Log(target, tables, head.baskets, has_catalogue, has_user_table, source, [])

    erased = head.forgotten and target.write_table("forgotten", own.read_table(head.forgotten))
    empty = Commit(settings=head.settings, forgotten=erased)
    ingested = ingest(
        settings, target, empty, client, progress=lambda step, *n: progress(f"Reading: {step}", *n), **frames
    )
    if not ingested.counts.events:
        raise InputError("The log is too short to evaluate: it has no events.")
    source = "the log's files" if frames["events"] is None else "a dataframe"
    return Log(
        target, ingested.tables, ingested.baskets, has_catalogue, has_user_table, source, ingested.sentences()
    )


def _differs_from_files(store: Store, head: Commit) -> bool:
    """Whether the store has events that came in no file, or a rollback withdrew some that did."""
    ledger = Ledger(store, head)
    files = {name for name, sighting in ledger.sightings.items() if sighting.stamp or sighting.size}
    return any(one.withdrawn or (one.events and one.name not in files) for one in ledger.sources.values())


def _copy_of_store(
    client: Client, settings: Settings, own: Store, head: Commit, target: Store
) -> dict[Kind, list[Ref]]:
    blocks = head.tables("block")
    if not blocks:
        raise InputError(
            f"There is no log to evaluate: events.path is not set, and {own.location} holds no events. "
            "Set events.path, pass a dataframe as events=, or let `fit` or `watch` commit some first."
        )
    stored = Partitions([partial(own.read_table, ref) for ref in blocks], BLOCK)
    with target.scratch() as scratch:  # a store keeps the order of arrival, in which events can be late
        job = Job(settings, target, scratch, USUAL_SIZES)
        tables: dict[Kind, list[Ref]] = {"block": order_blocks(job, Runner(client), stored)}
    options = {"own": own, "target": target, "key": "read-table", "pure": False, **away_from_serving(client)}
    for kind in ("items", "users", "outcomes"):
        refs = head.tables(kind)
        tables[kind] = client.gather(client.map(_copy, refs, kind=kind, **options))
    return tables


def _copy(ref: Ref, kind: Kind, own: Store, target: Store) -> Ref:
    table = own.read_table(ref)
    return target.write_table(kind, table.select([name for name in table.column_names if name != ARRIVAL]))
