"""The obvious candidates: the user's history, the context's co-visits, and the best sellers that suit it."""

import numpy as np

from streamrec.features.families.entries import MINUTE
from streamrec.features.families.evidence import TOUCHED_WIDTH
from streamrec.features.families.popularity import (
    BEST_SELLERS,
    RING,
)
from streamrec.features.families.traits import table_of
from streamrec.features.families.user_counters import SLOW, SLOW_RATE, WIDTH
from streamrec.features.tables.arena import LENGTH, START, Tables
from streamrec.features.tables.pair_counts import BUCKET, NEAR, NEXT, WAYS, WITH, way_at
from streamrec.features.tables.row_map import has_row, set_row
from streamrec.features.users import ITEMS, KINDS, MICROSECONDS_A_MINUTE, TOUCHED, Users, trait_count
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import as_float, as_word, f32, halved
from streamrec.jit.structs import Struct
from streamrec.ranking.model import Model
from streamrec.ranking.scoring.best_sellers import BANDS
from streamrec.ranking.workspace import Workspace

OBVIOUS = 320  # how many a shortlist is chosen from
_FEWEST = 12  # candidates from one source
MOST_SLOTS = 1 << 15  # no table has so many
_STRETCH = 128  # slots of a table


class CandidateScratch(Struct):
    bands: np.ndarray  # int32, for each best seller
    counts: np.ndarray  # int64 a band
    noted: np.ndarray  # int32 a slot of a table


def new_candidate_scratch() -> CandidateScratch:
    return CandidateScratch(
        np.empty(BEST_SELLERS, np.int32), np.empty(BANDS, np.int64), np.empty(MOST_SLOTS, np.int32)
    )


@inline
def claim(workspace: Workspace, item: int) -> bool:
    """Mark an item as a candidate of this request. False if it already is one."""
    fresh = not has_row(workspace.item_rows, item)
    set_row(workspace.item_rows, item, 0)
    return fresh


@inline
def _offer(model: Model, workspace: Workspace, item: int, out: np.ndarray, count: int) -> int:
    if count < len(out) and model.items.available[item] and claim(workspace, item):
        out[count] = item
        return count + 1
    return count


@inline
def _band(strength: float) -> int:
    """Eight bands to a doubling, from 2 ** -20 up."""
    return min(max((as_word(strength) >> 20) - 8 * 107, 0), BANDS - 1)


@inline
def _count(words: np.ndarray, at: np.uint64, offset: int) -> float:
    return as_float(words[at + np.uint64(offset)])


@inline
def _strength(words: np.ndarray, at: np.uint64, width: int, minute: int) -> int:
    if width == BUCKET:
        counts = _count(words, at, NEAR * WAYS) + _count(words, at, WITH * WAYS)
        return _band(counts + f32(4) * _count(words, at, NEXT * WAYS))
    age = f32(max(minute - words[at + np.uint64(MINUTE)], 0))
    if width == TOUCHED_WIDTH:
        return _band(f32(1000) / (age + f32(1)))
    return _band(_count(words, at, SLOW) * halved(age * f32(2) * SLOW_RATE))


@inline
def _lowest_band(tally: np.ndarray, room: int) -> tuple[int, int]:
    """The lowest band that the strongest so many reach, and how many of them lie in it."""
    floor = BANDS - 1
    while floor and room > tally[floor]:
        room -= tally[floor]
        floor -= 1
    return floor, room


@no_alloc_kernel
def _offer_strongest(
    model: Model,
    workspace: Workspace,
    scratch: CandidateScratch,
    tables: Tables,
    table: int,
    width: int,
    out: np.ndarray,
    count: int,
) -> int:
    """Fill `out` from the strongest entries of a user's table or one of pairs, in one pass and no sort."""
    minute, tally = workspace.visit.time // MICROSECONDS_A_MINUTE, scratch.counts
    noted = scratch.noted
    start, room = tables.heads[table, START], len(out) - count
    if room <= 0:
        return count
    words = tables.words[start : start + tables.heads[table, LENGTH]]
    slots = min(len(words) // (BUCKET // WAYS if width == BUCKET else width), len(noted))
    for band in range(BANDS):
        tally[band] = 0
    kept = floor = above = 0  # `above` of the kept entries reach the floor, which rises after each stretch
    for first in range(0, slots, _STRETCH):
        before = kept
        for slot in range(first, min(first + _STRETCH, slots)):
            at = np.uint64(way_at(0, slot) if width == BUCKET else slot * width)
            band = _strength(words, at, width, minute)
            noted[np.uint64(kept)] = np.int64(at) * BANDS + band
            kept += (band >= floor) & (words[at] != 0)
        for note in noted[before:kept]:
            tally[note & BANDS - 1] += 1
        above += kept - before
        while above - tally[floor] >= room:
            above, floor = above - tally[floor], floor + 1
    room -= above - tally[floor]
    for note in noted[:kept]:
        band = note & BANDS - 1
        if band > floor or (band == floor and room > 0):
            room -= band == floor
            count = _offer(model, workspace, words[note // BANDS] - 1, out, count)
    return count


@inline
def _offer_covisits(
    model: Model,
    workspace: Workspace,
    scratch: CandidateScratch,
    sources: np.ndarray,
    out: np.ndarray,
    count: int,
) -> int:
    """Each source fills a third of the room that is left, or its even share if that is more."""
    left = 0
    for source in sources:
        left += source >= 0
    for source in sources[:left]:
        share = (len(out) - count) // min(left, 3)
        if share < _FEWEST:
            break
        count = _offer_strongest(
            model,
            workspace,
            scratch,
            model.covisits.tables,
            np.int64(source),
            BUCKET,
            out[: count + share],
            count,
        )
        left -= 1
    return count


@no_alloc_kernel
def offer_best_sellers(
    model: Model, workspace: Workspace, scratch: CandidateScratch, out: np.ndarray, count: int
) -> int:
    """Fill `out` past `count` from the highest bands of the head. Returns the new count."""
    head, tally = model.trends.best_sellers[: model.trends.best_seller_count], scratch.counts
    for band in range(BANDS):
        tally[band] = 0
    for place in range(len(head)):
        is_claimed = has_row(workspace.item_rows, head[place])
        band = scratch.bands[place] = scratch.bands[place] | -np.int32(is_claimed)
        tally[max(band, 0)] += band >= 0
    floor, room = _lowest_band(tally, len(out) - count)
    for place in range(len(head)):
        band = scratch.bands[place]
        if band > floor or (band == floor and room > 0):
            room -= band == floor
            count = _offer(model, workspace, head[place], out, count)
    return count


@no_alloc_kernel
def obvious_candidates(
    model: Model, users: Users, workspace: Workspace, scratch: CandidateScratch, out: np.ndarray
) -> int:
    """Write up to `len(out)` distinct available items, and `claim` them. Returns how many.

    `band_best_sellers` comes first, once a request.
    """
    trends, user, count, room = model.trends, workspace.visit.user, 0, len(out)
    if trends.item_count <= room:
        for item in range(trends.item_count):
            count = _offer(model, workspace, item, out, count)
        return count
    if user >= 0 and model.recipe.personal:
        for kind, width, most in ((TOUCHED, TOUCHED_WIDTH, room // 5), (ITEMS, WIDTH, room * 2 // 5)):
            count = _offer_strongest(
                model, workspace, scratch, users.tables, KINDS * user + kind, width, out[:most], count
            )
    for place in range(trait_count(users, user)):
        share = out[: count + room // (10 * trait_count(users, user))]
        count = _offer_strongest(
            model, workspace, scratch, model.traits.tables, table_of(users, user, place), BUCKET, share, count
        )
    if model.recipe.followers:
        cart = workspace.visit.cart[: workspace.visit.cart_size]
        count = _offer_covisits(model, workspace, scratch, cart, out[: count + (room - count) // 2], count)
        sources = workspace.visit.recent[: workspace.covisits.source_count]
        count = _offer_covisits(
            model,
            workspace,
            scratch,
            sources,
            out[: count + (room - count) * min(len(sources) + 1, 4) // 8],
            count,
        )
    latest = trends.event_count  # what has sold since the head was last ordered
    for event in range(max(trends.sorted_at_event, latest - len(out) // 40), latest):
        count = _offer(model, workspace, trends.ring[event % RING], out, count)
    return offer_best_sellers(model, workspace, scratch, out, count)
