"""`forget`: erase users from every version that a store keeps."""

import time
from collections import Counter
from collections.abc import Collection
from math import inf
from typing import NamedTuple

import pyarrow as pa

from streamrec.errors import InputError
from streamrec.features.logins import LATEST
from streamrec.pipelines.forests import shortlists
from streamrec.pipelines.ingestion.feeds.inbox import Inbox, without_held
from streamrec.rows import check_events
from streamrec.rows.erased import Marks
from streamrec.settings import Settings
from streamrec.storage import exposures
from streamrec.storage.cleanup import amend, needed_names, sweep
from streamrec.storage.commits import Commit
from streamrec.storage.forgetting import Eraser, forgotten, marks_of
from streamrec.storage.people import Erasure, People
from streamrec.storage.snapshots import ranker_at, save_snapshot, usable_forest, usable_snapshot
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import settings_of
from streamrec.storage.withdrawals import withdrawn
from streamrec.storage.writer_pause import in_turn


class Forgotten(NamedTuple):
    """The new commit, and the rows erased from its log by kind. They are empty if no version held any."""

    commit: Commit
    rows: Counter[str]
    linked: int  # the further ids that a login ties to those given, and that went with them
    only_visitors: list[str]  # ids that were given as users and left alone, since only a visitor has them


def forget_users(store: Store, users: Collection[str], visitors: Collection[str] = ()) -> Forgotten:
    """Commit the store without some people and with their marks, then remove every file that held them."""
    if not (users or visitors) or not all([*users, *visitors]):
        raise InputError("The id of a user to forget is empty. Give some with --user, --users or --visitor.")
    spelled_plainly: list[int] = []
    replaced: set[str] = set()  # removed by name, whatever the clocks that dated them

    def attempt(head: Commit) -> Forgotten:
        replaced.update(needed_names(store, head))
        erasure = _erasure_of(store, head, users, visitors)
        spelled_plainly[:] = erasure.spelled_plainly
        return _commit_without(store, head, erasure)

    def erase_exposures(head: Commit) -> int:
        marks = forgotten(store, head)
        marks.until |= dict.fromkeys(spelled_plainly, LATEST)
        return exposures.erase(store, head, marks)

    done = in_turn(store, attempt)
    if shown := store.with_head(erase_exposures):
        done.rows["exposures"] = shown
    store.drop_retired(done.commit)
    Inbox(store).clear(done.commit)
    store.with_head(lambda head: sweep(store, head, replaced))
    return done


def _erasure_of(store: Store, head: Commit, users: Collection[str], visitors: Collection[str]) -> Erasure:
    """All that belongs to the people with some ids."""
    settings, marks = settings_of(store, head), marks_of(store, head)
    if settings.events.visitor:
        feeds = [feed for feed in Inbox(store).take(head, settings, inf).feeds if feed.kind == "events"]
        waiting = [_checked(feed.table, settings, marks) for feed in feeds]
        erasure = People(store, head, marks, waiting).named(users, visitors)
    elif visitors:
        raise InputError(
            f"The store {store.location} has no visitors, as events.visitor is not set. Use --user."
        )
    else:
        erasure = People(store, head, marks, []).with_ids(users)
    erasure.marks.unmarked = marks.unmarked
    return erasure


def _commit_without(store: Store, head: Commit, erasure: Erasure) -> Forgotten:
    """Take some people out of the log, the earlier versions, the inbox and the ranker."""
    settings, eraser = settings_of(store, head), Eraser(store, erasure)
    draft = eraser.without_users(head).draft("forget")
    if erasure.tills:
        tills = erasure.till_rows(head.latest_time() or 0)
        draft.append("outcomes", [store.write_table("outcomes", tills)])
    amend(store, head, draft, lambda earlier: without_held(eraser.without_traces(earlier)))
    waiting = Inbox(store).erase(head, draft, settings, erasure.marks)
    # Also those whom no version holds get a mark, since a source may have rows of theirs that are unread.
    draft.forgotten = eraser.mark(head, [_checked(waiting, settings, erasure.marks)])
    draft.totals = draft.totals.plus(skipped=len(waiting))
    if eraser.found:
        ranker = ranker_at(store, settings, head)
        ranker.forget(erasure.marks.until)
        draft.snapshot = save_snapshot(store, ranker, draft.version, usable_snapshot(head))
        draft.forest = shortlists.forget_users(store, usable_forest(head), erasure.marks.until)
        draft.users, draft.items = ranker.user_count, ranker.item_count
        draft.lacking = dict(Counter(head.lacking) - (withdrawn(store, head) - withdrawn(store, draft)))
        draft.start_lineage()
    draft.horizon = time.time()  # no grace: readers and writers that hold older files start again
    rows = eraser.count(head)
    if eraser.found or len(waiting):
        rows["block"] += len(waiting)
    return Forgotten(store.commit(draft), rows, erasure.linked, erasure.only_visitors)


def _checked(events: pa.Table, settings: Settings, marks: Marks) -> pa.Table:
    """The inbox's events as the log would spell them, those of forgotten users included."""
    return check_events(events, settings, marks=Marks(unmarked=marks.unmarked)).rows
