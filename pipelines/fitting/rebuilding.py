"""Applying changed settings to a log whose events stay, so that none has to be read again."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.pipelines.ingestion import ingest
from streamrec.pipelines.ingestion.ledger import PART, LearnedTable, Ledger
from streamrec.pipelines.ingestion.posted import filed, overlay, stored_rows
from streamrec.pipelines.reading.paths import find_places
from streamrec.records import TEXTS, with_columns
from streamrec.rows.columns import PROFILED, Subject, profile_columns, profiled_in_log
from streamrec.rows.profiles import merge_profiles, narrowed, only_tokens
from streamrec.settings import Settings
from streamrec.storage.commits import Commit, Entry, Ref
from streamrec.storage.log import append_renumbered, read_entry, select
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import described_otherwise, settings_of

if TYPE_CHECKING:
    from distributed import Client


def rewritten(
    store: Store, head: Commit, settings: Settings, client: "Client", frames: Mapping[str, Any]
) -> Commit:
    """A copy of `head` whose log is as these settings would have made it. See `Remedy.REWRITE`."""
    old, base = settings_of(store, head), head.model_copy(update={"parts": dict(head.parts)})
    if subjects := described_otherwise(old, settings):
        _describe_anew(store, base, old, settings, subjects, client, frames)
    new, was = settings.events, old.events
    if (set(new.weights), new.context, new.passed_over) != (set(was.weights), was.context, was.passed_over):
        _narrow_blocks(store, base, settings)
    return base


def _describe_anew(
    store: Store,
    base: Commit,
    old: Settings,
    settings: Settings,
    subjects: list[Any],
    client: "Client",
    frames: Mapping[str, Any],
) -> None:
    """Read the items or the users again, and put them at the start of the log."""
    ledger = Ledger(store, base)
    framed = [name for name in ledger.state.catalogues if not getattr(settings, name).path]
    only, passed = _what_to_read(old, settings, subjects, framed, frames)
    empty = Commit(version=base.version, settings=base.settings, forgotten=base.forgotten)
    fresh = ingest(only, store, empty, client, **passed)

    start = min((entry.first for entry in base.log), default=base.version)
    for name in subjects:
        earlier, refs = base.tables(name), fresh.tables[name]
        if getattr(old, name).id == getattr(settings, name).id:
            refs = refs + _unlisted(store, settings, name, earlier, refs)
        refs = refs + overlay(store, settings, name, earlier, refs, anew=True)
        entries = (Entry(kind=name, ref=ref, first=start, last=start) for ref in refs)
        base.log = (*entries, *(entry for entry in base.log if entry.kind != name))
    ledger.state.catalogues |= Ledger(store, Commit(parts={PART: fresh.part})).state.catalogues
    if "items" in subjects and settings.items.is_whole_catalogue:  # the run reads it again, against the log
        ledger.state.catalogues["items"] = LearnedTable()
    ledger.digests.clear()
    base.parts[PART] = ledger.to_part()


def _what_to_read(
    old: Settings, settings: Settings, subjects: list[Any], framed: list[str], frames: Mapping[str, Any]
) -> tuple[Settings, dict[str, Any]]:
    """The settings and dataframes with which `ingest` reads only what describes the `subjects`.

    `framed` are the subjects whose rows the store took from a dataframe.
    """
    given = [name for name in PROFILED if frames.get(name) is not None]
    widened = [
        name for name in subjects if profile_columns(settings, name).keys() - profile_columns(old, name)
    ]
    for name in widened:
        if name in framed and name not in given:
            raise InputError(
                f"The store's {name} came from a dataframe. To add a column, pass it again as {name}=."
            )
    unread = [name for name in PROFILED if name not in subjects or (name in framed and name not in given)]
    only = settings.model_copy(update={name: type(getattr(settings, name))() for name in unread})
    passed: dict[str, Any] = {name: frames[name] for name in given if name in subjects}
    paths: tuple[str, ...] = ()
    if set(widened).intersection(profiled_in_log(only, passed)):  # the log is read for those columns alone
        passed["events"] = frames.get("events")
        paths = tuple(path for path in settings.events.path if find_places(path, settings.store))
    return only.model_copy(update={"events": only.events.model_copy(update={"path": paths})}), passed


def _unlisted(
    store: Store, settings: Settings, subject: Subject, earlier: list[Ref], fresh: list[Ref]
) -> list[Ref]:
    """The rows of those whom no source lists any more. They keep the fields that are still named."""
    rows = merge_profiles([filed(stored_rows(store, earlier))])
    for ref in fresh:
        rows = rows.filter(pc.invert(pc.is_in(rows["id"], store.read_table(ref, ["id"])["id"])))
    return [store.write_table(subject, narrowed(rows, settings, subject))] if len(rows) else []


def _narrow_blocks(store: Store, base: Commit, settings: Settings) -> None:
    """Take the types, the context and the passed-over items that are no longer named out of the blocks."""
    names, blocks = settings.events, base.entries("block")
    base.log = tuple(e for e in base.log if e.kind != "block")
    base.next_sequence = 0
    base.baskets = 0
    for entry in blocks:
        table = read_entry(store, entry)
        if names.type:
            table = select("block", table, pc.is_in(table["type"], pa.array(names.weights)).to_numpy())
        dropped = entry.ref.rows - len(table)
        base.totals = base.totals.plus(events=-dropped, skipped=dropped)
        if not len(table):
            continue
        table = with_columns(table, occasion=only_tokens(table["occasion"], [f"{n}=" for n in names.context]))
        if not names.passed_over:
            table = with_columns(table, passed_over=pa.nulls(len(table), TEXTS))
        append_renumbered(store, base, table)
