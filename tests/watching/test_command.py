import os
import re
import signal
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.fitting.shop import day
from tests.processes import free_port, until
from tests.watching.conftest import ids, logged, post, rows

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_watch_commits_logs_and_exposes_metrics_until_its_group_gets_a_signal(shop, programs, number):
    watcher = programs("streamrec", "watch", shop.config, "--metrics-port", 0)
    watcher.wait_for("Watching")
    shop.write("day.csv", day(0))
    post(shop, events=rows(1))
    until(lambda: logged(shop) == ids(rows(0) + rows(1)))
    watcher.wait_for("Made the snapshot")

    address = re.search(r"http://127\.0\.0\.1:\d+/metrics", watcher.output)[0]
    metrics = build_opener(ProxyHandler({})).open(address).read().decode()
    assert 'streamrec_watch_rows_total{fate="events"} 72.0' in metrics
    assert "streamrec_watch_lag_seconds " in metrics
    assert {host for host, _ in watcher.listening()} == {"127.0.0.1"}

    family = watcher.family()
    os.killpg(watcher.pid, number)
    output = watcher.succeeds()
    assert "lag up to" in output and "Stopped at version" in output and "Traceback" not in output
    until(lambda: not any(process.is_running() and process.status() != "zombie" for process in family))


def test_the_local_worker_is_replaced_when_it_is_killed(shop, programs):
    watcher = programs("streamrec", "watch", shop.config)
    watcher.wait_for("Watching")
    (worker,) = (process for process in watcher.family() if "spawn_main" in " ".join(process.cmdline()))
    worker.kill()
    post(shop, events=rows(0))
    watcher.wait_for("Made the snapshot")
    assert logged(shop) == ids(rows(0))


def test_events_are_committed_without_a_worker_and_a_lost_scheduler_ends_watch(shop, programs):
    local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    address = f"tcp://127.0.0.1:{(port := free_port())}"
    scheduler = programs("dask", "scheduler", "--port", port, *local)
    worker = programs("dask", "worker", address, "--no-nanny", *local)
    worker.wait_for("Registered to")
    patience = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
    watcher = programs("streamrec", "watch", shop.config, "--scheduler", address, **patience)
    watcher.wait_for("Made the snapshot")  # a task under way would just wait for the next worker
    worker.kill_family()
    post(shop, events=rows(0))
    watcher.wait_for("has had no worker")
    assert logged(shop) == ids(rows(0))
    scheduler.kill_family()
    assert watcher.wait(120) == 1
    assert "error: Lost the Dask scheduler" in watcher.output and "Traceback" not in watcher.output
