"""Quality: streamrec, with and without its forest, beside the simple rules on the same baskets.

Everything is fitted before a log's cut. Before each of 3,000 evenly spaced baskets of returning users, a
model knows every earlier event and names ten items of the whole catalogue. `all` is NDCG@10 against the
basket, and `new` against the items of it that the user never had. `benchmarks.peers` scores other libraries.

    python -m benchmarks.quality --data FOLDER
    python -m benchmarks.quality grocery --ranker 'without = ["followers"]' --ranker 'bits = 17'
"""

import argparse
import tempfile
import tomllib
from collections.abc import Iterable
from pathlib import Path

import streamrec
from benchmarks import logs

Row = tuple[str, float, float]


def own_rows(log: logs.Log, ranker: str) -> list[Row]:
    """streamrec with and without the forest, then the simple rules. `ranker` is TOML for `[ranker]`."""
    with tempfile.TemporaryDirectory() as folder:
        settings = log.settings(Path(folder, "store"), ranker=tomllib.loads(ranker.replace(";", "\n")))
        report = streamrec.evaluate(settings, log.events, log.items, cut=log.cut, quiet=True)
    print(f"  calibration error {report.to_json()['calibration']['error']:.4f}")
    return [(name, row["ndcg@10"], row["ndcg@10_new"]) for name, row in report.models.items()]


def show(rows: Iterable[Row], suffix: str = "") -> None:
    for name, every, new in rows:
        print(f"  {every:.4f} / {new:.4f}  {name}{suffix}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    logs.add_log_options(parser)
    parser.add_argument(
        "--ranker",
        action="append",
        default=[],
        metavar="TOML",
        help="also run under these [ranker] keys, joined by ';'; may be repeated",
    )
    parser.add_argument("--before-cut", action="store_true", help="for tuning: use nothing after the cut")
    args = parser.parse_args()
    for whole in logs.chosen(args):
        log = whole.for_tuning() if args.before_cut else whole
        print(f"{log.name}, cut at {log.cut:%Y-%m-%d}: NDCG@10, all / new")
        show(own_rows(log, ""))
        for ranker in args.ranker:
            show(own_rows(log, ranker)[:2], f", with {ranker}")


if __name__ == "__main__":
    main()
