"""A fault at every call to the store, for each job that writes to one.

Each call fails in turn: with an error, with a crash before it, and with a crash after it. A write also fails
with an error after its effect, and with a crash that leaves it half done. The store must then pass `verify`
and open at the old version or the new one. The next run must give the unbroken run's log, totals and lists,
and leave no file behind. Faults that leave the very same files share that run, which "reruns" counts.
"""

import argparse
import random
import sys
import time
import traceback
from collections import Counter
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from streamrec.pipelines.cluster.connection import connect
from tests.faults.jobs import JOBS
from tests.faults.trials import KINDS, Trials

COLUMNS = ("calls", *KINDS, "reruns", "not reached", "failed", "seconds")


def try_faults(job, client, sample):
    """The counts of one job. Each broken promise is printed."""
    began, counts = time.process_time(), Counter()
    with TemporaryDirectory(prefix="streamrec-faults-") as folder, redirect_stderr(StringIO()):
        trials = Trials(job, Path(folder), client)
        faults = trials.faults
        for fault in random.Random(0).sample(faults, min(sample or len(faults), len(faults))):
            try:
                if trials.survive(fault):
                    counts[fault.kind] += 1
                else:
                    counts["not reached"] += 1
                    print(f"{job.__name__}, {fault} was not reached.")
            except Exception:
                counts.update([fault.kind, "failed"])
                print(f"{job.__name__}, {fault}\n{traceback.format_exc()}", flush=True)
    seconds = round(time.process_time() - began)
    return counts + Counter(calls=len(trials.steps), reruns=trials.recoveries, seconds=seconds)


def print_row(name, cells):
    print(
        f"{name:<32}", *(f"{cell:>{len(title)}}" for title, cell in zip(COLUMNS, cells)), sep="  ", flush=True
    )


def main():
    jobs = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=jobs, help="by default all")
    parser.add_argument("--sample", type=int, help="only so many faults of each job")
    options = parser.parse_args()
    total = Counter()
    print_row("job", COLUMNS)
    with connect(dashboard=False) as client:  # its workers are threads, so their calls are seen too
        for name in options.job or jobs:
            total += (counts := try_faults(jobs[name], client, options.sample))
            print_row(name, [counts[column] for column in COLUMNS])
    print_row("all", [total[column] for column in COLUMNS])
    sys.exit(bool(total["failed"]))


if __name__ == "__main__":
    main()
