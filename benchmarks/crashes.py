"""`kill -9` at random moments of `watch` and `fit`, while events come by file, HTTP and Kafka.

Each round kills the client, the worker and everything, twice for each job, on a new store. Then every
acknowledged event must be there once, `verify` must pass, and the ranker must equal an unbroken fold of the
log. Every other round has no event ids. Only requests that got no answer may bring duplicates.
"""

import argparse
import random
import shutil
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from tests.watching.crashing import JOBS, VICTIMS, survive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9, help="of 12 kills each")
    parser.add_argument("--seed", type=int, default=0, help="of the first round")
    options = parser.parse_args()
    kills, total = 0, Counter[str]()
    for seed in range(options.seed, options.seed + options.rounds):
        strikes = 2 * list(product(JOBS, VICTIMS))
        random.Random(seed).shuffle(strikes)
        folder = Path(tempfile.mkdtemp(prefix="streamrec-crashes-"))
        print(f"seed {seed}, in {folder}", flush=True)  # a failure leaves the store and the logs there
        total += survive(folder, strikes, with_ids=seed % 2 == 1, seed=seed, grace=5)
        kills += len(strikes)
        shutil.rmtree(folder)
    sources = ", ".join(f"{count:,} by {source}" for source, count in total.items())
    print(f"{kills} kills. Each of {total.total():,} acknowledged events ({sources}) is there exactly once.")
    print("Every store passes verify, and its ranker equals an unbroken fold of its log.")


if __name__ == "__main__":
    main()
