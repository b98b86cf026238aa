"""Lanes on a real scheduler whose workers each have a network of their own, and share only an S3 server.

All of it runs inside a new user and network namespace, which has no way out. So the machine's own network
is never changed, and the addresses here exist nowhere else.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import Client

from streamrec.storage import Store
from tests.fitting.shop import USERS, Shop, day, scores
from tests.processes import until
from tests.s3 import Moto, s3_variables

pytestmark = pytest.mark.slow

WORKERS, HUB, INSIDE = 8, "10.77.0.1", "STREAMREC_TEST_NAMESPACE"
ISOLATED = ["unshare", "--user", "--map-root-user", "--net"]

# Holds a lane of the second round on each of two workers, until the test lets them go.
STALL = """
import os, pathlib, time
from streamrec.pipelines.fitting.lanes import tasks

def learn_records(ranker, tables, learn=tasks.learn_records, marks=pathlib.Path({marks!r})):
    learn(ranker, tables)
    if ranker.next_sequence > 1000 and not (marks / "go").exists():
        for name in ("killed", "cut"):
            try:
                os.symlink(str(os.getpid()), marks / name)
            except FileExistsError:
                continue
            while not (marks / "go").exists():
                time.sleep(0.1)
            break

tasks.learn_records = learn_records
"""


def ip(*commands, within=None):
    enter = ["nsenter", "--target", str(within), "--net"] if within else []
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def run_isolated(request):
    """Run the test itself again, in namespaces of its own."""
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs unshare, nsenter and ip: util-linux and iproute2")
    trial = [*ISOLATED, "sh", "-c", "ip link add hub type bridge && ip link add way type veth"]
    if (tried := subprocess.run(trial, capture_output=True, text=True)).returncode:
        pytest.skip(f"network namespaces cannot be made here: {tried.stderr.strip()}")
    command = [*ISOLATED, sys.executable, "-m", "pytest", "-q", "-m", "slow", request.node.nodeid]
    done = subprocess.run(
        command, cwd=request.config.rootpath, env=os.environ | {INSIDE: "1"}, capture_output=True, text=True
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr


def add_worker(programs, folder, number, address, stall):
    """A worker behind the link `way<number>`. It starts once that is up."""
    own, go = f"10.77.0.{10 + number}", folder / f"link-{number}"
    options = ("--no-nanny", "--nthreads", 1, "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    worker = programs(
        *(
            "unshare",
            "--net",
            "sh",
            "-c",
            f'echo apart; until [ -e {go} ]; do sleep 0.1; done; exec "$@"',
            "-",
        ),
        *("dask", "worker", address, "--host", own, "--preload", stall, *options),
        folder=folder / f"worker-{number}",
        TMPDIR=folder / f"worker-{number}",
    )
    worker.wait_for("apart")
    ip(
        f"link add way{number} type veth peer name eth0 netns {worker.pid}",
        f"link set way{number} master hub up",
    )
    ip("link set lo up", f"address add {own}/24 dev eth0", "link set eth0 up", within=worker.pid)
    go.touch()
    return worker


def test_lanes_outlive_a_killed_worker_and_one_that_is_cut_off(request, programs, tmp_path, monkeypatch):
    if not os.environ.get(INSIDE):
        return run_isolated(request)
    ip("link set lo up", "link add hub type bridge", f"address add {HUB}/24 dev hub", "link set hub up")
    s3_variables(server := Moto(tmp_path, HUB), monkeypatch)
    server.start()
    request.addfinalizer(server.stop)
    (marks := tmp_path / "marks").mkdir()
    (stall := tmp_path / "stall.py").write_text(STALL.format(marks=str(marks)))
    address, quiet = f"tcp://{HUB}:8786", ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
    programs("dask", "scheduler", "--host", HUB, *quiet, DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL="20s")

    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, processes=False, set_as_default=False, **local) as alone:
        shop = Shop(tmp_path / "shop", alone)
        shop.values["ranker"]["lanes"] = "always"
        for number in range(4):
            shop.write(f"day-{number}.csv", day(number, 300, [*USERS, *map(str, range(90))]))
        expected = scores(shop.fit())

    workers = [add_worker(programs, tmp_path, number, address, stall) for number in range(WORKERS)]
    shared = Store(f"{server.url}/sources")
    sources = [*shop.folder.glob("logs/*"), shop.folder / "items.csv"]
    shared.files.put({str(path.relative_to(shop.folder)): path.read_bytes() for path in sources})
    shop.store = Store(f"{server.url}/store")
    shop.values["store"] = shop.store.location
    shop.values["events"]["path"] = f"{shared.location}/logs"
    shop.values["items"]["path"] = f"{shared.location}/items.csv"
    with Client(address, set_as_default=False, timeout=120) as remote:
        remote.wait_for_workers(WORKERS, timeout=180)
    fit = programs("streamrec", "fit", shop.config, DASK_SCHEDULER_ADDRESS=address)
    until(lambda: (marks / "cut").is_symlink() or fit.poll() is not None, 300)
    killed, cut = ([each.pid for each in workers].index(_pid(marks / name)) for name in ("killed", "cut"))
    workers[killed].kill()
    ip(f"link set way{cut} down")
    (marks / "go").touch()
    fit.succeeds(300)
    assert scores(shop.load()) == expected


def _pid(mark: Path) -> int:
    return int(mark.readlink().name)
