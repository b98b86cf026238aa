"""The store against a plain list, under appends, compaction, rollbacks, erasure, and a crash at any write."""

from contextlib import suppress
from itertools import count
from unittest.mock import patch

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from streamrec.errors import StoreError
from streamrec.pipelines.fitting.forgetting import forget_users
from streamrec.pipelines.fitting.rolling_back import roll_back
from streamrec.pipelines.ingestion import ingest
from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.storage import Store, cleanup, log
from streamrec.storage.backends.local import Folder
from streamrec.storage.loading import catch_up
from streamrec.storage.snapshots import learn_records
from tests.fitting.shop import USERS, Shop, day, lately, scores

CRASHES = st.none() | st.integers(0, 6) | st.integers(0, 30)
FEW = USERS[:3]


class Crash(Exception):
    """The process died: this write is torn, and no later one happens."""


def crashing(job, after):
    """Run a job that dies at its write number `after`. A create may die before or after it took effect."""
    writes, put, create, delete = count(), Folder.put, Folder.create, Folder.delete

    def survive():
        if after is not None and next(writes) >= after:
            raise Crash

    def torn_put(self, files, durable=True):
        put(self, {key: data[: len(data) // 2] for key, data in files.items()}, False)
        survive()
        put(self, files, False)

    def unanswered_create(self, key, data):
        created = create(self, key, data)
        survive()
        return created

    def guarded_delete(self, key):
        survive()
        delete(self, key)

    with (
        patch.multiple(Folder, put=torn_put, create=unanswered_create, delete=guarded_delete),
        suppress(Crash),
    ):
        job()


class Machine(RuleBasedStateMachine):
    def __init__(self, shop):
        super().__init__()
        self.shop, self.store, self.days = shop, shop.store, count()
        shop.values["retention"] = {"versions": 4, "days": 0, "grace_seconds": 1e-6}
        self.lists = {0: []}  # each version's events as (version, file, user, event id)
        self.folded = {0: True}  # false where the ranker still reflects an erased user
        self.put_aside = {}  # what a rollback withdrew, by the version that it went to
        self.append(2, FEW, "fit", None)
        self.live = shop.load()

    @property
    def version(self):
        return max(self.lists)

    def attempt(self, job, crash, events, folded):
        """A job takes effect whole or not at all, and only a crash keeps it from doing so."""
        with self.shop.client.as_current():
            crashing(job, crash)
        done = self.store.latest_version() - self.version
        assert done == 1 or (done == 0 and crash is not None)
        if done:
            self.folded[self.version + 1] = folded
            self.lists[self.version + 1] = events
        return done

    def small_commit(self):
        head = self.store.head()
        draft = head.draft("batch")
        ingest(self.shop.settings, self.store, head, None).add_to(draft)
        log.compact(self.store, draft)
        cleanup.sweep(self.store, self.store.commit(draft))

    @rule(
        baskets=st.integers(1, 3),
        users=st.permutations(FEW),
        by=st.sampled_from(["fit", "batch", "batch"]),
        crash=CRASHES,
    )
    def append(self, baskets, users, by, crash):
        number = next(self.days)
        name, frame = f"day-{number}.csv", lately(day(number, baskets, users).assign(time=pd.Timestamp(0)))
        self.shop.write(name, frame)
        events = self.lists[self.version] + [
            (self.version + 1, name, *row) for row in zip(frame.user, frame.id)
        ]
        job = self.shop.fit if by == "fit" else self.small_commit
        if not self.attempt(job, crash, events, self.folded[self.version]):
            self.attempt(job, None, events, self.folded[self.version])

    @rule(back=st.integers(0, 9), source=st.integers(0, 3), reapply=st.booleans(), crash=CRASHES)
    def roll_back(self, back, source, reapply, crash):
        versions = [*(kept.version for kept in self.store.head().kept), self.version]
        target = versions[back % len(versions)]
        old, now = self.lists[target], self.lists[self.version]
        later = sorted({*now, *self.put_aside.get(target, ())} - set(old))
        omit = sorted({event[1] for event in later})[source : source + 1]
        events = old + [event for event in later if reapply and event[0] > target and event[1] not in omit]

        def job():
            roll_back(self.store, target, reapply, omit)

        if reapply and not set(old) <= set(now):
            with pytest.raises(StoreError, match="could double"):
                job()
        elif self.attempt(job, crash, events, self.folded[target]):
            self.put_aside[target] = later
            self.put_aside = {to: set(held) - set(events) for to, held in self.put_aside.items()}

    @rule(user=st.sampled_from(FEW), crash=CRASHES)
    def forget(self, user, crash):
        def without(events):
            return [event for event in events if event[2] != user]

        now = self.lists[self.version]
        if without(now) != now and self.attempt(
            lambda: forget_users(self.store, [user]), crash, without(now), False
        ):
            self.lists = {version: without(events) for version, events in self.lists.items()}
            self.put_aside = {to: without(held) for to, held in self.put_aside.items()}

    @rule()
    def reopen(self):
        expected = scores(self.shop.load(), FEW)
        self.live = catch_up(self.live, self.store)
        assert scores(self.live, FEW) == expected
        if self.folded[self.version]:
            ranker = Ranker(self.shop.settings)
            learn_records(ranker, log.records(self.store, self.store.head()))
            assert scores(Recommender(self.shop.settings, ranker), FEW) == expected
        assert cleanup.verify(self.store).problems == []

    @invariant()
    def every_kept_version_holds_its_events_once(self):
        store = Store(self.store.location)
        for version in [*(kept.version for kept in store.head().kept), self.version]:
            commit, expected = store.at(version), self.lists[version]
            blocks = [table for kind, table in log.records(store, commit) if kind == "block"]
            rows = pa.concat_tables(blocks).to_pylist() if blocks else []
            assert sorted(row["event_id"] for row in rows) == sorted(event[3] for event in expected)
            numbers = [row["sequence"] for row in rows]
            assert numbers == sorted(set(numbers)) and commit.next_sequence > max(numbers, default=-1)
            assert (
                commit.totals.events == len(rows) == 3 * commit.baskets == 3 * sum(r["first"] for r in rows)
            )

    def teardown(self):
        self.reopen()


@pytest.mark.parametrize("examples", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_the_store_behaves_like_a_plain_list(tmp_path_factory, client, monkeypatch, examples):
    monkeypatch.setattr(log, "RUN", 2)
    run_state_machine_as_test(
        lambda: Machine(Shop(tmp_path_factory.mktemp("machine"), client)),
        settings=settings(max_examples=examples, stateful_step_count=14),
    )
