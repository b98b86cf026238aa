"""Users stay on disk until they change, and a snapshot writes only what changed."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import zarr

from streamrec.features.hashing import hash_text
from streamrec.recommender import Recommender
from streamrec.storage import Damaged, Store, layers, loading, objects
from streamrec.storage.backends import holding
from streamrec.storage.loading import catch_up
from streamrec.storage.patches import apply_patch, make_patch
from streamrec.storage.snapshots import open_snapshot, save_snapshot
from tests.fitting import shop as shops
from tests.fitting.shop import day, flip_bit, shop  # noqa: F401
from tests.ranking.shops import blank, catalogue, frame, random_log, scores
from tests.s3 import s3  # noqa: F401

KINDS = catalogue(40, 5)
SPANS = [(0, 499), (500, 519), (520, 524), (525, 560), (561, 690), (691, 699)]  # of baskets


@pytest.fixture
def small(monkeypatch):
    """Even a small layer has several pages, in several files."""
    monkeypatch.setattr(objects, "SMALL_BYTES", 1000)
    monkeypatch.setattr(objects, "PLAIN_CHUNK_BYTES", 1000)
    monkeypatch.setattr(layers, "_PAGE_BYTES", 600)


class Saved:
    """A model that goes through a snapshot whenever it has learned."""

    def __init__(self, location, log, **options):
        self.store, self.model, self.snapshot = Store(location), blank(KINDS, **options), None
        self.learn(log)

    def learn(self, events):
        self.model.learn(events)
        self.save()

    def save(self):
        self.snapshot = save_snapshot(self.store, self.model.ranker, 1, self.snapshot)
        self.model = self.open()

    def open(self):
        model = Recommender(
            self.model.settings, open_snapshot(self.store, self.model.settings, self.snapshot)
        )
        for shard in model.ranker.histories.shards:
            shard.open()
        return model

    def pages(self):
        return sorted(Path(self.store.location).glob("objects/*/pages/c.*"))


def crowd(users=400):
    return frame([(f"u{user}", [f"i{user % 40}", f"i{user % 7}"], user / 100) for user in range(users)])


def bits(model):
    states = [model.ranker.shared_state()[0], *map(model.ranker.shard_state, range(16))]
    return [{key: (array.shape, array.tobytes()) for key, array in state.items()} for state in states]


def open_under(folder):
    links = (Path(f"/proc/self/fd/{number}") for number in range(psutil.Process().num_fds() + 1000))
    return [link for link in links if link.is_symlink() and str(link.readlink()).startswith(str(folder))]


@pytest.mark.parametrize("seed", range(2))
def test_a_model_that_goes_through_snapshots_has_the_bits_of_one_in_memory(tmp_path, small, seed):
    events = frame(random_log(seed, baskets=700, users=300))
    # Some baskets are anonymous, on devices that log in to accounts which may lie on disk.
    devices = np.random.default_rng(seed).integers(1500, size=700)[events["basket"].str[1:].astype(int)]
    events["device"] = [f"d{device}" if device < 300 else None for device in devices]
    events.loc[devices < 150, ["user", "device"]] = [[None, f"d{150 + at}"] for at in devices[devices < 150]]
    options = {"events": {"visitor": "device"}}
    parts = [events[events["basket"].str[1:].astype(int).between(*span)] for span in SPANS]
    whole, saved, depth = blank(KINDS, **options), Saved(tmp_path, parts[0], **options), 0
    whole.learn(parts[0])
    for part in parts[1:]:
        whole.learn(part)
        saved.learn(part)
        depth = max(depth, *(len(shard.layers) for shard in saved.snapshot.shards))
        assert saved.model.ranker.user_count == whole.ranker.user_count == len(whole.users())
    assert depth > 1
    assert bits(saved.model) == bits(whole) == bits(pickle.loads(pickle.dumps(saved.model)))
    assert saved.model.users() == whole.users()
    for user in [f"u{number}" for number in range(0, 300, 9)]:
        for options in ({}, {"context": ["i3"]}, {"exclude_bought": True}):
            assert scores(saved.model, user, **options) == scores(whole, user, **options)
        assert str(saved.model.history(user)) == str(whole.history(user))
    assert saved.model.ranker.users_in_memory == 0


def test_a_users_clicks_in_a_request_are_supposed_on_disk_as_in_memory(tmp_path):
    clicks = frame(random_log(3, largest=1))
    whole, saved = blank(KINDS), Saved(tmp_path, clicks)
    whole.learn(clicks)
    assert scores(saved.model, "u1", context=["i3", "i9"]) == scores(whole, "u1", context=["i3", "i9"])
    assert scores(saved.model, "u1") == scores(whole, "u1")
    assert str(saved.model.explain("u1", "i3")) == str(whole.explain("u1", "i3"))
    assert sorted(saved.model.ranker.histories.sample(100)) == whole.users()
    assert len(saved.model.ranker.histories.sample(5)) == 5


def test_a_snapshot_writes_in_proportion_to_what_changed(tmp_path):
    saved = Saved(tmp_path, frame(random_log(1, baskets=8000, users=4000, items=2000, days=400)))
    before = set(saved.snapshot.refs())
    saved.model.learn(frame([("u1", ["i1"], 400), ("newcomer", ["i2"], 400)]))
    assert saved.model.ranker.users_in_memory == 2
    saved.save()
    new = set(saved.snapshot.refs()) - before
    assert sum(ref.rows for ref in new) == 2
    assert sum(ref.size for ref in new) < sum(ref.size for ref in before) / 20


def test_layers_stay_few_and_patches_give_way_to_a_whole(tmp_path):
    saved, bases = Saved(tmp_path, crowd(16)), set()
    for number in range(12):
        saved.learn(frame([(f"n{number}-{user}", ["i1"], 5 + number) for user in range(60)]))
        bases.add(saved.snapshot.shared)
        assert max(len(shard.layers) for shard in saved.snapshot.shards) <= 3
    assert len(bases) > 1


def test_a_patch_restores_arrays_that_grew_shrank_moved_or_are_new(tmp_path):
    store, words = Store(tmp_path), np.arange(1000, dtype=np.int32)
    old = {
        "t_lengths": np.int32([2, 998]),
        "t": words,
        "a": np.ones((3, 2)),
        "b": words,
        "c": np.ones(2, bool),
    }
    new = {
        "t": np.concatenate([np.int32([7, 7, 7]), words[2:], np.int32([5])]),
        "t_lengths": np.int32([3, 998, 1]),
        "a": np.array([[1, -0.0], [1, 1], [1, np.nan], [0, 2]]),
        "b": words[:10],
        "c": np.float32([3]),
        "d": np.array(4),
        "e": np.zeros((0, 3)),
    }
    base = objects.StoredObject(store.files, store.write_arrays("test", old))
    assert make_patch(base, new, {"t": "t_lengths"}, 20) is None
    found = apply_patch(base, *make_patch(base, new, {"t": "t_lengths"}, 200))
    assert [(key, a.dtype, a.shape, a.tobytes()) for key, a in found.items()] == [
        (key, a.dtype, a.shape, a.tobytes()) for key, a in new.items()
    ]


@pytest.mark.parametrize("own_disk", [True, False])
def test_a_model_outlasts_its_store_and_leaves_no_file_behind(tmp_path, small, monkeypatch, own_disk):
    monkeypatch.setattr(holding, "_is_own_disk", lambda folder: own_disk)
    monkeypatch.setattr(holding, "cache_folder", lambda: tmp_path / "cache")
    whole, saved = blank(KINDS), Saved(tmp_path / "store", crowd())
    assert open_under(tmp_path / ("store" if own_disk else "cache"))
    shutil.rmtree(tmp_path / "store")
    whole.learn(crowd())
    for model in (whole, saved.model):
        model.learn(frame([("u1", ["i3"], 9)]))
    assert bits(saved.model) == bits(whole)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    del saved, model
    assert not open_under(tmp_path)


@pytest.mark.slow
def test_from_s3_each_file_is_copied_once_and_privately(tmp_path, small, monkeypatch, s3):  # noqa: F811
    monkeypatch.setattr(holding, "cache_folder", lambda: tmp_path)
    saved = Saved(f"{s3.url}/store", crowd())
    copies, expected, second = open_under(tmp_path), scores(saved.model, "u5"), saved.open()
    assert copies and open_under(tmp_path) == copies and not list(tmp_path.iterdir())
    assert {(copy.stat().st_mode & 0o077, copy.stat().st_nlink) for copy in copies} == {(0, 0)}
    saved.store.files.delete("objects")
    assert scores(second, "u5") == expected


def test_a_damaged_page_is_an_error_on_opening_and_on_reading(tmp_path, small, monkeypatch):
    monkeypatch.setattr(holding, "_is_own_disk", lambda folder: True)
    saved = Saved(tmp_path, crowd())
    flip_bit(page := saved.pages()[0])
    for read in (saved.open, saved.model.users):
        with pytest.raises(Damaged, match="is damaged"):
            read()
    page.unlink()
    with pytest.raises(Damaged, match="is missing"):
        saved.open()


def test_plain_zarr_reads_a_layer(tmp_path, small):
    saved = Saved(tmp_path, crowd())
    (ref,) = max(saved.snapshot.shards, key=lambda shard: shard.users).layers
    group = zarr.open_group(tmp_path / "objects" / ref.name, mode="r")
    np.testing.assert_array_equal(group["pages"][:], saved.store.read_arrays(ref)[0]["pages"])


def test_forgetting_opens_one_shard_and_leaves_the_user_in_none_of_its_layers(tmp_path, small):
    saved = Saved(tmp_path, crowd())
    saved.learn(frame([("u5", ["i3"], 9)]))
    before, opened = saved.snapshot, open_snapshot(saved.store, saved.model.settings, saved.snapshot)
    opened.forget([int(hash_text("u5"))])
    assert opened.histories.number_of(int(hash_text("u5"))) < 0
    assert sum(shard._layers is not None for shard in opened.histories.shards) == 1
    saved.model.ranker.forget([int(hash_text("u5"))])
    saved.save()
    ((old, new),) = [pair for pair in zip(before.shards, saved.snapshot.shards) if pair[0] != pair[1]]
    assert (len(old.layers), len(new.layers), new.users) == (2, 1, old.users - 1)
    assert saved.model.recommend("u5").guest and "u5" not in saved.model.users()


def test_a_replica_lets_go_of_users_once_a_snapshot_has_them(shop, monkeypatch):  # noqa: F811
    model = shop.fit(0)
    shop.fit(1)
    assert catch_up(model, shop.store) is model and model.ranker.users_in_memory == 8
    monkeypatch.setattr(loading, "CHANGED_BYTES", model.ranker.bytes_of_users - 1)
    monkeypatch.setattr(loading, "_UNPACKING", 0)
    expected = shops.scores(shop.fit(2))
    model = catch_up(model, shop.store)
    assert model.ranker.users_in_memory == 0 and shops.scores(model) == expected


def test_a_replica_whose_disk_failed_while_it_learned_learns_nothing_twice(shop, monkeypatch):  # noqa: F811
    model = shop.fit(0)
    expected = shops.scores(shop.fit(1))

    def fail(ranker, tables, learn=loading.learn_records):
        learn(ranker, tables)
        raise Damaged("A page is damaged.")

    monkeypatch.setattr(loading, "learn_records", fail)
    reopened = catch_up(model, shop.store)
    assert reopened is not model and shops.scores(reopened) == expected


def test_learning_in_memory_changes_no_file(shop):  # noqa: F811
    model, before = shop.fit(0), shop.files()
    model.learn(day(1))
    assert shop.files() == before


def test_a_replica_holds_no_deleted_file_once_it_has_followed_forget(shop, monkeypatch):  # noqa: F811
    monkeypatch.setattr(objects, "SMALL_BYTES", 100)
    model = shop.fit(0)
    model.warm_up()
    shop.run("forget", "--user", "user-3")
    assert any(link.stat().st_nlink == 0 for link in open_under(shop.store.location))
    model = catch_up(model, shop.store)
    assert all(link.stat().st_nlink for link in open_under(shop.store.location))
