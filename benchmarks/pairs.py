"""Pair updates with the paper's features, beside Vowpal Wabbit and this machine's limit for random access.

A pair is a grocery purchase against an item drawn by sales. Its features are the previous item's five
attributes times the item's five, for everyone and for the user: 100 weights before shared ones cancel.
Both learn the hinge loss in one pass on one thread. Vowpal Wabbit reads its own cache file, with shared
attributes already cancelled; each learner gets the best of three rates.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
from vowpalwabbit import Workspace

from benchmarks import logs
from streamrec.features.hashing import hash_texts
from streamrec.jit.intrinsics import prefetch
from streamrec.ranking.pairs import PairLearner, Pairs

TEST = 20_000
SETTINGS = {"--sgd --power_t 0": (0.002, 0.005, 0.01), "--adaptive": (0.02, 0.05, 0.1)}


def draw_pairs(count):
    """Numbers of the context tokens, the winner's and the loser's."""
    log, random = logs.load("grocery"), np.random.default_rng(0)
    items = log.items.set_index("item").fillna("")
    values = pd.factorize(np.ravel([column + items[column] for column in items], "F"))[0].reshape(
        len(items), -1
    )
    events = log.events[log.events["item"].isin(items.index)]
    rows, users = items.index.get_indexer(events["item"]), pd.factorize(events["user"])[0]
    last = pd.Series(rows).groupby(users).shift(fill_value=0).to_numpy()
    chosen = random.choice(len(rows), count, replace=False)
    context, winner, loser = values[last[chosen]], values[rows[chosen]], values[random.choice(rows, count)]
    personal = (
        pd.factorize((context + (users[chosen, None] << 32)).ravel())[0].reshape(count, -1) + values.max() + 1
    )
    return np.hstack([context, personal]), winner, loser


def auc(margins):
    return np.mean(np.sign(margins)) / 2 + 0.5


def ours(train, test, bits):
    runs = []
    for rate in SETTINGS["--sgd --power_t 0"]:
        learner = PairLearner(bits, rate, l2=1e-9)
        learner.weights[:] = 0  # so that the pages exist
        began = time.perf_counter()
        learner.learn(train)
        runs.append((time.perf_counter() - began, auc(learner.margins(test))))
    return min(seconds for seconds, _ in runs), max(score for _, score in runs)


def lines_of(context, winner, loser):
    for tokens, won, lost in zip(context.tolist(), winner.tolist(), loser.tolist()):
        sides = " ".join(f"v{one} v{other}:-1" for one, other in zip(won, lost) if one != other)
        yield f"1 |c {' '.join(f'c{token}' for token in tokens)} |i {sides}"


def theirs(folder, tests, bits, setting):
    """Seconds for one pass from the cache, less the time to start with no data; and the AUC."""
    common = f"--quiet -b {bits} -q ci --ignore_linear ci --noconstant --loss_function hinge {setting}"
    common += " --min_prediction -50 --max_prediction 50"  # or it clips every wrong margin to a tie
    cache, runs = f"-d {folder}/train.txt --cache_file {folder}/{bits}.cache", []

    def run(options):
        began = time.perf_counter()
        model = Workspace(f"{common} {options}")
        return model, time.perf_counter() - began

    if not Path(f"{folder}/{bits}.cache").exists():
        run(cache)[0].finish()
    for rate in SETTINGS[setting]:
        model, seconds = run(f"{cache} -l {rate}")
        runs.append((seconds, auc([model.predict(line) for line in tests])))
        model.finish()
    return min(seconds for seconds, _ in runs) - run("")[1], max(score for _, score in runs)


@numba.njit
def touch(table, slots):
    """The least that an update needs: add to each of some random weights, prefetching well ahead."""
    for at in range(len(slots) - 64):
        prefetch(table, slots[at + 64])
        table[slots[at]] += 1


def random_access_rate(bits):
    table, slots = (
        np.ones(1 << bits, np.float32),
        np.random.default_rng(0).integers(0, 1 << bits, 20_000_000, np.uint32),
    )
    touch(table, slots)
    began = time.perf_counter()
    touch(table, slots)
    return len(slots) / (time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=600_000)
    count = parser.parse_args().pairs
    numbers = draw_pairs(count + TEST)
    hashes = hash_texts(pa.array(np.arange(numbers[0].max() + 1)).cast(pa.string()))
    train, test = (
        Pairs(*(hashes[side[rows]] for side in numbers)) for rows in (slice(count), slice(count, None))
    )
    weights = 2 * numbers[0].shape[1] * (numbers[1] != numbers[2]).sum(axis=1).mean()
    PairLearner().learn(test)
    lines = list(lines_of(*numbers))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.txt").write_text("\n".join(lines[:count]) + "\n")
        for bits in (17, 24):
            seconds, score = ours(train, test, bits)
            limit = random_access_rate(bits) / weights
            print(f"2^{bits} weights: {count / seconds / 1e6:.2f} million pairs a second, AUC {score:.4f}")
            print(f"  {weights:.0f} bare random updates a pair would allow {limit / 1e6:.2f} million")
            for setting in SETTINGS:
                peer, their_score = theirs(folder, lines[count:], bits, setting)
                rate = f"{count / peer / 1e6:.2f} million, AUC {their_score:.4f}"
                print(
                    f"  Vowpal Wabbit {setting}: {rate}; streamrec is {peer / seconds:.1f} times as fast",
                    flush=True,
                )


if __name__ == "__main__":
    main()
