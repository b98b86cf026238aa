"""A whole `fit` on worker processes of one thread each, with each task's cost, for `benchmarks.lanes`.

It is a script that imports no other benchmark, so that it can run on a checkout of another release.
"""

import json
import resource
import sys
import time

import psutil
from distributed import Client, WorkerPlugin

from streamrec.pipelines.fitting.run import run_fit
from streamrec.settings import read_settings


class Meter(WorkerPlugin):
    """Notes each task's name, start, seconds, processor seconds, and the bytes that it read or wrote."""

    name = "meter"

    def setup(self, worker):
        self.began, self.tasks = None, []

    def transition(self, key, start, finish, **_):
        if "executing" in (start, finish):
            moved = psutil.Process().io_counters()
            now = time.time(), time.process_time(), moved.read_chars + moved.write_chars
            if finish == "executing":
                self.began = now
            else:
                name = key if isinstance(key, str) else key[0]
                self.tasks.append((name, self.began[0], *(b - a for a, b in zip(self.began, now))))


def measured(dask_worker):
    return dask_worker.plugins["meter"].tasks, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main(warm_up, settings, workers, memory):
    """The fit of `warm_up` is not timed. It lets the workers import and compile."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=workers, threads_per_worker=1, memory_limit=memory, **local) as client:
        run_fit(read_settings(warm_up), {}, client, quiet=True)
        client.register_plugin(Meter())
        addresses, began = set(client.nthreads()), time.perf_counter()
        run_fit(read_settings(settings), {}, client, quiet=True)
        seconds, (tasks, peaks) = time.perf_counter() - began, zip(*client.run(measured).values())
        lost = len(addresses - set(client.nthreads()))
    every = [task for own in tasks for task in own]
    print(json.dumps({"seconds": seconds, "tasks": every, "peak": max(peaks), "lost": lost}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
