"""What small runs write, and what becomes of a disk that their leftovers have filled."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamrec.storage import Unavailable
from streamrec.storage.backends.local import Folder
from tests.fitting.shop import day, scores


def size(shop):
    return sum(path.stat().st_size for path in Path(shop.store.location).rglob("*") if path.is_file())


def limit(shop, monkeypatch, room):
    """From now on the store's disk holds so many bytes."""
    put = Folder.put

    def limited(self, files, durable=True):
        if size(shop) + sum(map(len, files.values())) > room:
            raise Unavailable("No space left on device.")
        put(self, files, durable)

    monkeypatch.setattr(Folder, "put", limited)


def test_small_fits_write_little_give_the_same_model_and_end_in_a_snapshot(shop):
    twin = shop.twin()
    for each in (shop, twin):
        each.write("day-0.csv", day(0, 100))
    shop.fit()
    first, before = shop.store.head(), size(shop)
    for number in range(1, 7):
        for each in (shop, twin):
            each.write(f"day-{number}.csv", day(number, 1, ["newcomer" if number == 1 else "user-0"]))
        model = shop.fit()
        if number == 1:
            assert size(shop) - before < before / 5
            assert shop.store.head().snapshot == first.snapshot and shop.info()["users"] == 9
            assert scores(model) == scores(twin.fit())
    head = shop.store.head()
    assert head.snapshot.version == 7 and head.forest != first.forest
    assert head.part("quality") != first.part("quality")
    assert scores(model) == scores(twin.fit())


def test_a_disk_that_expired_files_have_filled_recovers(shop, monkeypatch):
    shop.values["retention"] = {"versions": 2}
    shop.values["forest"] = {"shortlists": 100}
    for number in range(7):
        shop.fit(number)
    limit(shop, monkeypatch, size(shop) + 3000)
    with pytest.raises(Unavailable, match="No space"):
        shop.fit(7)
    monkeypatch.setattr(
        "streamrec.storage.cleanup.time", SimpleNamespace(time=lambda: time.time() + 2 * 86_400)
    )
    assert shop.fit().version == 8
    monkeypatch.undo()
    assert "whole" in shop.run("verify") and shop.info()["events"] == 288


def test_a_fit_that_does_not_fit_leaves_its_room_to_the_next(shop, monkeypatch):
    shop.fit(0)
    before = shop.files("objects/**/*")
    limit(shop, monkeypatch, size(shop) + 30_000)
    with pytest.raises(Unavailable, match="No space"):
        shop.fit(1)
    assert shop.files("objects/**/*") == before
