"""`forget`: erase a user from every version that a store keeps."""

import time
from collections import Counter
from typing import NamedTuple

from streamrec.errors import InputError
from streamrec.pipelines.forests import shortlists
from streamrec.pipelines.ingestion.feeds.inbox import Inbox, without_held
from streamrec.rows import check_events
from streamrec.storage.cleanup import amend, needed_names, sweep
from streamrec.storage.commits import Commit
from streamrec.storage.forgetting import Eraser
from streamrec.storage.snapshots import ranker_at, save_snapshot, usable_forest, usable_snapshot
from streamrec.storage.store import Store
from streamrec.storage.stored_settings import settings_of
from streamrec.storage.withdrawals import withdrawn
from streamrec.storage.writer_pause import in_turn


class Forgotten(NamedTuple):
    """The store's latest commit, whether it is new, and the rows erased from its log, by kind."""

    commit: Commit
    committed: bool
    rows: Counter[str]


def forget_user(store: Store, user: str) -> Forgotten:
    """Commit the store without a user, then remove every file that held them."""
    if not user:
        raise InputError("The id of the user to forget is empty. Give one with --user.")
    replaced: set[str] = set()  # removed by name, whatever the clocks that dated them

    def attempt(head: Commit) -> Forgotten:
        replaced.update(needed_names(store, head))
        eraser = Eraser(store, user)
        draft = eraser.without_user(head).draft("forget")
        amend(store, head, draft, lambda earlier: without_held(eraser.without_traces(earlier)))
        settings = settings_of(store, head)
        waiting = Inbox(store).erase(head, draft, settings, user)
        if not (eraser.found or len(waiting)):
            return Forgotten(head, False, Counter())

        ranker = ranker_at(store, settings, head)
        ranker.forget([user])
        draft.snapshot = save_snapshot(store, ranker, draft.version, usable_snapshot(head))
        draft.forest = shortlists.forget_user(store, usable_forest(head), user)
        draft.users, draft.items = ranker.user_count, ranker.item_count
        draft.forgotten = eraser.mark(head, check_events(waiting, settings).events["time"].to_pylist())
        draft.totals = draft.totals.plus(skipped=len(waiting))
        draft.lacking = dict(Counter(head.lacking) - (withdrawn(store, head) - withdrawn(store, draft)))
        draft.start_lineage()
        draft.horizon = time.time()  # no grace: readers and writers that hold older files start again
        return Forgotten(store.commit(draft), True, eraser.count(head) + Counter(block=len(waiting)))

    done = in_turn(store, attempt)
    # Also when nothing was found, which finishes a run that was cut short after its commit.
    store.drop_retired(done.commit)
    Inbox(store).clear(done.commit)
    store.with_head(lambda head: sweep(store, head, replaced if done.committed else ()))
    return done
