"""Pair updates with the paper's features, beside Vowpal Wabbit and this machine's limit for random access.

A pair is a grocery purchase against an item drawn by sales. Its features are the previous item's five
attributes times the item's five, for everyone and for the user: 100 weights before shared ones cancel.
This times `PairLearner`, which only `preset = "paper"` uses, and not the default ranker.

Both learn the hinge loss in one pass, each at the best of three rates, and are timed twice in CPU seconds:

learning   from examples that are parsed and in memory. For Vowpal Wabbit that is the time of its learning
           thread alone, which its parsing thread feeds.
from text  reading a text file of tokens, hashing them and learning, on all threads. Vowpal Wabbit's file has
           the shared attributes cancelled already.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from vowpalwabbit import Workspace

from benchmarks import logs
from streamrec.features.hashing import hash_texts
from streamrec.jit.intrinsics import prefetch
from streamrec.ranking.pairs import PairLearner, TokenPairs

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


def read_pairs(path):
    """A file with a column for each token: ten of the context, five of the winner and five of the loser."""
    names = list(map(str, range(20)))
    table = csv.read_csv(
        path,
        csv.ReadOptions(column_names=names),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    hashes = np.column_stack([hash_texts(column.combine_chunks()) for column in table.columns])
    return TokenPairs(*map(np.ascontiguousarray, np.hsplit(hashes, [10, 15])))


def best(runs):
    """The least seconds of learning and from text, and the highest AUC."""
    learning, from_text, scores = zip(*runs)
    return min(learning), min(from_text), max(scores)


def ours(path, test, bits):
    for rate in SETTINGS["--sgd --power_t 0"]:
        learner = PairLearner(bits, rate, l2=1e-9)
        learner.weights[:] = 0  # so that the pages exist
        began = time.process_time()
        train = read_pairs(path)
        read = time.process_time()
        learner.learn(train)
        done = time.process_time()
        yield done - read, done - began, auc(learner.margins(test))


def lines_of(context, winner, loser):
    for tokens, won, lost in zip(context.tolist(), winner.tolist(), loser.tolist()):
        sides = " ".join(f"v{one} v{other}:-1" for one, other in zip(won, lost) if one != other)
        yield f"1 |c {' '.join(f'c{token}' for token in tokens)} |i {sides}"


def theirs(path, tests, bits, setting):
    """Its times are less the time to start with no data."""
    common = f"--quiet -b {bits} -q ci --ignore_linear ci --noconstant --loss_function hinge {setting}"
    common += " --min_prediction -50 --max_prediction 50"  # or it clips every wrong margin to a tie

    def run(options):
        began = np.array([time.thread_time(), time.process_time()])
        model = Workspace(f"{common} {options}")
        return model, np.array([time.thread_time(), time.process_time()]) - began

    for rate in SETTINGS[setting]:
        model, seconds = run(f"-d {path} -l {rate}")
        yield *(seconds - run("")[1]), auc([model.predict(line) for line in tests])
        model.finish()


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
    began = time.process_time()
    touch(table, slots)
    return len(slots) / (time.process_time() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=600_000)
    count = parser.parse_args().pairs
    numbers = draw_pairs(count + TEST)
    weights = 2 * numbers[0].shape[1] * (numbers[1] != numbers[2]).sum(axis=1).mean()
    lines = list(lines_of(*numbers))

    def show(name, runs):
        learning, from_text, score = best(runs)
        print(
            f"  {count / learning / 1e6:8.2f}{count / from_text / 1e6:11.2f}{score:8.4f}  {name}", flush=True
        )

    with tempfile.TemporaryDirectory() as folder:
        for name, rows in zip(("train", "test"), np.split(np.hstack(numbers), [count])):
            np.savetxt(f"{folder}/{name}.csv", rows, "%d", ",")
        Path(folder, "train.txt").write_text("\n".join(lines[:count]) + "\n")
        test = read_pairs(f"{folder}/test.csv")
        PairLearner().learn(test)
        for bits in (17, 24):
            print(f"2^{bits} weights, million pairs a second\n  learning  from text     AUC")
            show("PairLearner", ours(f"{folder}/train.csv", test, bits))
            for setting in SETTINGS:
                show(f"Vowpal Wabbit {setting}", theirs(f"{folder}/train.txt", lines[count:], bits, setting))
            limit = random_access_rate(bits) / weights
            print(f"  {limit / 1e6:8.2f}{'':19}  the limit: {weights:.0f} bare random updates a pair")


if __name__ == "__main__":
    main()
