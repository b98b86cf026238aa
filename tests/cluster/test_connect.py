import asyncio
import os
import threading
import time
from urllib.request import urlopen

import dask
import pytest
from distributed import Client, LocalCluster, get_worker

import streamrec
from streamrec.errors import ClusterError
from streamrec.pipelines.cluster.connection import away_from_serving, connect
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.settings import read_settings
from streamrec.storage import Store
from tests.processes import free_port, until

IMPATIENT = {"distributed.comm.timeouts.connect": "1s"}


def bare_cluster(workers=1):
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(n_workers=workers, processes=False, scheduler_kwargs={"dashboard": False}, **options)


def test_local_cluster_is_closed_and_never_becomes_the_default():
    with connect(dashboard=False) as client:
        assert client.submit(abs, -3).result() == 3
        assert dask.config.get("scheduler", None) is None
    assert (client.status, client.cluster.status.name) == ("closed", "closed")


def test_passed_client_is_used_and_left_open(client):
    with pytest.raises(ZeroDivisionError), connect(client) as used:
        assert used is client
        used.submit(divmod, 1, 0).result()
    assert client.submit(abs, -1).result() == 1


def test_open_client_is_used_unless_an_address_is_given(client):
    with bare_cluster() as cluster, Client(cluster) as open_client:
        with connect() as used:
            assert used is open_client
        with connect(scheduler=client.scheduler.address) as used:
            assert used.scheduler.address == client.scheduler.address
        assert open_client.status == "running"


def test_address_in_dasks_configuration_is_used_and_its_cluster_survives(client):
    with dask.config.set({"scheduler-address": client.scheduler.address}), connect() as used:
        assert used.nthreads() == client.nthreads()
    assert used.status == "closed"
    assert client.submit(abs, -2).result() == 2


def test_cluster_and_dashboard_work_inside_a_running_event_loop():
    async def cell():
        with connect() as client, urlopen(client.dashboard_link) as dashboard:
            return client.submit(abs, -1).result(), dashboard.url, dashboard.read()

    result, url, html = asyncio.run(cell())
    assert result == 1
    assert url.startswith("http://127.0.0.1:") and url.endswith("/status")
    assert b"Bokeh.embed" in html


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "pigeon://127.0.0.1:{}", "127.0.0.1:port"])
def test_unusable_address_is_named(address):
    address = address.format(free_port())
    with dask.config.set(IMPATIENT), pytest.raises(ClusterError, match=address), connect(scheduler=address):
        pass


def test_closed_client_and_other_objects_are_refused():
    with connect(dashboard=False) as client:
        pass
    for wrong, message in ((client, "closed"), ("tcp://127.0.0.1:1", "distributed.Client")):
        with pytest.raises(ClusterError, match=message), connect(wrong):
            pass


def test_scheduler_without_workers_is_an_error_and_not_a_hang():
    with bare_cluster(workers=0) as cluster, Client(cluster, set_as_default=False) as client:
        refused = pytest.raises(ClusterError, match="no worker")
        with dask.config.set(IMPATIENT), refused, connect(client):
            pass


def test_worker_with_another_version_is_named(client, monkeypatch):
    monkeypatch.setattr(streamrec, "__version__", "0.0.1")
    with pytest.raises(ClusterError, match=r"worker tcp://\S+ has streamrec 0.0.1. Install"), connect(client):
        pass


def test_lost_scheduler_ends_the_job_with_a_clear_error():
    lost = pytest.raises(ClusterError, match="Lost the Dask scheduler")
    with bare_cluster() as cluster, lost, connect(scheduler=cluster.scheduler_address) as client:
        stuck = client.submit(time.sleep, 0, workers=["nobody"])
        until(lambda: cluster.scheduler.tasks)
        cluster.close()
        stuck.result()


def test_checking_workers_leaves_nothing_in_the_store(client, tmp_path):
    (tmp_path / "log.csv").touch()
    events = {"path": tmp_path / "*.csv", "user": "u", "item": "i", "time": "t"}
    check_workers(client, read_settings({"store": tmp_path / "store", "events": events}))
    assert not Store(tmp_path / "store").files.names("scratch")


def test_worker_that_finds_the_logs_folder_empty_is_named(client, tmp_path, monkeypatch):
    (tmp_path / "log.csv").touch()
    events, here = {"path": tmp_path, "user": "u", "item": "i", "time": "t"}, threading.current_thread()
    scandir = os.scandir

    def unmounted(folder):
        return scandir(folder) if threading.current_thread() is here or folder != str(tmp_path) else iter(())

    monkeypatch.setattr(os, "scandir", unmounted)
    with pytest.raises(ClusterError, match=f"worker tcp://.* cannot reach {tmp_path}"):
        check_workers(client, read_settings({"store": tmp_path / "store", "events": events}))


def test_tasks_keep_off_workers_with_actors_while_there_are_others():
    with connect(workers=2, dashboard=False) as client:
        first, second = client.nthreads()
        assert away_from_serving(client) == {}
        actors = [client.submit(dict, actor=True, workers=[first], pure=False)]
        until(actors[0].done)
        assert away_from_serving(client)["workers"] == [second]

        def work(_):
            time.sleep(0.15)
            return get_worker().address

        assert client.gather(client.map(work, range(12), **away_from_serving(client))) == [second] * 12
        actors.append(client.submit(dict, actor=True, workers=[second], pure=False))
        until(actors[1].done)
        assert away_from_serving(client) == {}
