"""The paper's learner on explicit pairs of transactions, outside any log.

`streamrec.ranking.paper.learner` has the step itself, and says what a code is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.errors import InputError
from streamrec.features.kernels import Kernel, Preference, context_tokens, tokens_of
from streamrec.jit.compiler import inline, kernel
from streamrec.jit.intrinsics import prefetch
from streamrec.ranking.paper.learner import margin, step_pair

_HALF = np.uint64(32)
_CACHED = 1 << 18  # a table of more weights than this is worth prefetching


class TokenPairs(NamedTuple):
    """Preferences as uint64 token hashes, a row each. A token 0 is padding."""

    contexts: np.ndarray  # (pairs, context tokens); each multiplies each item token
    winners: np.ndarray  # (pairs, item tokens)
    losers: np.ndarray  # (pairs, item tokens)


def pairs_of(preferences: Sequence[Preference], kernel: Kernel = "combined") -> TokenPairs:
    """Preferences whose two sides differ only in the last source, hashed as `feature_map` hashes them.

    Parameters
    ----------
    preferences
        Pairs of transactions, the preferred one first. Every token counts 1, whatever its value.
    kernel
        "collective", "personal" or "combined".

    Examples
    --------
    >>> from streamrec.features.kernels import Transaction
    >>> red, blue = Transaction("u1", [["red", "shoes"]]), Transaction("u1", [["blue", "shoes"]])
    >>> pairs_of([(red, blue)]).winners.shape
    (1, 2)
    """

    def padded(rows: list[np.ndarray]) -> np.ndarray:
        matrix = np.zeros((len(rows), max(map(len, rows), default=0)), np.uint64)
        for row, tokens in zip(matrix, rows):
            row[: len(tokens)] = tokens
        return matrix

    return TokenPairs(
        contexts=padded([context_tokens(winner, kernel)[0] for winner, _ in preferences]),
        winners=padded([tokens_of(winner.sources[-1])[0] for winner, _ in preferences]),
        losers=padded([tokens_of(loser.sources[-1])[0] for _, loser in preferences]),
    )


@inline
def _hash_side(
    contexts: np.ndarray, tokens: np.ndarray, others: np.ndarray, flip: int, codes: np.ndarray, count: int
) -> int:
    """Append the codes of one item's tokens, negated if `flip` is 1. Returns the new count."""
    for token in tokens:
        cancels = token == 0  # padding, or a token of both items
        for other in others:
            cancels |= other == token
        if not cancels:
            run = codes[count : count + len(contexts)]
            for place in range(len(run)):
                run[place] = np.uint32(contexts[place] * token >> _HALF) ^ np.uint32(flip)
            count += len(run)
    return count


@inline
def _hash_row(pairs: TokenPairs, row: int, contexts: np.ndarray, codes: np.ndarray) -> int:
    """Write ψ(winner) - ψ(loser) of a row as codes, and return their count. `contexts` is scratch space."""
    used = 0
    for token in pairs.contexts[row]:
        if token != 0:
            contexts[used] = token | np.uint64(1)
            used += 1
    winner, loser = pairs.winners[row], pairs.losers[row]
    count = _hash_side(contexts[:used], winner, loser, 0, codes, 0)
    return _hash_side(contexts[:used], loser, winner, 1, codes, count)


@kernel
def _run(
    weights: np.ndarray, pairs: TokenPairs, bits: int, rate: float, l2: float, margins: np.ndarray
) -> float:
    """Learn the pairs in order and return the scale. If `margins` is not empty, only write those."""
    contexts = np.empty(pairs.contexts.shape[1], np.uint64)
    codes = np.empty((2, len(contexts) * (pairs.winners.shape[1] + pairs.losers.shape[1])), np.uint32)
    scale = 1.0
    count = 0
    # Each pair is hashed one row early, so that its weights load while the pair before it is learned.
    for row in range(len(pairs.contexts) + 1):
        previous = codes[(row + 1) % 2, :count]
        if row < len(pairs.contexts):
            count = _hash_row(pairs, row, contexts, codes[row % 2])
            if len(weights) > _CACHED:
                for code in codes[row % 2, :count]:
                    prefetch(weights, code >> np.uint32(32 - bits))
        if row == 0:
            continue
        if len(margins):
            margins[row - 1] = margin(weights, previous, bits)
        else:
            scale = step_pair(weights, scale, previous, bits, rate, l2)
    return scale


class PairLearner:
    """The paper's ranker on explicit pairs, outside any log. `weights` is θ.

    Parameters
    ----------
    bits
        There are 2 ** bits weights.
    rate
        The learning rate.
    l2
        The L2 penalty.

    Examples
    --------
    >>> from streamrec.features.kernels import Transaction
    >>> red, blue = Transaction("u1", [["red", "shoes"]]), Transaction("u1", [["blue", "shoes"]])
    >>> learner = PairLearner()
    >>> learner.learn(pairs_of([(red, blue)]))
    >>> (learner.margins(pairs_of([(red, blue), (blue, red)])) > 0).tolist()
    [True, False]
    """

    def __init__(self, bits: int = 17, rate: float = 0.01, l2: float = 1e-6) -> None:
        if not 1 <= bits <= 30 or not 0 <= rate * l2 < 1:
            raise InputError(f"bits must be 1 to 30 and rate * l2 below 1, not {bits} and {rate * l2}.")
        self.bits = bits
        self.rate = float(rate)
        self.l2 = float(l2)
        self.weights = np.zeros(1 << bits, np.float32)

    def learn(self, pairs: TokenPairs) -> None:
        """One pass over the pairs, in order.

        Parameters
        ----------
        pairs
            What `pairs_of` gives.
        """
        self.weights *= self._pass(pairs, np.empty(0, np.float32))

    def margins(self, pairs: TokenPairs) -> np.ndarray:
        """θ·(ψ(winner) - ψ(loser)) for each pair: positive where the winner is ranked first.

        Parameters
        ----------
        pairs
            What `pairs_of` gives.
        """
        margins = np.empty(len(pairs.contexts), np.float32)
        self._pass(pairs, margins)
        return margins

    def _pass(self, pairs: TokenPairs, margins: np.ndarray) -> float:
        pairs = TokenPairs(*(np.ascontiguousarray(tokens, np.uint64) for tokens in pairs))
        if any(tokens.ndim != 2 or len(tokens) != len(pairs.contexts) for tokens in pairs):
            raise InputError(f"Pairs need three matrices with a row a pair, not {[a.shape for a in pairs]}.")
        return _run(self.weights, pairs, self.bits, self.rate, self.l2, margins)
