"""Quality of `implicit`'s ALS, and of RecTools' EASE and SASRec, on the baskets of `benchmarks.quality`.

    make peers DATA=folder
    make peers DATA=folder PEERS="fashion --peer SASRec --tune"

A peer is fitted at the cut, and again after each quarter of the scored baskets, on all earlier events. In
between, its users' histories and the trend and buy-again terms that it is blended with stay current. Its
settings, in tuned.json, were chosen on the time before the cut, for each log and each of the two figures.
`implicit` is the build that RecTools depends on, `pm-implicit`.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import logs
from benchmarks.peers import blends
from benchmarks.peers.models import MODELS
from benchmarks.peers.queries import Queries

TUNED = Path(__file__).parent / "tuned.json"
FITS = 4


def tune(log: logs.Log, peer: str) -> None:
    best = blends.tune(Queries(log.for_tuning()), peer)
    tuned = json.loads(TUNED.read_text())
    tuned.setdefault(log.name, {})[peer] = best
    TUNED.write_text(json.dumps(tuned, indent=2) + "\n")


def figures(log: logs.Log, peer: str) -> list[float]:
    """NDCG@10 for each target."""
    tuned = json.loads(TUNED.read_text()).get(log.name, {}).get(peer)
    if tuned is None:
        raise SystemExit(f"{peer} has no settings for {log.name} yet. Add --tune.")
    gains: dict[str, list[float]] = {target: [] for target in blends.TARGETS}
    for period in range(FITS):
        queries = Queries(log, period, FITS)
        for target, found in gains.items():
            found.extend(blends.gains(queries, peer, target, tuned[target]))
    return [float(np.mean(found)) for found in gains.values()]


@threadpool_limits.wrap(1)
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    logs.add_log_options(parser)
    parser.add_argument(
        "--peer", action="append", choices=MODELS, help="default: all but SASRec, which is slow"
    )
    parser.add_argument("--tune", action="store_true", help="choose the settings again: it takes minutes")
    args = parser.parse_args()
    for log in logs.chosen(args):
        print(f"{log.name}, cut at {log.cut:%Y-%m-%d}: NDCG@10, all / new")
        for peer in args.peer or ("ALS", "EASE"):
            began = time.process_time()
            if args.tune:
                tune(log, peer)
            every, new = figures(log, peer)
            print(f"  {every:.4f} / {new:.4f}  {peer} ({time.process_time() - began:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
