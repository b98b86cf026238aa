"""A Bayesian forest is a sample from the posterior of CART trees. An empirical one has one per branch."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from streamrec.forest.bins import Binned
from streamrec.forest.cart import Limits, Target, grow
from streamrec.forest.trees import Trees, join
from streamrec.forest.trunk import branch_count, branches_of

Given = TypeVar("Given")
Result = TypeVar("Result")


def in_threads(function: Callable[[Given], Result], values: Iterable[Given], threads: int) -> list[Result]:
    """`map`, on this many threads."""
    if threads == 1:
        return list(map(function, values))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, values))


def draw_trees(
    binned: Binned,
    target: Target,
    weights: np.ndarray,
    limits: Limits,
    key: Sequence[int],
    numbers: Iterable[int],
    threads: int = 1,
) -> Trees:
    """Fit a tree under Exp(1) weights for each of `numbers`, seeded by `key` and its number."""

    def draw(number: int) -> Trees:
        random = np.random.default_rng([*key, number])
        drawn = weights * random.standard_exponential(len(weights))
        return grow(binned, target, drawn, limits, int(random.integers(2**63)))

    return join(in_threads(draw, numbers, threads))


def draws_of(trunk: Trees, trees: Trees, rows: np.ndarray) -> np.ndarray:
    """Each tree's value for float32 `rows`: (draws, rows, outputs). `trees` holds branch after branch."""
    roots = trees.roots.reshape(branch_count(trunk), -1).T
    return trees.values.take(trees.leaves(rows, roots.take(branches_of(trunk, rows), axis=1)), axis=0)
