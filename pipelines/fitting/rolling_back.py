"""`rollback`: a new commit that restores an earlier version."""

import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow.compute as pc

from streamrec.errors import InputError, suggest
from streamrec.pipelines import quality
from streamrec.pipelines.cluster.connection import connect
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.pipelines.cluster.progress import showing_progress
from streamrec.pipelines.fitting.learning import learn_draft, unlearn
from streamrec.pipelines.ingestion import sources
from streamrec.pipelines.ingestion.ledger import PART, LearnedTable, Ledger
from streamrec.pipelines.ingestion.posted import hiding_rows
from streamrec.storage.backends.faults import Damaged
from streamrec.storage.cleanup import find_damage, tidy
from streamrec.storage.commits import Commit
from streamrec.storage.retention import make_landmarks
from streamrec.storage.snapshots import usable_snapshot
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import described_otherwise, settings_of
from streamrec.storage.withdrawals import PROFILE_SOURCES, restore_log, void_orders
from streamrec.storage.writer_pause import in_turn


class RolledBack(NamedTuple):
    """The new commit, and how many events each source lost; negative where it gained some back.

    `damaged` counts the later events that were in damaged blocks, and so could not be kept. `hidden` counts
    the items that stay unavailable, although they were available at the version.
    """

    commit: Commit
    withdrawn: Counter[str]
    damaged: int
    hidden: int


def roll_back(
    store: Store, version: int, reapply: bool = False, omit: Sequence[str] = (), scheduler: str | None = None
) -> RolledBack:
    """Restore `version`. With `reapply`, later events are learned again, but for the sources in `omit`."""

    def attempt(head: Commit) -> RolledBack:
        target = store.at(version, head)
        names = sources.names(store, head)
        omitted = {number for name in omit for number in _numbers(name, names)}
        damage = find_damage(store, {*target.log_refs(), *target.learned_refs(), *head.refs()})
        if damaged_log := [ref for ref in target.log_refs() if ref in damage]:
            raise Damaged(damage[damaged_log[0]][0])

        draft = head.draft(f"rollback to {version}")
        draft.settings = target.settings | {"retention": head.settings["retention"]}
        draft.snapshot = target.snapshot
        draft.forest = target.forest
        draft.parts[quality.PART] = target.part(quality.PART)
        draft.users, draft.items = target.users, target.items
        draft.start_lineage()
        make_landmarks(draft, version, head.version)
        # Later rows of items and users are of no use under settings that name other columns.
        unfit = described_otherwise(settings_of(store, head), settings_of(store, target))
        left_out = omitted | {PROFILE_SOURCES[name] for name in unfit}
        lost = restore_log(store, head.without(damage), target, draft, left_out if reapply else None)
        void_orders(store, draft, omitted, settings_of(store, target).events)
        sources.withdraw(store, head, draft, set(draft.lacking), {n for n in omitted if n >= 0})
        if damage.keys() & target.learned_refs() or not usable_snapshot(target):
            unlearn(draft)
        if not draft.snapshot or draft.log != target.log:
            _learn(store, draft, scheduler)
        current = [name for name, number in PROFILE_SOURCES.items() if number not in omitted]
        _read_again(store, head, draft, current)
        hidden = _keep_hidden(store, head.without(damage), draft) if "items" in current else 0
        withdrawn: Counter[str] = Counter()
        for number, events in lost.items():
            withdrawn[names[number]] += events
        damaged = sum(entry.ref.rows for entry in head.entries("block") if entry.ref in damage)
        return RolledBack(store.commit(draft), withdrawn, damaged, hidden)

    done = in_turn(store, attempt)
    tidy(store, done.commit)
    return done


def _read_again(store: Store, head: Commit, draft: Commit, subjects: Sequence[str]) -> None:
    """Have the next run read the tables of these subjects if they lost rows, since they describe the present.

    A blank file before its own makes a table look changed, until a rollback that excepts it takes that away.
    """
    ledger, lost = Ledger(store, draft), {entry.kind for entry in set(head.log) - set(draft.log)}
    for name, (stamps, contents) in list(ledger.state.catalogues.items()):
        if name not in subjects and contents[:1] == (None,):
            ledger.state.catalogues[name] = LearnedTable(stamps[1:], contents[1:])
        elif name in subjects and contents[:1] != (None,) and name in lost:
            ledger.state.catalogues[name] = LearnedTable(("", *stamps), (None, *contents))
    draft.parts[PART] = ledger.to_part()


def _keep_hidden(store: Store, head: Commit, draft: Commit) -> int:
    """Keep the items that are now unavailable so, since a rollback restocks nothing. Returns how many."""
    now, then = (hiding_rows(store, at.tables("items")) for at in (head, draft))
    rows = now.filter(pc.invert(pc.is_in(now["id"], then["id"])))
    if len(rows):
        draft.append("items", [store.write_table("items", rows)])
    return len(rows)


def _numbers(name: str, names: dict[int, str]) -> list[int]:
    """The sources that a user means: by their listed name, their path, or their file's own name."""
    known = names | {number: kind for kind, number in PROFILE_SOURCES.items()}
    exact = [number for number, source in known.items() if source in (name, os.path.abspath(name))]
    found = exact or [number for number, source in known.items() if source.endswith(f"/{name}")]
    if len(alike := sorted({known[number] for number in found})) > 1:
        raise InputError(f"{name!r} could be {' or '.join(alike[:5])}. Give the whole path.")
    if not found:
        raise InputError(f"The store has no source {name!r}. {suggest(name, list(known.values())[-20:])}")
    return found


def _learn(store: Store, draft: Commit, scheduler: str | None) -> None:
    settings = settings_of(store, draft)
    with connect(scheduler=scheduler) as client, showing_progress(client.dashboard_link) as progress:
        check_workers(client, settings)
        learn_draft(client, store, settings, draft, progress)
