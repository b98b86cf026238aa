"""A real file system that is full or read-only: a tmpfs, which a shell mounts in a namespace of its own."""

import os
import subprocess

import pytest

from streamrec.storage import Store, Unavailable
from tests.fitting.shop import scores
from tests.watching.conftest import ids, logged, post, rows, watchers  # noqa: F401

pytestmark = pytest.mark.slow

_MOUNTS = 'while read options; do mount -t tmpfs -o "$options" tmpfs "$0"; echo $?; done'


@pytest.fixture
def remount(shop):
    """Moves the shop's store to the tmpfs. Call it with mount options."""
    (disk := shop.folder / "disk").mkdir()
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNTS, disk]
    if subprocess.run(["sh", "-c", "unshare --map-root-user --mount true"], check=False).returncode:
        pytest.skip("needs Linux with user namespaces")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as shell:

        def mount(options):
            print(options, file=shell.stdin, flush=True)
            return shell.stdout.readline() == "0\n"

        def remount(options):
            assert mount(f"remount,{options}")

        if not mount("size=64m"):
            pytest.skip("needs the right to mount a tmpfs")
        shop.store = Store(f"/proc/{shell.pid}/root{disk}/store")
        shop.values["store"] = shop.store.location
        yield remount


@pytest.mark.parametrize(("cause", "pages"), [("Read-only", 0), ("No space", 0), ("No space", 24)])
def test_every_writer_names_the_cause_loses_nothing_and_resumes(shop, remount, watchers, cause, pages):  # noqa: F811
    before = scores(shop.fit(0))
    post(shop, events=rows(1))
    disk = os.statvfs(shop.store.location)
    remount("ro" if cause == "Read-only" else f"nr_blocks={disk.f_blocks - disk.f_bfree + pages}")
    for command in (["fit"], ["forget", "--user", "user-1"], ["rollback", 1]):
        if pages and command[0] == "forget":  # `fit` has left its room, and the others need little
            assert os.statvfs(shop.store.location).f_bfree == pages
            remount(f"nr_blocks={disk.f_blocks - disk.f_bfree}")
        with pytest.raises(Unavailable, match=cause):
            shop.run(*command)
    with pytest.raises(Unavailable, match=cause):
        post(shop, events=rows(2))
    watcher = watchers(shop)
    watcher.round()
    assert watcher.metric("problems") == 1
    assert scores(shop.load()) == before and "whole" in shop.run("verify")

    remount("rw,size=64m")
    watcher.round()
    assert logged(shop) == ids(rows(0) + rows(1))
    assert scores(shop.fit(2)) == scores(shop.twin().fit(0, 1, 2)) and "whole" in shop.run("verify")
