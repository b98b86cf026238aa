"""Quality: streamrec beside `implicit`'s ALS, EASE and the simple rules, on the same baskets.

Everything is fitted before a log's cut. Before each of 3,000 evenly spaced baskets of returning users, a
model knows every earlier event and names ten items of the whole catalogue. `all` is NDCG@10 against the
basket, and `new` against the items of it that the user never had. ALS and EASE keep the item side that
they fitted at the cut; their users' histories, and the trend and buy-again terms, stay current.

    python -m benchmarks.quality --data FOLDER
    python -m benchmarks.quality grocery --no-peers --ranker 'without = ["followers"]' --ranker 'bits = 17'
"""

import argparse
import json
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

import streamrec
from benchmarks import logs
from benchmarks.peers import blends
from benchmarks.peers.models import MODELS
from benchmarks.peers.queries import Queries

TUNED = Path(__file__).parent / "peers/tuned.json"

Row = tuple[str, float, float]


def own_rows(log: logs.Log, ranker: str) -> list[Row]:
    """streamrec with and without the forest, then the simple rules. `ranker` is TOML for `[ranker]`."""
    with tempfile.TemporaryDirectory() as folder:
        settings = log.settings(Path(folder, "store"), ranker=tomllib.loads(ranker.replace(";", "\n")))
        report = streamrec.evaluate(settings, log.events, log.items, cut=log.cut, quiet=True)
    print(f"  calibration error {report.to_json()['calibration']['error']:.4f}")
    return [(name, row["ndcg@10"], row["ndcg@10_new"]) for name, row in report.models.items()]


@threadpool_limits.wrap(1, "blas")
def tune_peers(log: logs.Log) -> None:
    """Search the peers' settings on the time before the cut, and record them."""
    queries = Queries(log.for_tuning())
    tuned = json.loads(TUNED.read_text()) | {log.name: {peer: blends.tune(queries, peer) for peer in MODELS}}
    TUNED.write_text(json.dumps(tuned, indent=2) + "\n")


def peer_rows(log: logs.Log) -> Iterator[Row]:
    queries = Queries(log)
    for peer, tuned in json.loads(TUNED.read_text())[log.name].items():
        with threadpool_limits(1, "blas"):
            every, new = (blends.figure(queries, peer, target, tuned[target]) for target in blends.TARGETS)
        yield f"{peer}, tuned and blended", every, new


def show(rows: Iterable[Row], suffix: str = "") -> None:
    for name, every, new in rows:
        print(f"  {every:.4f} / {new:.4f}  {name}{suffix}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs", nargs="*", metavar="LOG", help="grocery or fashion; default: both")
    logs.add_data_option(parser)
    parser.add_argument(
        "--ranker",
        action="append",
        default=[],
        metavar="TOML",
        help="also run under these [ranker] keys, joined by ';'; may be repeated",
    )
    parser.add_argument("--no-peers", action="store_true", help="leave out ALS and EASE")
    parser.add_argument("--tune", action="store_true", help="tune the peers again: it takes minutes")
    parser.add_argument("--before-cut", action="store_true", help="for tuning: use nothing after the cut")
    args = parser.parse_args()
    for name in args.logs or logs.NAMES:
        whole = logs.load(name, args.data)
        log = whole.for_tuning() if args.before_cut else whole
        print(f"{name}, cut at {log.cut:%Y-%m-%d}: NDCG@10, all / new")
        show(own_rows(log, ""))
        if args.tune:
            tune_peers(whole)
        if not args.no_peers:
            show(peer_rows(log))
        for ranker in args.ranker:
            show(own_rows(log, ranker)[:2], f", with {ranker}")


if __name__ == "__main__":
    main()
