"""`forget`: erase users from every version that a store keeps."""

import time
from collections import Counter
from collections.abc import Collection
from math import inf
from typing import NamedTuple

from streamrec.errors import InputError
from streamrec.pipelines.forests import shortlists
from streamrec.pipelines.ingestion.feeds.inbox import Inbox, without_held
from streamrec.rows import check_events
from streamrec.storage import exposures
from streamrec.storage.cleanup import amend, needed_names, sweep
from streamrec.storage.commits import Commit
from streamrec.storage.forgetting import Eraser, forgotten, with_linked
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


def forget_users(store: Store, ids: Collection[str]) -> Forgotten:
    """Commit the store without some users and with their marks, then remove every file that held them."""
    if not ids or not all(ids):
        raise InputError("The id of a user to forget is empty. Give some with --user or --users.")
    replaced: set[str] = set()  # removed by name, whatever the clocks that dated them

    def attempt(head: Commit) -> Forgotten:
        replaced.update(needed_names(store, head))
        settings, users = settings_of(store, head), set(ids)
        if settings.events.visitor:
            feeds = [feed for feed in Inbox(store).take(head, settings, inf).feeds if feed.kind == "events"]
            users = with_linked(
                store, head, ids, [check_events(feed.table, settings).events for feed in feeds]
            )
        eraser = Eraser(store, users)
        draft = eraser.without_users(head).draft("forget")
        amend(store, head, draft, lambda earlier: without_held(eraser.without_traces(earlier)))
        waiting = Inbox(store).erase(head, draft, settings, users)
        # Also those whom no version holds get a mark, since a source may have rows of theirs that are unread.
        draft.forgotten = eraser.mark(head, [check_events(waiting, settings).events])
        draft.totals = draft.totals.plus(skipped=len(waiting))
        if eraser.found:
            ranker = ranker_at(store, settings, head)
            ranker.forget(users)
            draft.snapshot = save_snapshot(store, ranker, draft.version, usable_snapshot(head))
            draft.forest = shortlists.forget_users(store, usable_forest(head), users)
            draft.users, draft.items = ranker.user_count, ranker.item_count
            draft.lacking = dict(Counter(head.lacking) - (withdrawn(store, head) - withdrawn(store, draft)))
            draft.start_lineage()
        draft.horizon = time.time()  # no grace: readers and writers that hold older files start again
        rows = eraser.count(head)
        if eraser.found or len(waiting):
            rows["block"] += len(waiting)
        return Forgotten(store.commit(draft), rows, len(users.difference(ids)))

    done = in_turn(store, attempt)
    if shown := store.with_head(lambda head: exposures.erase(store, head, forgotten(store, head))):
        done.rows["exposures"] = shown
    store.drop_retired(done.commit)
    Inbox(store).clear(done.commit)
    store.with_head(lambda head: sweep(store, head, replaced))
    return done
