"""What shown lists say: what each user passed over, and how often each item is taken when shown.

A showing is one item in one list. It is answered by the user's next event of any type for that item. An
answer within a week is a response, and is credited to the latest showing. Until it is answered, a showing
counts as passed over, by the attention that its place gets.

A shop's tracker may log the very lists that streamrec served and recorded. A served showing and a logged one
of the same item, close in time, are therefore two reports of one showing, and only the first is counted.

These inputs stay out of the network and the forest. Both predict the next purchase, so they would learn that
whatever was shown is good. `streamrec.ranking.scoring.correction` weighs them instead.
"""

import numpy as np

from streamrec.features.families.evidence import latest_minute
from streamrec.features.families.popularity import (
    RESPONSES,
    SHOWINGS,
    Trends,
    add_count,
    sales,
    total_sales,
)
from streamrec.features.tables.arena import SIZE, START
from streamrec.features.tables.journal import (
    ENTRY_WORDS,
    ITEM,
    NOTE,
    SECOND,
    append,
    entries_of,
    has_room,
    make_room,
    second_of,
)
from streamrec.features.tables.row_map import RowMap, clear_rows, has_row, new_row_map, row_of, set_row
from streamrec.features.users import KINDS, LATEST, MICROSECONDS_A_MINUTE, SHOWN_ITEMS, Users
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, halved, i64, log2
from streamrec.jit.structs import Struct

_DAY = 86_400  # seconds
_QUARTER_HOUR = 900_000_000  # microseconds. Midnight in any time zone is a multiple of it

# A showing's note holds its place, how often the user was shown the item before, and some flags.
_PLACE = 0xFF
_REPEATS_SHIFT = 8
_MOST_REPEATS = 0xFF
_COUNTED = 1 << 16  # it counts in the item's shared counters
_ANSWERED = 1 << 17
_SERVED = 1 << 18  # streamrec has reported it
_LOGGED = 1 << 19  # the shop's log has reported it

# A user keeps the showings of so many days, but no fewer and no more than these. `max_shown` looks that far.
_KEPT_DAYS = 100
_FEWEST_KEPT = 256
MOST_KEPT = 8192
_MOST_READ = 1024  # the latest showings, which a score reads. It bounds the time of a request
_MOST_A_DAY = 1000  # showings. A user who gets more is a robot, and counts in no shared counter
_RESPONSE_WINDOW = 7 * _DAY
SECONDS_BETWEEN_REPORTS = 600  # at most. A tracker reports a shelf only once the shopper scrolls to it

# The share of shoppers who notice each place. It is the discount of DCG.
ATTENTION = (1 / np.log2(np.arange(_PLACE + 1) + 2)).astype(np.float32)
_SLOW_RATE = f32(1 / (60 * _DAY))  # halvings a second: what a user passed over says something of their taste,
_FAST_RATE = f32(1 / (2 * _DAY))  # and for a while they are tired of it
PRIOR_RESPONSES = f32(2)  # an item starts as if it had been shown for so many, at the shop's usual rate
_FIRST_SHOWINGS = 10  # and the shop as if one in so many had a response
_SETTLING_RESPONSES = f32(30)  # in the whole shop. Until there are more, the items' records count for little

# The inputs.
PASSED_OVER, JUST_PASSED_OVER, RESPONSE_RATE, UNTRIED = range(SHOWN_INPUTS := 4)


class ShownScratch(Struct):
    rows: RowMap  # of the items that the user passed over
    passed: np.ndarray  # float32 (rows, 2): the attention that each had, under the slow and the fast decay


def new_shown_scratch(items: int) -> ShownScratch:
    return ShownScratch(new_row_map(items), np.zeros((_MOST_READ, 2), np.float32))


@inline
def place_of(words: np.ndarray, at: int) -> int:
    """The place in its list, from 0, of the showing that starts at the word `at`."""
    return words[at + NOTE] & _PLACE


@inline
def is_unanswered(words: np.ndarray, at: int) -> bool:
    """Whether a showing has had no answer."""
    return not words[at + NOTE] & _ANSWERED


@inline
def _share_of(note: int) -> float:
    """How far a showing counts for its item. One user's repeats count ever less."""
    if not note & _COUNTED:
        return f32(0)
    return f32(1) / f32(1 + (note >> _REPEATS_SHIFT & _MOST_REPEATS))


@inline
def _make_room(users: Users, table: int, more: int, second: int) -> bool:
    if has_room(users.tables, table, more):
        return True
    recent = 0
    for at in entries_of(users.tables, table):
        recent += users.tables.words[at + SECOND] >= second - _KEPT_DAYS * _DAY
    return make_room(users.tables, table, more, min(max(recent, _FEWEST_KEPT), MOST_KEPT))


@inline
def _awaits_report(words: np.ndarray, at: int, second: int, reporter: int) -> bool:
    """Whether a showing is near in time, and has not been reported by _SERVED or _LOGGED as given."""
    return not words[at + NOTE] & reporter and abs(second - words[at + SECOND]) <= SECONDS_BETWEEN_REPORTS


@inline
def _join_report(users: Users, table: int, item: int, second: int, reporter: int) -> bool:
    """Add a report to the item's earliest showing that awaits it. False if there is none."""
    words = users.tables.words
    for at in entries_of(users.tables, table):
        if words[at + ITEM] == item and _awaits_report(words, at, second, reporter):
            words[at + NOTE] |= reporter
            return True
    return False


@no_alloc_kernel
def count_shown(
    trends: Trends, users: Users, user: int, items: np.ndarray, time: int, is_served: bool, repeats: RowMap
) -> bool:
    """Note a list that a user was shown. False if the arena is full; nothing is counted then.

    An item that the log has not named keeps its place, and is left out. `repeats` is scratch.
    """
    tables, table, second = users.tables, KINDS * user + SHOWN_ITEMS, second_of(time)
    if not _make_room(users, table, len(items), second):
        return False
    words = tables.words
    clear_rows(repeats)
    reporter = _SERVED if is_served else _LOGGED
    may_be_known = False
    today = 0
    for at in entries_of(tables, table):
        item = words[at + ITEM]
        set_row(repeats, item, row_of(repeats, item) + 1 if has_row(repeats, item) else 1)
        today += abs(second - words[at + SECOND]) < _DAY
        may_be_known |= _awaits_report(words, at, second, reporter)

    is_late = users.totals[user, LATEST] >= time  # a list can reach the log after its responses
    in_this_list = 1 << 30  # in the place of an item's repeats, so that two variants of it count once
    for place in range(len(items)):
        item = items[place]
        if not 0 <= item < trends.item_count:
            continue
        earlier = row_of(repeats, item) if has_row(repeats, item) else 0
        if earlier == in_this_list:
            continue
        set_row(repeats, item, in_this_list)
        if may_be_known and _join_report(users, table, i64(item), second, reporter):
            continue
        note = min(place, _PLACE) | min(earlier, _MOST_REPEATS) << _REPEATS_SHIFT | reporter
        if today < _MOST_A_DAY:
            note |= _COUNTED
        add_count(trends, item, SHOWINGS, _share_of(note) * ATTENTION[note & _PLACE], time)
        if is_late and latest_minute(users, user, i64(item)) >= time // MICROSECONDS_A_MINUTE:
            note |= _ANSWERED
            add_count(trends, item, RESPONSES, _share_of(note), time)
        append(tables, table, item, second, note)
    return True


@inline
def awaits_response(words: np.ndarray, at: int, time: int) -> bool:
    """Whether an event at this time would be a response to a showing, if it is the item's latest."""
    earliest = -_DAY if time % _QUARTER_HOUR == 0 else 0  # a mere date stands for its whole day
    return is_unanswered(words, at) and earliest <= second_of(time) - words[at + SECOND] <= _RESPONSE_WINDOW


@no_alloc_kernel
def count_answers(
    trends: Trends, users: Users, user: int, rows: RowMap, worths: np.ndarray, time: int
) -> None:
    """Let the items of a basket answer their showings.

    `rows` maps each item to its place in `worths`, which says what its response counts for. That is used up.
    A served list has the service's time, and the log's may lag. So a showing is also answered if it lies up
    to a day after the basket, or far past the log's clock.
    """
    words, table, second = users.tables.words, KINDS * user + SHOWN_ITEMS, second_of(time)
    start, log_reaches = users.tables.heads[table, START], second_of(max(trends.clock, time)) + _DAY
    for entry in range(users.tables.heads[table, SIZE] - 1, -1, -1):
        at = start + ENTRY_WORDS * entry
        item = words[at + ITEM]
        if has_row(rows, item) and not second + _DAY < words[at + SECOND] <= log_reaches:
            row = row_of(rows, item)
            if awaits_response(words, at, time):
                add_count(trends, item, RESPONSES, worths[row] * _share_of(words[at + NOTE]), time)
            worths[row] = 0
            words[at + NOTE] |= _ANSWERED


@no_alloc_kernel
def prepare_shown(users: Users, user: int, time: int, count: int, scratch: ShownScratch) -> None:
    """Add up what a user passed over, in the first `count` of their showings."""
    clear_rows(scratch.rows)
    if count == 0:
        return
    words, start = users.tables.words, users.tables.heads[KINDS * user + SHOWN_ITEMS, START]
    second, rows = second_of(time), 0
    for entry in range(max(count - _MOST_READ, 0), count):
        at = start + ENTRY_WORDS * entry
        if not is_unanswered(words, at):
            continue
        item = words[at + ITEM]
        if not has_row(scratch.rows, item):
            set_row(scratch.rows, item, rows)
            scratch.passed[rows, 0] = 0
            scratch.passed[rows, 1] = 0
            rows += 1
        row, attention = row_of(scratch.rows, item), ATTENTION[place_of(words, at)]
        age = f32(max(second - words[at + SECOND], 0))
        scratch.passed[row, 0] += attention * halved(age * _SLOW_RATE)
        scratch.passed[row, 1] += attention * halved(age * _FAST_RATE)


@inline
def usual_response_rate(trends: Trends) -> float:
    return f32((total_sales(trends, RESPONSES) + 1) / (total_sales(trends, SHOWINGS) + _FIRST_SHOWINGS))


@inline
def record_of(trends: Trends, item: int, usual: float) -> tuple[float, float]:
    """An item's RESPONSE_RATE and UNTRIED, which are both 0 if it was never shown.

    Its responses are taken as a Poisson count, whose rate has a Gamma prior around the `usual` one. The first
    is the logarithm of that rate over the usual. The second is what is left of the prior's spread, less 1.
    """
    expected = usual * sales(trends, item, SHOWINGS) + PRIOR_RESPONSES
    rate = log2((sales(trends, item, RESPONSES) + PRIOR_RESPONSES) / expected)
    responses = f32(total_sales(trends, RESPONSES))
    weight = responses / (responses + _SETTLING_RESPONSES)
    return weight * rate, weight * (np.sqrt(PRIOR_RESPONSES / expected) - f32(1))


@inline
def fill_shown(trends: Trends, scratch: ShownScratch, items: np.ndarray, inputs: np.ndarray) -> None:
    usual = usual_response_rate(trends)
    for row in range(len(items)):
        item = items[row]
        inputs[row, PASSED_OVER] = 0
        inputs[row, JUST_PASSED_OVER] = 0
        if has_row(scratch.rows, item):
            own = row_of(scratch.rows, item)
            inputs[row, PASSED_OVER] = log2(f32(1) + scratch.passed[own, 0])
            inputs[row, JUST_PASSED_OVER] = log2(f32(1) + scratch.passed[own, 1])
        inputs[row, RESPONSE_RATE], inputs[row, UNTRIED] = record_of(trends, item, usual)
