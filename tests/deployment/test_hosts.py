"""Fitting, watching and serving on seven hosts, while one falls silent and while the store is out of reach.

Dask and streamrec keep their default timeouts, so most of the time goes into waiting for those.
"""

import os
import secrets
import signal
import time
from itertools import islice

import httpx
import pytest
import tomli_w
from distributed import Client

import streamrec
from streamrec.pipelines.cluster.connection import actors_by_worker
from streamrec.pipelines.ingestion.feeds.inbox import Inbox
from streamrec.storage import Store
from streamrec.storage.cleanup import verify
from tests.deployment.hosts import Network, is_isolated, run_isolated
from tests.fitting.shop import ITEMS, USERS, Shop, day, scores
from tests.processes import until
from tests.s3 import Seaweed, s3_variables
from tests.serving.shop import steady_load, url_of
from tests.watching.conftest import ids, logged, rows

pytestmark = pytest.mark.slow

PATIENCE = 600  # seconds for any step, on however busy a machine
SHORT_OUTAGE = 5  # seconds, which the retries of a request to the store outlast
QUIET = ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
NO_STEALING = {"DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": False}
# A worker that has lost its scheduler ends. Compose and Kubernetes start it again, and so does this.
SUPERVISED = ("sh", "-c", 'while true; do "$@"; sleep 1; done', "-")


def eventually(condition):
    """Like `until`, for a condition that costs the hosts a request."""
    return until(lambda: condition() or time.sleep(0.3), PATIENCE)


class Deployment:
    """A store, a scheduler, three workers, a host for `fit` and `watch`, and one for `serve`."""

    def __init__(self, network, folder, request, monkeypatch):
        self.storage, hub, self.jobs, self.api = map(network.add_host, ("store", "scheduler", "jobs", "api"))
        server = Seaweed(folder, self.storage.address, self.storage.enter_network)
        s3_variables(server, monkeypatch)
        server.start()
        request.addfinalizer(server.stop)
        self.sources, self.store = Store(f"{server.url}/sources"), Store(f"{server.url}/store")

        self._scheduler = f"tcp://{hub.address}:8786"
        hub.run("dask", "scheduler", "--host", hub.address, *QUIET, **NO_STEALING)
        self.workers = list(map(network.add_host, ("first", "second", "third")))
        for host in self.workers:
            options = ("--host", host.address, "--nthreads", 1, *QUIET)
            host.run(*SUPERVISED, "dask", "worker", self._scheduler, *options)
        self.client = Client(self._scheduler, set_as_default=False, timeout=PATIENCE)
        request.addfinalizer(self.client.close)
        eventually(lambda: len(self.replicas()) == 3)

    def copy(self, shop):
        """Put a shop's sources on S3, and its settings on the hosts that need them."""
        paths = [*shop.folder.glob("logs/*"), shop.folder / "items.csv"]
        new = {str(path.relative_to(shop.folder)): path.read_bytes() for path in paths}
        self.sources.files.put(
            {key: data for key, data in new.items() if self.sources.files.get(key) is None}
        )
        self.values = shop.values | {"store": self.store.location}
        for section, path in (("events", "logs"), ("items", "items.csv")):
            self.values[section] = shop.values[section] | {"path": f"{self.sources.location}/{path}"}
        for host in (self.jobs, self.api):
            (host.disk / "streamrec.toml").write_text(tomli_w.dumps(self.values))

    def run(self, host, command, *options, **variables):
        arguments = (command, "streamrec.toml", "--scheduler", self._scheduler, *options)
        return host.run("streamrec", *arguments, **variables)

    def replicas(self):
        """The number of replicas on each host whose worker the scheduler knows."""
        hosts = {f"tcp://{host.address}": host for host in self.workers}
        return {hosts[worker.rpartition(":")[0]]: n for worker, n in actors_by_worker(self.client).items()}

    def has_begun(self, task):
        return task in self.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))


class Backend:
    """A shop's backend. It posts one basket after another, and repeats a post until that is acknowledged."""

    def __init__(self, http):
        self._http, self._baskets = http, iter(rows(10, baskets=20_000))
        self._unanswered, self.acknowledged, self.refusals = [], [], 0

    def post(self, _=None):
        events = self._unanswered or list(islice(self._baskets, 3))
        answer = self._http.post("/v1/events", json={"events": events})
        if answer.status_code == 503:
            self._unanswered, self.refusals = events, self.refusals + 1
        else:
            assert answer.json() == {"accepted": len(events), "rejected": [], "skipped": []}
            self._unanswered, self.acknowledged = [], self.acknowledged + events
        time.sleep(0.5)
        return not self._unanswered

    def scores(self, user):
        body = {"user": user, "n": len(ITEMS), "rerank": False, "search": "exact"}
        top = self._http.post("/v1/recommend", json=body).raise_for_status().json()
        return dict(zip(top["items"], top["scores"]))

    def ask(self, _):
        """The status of a request for a list."""
        time.sleep(0.2)
        return self._http.post("/v1/recommend", json={"user": USERS[0]}).status_code

    def served(self):
        """The service's `version` and its number of `replicas`."""
        return self._http.get("/healthz").json()


def fit_in_lanes(deployment, alone):
    alone.values["ranker"]["lanes"] = "always"
    for number in range(4):
        alone.write(f"day-{number}.csv", day(number, 100, [*USERS, *map(str, range(40))]))
    expected = scores(alone.fit())
    deployment.copy(alone)
    silent, crashing, _ = deployment.workers
    processes = deployment.client.run(os.getpid)
    (doomed,) = (process for worker, process in processes.items() if f"//{crashing.address}:" in worker)

    fit = deployment.run(deployment.jobs, "fit")
    until(lambda: deployment.has_begun("lane") or fit.poll() is not None, PATIENCE)
    with silent.silent():
        os.kill(doomed, signal.SIGKILL)
        eventually(lambda: silent not in deployment.replicas())
    with deployment.storage.silent():
        assert fit.poll() is None, fit.output
        time.sleep(SHORT_OUTAGE)
    fit.succeeds(PATIENCE)
    assert scores(streamrec.load(deployment.store.location)) == expected
    eventually(lambda: len(deployment.replicas()) == 3)


def serve_while_a_host_is_silent(deployment, backend):
    silent = next(host for host, replicas in deployment.replicas().items() if replicas)
    with silent.silent():
        version = deployment.store.latest_version()
        eventually(lambda: deployment.store.latest_version() > version + 1)
        eventually(lambda: silent not in (replicas := deployment.replicas()) and all(replicas.values()))
        version = deployment.store.latest_version()
        eventually(lambda: (now := backend.served())["replicas"] == 2 and now["version"] > version)
    eventually(lambda: silent in deployment.replicas())


def serve_while_the_store_is_out_of_reach(deployment, backend, watcher, statuses):
    with deployment.storage.silent():
        answered, refusals, reported = statuses.count(200), backend.refusals, len(watcher.output)
        eventually(lambda: backend.refusals > refusals and "the store s3://" in watcher.output[reported:])
        assert statuses.count(200) > answered + 5
    acknowledged = len(backend.acknowledged)
    eventually(lambda: len(backend.acknowledged) > acknowledged)


def test_results_equal_one_machines_and_no_acknowledged_event_is_lost(
    request, programs, tmp_path, monkeypatch
):
    Seaweed.require()
    if not is_isolated():
        return run_isolated(request)
    deployment = Deployment(Network(programs, tmp_path), tmp_path, request, monkeypatch)
    alone, store = Shop(tmp_path / "alone", request.getfixturevalue("client")), deployment.store
    fit_in_lanes(deployment, alone)
    fitted = logged(alone)

    alone.values["ranker"]["lanes"] = "never"  # a watcher learns in order
    alone.values["watch"] = {"snapshot_seconds": 10}
    deployment.copy(alone)
    key, api = secrets.token_hex(16), deployment.api
    server = deployment.run(api, "serve", "--host", api.address, "--replicas", 2, STREAMREC_API_KEY=key)
    watcher = deployment.run(deployment.jobs, "watch")
    watcher.wait_for("Watching", PATIENCE)
    headers = {"Authorization": f"Bearer {key}"}
    with httpx.Client(base_url=url_of(server), headers=headers, trust_env=False, timeout=PATIENCE) as http:
        backend = Backend(http)
        eventually(lambda: backend.served()["replicas"] == 2)
        with steady_load(backend.post, threads=1), steady_load(backend.ask, threads=1) as statuses:
            serve_while_a_host_is_silent(deployment, backend)
            serve_while_the_store_is_out_of_reach(deployment, backend, watcher, statuses)
        # On a busy machine, a list may wait for longer than the service allows.
        assert set(statuses) <= {200, 503} and statuses.count(503) <= 0.02 * len(statuses)
        eventually(backend.post)
        eventually(lambda: not store.files.names("inbox"))
        assert logged(deployment) == sorted(fitted + ids(backend.acknowledged))

        Inbox(alone.store).put("events", backend.acknowledged)
        alone.fit()
        expected = scores(alone.fit(11))
        deployment.copy(alone)
        eventually(lambda: logged(deployment) == logged(alone))
        version = store.latest_version()
        eventually(lambda: backend.served()["version"] >= version)
        assert [backend.scores(user) for user in (*USERS, None)] == expected

    last = max(entry.last for entry in store.head().entries("block"))
    eventually(lambda: store.head().snapshot.version >= last)
    for program in (watcher, server):
        program.terminate()
        assert "Traceback" not in program.succeeds()
    assert scores(streamrec.load(store.location)) == expected
    assert verify(store).problems == []
    print(f"{len(backend.acknowledged)} events acknowledged, and {backend.refusals} posts refused.")
    print(f"{len(statuses)} lists asked for, and {statuses.count(503)} refused.")
