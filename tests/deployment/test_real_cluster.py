"""Jobs on a `dask scheduler` and `dask worker`s that were started from the command line, in other folders."""

import re

import httpx
import pandas as pd
import pytest
from distributed import Client, Security

import streamrec
from streamrec.errors import ClusterError
from streamrec.pipelines.cluster.connection import actors_by_worker
from streamrec.pipelines.cluster.preflight import check_workers
from streamrec.settings import read_settings
from tests.processes import free_port, until
from tests.serving.shop import get, url_of, wait_until_ready, write_orders, write_shop

pytestmark = pytest.mark.slow

# Holds the first `learn` task after it has learned, until the test kills its worker.
STALL = """
import os, pathlib, time
from streamrec.pipelines.fitting import learning

def save_snapshot(*arguments, save=learning.save_snapshot, mark=pathlib.Path({mark!r})):
    if not mark.exists():
        mark.write_text(str(os.getpid()))
        time.sleep(600)
    return save(*arguments)

learning.save_snapshot = save_snapshot
"""


class Cluster:
    """A scheduler that requires TLS. `variables` is the Dask configuration that its users need."""

    def __init__(self, programs, folder):
        self.programs, self.folder = programs, folder
        self.address, self.security = f"tls://127.0.0.1:{(port := free_port())}", Security.temporary()
        (folder / "cert.pem").write_text(self.security.tls_ca_file)
        (folder / "key.pem").write_text(self.security.tls_client_key)
        comm = {"REQUIRE_ENCRYPTION": True, "DEFAULT_SCHEME": "tls", "TLS__CA_FILE": folder / "cert.pem"}
        for role in ("SCHEDULER", "WORKER", "CLIENT"):
            comm |= {f"TLS__{role}__CERT": folder / "cert.pem", f"TLS__{role}__KEY": folder / "key.pem"}
        self.variables = {f"DASK_DISTRIBUTED__COMM__{name}": value for name, value in comm.items()}
        self.scheduler = self._start("scheduler", "scheduler", "--port", port)

    def add_worker(self, name, *options):
        return self._start(name, "worker", self.address, "--no-nanny", "--nthreads", 1, *options)

    def client(self):
        return Client(self.address, security=self.security, set_as_default=False, timeout=120)

    def run(self, *arguments, **variables):
        return self.programs("streamrec", *arguments, **self.variables, **variables)

    def _start(self, name, *arguments):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        return self.programs("dask", *arguments, *local, folder=self.folder / name, **self.variables)


def ranker_scores(store):
    model, items = streamrec.load(store), [f"p{number}" for number in range(60)]
    return [model.rank(f"u{user}", items, rerank=False).to_json() for user in range(30)]


def test_fit_watch_serve_and_export_run_with_tls_and_s3_and_outlive_a_worker(programs, tmp_path, s3, client):
    store, cluster = f"{s3.url}/shop", Cluster(programs, tmp_path)
    config, mark = write_shop(tmp_path / "shop", store), tmp_path / "learning"
    (stall := tmp_path / "stall.py").write_text(STALL.format(mark=str(mark)))
    workers = [cluster.add_worker(name, "--preload", stall) for name in ("first", "second")]
    with cluster.client() as remote:
        remote.wait_for_workers(2, timeout=120)
        fit = cluster.run("fit", config, DASK_SCHEDULER_ADDRESS=cluster.address)
        learner = int(until(lambda: mark.exists() and mark.read_text(), 300))
        next(worker for worker in workers if worker.pid == learner).kill()
        fit.succeeds()
        streamrec.fit(write_shop(tmp_path / "local"), client=client)
        assert ranker_scores(store) == ranker_scores(tmp_path / "local/shop.store")

        cluster.add_worker("third")
        server = cluster.run("serve", store, "--port", 0, "--replicas", 2, "--scheduler", cluster.address)
        watcher = cluster.run("watch", config, "--scheduler", cluster.address)
        wait_until_ready(url := url_of(server), replicas=2)
        write_orders(config.parent, day=1)
        until(lambda: get(f"{url}/readyz").json()["version"] > 1)
        watcher.terminate()
        watcher.succeeds()
        served = httpx.post(f"{url}/v1/recommend", json={"user": "u1"}, trust_env=False).json()
        assert served == streamrec.load(store, served["version"]).recommend("u1").to_json()
        server.terminate()
        server.succeeds()

        cluster.run("export", store, "lists.parquet", "--scheduler", cluster.address).succeeds()
        assert len(pd.read_parquet(tmp_path / "lists.parquet")) == 300
        until(lambda: not remote.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        assert list(actors_by_worker(remote).values()) == [0, 0]
        names = remote.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
        assert {"hash", "learn", "serve", "export"} <= set(names)


def test_worker_that_sees_other_files_is_named_and_a_lost_scheduler_ends_serving(
    programs, tmp_path, client, monkeypatch
):
    config, cluster = write_shop(tmp_path / "shop"), Cluster(programs, tmp_path)
    cluster.add_worker("worker")
    streamrec.fit(config, client=client)
    # This path is another folder in each process, like a disk that the machines do not share.
    monkeypatch.chdir(config.parent)
    own = read_settings("/proc/self/cwd/streamrec.toml")
    with cluster.client() as remote:
        remote.wait_for_workers(1, timeout=120)
        named = f"The worker {re.escape(next(iter(remote.nthreads())))} cannot reach"
        with pytest.raises(ClusterError, match=f"{named} the store"):
            check_workers(remote, own)
        with pytest.raises(ClusterError, match=f"{named} the store"):
            streamrec.serve(own.store, client=remote)
        with pytest.raises(ClusterError, match=f"{named} .*orders"):
            streamrec.fit(own.model_copy(update={"store": str(tmp_path / "shared.store")}), client=remote)

    impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
    url_of(server := cluster.run("serve", config, "--port", 0, "--scheduler", cluster.address, **impatient))
    cluster.scheduler.kill()
    assert server.wait(120) == 1
    assert "error: Lost the Dask scheduler" in server.output
    assert "Traceback" not in server.output
