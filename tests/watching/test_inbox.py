import gzip
import math
import random
from contextlib import closing

import pytest

from streamrec.errors import StoreError
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.pipelines.watching.chores import Snapshots, Sweeps
from streamrec.storage import Store
from streamrec.storage.backends.local import Folder
from streamrec.storage.backends.s3 import Bucket
from streamrec.storage.loading import catch_up
from tests.fitting.shop import ITEMS, USERS, day, flip_bit, scores
from tests.s3 import s3  # noqa: F401
from tests.watching.conftest import SteppedWatcher, ids, logged, post, rows


def test_rows_whose_file_was_not_made_are_tried_again_and_never_acknowledged_unstored(shop, monkeypatch):
    create, made = Folder.create, iter([False, True])
    monkeypatch.setattr(Folder, "create", lambda *given: next(made, False) and create(*given))
    post(shop, events=rows(0))
    with pytest.raises(StoreError, match="Send the rows again"):
        post(shop, events=rows(1))
    assert len(shop.files("inbox/*")) == 1


def test_fit_learns_posted_events_as_it_learns_a_file_and_empties_the_inbox(shop):
    assert post(shop, events=rows(0)[:20]) == {"accepted": 20, "rejected": [], "skipped": []}
    post(shop, events=rows(0)[20:])
    assert scores(shop.fit()) == scores(shop.twin().fit(0))
    assert not shop.files("inbox/*")


def test_a_bad_row_is_rejected_by_its_index_and_the_others_are_stored(shop):
    good = rows(0)[:2]
    answer = post(shop, events=[good[0], {**good[1], "user": None}, 7, good[1], {**good[1], "time": "soon"}])
    assert answer["accepted"] == 2
    assert [row["index"] for row in answer["rejected"]] == [1, 2, 4]
    assert answer["rejected"][0]["reason"] == "'user' is empty"
    shop.fit()
    assert logged(shop) == ids(good)


def test_a_row_that_will_teach_nothing_is_reported_as_skipped(shop):
    shop.values["events"] |= {
        **{name: name for name in ("type", "basket", "quantity", "visitor")},
        "weights": {"view": 1, "purchase": 5},
        "undo": ["refund"],
        "keep": {"status": {"not": "cancelled"}},
        "shown": {"type": "impression"},
        "dismissed": {"type": "hide"},
    }
    purchase = rows(0)[0] | {"type": "purchase", "basket": "o1", "quantity": 1, "status": "paid"}
    useful = [
        {},
        {"type": "refund"},
        {"status": "cancelled"},
        {"type": "login", "item": None, "visitor": "b1"},
        {"type": "impression"},
        {"type": "impression", "item": "another"},
        {"type": "hide"},
    ]
    useless = [
        {"type": "purchse", "visitor": "b1"},
        {"quantity": 0, "basket": None, "id": None},
        {"type": "view", "status": "cancelled"},
        {"type": "impression", "user": None},
    ]
    answer = post(shop, events=[purchase | change for change in [*useless, *useful, {"time": "soon"}]])
    assert (answer["accepted"], len(answer["rejected"])) == (len(useful), 1)
    assert [(row["index"], row["reason"]) for row in answer["skipped"]] == [
        (0, "type not in events.weights: 'purchse'"),
        (1, "quantity of zero or less"),
        (2, "'status' not in events.keep: 'cancelled'"),
        (3, "shown to a guest, or dismissed by one"),
    ]


def test_a_request_without_a_good_row_stores_nothing(shop):
    assert post(shop, events=[]) == {"accepted": 0, "rejected": [], "skipped": []}
    assert post(shop, events=[{}])["accepted"] == post(shop, items=[{}])["accepted"] == 0
    assert not shop.files()


@pytest.mark.slow
def test_every_row_that_is_accepted_can_be_committed_with_any_others(shop, watchers):
    odd = [
        None,
        "",
        " ",
        0,
        -1,
        2**70,
        1.5,
        1e300,
        True,
        "x",
        "\ud800",
        "\0",
        [],
        ["a", 1],
        {"a": {}},
        "1/13/2024",
    ]
    columns = {"basket": "basket", "order": "order", "quantity": "quantity", "context": "device"}
    shop.values["events"] |= columns | {"passed_over": "shown", "bad_outcome": "returned"}
    watcher, chance, accepted = watchers(shop), random.Random(0), 0
    keys = [*rows(0)[0], *columns.values(), "shown", "returned"]
    for number, row in enumerate(rows(0)[:32]):
        answer = post(shop, events=[row | {key: chance.choice(odd)} for key in keys])
        accepted += answer["accepted"] + len(answer["skipped"])
        post(shop, items=[{"item": chance.choice(odd), "kind": chance.choice(odd)}])
        if number % 8 == 7:
            watcher.round()
    totals = shop.store.head().totals
    assert (totals.to_json()["read"], totals.rejected) == (accepted, 0)
    assert shop.load().ranker.next_sequence == totals.events > 0


def test_a_retry_adds_nothing_before_or_after_the_first_is_committed(shop, watchers):
    watcher = watchers(shop)
    for repeats in (2, 1):
        for _ in range(repeats):
            post(shop, events=rows(0))
        watcher.round()
    assert logged(shop) == ids(rows(0))
    assert shop.store.head().totals.duplicates == 2 * len(rows(0))


def test_files_that_outlive_their_commit_are_not_taken_again(shop, watchers):
    del shop.values["events"]["id"]
    post(shop, events=rows(0))
    files = shop.files("inbox/*")
    watchers(shop).round()
    for path, content in files.items():  # as after a crash between the commit and the deleting
        path.write_bytes(content)
    post(shop, events=rows(1))
    watchers(shop).round()
    assert shop.store.head().totals.events == len(rows(0) + rows(1))
    assert not shop.files("inbox/*")


@pytest.mark.slow
def test_a_write_that_s3_repeats_after_its_file_was_taken_adds_nothing(shop, watchers, s3, monkeypatch):  # noqa: F811
    monkeypatch.setattr(Bucket, "echo_seconds", 3600)
    del shop.values["events"]["id"]
    shop.values["store"] = f"{s3.url}/store"
    watcher, files = watchers(shop), Store(shop.values["store"]).files
    post(shop, events=rows(0))
    (key,) = (f"inbox/{name}" for name in files.names("inbox"))
    content = files.get(key)
    watcher.round()
    post(shop, events=rows(1))
    watcher.round()
    assert files.create(key, content)
    watcher.round()
    assert len(logged(shop, "item")) == len(rows(0) + rows(1)) and not files.names("inbox")


def test_a_backlog_is_taken_in_batches_oldest_first(shop):
    for number in range(3):
        post(shop, events=rows(number))
    batch = Inbox(shop.store).take(shop.store.head(missing_ok=True), shop.settings, limit=40)
    assert batch.more
    assert sorted(batch.feeds[0].table["id"].to_pylist()) == ids(rows(0) + rows(1))


def test_a_posted_item_is_added_or_hidden_and_keeps_its_attributes(shop):
    post(shop, events=rows(0))
    shop.fit()
    post(shop, items=[{"item": "new", "kind": "k1"}, {"item": "i1", "available": False}])
    model = shop.fit()
    kind = set(ITEMS["item"][ITEMS["kind"] == "k1"])
    assert set(model.recommend(n=30, where={"kind": "k1"}).items) == kind - {"i1"} | {"new"}
    post(shop, items=[{"item": "i1", "available": True}])
    assert "i1" in shop.fit().recommend(n=30, where={"kind": "k1"}).items


@pytest.mark.slow
def test_a_posted_date_is_read_as_the_log_settled(shop):
    event = {"user": "u", "item": "i1", "time": "01/02/2024"}
    assert "time_format" in post(shop, events=[event])["rejected"][0]["reason"]
    shop.fit(events=day(0).assign(time="31/01/2024"))
    assert post(shop, events=[event])["accepted"] == 1
    shop.fit()
    assert logged(shop, "time")[-1] - logged(shop, "time")[0] == 86_400e6


def test_a_damaged_inbox_file_is_named_and_the_others_go_on(shop, watchers, capsys):
    post(shop, events=rows(0))
    (damaged,) = shop.files("inbox/*")
    flip_bit(damaged)
    post(shop, events=rows(1))
    watcher = watchers(shop)
    watcher.round()
    assert logged(shop) == ids(rows(1))
    assert f"{damaged} is damaged" in capsys.readouterr().err
    assert watcher.metric("problems") == 1
    with pytest.raises(StoreError, match=r"inbox .* is damaged"):
        shop.run("verify")


@pytest.mark.parametrize("known", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_forget_erases_from_the_inbox_and_leaves_the_other_rows_waiting(shop, known):
    gone = USERS[:2]
    before = rows(0, users=USERS if known else USERS[2:])
    post(shop, events=before)
    shop.fit()
    post(shop, events=rows(1))
    post(shop, events=rows(2, users=USERS[2:]))
    for user in gone:
        shop.run("forget", "--user", user)

    stored = [gzip.decompress(data) if "inbox/" in str(path) else data for path, data in shop.files().items()]
    assert not [user for user in gone for data in stored if user.encode() in data]
    waiting = Inbox(shop.store).take(shop.store.head(), shop.settings, math.inf).feeds[0].table
    others = [row for row in rows(1) + rows(2, users=USERS[2:]) if row["user"] not in gone]
    assert sorted(waiting["id"].to_pylist()) == ids(others)
    post(shop, events=rows(1))  # a late retry does not bring them back
    shop.fit()
    assert logged(shop) == ids(others + [row for row in before if row["user"] not in gone])


def user_attributes(shop):
    """By user, the attributes in the store's last row for them."""
    store, found = shop.store, {}
    for entry in store.head().entries("users"):
        rows = store.read_table(entry.ref, ["id", "attributes"]).to_pylist()
        found |= {row["id"]: [text[-1] for text in row["attributes"]] for row in rows if row["attributes"]}
    return found


def test_a_posted_user_row_changes_only_what_it_names(shop):
    shop.values["users"] = {"attributes": ["tier", "town"]}
    answer = post(shop, users=[{"user": "new", "tier": "a", "town": "x"}, {"tier": "b"}])
    assert (answer["accepted"], answer["rejected"][0]["index"]) == (1, 1)
    shop.write("day.csv", day(0).assign(tier="c", town="y"))
    shop.fit()
    post(shop, users=[{"user": "new", "tier": "b"}])
    assert not shop.fit().recommend("new").guest
    assert user_attributes(shop)["new"] == ["b", "x"]


def test_forget_erases_a_waiting_user_row_and_keeps_the_others_in_order(shop):
    shop.values["users"] = {"attributes": ["tier"]}
    shop.write("day.csv", day(0).assign(tier="c"))
    shop.fit()
    post(shop, users=[{"user": "stays", "tier": "a"}])
    post(shop, users=[{"user": "leaves", "tier": "a"}, {"user": "stays", "tier": "b"}])
    post(shop, events=[rows(1)[0] | {"user": "leaves"}, rows(1)[1]])
    shop.run("forget", "--user", "leaves")
    assert not shop.files("inbox/*")
    assert shop.fit().recommend("leaves").guest
    assert user_attributes(shop)["stays"] == ["b"]
    assert logged(shop) == ids(rows(0) + rows(1)[1:2])


def test_a_posted_row_lists_the_commits_at_most_four_times_on_its_way_to_a_model(shop, monkeypatch):
    model, listed, names = shop.fit(0), [], Folder.names
    with closing(SteppedWatcher(shop)) as watcher:
        monkeypatch.setattr(Snapshots, "tend", lambda *_: None)
        monkeypatch.setattr(Sweeps, "tend", lambda *_: None)
        monkeypatch.setattr(
            Folder, "names", lambda self, folder: listed.append(folder) or names(self, folder)
        )
        post(shop, events=rows(1)[:1])
        watcher.round()
        assert catch_up(model, shop.store).commit.totals.events == len(rows(0)) + 1
    assert listed.count("commits") <= 4
