"""Co-visit counters: for each item, a bounded table of the items that come with it or after it.

A follower's slot is its number modulo the table's size, so a lookup is one read, and a table as large
as the catalogue is exact. Two followers that want one slot wear each other down, and the stronger stays.
"""

from typing import NamedTuple

import numpy as np

from streamrec.features.arena import LENGTH, START, Tables, allocate
from streamrec.features.families.declaration import Facts, Family
from streamrec.features.families.popularity import CLOCK, KNOWN, SEASON, Trends, sales
from streamrec.features.families.request import SOURCES, Request
from streamrec.features.users import RECENT, push_recent
from streamrec.jit.intrinsics import as_float, as_word, f32, inline, inner, prefetch
from streamrec.records import MICROSECONDS_A_DAY

# A slot's words: the follower's number plus one, then three float32 counts. NEXT counts what came
# within three items, NEAR what came within twenty on either side, and WITH what shared a basket.
FOLLOWER, NEXT, NEAR, WITH = range(4)
SLOT = 4
AGED = 0  # in `totals`, the day when the table was last halved; the other columns sum each count

_GAPS = np.arange(1, RECENT + 1)
_NEXT = np.where(_GAPS <= 3, 1 / _GAPS**2, 0).astype(np.float32)
_NEAR = (1 / np.sqrt(_GAPS)).astype(np.float32)
_BACKWARDS = f32(0.3)
_WEAR = f32(0.25)
_SLOTS = 1 << 21  # shared between the items by their sales
_FEWEST, _MOST = 4, 2048
_HALF_LIFE_DAYS = 120

# A count enters as a share of its source's total plus a doubt, times a scale that fades with each source.
NEXT_SCALE, NEXT_DOUBT, _NEXT_FADE = f32(1000), f32(2), f32(0.3)
_LATEST_SCALE, _ANY_SCALE, _NEAR_DOUBT, _LATEST_FADE = f32(800), f32(200), f32(10), f32(0.8)
_LIFT_SCALE, _LIFT_DOUBT = f32(8 / 4000), f32(5)


def after_last(facts: Facts) -> str:
    return f"what others take after {facts.last}" if facts.last else "its own appeal"


def _with_latest(facts: Facts) -> str:
    return "what others take with the latest items"


COVISITS = Family("followers")
COMES_NEXT = COVISITS.input("comes next", after_last, guess=0.1)
FOLLOWS_LATEST = COVISITS.input("follows latest", _with_latest)
FOLLOWS_ANY = COVISITS.input("follows any", _with_latest)
FOLLOWS_LIFT = COVISITS.input("follows more than chance", _with_latest)


class Followers(NamedTuple):
    tables: Tables  # table `item`
    totals: np.ndarray  # float32 (items, 4)


@inline
def slot_of(start: int, length: int, item: int) -> int:
    return start + (item * SLOT & (length - 1))


@inner
def widen(followers: Followers, trends: Trends, item: int) -> bool:
    """Grow an item's table to its share of the slots. False if the arena is full; a repeat does no harm."""
    words, heads = followers.tables.words, followers.tables.heads
    sold = sales(trends, item, SEASON)
    share = sold / (trends.total[SEASON] * trends.scale[SEASON] + 1)
    wanted = max(_FEWEST, min(_SLOTS * share, 32 * sold, _MOST, 2 * trends.marks[KNOWN]))
    length = max(heads[item, LENGTH], _FEWEST * SLOT)
    while 2 * length <= wanted * SLOT:
        length *= 2
    if length == heads[item, LENGTH]:
        return True
    start = allocate(followers.tables, length)
    if start < 0:
        return False
    for old in range(heads[item, START], heads[item, START] + heads[item, LENGTH], SLOT):
        if words[old]:
            for word in range(SLOT):
                words[slot_of(start, length, words[old] - 1) + word] = words[old + word]
    heads[item, START], heads[item, LENGTH] = start, length
    return True


@inline
def _age(followers: Followers, item: int, today: float) -> None:
    """Halve an item's counts once for each half-life that has passed."""
    words, heads, totals = followers.tables.words, followers.tables.heads, followers.totals
    if totals[item, NEAR] == 0:
        totals[item, AGED] = today
    elif today - totals[item, AGED] >= _HALF_LIFE_DAYS:
        factor = f32(2.0 ** -min((today - totals[item, AGED]) / _HALF_LIFE_DAYS, 20))
        totals[item, AGED] = today
        for count in range(NEXT, SLOT):
            totals[item, count] *= factor
            for at in range(heads[item, START], heads[item, START] + heads[item, LENGTH], SLOT):
                words[at + count] = as_word(as_float(words[at + count]) * factor)


@inline
def _add(followers: Followers, item: int, follower: int, soon: float, near: float, together: float) -> None:
    words, heads, totals = followers.tables.words, followers.tables.heads, followers.totals
    totals[item, NEXT] += soon
    totals[item, NEAR] += near
    totals[item, WITH] += together
    at = slot_of(heads[item, START], heads[item, LENGTH], follower)
    # Written as selections, not branches: which case holds is as good as random.
    held, mine = as_float(words[at + NEAR]), words[at] == follower + 1
    worn = held - _WEAR * near
    takes = (worn <= 0) & ~mine
    kept, added = f32(not takes), f32(mine | takes)
    words[at] = follower + 1 if takes else words[at]
    words[at + NEXT] = as_word(kept * as_float(words[at + NEXT]) + added * soon)
    words[at + NEAR] = as_word(kept * (held if mine else worn) + added * near)
    words[at + WITH] = as_word(kept * as_float(words[at + WITH]) + added * together)


@inner
def count_followers(followers: Followers, trends: Trends, recent: np.ndarray, basket: np.ndarray) -> None:
    """Count a basket as following `recent`, a scratch copy of the user's latest items, after `widen`."""
    words, heads = followers.tables.words, followers.tables.heads
    for row in range(len(basket)):
        item = basket[row]
        _age(followers, item, trends.marks[CLOCK] // MICROSECONDS_A_DAY)
        for earlier in recent:
            if earlier >= 0:
                prefetch(words, slot_of(heads[earlier, START], heads[earlier, LENGTH], item))
                prefetch(words, slot_of(heads[item, START], heads[item, LENGTH], earlier))
        for age in range(RECENT):
            earlier, together = recent[age], f32(age < row)
            if earlier >= 0 and earlier != item:
                _add(followers, earlier, item, _NEXT[age], _NEAR[age], together)
                _add(followers, item, earlier, f32(0), _BACKWARDS * _NEAR[age], together)
        push_recent(recent, item)


@inline
def weigh_sources(followers: Followers, request: Request, sources: int) -> None:
    """Note the tables of the request's latest items, and what turns their counts into inputs."""
    heads, totals, soon, latest = followers.tables.heads, followers.totals, NEXT_SCALE, _LATEST_SCALE
    for source in request.recent[:sources]:
        if source >= 0 and heads[source, LENGTH]:
            at, near = request.state[SOURCES], totals[source, NEAR] + _NEAR_DOUBT
            request.sources[at, 0], request.sources[at, 1] = heads[source, START], heads[source, LENGTH]
            request.source_weights[at, 0] = soon / (totals[source, NEXT] + NEXT_DOUBT)
            request.source_weights[at, 1], request.source_weights[at, 2] = latest / near, _ANY_SCALE / near
            request.state[SOURCES] += 1
        soon, latest = soon * _NEXT_FADE, latest * _LATEST_FADE


@inline
def fill_covisits(
    followers: Followers, trends: Trends, request: Request, batch: np.ndarray, first: int
) -> None:
    words, sources = followers.tables.words, request.sources
    everything = f32(trends.total[SEASON] * trends.scale[SEASON])
    for row in range(len(batch)):
        item, ahead, inputs = batch[row], batch[min(row + 2, len(batch) - 1)], request.inputs[row, first:]
        if trends.counts[item, SEASON] == 0:  # an item that never sold follows nothing
            continue
        soon = latest = near = f32(0)
        for source in range(request.state[SOURCES]):
            prefetch(words, slot_of(sources[source, 0], sources[source, 1], ahead))
            at = np.uint64(slot_of(sources[source, 0], sources[source, 1], item))
            # A mask and no branch, since whether the slot is this item's is as good as random.
            held, weights = -np.int32(words[at] == item + 1), request.source_weights[source]
            count = as_float(words[at + np.uint64(NEAR)] & held)
            soon += weights[0] * as_float(words[at + np.uint64(NEXT)] & held)
            latest, near = latest + weights[1] * count, near + weights[2] * count
        inputs[COMES_NEXT], inputs[FOLLOWS_LATEST], inputs[FOLLOWS_ANY] = soon, latest, near
        lift = near * _LIFT_SCALE * (everything + _LIFT_DOUBT)
        inputs[FOLLOWS_LIFT] = lift / (sales(trends, item, SEASON) + _LIFT_DOUBT)
