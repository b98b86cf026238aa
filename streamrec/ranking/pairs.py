"""The published learner: a linear ranking SVM on hashed tensor features, one pair at a time (eq. 8).

It is stochastic gradient descent on max(0, 1 - θ·(ψ(winner) - ψ(loser))) + l2 |θ|² / 2. θ is kept as
`scale * weights`, so that L2 shrinks every weight in one multiplication.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrec.errors import InputError
from streamrec.features.kernels import Kernel, Preference, context_tokens, tokens_of
from streamrec.jit.compiler import inline, inner, kernel
from streamrec.jit.intrinsics import f32, prefetch

_HALF = np.uint64(32)
_CACHED = 1 << 18  # a table of more weights than this is worth prefetching


class Pairs(NamedTuple):
    """Preferences as uint64 token hashes, a row each. A token 0 is padding."""

    contexts: np.ndarray  # (pairs, context tokens); each multiplies each item token
    winners: np.ndarray  # (pairs, item tokens)
    losers: np.ndarray  # (pairs, item tokens)


def pairs_of(preferences: Sequence[Preference], kernel: Kernel = "combined") -> Pairs:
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

    contexts = padded([context_tokens(winner, kernel)[0] for winner, _ in preferences])
    return Pairs(
        contexts, *(padded([tokens_of(pair[side].sources[-1])[0] for pair in preferences]) for side in (0, 1))
    )


@inline
def _hash_side(
    contexts: np.ndarray, mine: np.ndarray, other: np.ndarray, flip: int, codes: np.ndarray, count: int
) -> int:
    for token in mine:
        shared = token == 0
        for rival in other:
            shared |= rival == token
        if not shared:  # a token of both items cancels out
            run = codes[count : count + len(contexts)]
            for place in range(len(run)):
                run[place] = np.uint32(contexts[place] * token >> _HALF) ^ np.uint32(flip)
            count += len(run)
    return count


@inline
def _hash_pair(contexts: np.ndarray, winner: np.ndarray, loser: np.ndarray, codes: np.ndarray) -> int:
    """ψ(winner) - ψ(loser) as codes: the top bits are the slot, the lowest the sign. Returns their count."""
    return _hash_side(contexts, loser, winner, 1, codes, _hash_side(contexts, winner, loser, 0, codes, 0))


@inline
def _signed(code: int, amount: float) -> np.float32:
    return np.uint32(f32(amount).view(np.uint32) ^ np.uint32(code << np.uint32(31))).view(np.float32)


@inline
def _margin(weights: np.ndarray, codes: np.ndarray, shift: int) -> float:
    even = odd = f32(0)  # two sums, so that an addition need not wait for the one before
    for half in range(len(codes) // 2):
        first, second = codes[2 * half], codes[2 * half + 1]
        even += _signed(first, weights[first >> shift])
        odd += _signed(second, weights[second >> shift])
    if len(codes) % 2:
        even += _signed(codes[-1], weights[codes[-1] >> shift])
    return even + odd


@inner
def step_pair(
    weights: np.ndarray, scale: float, codes: np.ndarray, bits: int, rate: float, l2: float
) -> float:
    """One step on the codes of a pair. Returns the new scale."""
    shift = np.uint32(32 - bits)
    violated = scale * _margin(weights, codes, shift) < 1
    scale *= 1 - rate * l2
    if violated:
        step = f32(rate / scale)
        for code in codes:
            weights[code >> shift] += _signed(code, step)
    if scale < 1e-3:
        for place in range(len(weights)):
            weights[place] *= f32(scale)
        return 1.0
    return scale


@inline
def _hash_row(pairs: Pairs, row: int, contexts: np.ndarray, codes: np.ndarray) -> int:
    count = 0
    for token in pairs.contexts[row]:
        contexts[count] = token | np.uint64(1)
        count += token != 0
    return _hash_pair(contexts[:count], pairs.winners[row], pairs.losers[row], codes)


@kernel
def _run(weights: np.ndarray, pairs: Pairs, bits: int, rate: float, l2: float, margins: np.ndarray) -> float:
    """Learn the pairs in order, or only write their `margins` if there is room for them."""
    contexts = np.empty(pairs.contexts.shape[1], np.uint64)
    codes = np.empty((2, len(contexts) * (pairs.winners.shape[1] + pairs.losers.shape[1])), np.uint32)
    scale, count, shift = 1.0, 0, np.uint32(32 - bits)
    # A pair is hashed one turn early, so that its weights load while the one before is learned.
    for row in range(len(pairs.contexts) + 1):
        ready = codes[(row + 1) % 2, :count]
        if row < len(pairs.contexts):
            count = _hash_row(pairs, row, contexts, codes[row % 2])
            for code in codes[row % 2, : count if len(weights) > _CACHED else 0]:
                prefetch(weights, code >> shift)
        if row and len(margins):
            margins[row - 1] = _margin(weights, ready, shift)
        elif row:
            scale = step_pair(weights, scale, ready, bits, rate, l2)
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
        self.bits, self.rate, self.l2 = bits, float(rate), float(l2)
        self.weights = np.zeros(1 << bits, np.float32)

    def learn(self, pairs: Pairs) -> None:
        """One pass over the pairs, in order.

        Parameters
        ----------
        pairs
            What `pairs_of` gives.
        """
        self.weights *= self._pass(pairs, np.empty(0, np.float32))

    def margins(self, pairs: Pairs) -> np.ndarray:
        """θ·(ψ(winner) - ψ(loser)) for each pair: positive where the winner is ranked first.

        Parameters
        ----------
        pairs
            What `pairs_of` gives.
        """
        margins = np.empty(len(pairs.contexts), np.float32)
        self._pass(pairs, margins)
        return margins

    def _pass(self, pairs: Pairs, margins: np.ndarray) -> float:
        pairs = Pairs(*(np.ascontiguousarray(tokens, np.uint64) for tokens in pairs))
        if any(tokens.ndim != 2 or len(tokens) != len(pairs.contexts) for tokens in pairs):
            raise InputError(f"Pairs need three matrices with a row a pair, not {[a.shape for a in pairs]}.")
        return _run(self.weights, pairs, self.bits, self.rate, self.l2, margins)
