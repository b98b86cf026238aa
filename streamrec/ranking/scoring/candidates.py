"""The obvious candidates: the user's history, the context's co-visits, and the best sellers that suit it."""

import numpy as np

from streamrec.features.families.evidence import TOUCHED_WIDTH
from streamrec.features.families.popularity import (
    COLUMNS,
    DAYS,
    HEAD_SIZE,
    HEAD_TAKEN,
    KNOWN,
    RING,
    TAKEN,
    TOUCHED_WEEKS,
    WEEKS,
    sales,
)
from streamrec.features.families.request import IN_CART, NOW, SOURCES, STAMP, WHO, Request
from streamrec.features.families.traits import table_of
from streamrec.features.families.user_counters import MINUTE, SLOW, SLOW_RATE, WIDTH
from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.features.tables.pair_counts import BUCKET, NEAR, NEXT, WAYS, WITH, way_at
from streamrec.features.users import ITEMS, KINDS, MICROSECONDS_A_MINUTE, TOUCHED, Users, trait_count
from streamrec.jit.intrinsics import as_float, as_word, f32, halved, inline, lean, log2, prefetch
from streamrec.ranking.model import DIMENSIONS, Model
from streamrec.ranking.scoring.vectors import (
    OF_CART,
    OF_CONTEXT,
    OF_PAST,
    OF_RECENT,
    add_scaled,
    fetch_vector,
    product,
)

OBVIOUS = 320  # how many a shortlist is chosen from
_FEWEST = 12  # candidates from one source
_BANDS, _BANDS_A_DOUBLING = 256, 8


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
    if width == BUCKET:
        counts = as_float(words[at + NEAR * WAYS]) + as_float(words[at + WITH * WAYS])
        return _band(counts + f32(4) * as_float(words[at + NEXT * WAYS]))
    age = f32(max(minute - words[at + MINUTE], 0))
    if width == TOUCHED_WIDTH:
        return _band(f32(1000) / (age + f32(1)))
    return _band(as_float(words[at + SLOW]) * halved(age * f32(2) * SLOW_RATE))


@inline
def _lowest_band(tally: np.ndarray, room: int) -> tuple[int, int]:
    """The lowest band that the strongest so many reach, and how many of them lie in it."""
    floor = _BANDS - 1
    while floor and room > tally[floor]:
        room -= tally[floor]
        floor -= 1
    return floor, room


@lean
def _offer_strongest(
    model: Model, request: Request, tables: Tables, table: int, width: int, out: np.ndarray, count: int
) -> int:
    """Fill `out` from the strongest entries of a user's table or one of pairs, in two passes and no sort."""
    minute, tally = request.state[NOW] // MICROSECONDS_A_MINUTE, request.tally
    start = tables.heads[table, START]
    words = tables.words[start : start + tables.heads[table, LENGTH]]
    slots = len(words) // (BUCKET // WAYS if width == BUCKET else width)
    for band in range(_BANDS):
        tally[band] = 0
    for slot in range(slots):
        at = way_at(0, slot) if width == BUCKET else slot * width
        tally[_strength(words, at, width, minute)] += words[at] != 0
    floor, room = _lowest_band(tally, len(out) - count)
    for slot in range(slots):
        at = way_at(0, slot) if width == BUCKET else slot * width
        band = _strength(words, at, width, minute)
        if band >= floor and words[at] and (band > floor or room > 0):
            room -= band == floor
            count = _offer(model, request, words[at] - 1, out, count)
    return count


@inline
def _offer_covisits(model: Model, request: Request, sources: np.ndarray, out: np.ndarray, count: int) -> int:
    """Each source fills a third of the room that is left, or its even share if that is more."""
    left = 0
    for source in sources:
        left += source >= 0
    for source in sources[:left]:
        share = (len(out) - count) // min(left, 3)
        if share < _FEWEST:
            break
        count = _offer_strongest(
            model, request, model.covisits.tables, np.int64(source), BUCKET, out[: count + share], count
        )
        left -= 1
    return count


@lean
def band_best_sellers(model: Model, request: Request) -> None:
    """Band the head by each item's log sales plus its likeness to the context; -1 if it is unavailable."""
    trends, vectors, blends = model.trends, model.weights.vectors, request.blends
    head = trends.head[: trends.marks[HEAD_SIZE]]
    for part in (OF_PAST, OF_RECENT, OF_CART):
        add_scaled(blends, OF_CONTEXT, part != OF_PAST, 1, blends, part)
    for place in range(len(head)):
        item, ahead = head[place], head[min(place + 16, len(head) - 1)]
        fetch_vector(vectors, ahead)
        prefetch(trends.counts, COLUMNS * ahead)
        sold = sales(trends, item, WEEKS) + f32(4) * sales(trends, item, DAYS)
        key = log2(f32(0.3) + sold + f32(0.1) * sales(trends, item, TOUCHED_WEEKS))
        key += product(vectors, item * DIMENSIONS, blends, OF_CONTEXT)
        band = min(max(int(key * _BANDS_A_DOUBLING) + _BANDS // 8, 0), _BANDS - 1)
        request.bands[place] = band if model.items.available[item] else -1


@inline
def _offer_best_sellers(model: Model, request: Request, out: np.ndarray, count: int) -> int:
    """Fill `out` from the highest bands of the head."""
    head, tally = model.trends.head[: model.trends.marks[HEAD_SIZE]], request.tally
    for band in range(_BANDS):
        tally[band] = 0
    for place in range(len(head)):
        is_claimed = request.item_place[np.uint32(head[place])] >> 32 == request.state[STAMP]
        band = request.bands[place] = request.bands[place] | -np.int32(is_claimed)
        tally[max(band, 0)] += band >= 0
    floor, room = _lowest_band(tally, len(out) - count)
    for place in range(len(head)):
        band = request.bands[place]
        if band > floor or (band == floor and room > 0):
            room -= band == floor
            count = _offer(model, request, head[place], out, count)
    return count


@lean
def obvious_candidates(model: Model, users: Users, request: Request, out: np.ndarray) -> int:
    """Write up to `len(out)` distinct available items, and `claim` them. Returns how many.

    `band_best_sellers` comes first, once a request.
    """
    trends, user, count, room = model.trends, request.state[WHO], 0, len(out)
    if trends.marks[KNOWN] <= room:
        for item in range(trends.marks[KNOWN]):
            count = _offer(model, request, item, out, count)
        return count
    if user >= 0 and model.recipe.personal:
        for kind, width, most in ((TOUCHED, TOUCHED_WIDTH, room // 5), (ITEMS, WIDTH, room * 2 // 5)):
            count = _offer_strongest(
                model, request, users.tables, KINDS * user + kind, width, out[:most], count
            )
    for place in range(trait_count(users, user)):
        share = out[: count + room // (10 * trait_count(users, user))]
        count = _offer_strongest(
            model, request, model.traits.tables, table_of(users, user, place), BUCKET, share, count
        )
    if model.recipe.followers:
        cart = request.cart[: request.state[IN_CART]]
        count = _offer_covisits(model, request, cart, out[: count + (room - count) // 2], count)
        sources = request.recent[: request.state[SOURCES]]
        count = _offer_covisits(
            model, request, sources, out[: count + (room - count) * min(len(sources) + 1, 4) // 8], count
        )
    latest = trends.marks[TAKEN]  # what has sold since the head was last ordered
    for event in range(max(trends.marks[HEAD_TAKEN], latest - len(out) // 40), latest):
        count = _offer(model, request, trends.ring[event % RING], out, count)
    return _offer_best_sellers(model, request, out, count)
