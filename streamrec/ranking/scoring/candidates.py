"""The obvious candidates: the user's history, the items that follow the context, and the prior's head."""

import numpy as np

from streamrec.features.arena import LENGTH, START, Tables
from streamrec.features.families.covisits import NEAR, NEXT, SLOT
from streamrec.features.families.popularity import HEAD_SIZE, HEAD_TAKEN, KNOWN, RING, TAKEN
from streamrec.features.families.request import IN_CART, NOW, STAMP, WHO, Request
from streamrec.features.families.user_counters import MINUTE, SLOW, SLOW_RATE, WIDTH
from streamrec.features.users import ITEMS, KINDS, MICROSECONDS_A_MINUTE, Users
from streamrec.jit.intrinsics import as_float, as_word, f32, halved, inline, inner, lean
from streamrec.ranking.model import Model

OBVIOUS = 320  # how many a shortlist is chosen from
_SOURCES = 4  # the latest items whose followers are candidates, unless the cart holds more
_BANDS = 256


@inline
def claim(request: Request, item: int) -> bool:
    """Mark an item as a candidate of this request. False if it already is one."""
    fresh = request.item_place[item] >> 32 != request.state[STAMP]
    request.item_place[item] = request.state[STAMP] << 32
    return fresh


@inline
def _offer(model: Model, request: Request, item: int, out: np.ndarray, count: int) -> int:
    if count < len(out) and model.items.available[item] and claim(request, item):
        out[count] = item
        return count + 1
    return count


@inline
def _band(strength: float) -> int:
    """Eight bands to a doubling, from 2 ** -20 up."""
    return min(max((as_word(strength) >> 20) - 8 * 107, 0), _BANDS - 1)


@inline
def _strength(words: np.ndarray, at: int, width: int, minute: int) -> int:
    if width == SLOT:
        return _band(as_float(words[at + NEAR]) + f32(4) * as_float(words[at + NEXT]))
    return _band(
        as_float(words[at + SLOW]) * halved(f32(max(minute - words[at + MINUTE], 0)) * f32(2) * SLOW_RATE)
    )


@inner
def _offer_strongest(
    model: Model, request: Request, tables: Tables, table: int, width: int, out: np.ndarray, count: int
) -> int:
    """Fill `out` from the strongest entries of a user's or an item's table, in two passes and no sort."""
    minute, tally = request.state[NOW] // MICROSECONDS_A_MINUTE, request.tally
    start = tables.heads[table, START]
    words = tables.words[start : start + tables.heads[table, LENGTH]]
    for band in range(_BANDS):
        tally[band] = 0
    for at in range(0, len(words), width):
        tally[_strength(words, at, width, minute)] += words[at] != 0
    floor, room = _BANDS - 1, len(out) - count
    while floor and room > tally[floor]:
        room -= tally[floor]
        floor -= 1
    for at in range(0, len(words), width):
        band = _strength(words, at, width, minute)
        if band >= floor and words[at] and (band > floor or room > 0):
            room -= band == floor
            count = _offer(model, request, words[at] - 1, out, count)
    return count


@lean
def obvious_candidates(model: Model, users: Users, request: Request, out: np.ndarray) -> int:
    """Write up to `len(out)` distinct available items, and `claim` them. Returns how many."""
    trends, user, count = model.trends, request.state[WHO], 0
    if trends.marks[KNOWN] <= len(out):
        for item in range(trends.marks[KNOWN]):
            count = _offer(model, request, item, out, count)
        return count
    if user >= 0 and model.recipe.personal:
        share = out[: len(out) * 2 // 5]
        count = _offer_strongest(model, request, users.tables, KINDS * user + ITEMS, WIDTH, share, count)
    sources = max(_SOURCES, request.state[IN_CART]) if model.recipe.followers else 0
    for age in range(sources):
        source, share = np.int64(request.recent[age]), out[: count + len(out) // (6 * sources if age else 8)]
        if source >= 0:
            count = _offer_strongest(model, request, model.followers.tables, source, SLOT, share, count)
    latest = trends.marks[TAKEN]  # what has sold since the head was last ordered
    for event in range(max(trends.marks[HEAD_TAKEN], latest - len(out) // 40), latest):
        count = _offer(model, request, trends.ring[event % RING], out, count)
    for item in trends.head[: trends.marks[HEAD_SIZE]]:
        if count == len(out):
            break
        count = _offer(model, request, item, out, count)
    return count
