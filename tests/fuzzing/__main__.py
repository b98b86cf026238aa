"""Fuzz for longer than the tests do, and print the first seed that fails in each place."""

import argparse
import sys
import time
import traceback

from tests.fuzzing.running import run
from tests.fuzzing.targets import TARGETS


def fuzz(name, seeds, seconds):
    """The number of places in which a target fails."""
    end, places, count = time.monotonic() + seconds, set(), 0
    for seed in seeds:
        if time.monotonic() > end:
            break
        count += 1
        try:
            run(TARGETS[name], seed)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if "site-packages" not in frame.filename]
            place = (
                seed if isinstance(error, TimeoutError) else (own[-1].filename, own[-1].lineno, type(error))
            )
            if place not in places:
                places.add(place)
                print(f"{name}, seed {seed}: {type(error).__name__}: {str(error)[:200]!a}")
                print("".join(traceback.format_list(own[-2:])), flush=True)
    print(f"{name}: {count:,} inputs, {len(places)} faults", flush=True)
    return len(places)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("targets", nargs="*", default=list(TARGETS), help=f"of {', '.join(TARGETS)}")
parser.add_argument("--seconds", type=float, default=60, help="for all targets together")
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--count", type=int, default=10**9, help="the most seeds for each target")
given = parser.parse_args()
seeds = range(given.first, given.first + given.count)
sys.exit(min(1, sum(fuzz(name, seeds, given.seconds / len(given.targets)) for name in given.targets)))
