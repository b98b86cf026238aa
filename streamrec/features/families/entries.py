"""The columns that every entry of a user's tables begins with, be it for an item, a value or a word."""

import numpy as np

from streamrec.features.columns import Columns
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import as_float, as_word, f32, halved

SHORT_ENTRY = Columns("short entry")
KEY = SHORT_ENTRY.add("key")  # the number of the item or token plus one; 0 in a free slot
MINUTE = SHORT_ENTRY.add("minute")  # of the latest basket that held it
BASKET = SHORT_ENTRY.add("basket")  # that basket's position among the user's
COUNT = SHORT_ENTRY.add("count")  # the baskets that held it
PACE = SHORT_ENTRY.add("pace")  # float32: that count, decayed with each later basket, as of BASKET
SHORT_WIDTH = SHORT_ENTRY.close()

MINUTES_A_DAY = 1440
PACE_RATE = f32(1 / 6)  # halvings a basket

# A count enters the network as log2(1 + x), which is flat below 1. These scales, like the others in the
# families, lift the differences that matter above that.
SHARE_SCALE = f32(64)
PACE_SCALE = f32(8)


@inline
def add_decayed(words: np.ndarray, at: int, rate: float, clock: int, now: int, weight: float) -> None:
    """Add `weight` at the time `now` to the float32 count in `words[at]`, which is as of `clock`.

    The count halves `rate` times in a unit of time. The result is as of the later of the two times.
    """
    count = as_float(words[at]) * halved(f32(max(now - clock, 0)) * rate)
    if now < clock:
        weight *= halved(f32(clock - now) * rate)
    words[at] = as_word(count + weight)


@inline
def has_counted(words: np.ndarray, at: int, minute: int, basket: int) -> bool:
    """Whether this basket is the latest that the entry at `at` has counted."""
    return words[at + COUNT] > 0 and words[at + BASKET] == basket and words[at + MINUTE] == minute


@inline
def count_entry(words: np.ndarray, at: int, minute: int, basket: int) -> None:
    """Count a basket in the short columns of the entry at `at`."""
    if words[at + COUNT] == 0:
        words[at + MINUTE] = minute
        words[at + BASKET] = basket
    add_decayed(words, at + PACE, PACE_RATE, words[at + BASKET], basket, f32(1))
    words[at + MINUTE] = max(minute, words[at + MINUTE])
    words[at + BASKET] = max(basket, words[at + BASKET])
    words[at + COUNT] += 1


@inline
def minutes_since(words: np.ndarray, at: int, minute: int) -> float:
    return f32(max(minute - words[at + MINUTE], 0))


@inline
def baskets_since(words: np.ndarray, at: int, baskets: int) -> float:
    """How many of a user's `baskets` came after the latest that the entry has counted."""
    return f32(baskets - words[at + BASKET])


@inline
def latest_share(words: np.ndarray, at: int, baskets: int) -> float:
    """As an input, the share of the user's latest baskets that the entry has counted."""
    return PACE_SCALE * as_float(words[at + PACE]) * halved(baskets_since(words, at, baskets) * PACE_RATE)
