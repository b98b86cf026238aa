"""Kills `watch` and `fit` at random while events come by file, HTTP and Kafka, then audits the store."""

import json
import multiprocessing
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPException
from importlib import import_module
from urllib.request import ProxyHandler, Request, build_opener

import tomli_w

import streamrec
from streamrec.ranking.ranker import Ranker
from streamrec.recommender import Recommender
from streamrec.storage import Store
from streamrec.storage.cleanup import verify
from streamrec.storage.log import records
from streamrec.storage.snapshots import learn_records
from tests.processes import free_port, until
from tests.watching.broker import Broker

JOBS, VICTIMS = ("watch", "fit"), ("client", "worker", "everything")
USERS, ITEMS = 40, 60
MOST_EVENTS = 200_000

_COMMANDS = {"streamrec": "streamrec.pipelines.cli.main", "dask": "dask.__main__"}
_COLUMNS = ("number", "user", "item", "time")

# Each process is forked from one that is ready to work, so that kills are cheap and hit real work.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.watching.preloaded"])


def _run(command, log):
    with open(log, "a") as output:
        for stream in (1, 2):
            os.dup2(output.fileno(), stream)
    sys.argv = command
    import_module(_COMMANDS[command[0]]).main()


class Traffic:
    """Numbered events, and which of them the store must hold."""

    def __init__(self, folder, broker, port, seed):
        self.live, self.broker, self.port, self.resent = folder / "logs" / "live.csv", broker, port, 0
        self.random, self.count, self.unwritten = random.Random(seed), 0, ""
        self.acknowledged, self.unanswered = {"file": [], "http": [], "kafka": []}, []
        self.stop, self.lock, self.unruly = threading.Event(), threading.Lock(), False
        self.live.parent.mkdir()

    def flow(self, send):
        while self.count < MOST_EVENTS and not self.stop.wait(0.05):
            send()

    def append(self):
        """While `unruly`, the file grows by any number of bytes, and now and then it is rotated."""
        events = self._events()
        with self.lock:
            if self.unruly and self.live.exists() and self.random.random() < 0.02:
                self._write(len(self.unwritten))
                self.live.rename(self.live.with_name(f"rotated-{self.count}.csv"))
            self.unwritten += "" if self.live.exists() else ",".join(_COLUMNS) + "\n"
            self.unwritten += "".join(",".join(map(str, event.values())) + "\n" for event in events)
            self._write(self.random.randrange(len(self.unwritten)) if self.unruly else len(self.unwritten))
        self.acknowledged["file"] += events

    def prepare_for(self, job):
        """`fit` takes a last row as it stands, and stops at a file that is rotated while it reads."""
        with self.lock:
            self.unruly = job == "watch"
            if self.unwritten:
                self._write(len(self.unwritten))

    def produce(self):
        self.broker.send(events := self._events())
        self.acknowledged["kafka"] += events

    def post(self):
        """A request that got no answer is repeated."""
        events = self.unanswered or self._events()
        body, headers = json.dumps({"events": events}).encode(), {"Content-Type": "application/json"}
        request = Request(f"http://127.0.0.1:{self.port}/v1/events", body, headers)
        try:
            with build_opener(ProxyHandler({})).open(request, timeout=60) as answer:
                assert json.load(answer) == {"accepted": len(events), "rejected": [], "skipped": []}
        except (OSError, HTTPException) as error:
            self.unanswered = events
            self.resent += len(events) * (not isinstance(getattr(error, "reason", 0), ConnectionRefusedError))
        else:
            self.acknowledged["http"] += events
            self.unanswered = []

    def _events(self):
        with self.lock:
            first, user = self.count + 1, f"u{self.random.randrange(USERS)}"
            items = self.random.sample(range(ITEMS), self.random.randint(1, 5))
            self.count += len(items)
        values = [(first + k, user, f"i{item}", 1_700_000_000 + first) for k, item in enumerate(items)]
        return [dict(zip(_COLUMNS, row)) for row in values]

    def _write(self, length):
        with self.live.open("a") as file:
            file.write(self.unwritten[:length])
        self.unwritten = self.unwritten[length:]


class Site:
    """A scheduler, a worker, the HTTP service and one job, each a process."""

    def __init__(self, folder, broker, with_ids, grace):
        self.folder, self.store, self.processes = folder, Store(folder / "store"), {}
        self.port, self.scheduler, self.config = free_port(), None, folder / "streamrec.toml"
        events = {"path": "logs", "user": "user", "item": "item", "time": "time", "quantity": "number"}
        settings = {"store": "store", "events": events, "kafka": broker.settings, "ranker": {"bits": 12}}
        settings["events"] |= {"id": "number"} if with_ids else {}
        # Snapshots and forests come as often as they can, so that kills meet them.
        settings["watch"] = {"batch_seconds": 0.05, "scan_seconds": 0, "snapshot_seconds": 0}
        settings["forest"] = {"shortlists": 100, "trees": 2}
        settings["retention"] = {"versions": 3, "grace_seconds": grace}
        self.config.write_text(tomli_w.dumps(settings))

    def revive(self):
        """Start what is missing beside the job."""
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        if "scheduler" not in self.processes:
            self.scheduler = f"tcp://127.0.0.1:{(port := free_port())}"
            self.start("scheduler", "dask", "scheduler", "--port", port, *local)
        if "worker" not in self.processes:
            options = "--no-nanny", "--nthreads", 2, "--local-directory", self.folder / "dask"
            self.start("worker", "dask", "worker", self.scheduler, *options, *local)
        if "service" not in self.processes:
            self.start_command("service", "serve", "--wait", "--port", self.port)

    def start_command(self, name, command, *options):
        return self.start(name, "streamrec", command, self.config, "--scheduler", self.scheduler, *options)

    def start(self, name, *command):
        arguments = list(map(str, command)), self.folder / f"{name}.log"
        self.processes[name] = _FORKS.Process(target=_run, args=arguments)
        self.processes[name].start()
        return self.processes[name]

    def kill(self, *names):
        """SIGKILL, for all at once. Returns whether the first was still running."""
        victims = [self.processes.pop(name) for name in names]
        for process in victims:
            process.kill()
        for process in victims:
            process.join()
        return bool(victims) and victims[0].exitcode == -signal.SIGKILL

    def await_writes(self, count):
        """Wait until the store has so many new objects and commits, or the job has ended."""

        def names():
            return {name for folder in ("objects", "commits") for name in self.store.files.names(folder)}

        old = names()
        until(lambda: len(names() - old) >= count or not self.processes["job"].is_alive(), 600)

    def finish(self):
        """Wait for the job, which must end well."""
        job = self.processes["job"]
        job.join(600)
        assert job.exitcode == 0, (self.folder / "job.log").read_text()[-3000:]

    def close(self):
        self.kill(*self.processes)


def strike(site, traffic, job, victim, chance):
    """Start a job and kill something in its course. False if the job ended first."""
    site.revive()
    traffic.prepare_for(job)
    process = site.start_command("job", job)
    site.await_writes(chance.randint(1, 50 if job == "watch" else 25))
    time.sleep(chance.uniform(0, 0.03))
    if not process.is_alive():
        assert job == "fit", (site.folder / "job.log").read_text()[-3000:]
        site.finish()
        return False
    if victim != "worker":
        return site.kill("job", *(("worker", "scheduler", "service") if victim == "everything" else ()))
    site.kill("worker")
    site.revive()
    if job == "watch":  # it must get a snapshot of later events from the new worker
        version = site.store.latest_version()
        until(lambda: _snapshot_version(site.store) > version or not process.is_alive(), 600)
        assert process.is_alive(), (site.folder / "job.log").read_text()[-3000:]
        process.terminate()
    site.finish()
    return True


def _snapshot_version(store):
    snapshot = store.head(missing_ok=True).snapshot
    return snapshot.version if snapshot else 0


def audit(store, traffic):
    """The three promises. Returns the acknowledged events by source."""
    head = store.head()
    log = list(records(store, head))
    found = Counter(int(n) for kind, table in log if kind == "block" for n in table["quantity"].to_pylist())
    promised = {event["number"] for events in traffic.acknowledged.values() for event in events}
    assert sorted(promised - found.keys()) == [], "lost"
    assert [number for number, count in found.items() if count > 1] == [], "doubled"
    assert found.keys() - promised <= {event["number"] for event in traffic.unanswered}, "never sent"
    assert (head.totals.events, head.totals.rejected) == (len(found), 0)
    assert head.totals.duplicates <= traffic.resent, "read twice"

    assert verify(store).problems == []

    model = streamrec.load(store.location)
    unbroken = Recommender(model.settings, Ranker(model.settings))
    learn_records(unbroken.ranker, log)
    for user in (None, *(f"u{number}" for number in range(USERS))):
        ours, theirs = (
            each.recommend(user, n=ITEMS, rerank=False, search="exact") for each in (model, unbroken)
        )
        assert (ours.items, list(ours.scores)) == (theirs.items, list(theirs.scores))
    return Counter({source: len(events) for source, events in traffic.acknowledged.items()})


def survive(folder, strikes, with_ids, seed, grace=600):
    """Make each (job, victim) strike on one new store, and audit it. A short `grace` brings sweeps."""
    chance = random.Random(seed)
    with closing(Broker()) as broker, closing(Site(folder, broker, with_ids, grace)) as site:
        traffic = Traffic(folder, broker, site.port, seed)
        with ThreadPoolExecutor() as pool:
            flows = [
                pool.submit(traffic.flow, send) for send in (traffic.append, traffic.post, traffic.produce)
            ]
            try:
                site.revive()
                until(lambda: all(traffic.acknowledged.values()), 600)
                for job, victim in strikes:
                    assert any(strike(site, traffic, job, victim, chance) for _ in range(20))
            finally:
                traffic.stop.set()
        for flow in flows:
            flow.result()
        traffic.prepare_for("fit")
        site.revive()
        site.start_command("job", "fit")
        site.finish()
        return audit(site.store, traffic)
