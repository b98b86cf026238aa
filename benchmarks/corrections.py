"""What the ledger of lines costs: the fit of an ordered log, and the correction of one line.

Each fit runs in a process of its own. `--release PYTHON` also runs them on another release, in turn.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import tomli_w

from benchmarks import logs

_TIMED_FIT = """
import sys, time, psutil, streamrec
from streamrec.pipelines.fitting.run import run_fit
from streamrec.settings import read_settings
began, used = time.perf_counter(), sum(psutil.Process().cpu_times()[:4])
run_fit(read_settings(sys.argv[1]), {}, quiet=True)
print(time.perf_counter() - began, sum(psutil.Process().cpu_times()[:4]) - used)
"""
FORMS = {"plain": {}, "orders": {"quantity": "quantity", "keep": {"status": "paid"}}}


def timed_fit(python, config):
    """Seconds on the clock and of the processor."""
    done = subprocess.run(
        [python, "-c", _TIMED_FIT, config], check=True, capture_output=True, cwd=config.parent
    )
    return [float(seconds) for seconds in done.stdout.split()]


def shop(folder, log, events, form):
    """Write a log's files and settings, and return the path of the settings."""
    (folder / "logs").mkdir(parents=True)
    events.to_parquet(folder / "logs/1.parquet")
    log.items.to_parquet(folder / "items.parquet")
    settings = log.settings(folder / "store")
    settings["events"] |= FORMS[form] | {"path": str(folder / "logs")}
    settings["items"]["path"] = str(folder / "items.parquet")
    (folder / "streamrec.toml").write_text(tomli_w.dumps(settings))
    return folder / "streamrec.toml"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", help="the Python of another release")
    parser.add_argument("--rounds", type=int, default=2)
    options, log = parser.parse_args(), logs.load("grocery")
    pythons = {"this": sys.executable} | ({"release": options.release} if options.release else {})
    events = log.events.assign(quantity=1, status="paid")
    with tempfile.TemporaryDirectory() as root:
        for name, python in pythons.items():  # so that no timed fit compiles
            timed_fit(python, shop(Path(root, f"warm-{name}"), log, events[:20_000], "orders"))
        for form in FORMS:
            best = {}
            for turn in range(options.rounds):
                for name, python in pythons.items():
                    seconds = timed_fit(python, shop(Path(root, f"{form}-{name}-{turn}"), log, events, form))
                    best[name] = list(map(min, zip(seconds, best.get(name, seconds))))
            for name, (clock, processor) in best.items():
                print(
                    f"fit of the {form} log, {name}: {clock:.1f} s, {processor:.1f} s of processor",
                    flush=True,
                )

        few = events[events["user"].isin(events["user"].unique()[::10])]
        timed_fit(sys.executable, shop(Path(root, "few"), log, few, "orders"))
        stores = {"this, a tenth of the users": ("few", sys.executable)}
        stores |= {name: (f"orders-{name}-0", python) for name, python in pythons.items()}
        for name, (folder, python) in stores.items():
            few.iloc[[len(few) // 2]].assign(status="refunded").to_parquet(
                Path(root, folder, "logs/2.parquet")
            )
            clock, processor = timed_fit(python, Path(root, folder, "streamrec.toml"))
            print(f"fit of one cancelled line, {name}: {clock:.2f} s, {processor:.2f} s of processor")


if __name__ == "__main__":
    main()
