"""Runs the comparisons with peers in turn, each in a process of its own. It needs an idle machine."""

import argparse
import subprocess
import sys

from benchmarks import logs

SPEED = [
    "learning",
    "pairs",
    "vectors",
    "list_speed",
    "rules",
    "serving",
    "pages",
    "experiments",
    "report",
    "shown",
    "ingestion",
    "corrections",
    "queries",
    "forest_speed",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_data_option(parser)
    data = parser.parse_args().data
    for words in [
        *([name] for name in SPEED),
        ["quality", *(["--data", str(data)] if data else [])],
    ]:
        print(f"\n== {' '.join(words)}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{words[0]}", *words[1:]], check=True)


if __name__ == "__main__":
    main()
