import errno
import os
from pathlib import Path

import pytest

from streamrec.errors import StoreError
from streamrec.storage import Damaged, Unavailable, cleanup, log
from tests.fitting.shop import day, flip_bit, scores


def chunk(shop, ref):
    return Path(shop.store.location, "objects", ref.name, "packed", "c.0")


def test_verify_names_any_file_that_is_missing_or_has_a_flipped_bit(shop):
    shop.fit(0)
    shop.fit(1)
    files = shop.files()
    assert "whole" in shop.run("verify") and shop.files() == files
    # One object of each kind, and the earlier commit.
    objects = {path.name.rsplit("-", 2)[0]: path for path in Path(shop.store.location, "objects").iterdir()}
    paths = [path for path in files if set(path.parents) & set(objects.values())] + [
        min(shop.files("commits/*"))
    ]
    assert {"block", "items", "shortlists", "snapshot-shared", "snapshot-users"} < set(objects)
    for path in paths:
        for harm in (flip_bit, Path.unlink):
            harm(path)
            (problem,) = cleanup.verify(shop.store).problems
            assert str(path.relative_to(shop.store.location)) in problem
            path.write_bytes(files[path])
    paths[0].unlink()
    with pytest.raises(StoreError, match="is damaged"):
        shop.run("verify")


@pytest.mark.parametrize("harm", [flip_bit, Path.unlink])
def test_a_damaged_snapshot_is_never_served_and_fit_rebuilds_it(shop, harm):
    first = scores(shop.fit(0))
    harm(chunk(shop, shop.store.head().snapshot.shared))
    with pytest.raises(Damaged, match=r"snapshot-shared.*streamrec fit"):
        shop.load()
    assert "Learned the whole log again, because objects/snapshot-shared" in shop.run("fit")
    assert scores(shop.load()) == first
    assert "whole" in shop.run("verify")
    shop.run("rollback", 1)
    assert scores(shop.load()) == first


def test_a_rebuild_reads_a_damaged_block_again(shop):
    expected = scores(shop.fit(0))
    flip_bit(chunk(shop, shop.store.head().entries("block")[0].ref))
    assert scores(shop.fit(rebuild=True)) == expected
    assert "whole" in shop.run("verify")


def test_a_rebuild_mends_a_store_whose_index_of_ids_and_withdrawn_block_are_damaged(shop):
    shop.fit(0)
    shop.fit(1)
    shop.run("rollback", 1)
    head = shop.store.head()
    for ref in (*head.part("inputs").refs(), head.withdrawn[0].log[0].ref):
        flip_bit(chunk(shop, ref))
    shop.fit(events=day(0)[:5], rebuild=True)
    assert (shop.info()["events"], shop.info()["duplicates"]) == (36, 5)
    assert "whole" in shop.run("verify")


@pytest.mark.slow
def test_a_damaged_block_without_a_source_holds_up_neither_new_events_nor_a_rollback(shop, monkeypatch):
    shop.fit(0)
    shop.fit(events=day(1))
    flip_bit(chunk(shop, shop.store.head().entries("block")[1].ref))
    monkeypatch.setattr(log, "RUN", 2)
    shop.fit(2)
    assert "Left out damaged blocks of 36 events" in shop.run("rollback", 1, "--reapply")
    assert scores(shop.load()) == scores(shop.twin().fit(0, 2))


@pytest.mark.parametrize(("fault", "after"), [(errno.EROFS, 0), (errno.ENOSPC, 30)])
def test_a_full_or_read_only_disk_gives_one_error_and_the_next_fit_resumes(shop, monkeypatch, fault, after):
    before = scores(shop.fit(0))
    room, write = iter(range(after)), Path.write_bytes

    def failing(path, data):
        if next(room, None) is None:
            write(path, data[: len(data) // 2 * (fault == errno.ENOSPC)])
            raise OSError(fault, os.strerror(fault))
        write(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", failing)
        with pytest.raises(Unavailable, match=os.strerror(fault)):
            shop.fit(1)
        assert scores(shop.load()) == before
    assert scores(shop.fit()) == scores(shop.fit(rebuild=True)) != before
    assert shop.info()["events"] == 72 and "whole" in shop.run("verify")
