"""`fit` with lanes forced on."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client

from streamrec.features.users import BASKETS, EVENTS, STEPS
from streamrec.pipelines.fitting.lanes import plan, rounds, tasks
from streamrec.storage.cleanup import needed_names
from streamrec.storage.loading import catch_up
from streamrec.storage.log import records, records_between
from tests.fitting.shop import ITEMS, day, scores

USERS = [f"user-{k}" for k in range(40)]


@pytest.fixture(autouse=True)
def few_lanes(monkeypatch):
    monkeypatch.setattr(plan, "_FORCED_LANES", 8)


def write_days(shop, numbers=range(5), lanes="always"):
    shop.values["ranker"] = {"bits": 10, "lanes": lanes}
    shop.values["events"] |= {"basket": "order", "quantity": "quantity"}
    for number in numbers:
        events = day(number, 60, USERS).assign(order=[f"o{number}-{row // 3}" for row in range(180)])
        events.loc[events.index % 45 < 3, "user"] = None  # guests
        events.loc[100, "item"] = f"new-{number}"
        returns = events[4::25].assign(order=None, id=lambda rows: "r" + rows["id"], quantity=-1)
        returns["time"] += pd.Timedelta(seconds=5)
        shop.write(f"day-{number}.csv", pd.concat([events.assign(quantity=1), returns]))
    return shop


def histories(model):
    """What is known of each user, which no weight has a part in."""
    ranker, found = model.ranker, {}
    for name in ranker.user_ids().to_pylist():
        user = ranker.histories.find(name)
        totals = ranker.histories.totals(user)[[BASKETS, EVENTS, STEPS]].tolist()
        found[name] = totals, sorted(ranker.histories.entries(user).tolist())
    return found


@pytest.mark.parametrize("count", [8, 32])  # a lane has several shards, or a part of one
def test_lanes_give_each_user_and_item_what_a_fit_in_order_gives(shop, monkeypatch, count):
    monkeypatch.setattr(plan, "_FORCED_LANES", count)
    monkeypatch.setattr(rounds, "_MOST_LAYERS", 2)
    laned, ordered = write_days(shop).fit(), write_days(shop.twin(), lanes="never").fit()
    assert scores(laned, USERS) != scores(ordered, USERS)
    assert histories(laned) == histories(ordered)
    assert laned.commit.users == ordered.commit.users
    for name, array in ordered.ranker.catalogue.state().items():
        np.testing.assert_array_equal(laned.ranker.catalogue.state()[name], array)
    assert (
        laned.ranker.model.progress.scalars[:2].tolist() == ordered.ranker.model.progress.scalars[:2].tolist()
    )
    assert laned.ranker.next_sequence == ordered.ranker.next_sequence
    store = shop.store
    assert set(store.files.names("objects")) == needed_names(store, store.head())
    assert not store.files.names("scratch")


def test_lanes_leave_out_an_item_that_was_only_dismissed(shop):
    shop.values["ranker"] = {"bits": 10, "lanes": "always"}
    shop.values["events"]["dismissed"] = {"rating": {"lt": 3}}
    shop.values["items"]["complete"] = False
    for number in range(3):
        events = day(number, 60, USERS).assign(rating=5)
        events.loc[100, ["item", "rating"]] = f"dud-{number}", 1
        if number == 1:
            events.loc[130, "item"] = "dud-0"
        shop.write(f"day-{number}.csv", events)
    assert [item for item in shop.fit().recommend(n=500).items if item.startswith("dud")] == ["dud-0"]


def test_lanes_give_the_same_bits_on_any_workers_and_with_tasks_that_ran_twice(shop, monkeypatch):
    expected = scores(write_days(shop).fit(), USERS)
    for name in ("open_run", "learn_lane", "merge_pairs", "merge_lanes"):
        monkeypatch.setattr(tasks.LaneJob, name, twice(getattr(tasks.LaneJob, name)))
    monkeypatch.setattr(plan, "PIECE_EVENTS", 70)  # the same rounds, dealt in several pieces
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with Client(processes=False, dashboard_address="127.0.0.1:0", set_as_default=False, **options) as alone:
        assert scores(write_days(shop.twin()).fit(client=alone), USERS) == expected


def twice(task):
    def run(*arguments):
        task(*arguments)
        return task(*arguments)

    run.__name__ = task.__name__
    return run


@pytest.mark.parametrize("damaged", [False, True])
def test_interrupted_fit_goes_on_from_its_last_round_if_that_is_whole(shop, monkeypatch, damaged):
    expected, kept, keep = scores(write_days(shop.twin()).fit(), USERS), [], rounds.Checkpoints.keep

    def keep_then_die(self, checkpoint):
        keep(self, checkpoint)
        kept.append(checkpoint)
        if len(kept) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(rounds.Checkpoints, "keep", keep_then_die)
    with pytest.raises(KeyboardInterrupt):
        write_days(shop).fit()
    if damaged:
        Path(shop.store.location, "objects", kept[-1].snapshot.shared.name, "zarr.json").unlink()
    assert scores(shop.fit(), USERS) == expected
    finished = [checkpoint.rounds for checkpoint in kept]
    assert finished[3:] == list(range(0 if damaged else 3, finished[-1] + 1))


def test_lanes_go_on_from_a_snapshot_and_a_live_model_follows(shop):
    live, twin = write_days(shop, range(2)).fit(), write_days(shop.twin(), range(5), "never")
    ITEMS.assign(kind=ITEMS["kind"][::-1].to_numpy()).to_csv(shop.folder / "items.csv", index=False)
    latest = write_days(shop, range(2, 5)).fit()
    assert histories(latest) == histories(twin.fit())
    assert scores(catch_up(live, shop.store), USERS) == scores(latest, USERS)
    assert histories(shop.load(1)) == histories(live)
    assert histories(shop.fit(rebuild=True)) == histories(latest)


def test_visitors_join_their_accounts_across_lanes_as_in_order(shop):
    random, models = np.random.default_rng(0), []
    days = [day(number, 150) for number in range(4)]
    for events in days:  # a device may serve several accounts, and may have an account's id
        devices = random.choice([f"device-{k}" for k in range(120)] + USERS[:3], 150)
        users = np.where(random.random(150) < 0.25, random.choice(USERS, 150), None)
        events["user"], events["device"] = users.repeat(3), devices.repeat(3)
    for each, lanes in ((shop, "always"), (shop.twin(), "never")):
        each.values["ranker"] = {"bits": 10, "lanes": lanes}
        each.values["events"]["visitor"] = "device"
        for number, events in enumerate(days):
            each.write(f"day-{number}.csv", events)
            model = each.fit() if number % 2 else None
        models.append(model)
    assert histories(models[0]) == histories(models[1])
    assert models[0].commit.users == models[1].commit.users
    for device in (f"device-{k}" for k in range(120)):
        known = [model.ranker.histories for model in models]
        totals = [
            each.totals(each.find(device)).tolist() if each.find(device) >= 0 else None for each in known
        ]
        assert totals[0] == totals[1]


def test_stretches_of_a_log_give_every_record_once(shop):
    for number in range(3):
        ITEMS.assign(kind=f"k{number}").to_csv(shop.folder / "items.csv", index=False)
        write_days(shop, [number], "never").fit()
    commit = shop.store.head().model_copy(update={"snapshot": None})

    def rows(tables):
        return [(kind, row) for kind, table in tables for row in table.to_pylist()]

    whole = rows(records(shop.store, commit))
    assert sum(row.get("sequence") == -1 for _, row in whole) > 10
    for cuts in ([1, 2, 3, 4], [179, 180, 181, 360], [100, 538, 539, 540, 541]):
        stretches = pairwise([0, *cuts, np.inf])
        assert [row for at in stretches for row in rows(records_between(shop.store, commit, *at))] == whole


def test_by_default_only_a_large_run_gets_lanes_and_more_as_it_grows(shop):
    assert plan.plan_lanes(shop.settings, plan.LEAST_EVENTS - 1) is None
    plans = [plan.plan_lanes(shop.settings, events) for events in (plan.LEAST_EVENTS, 5 * 10**7, 10**9)]
    assert [each.lanes for each in plans] == [8, 16, 32]
    pieces = [piece for each in plans[-1].rounds for piece in each]
    assert all(one[1] == other[0] for one, other in pairwise(pieces))
    assert max(stop - start for start, stop in pieces) <= plan.PIECE_EVENTS
    shop.values["ranker"]["lanes"] = "never"
    assert plan.plan_lanes(shop.settings, 10**9) is None
