"""`evaluate` beside `fit` on the whole grocery log. The target is at most three times as long."""

import tempfile
import time
from pathlib import Path

import streamrec
from benchmarks import logs

WARM_UP_EVENTS = 30_000  # a first run on these keeps imports and compiling out of both figures


def main() -> None:
    log = logs.load("grocery")
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for job in (streamrec.fit, streamrec.evaluate):
            for events in (log.events[:WARM_UP_EVENTS], log.events):
                settings = log.settings(Path(folder, f"{job.__name__}-{len(events)}"))
                began, used = time.perf_counter(), time.process_time()
                job(settings, events, log.items, quiet=True)
            seconds[job] = time.perf_counter() - began
            print(
                f"{job.__name__:9}{seconds[job]:6.1f} s, {time.process_time() - used:.1f} s of CPU",
                flush=True,
            )
    print(f"evaluate takes {seconds[streamrec.evaluate] / seconds[streamrec.fit]:.2f} times as long as fit")


if __name__ == "__main__":
    main()
