"""Counting what a live shop adds to its events: the lists that it showed, their answers, and dismissals."""

import numpy as np

from streamrec.features.families.counting import Basket
from streamrec.features.families.dismissals import MOST_DISMISSED, count_dismissal, lift_dismissals
from streamrec.features.families.evidence import GOAL
from streamrec.features.families.popularity import conversion_lift, usual_conversion
from streamrec.features.families.shown import MOST_KEPT, count_answers, count_shown
from streamrec.features.tables.arena import SIZE
from streamrec.features.tables.journal import move
from streamrec.features.tables.row_map import RowMap, clear_rows, new_row_map, set_row
from streamrec.features.users import DISMISSED_ITEMS, KINDS, SHOWN_ITEMS, Shards, Users, shard_of
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.intrinsics import f32, i64
from streamrec.jit.structs import Struct
from streamrec.ranking.learning.baskets import Baskets
from streamrec.ranking.model import Model
from streamrec.records import SHOWN

_MOST_WORTH = f32(2)  # of a touch, however often its item is then taken


class FeedbackScratch(Struct):
    rows: RowMap  # of a basket's items
    worths: np.ndarray  # float32 a row: what the item's event counts for as a response


def new_feedback_scratch(items: int, rows: int) -> FeedbackScratch:
    return FeedbackScratch(new_row_map(items), np.zeros(rows, np.float32))


@no_alloc_kernel
def count_feedback(
    model: Model, users: Users, user: int, baskets: Baskets, number: int, scratch: FeedbackScratch
) -> bool:
    """Count the basket `number`, which is a shown list or a dismissal. False if the user's arena is full."""
    time = baskets.time[number]
    if baskets.kind[number] == SHOWN:
        items = baskets.passed[baskets.passed_bounds[number] : baskets.passed_bounds[number + 1]]
        if user >= 0:  # nothing could answer a nameless guest's list
            is_served = baskets.is_served[number]
            if not count_shown(model.trends, users, user, items, time, is_served, scratch.rows):
                return False
            model.progress.shown_lists += 1
        return True
    item = i64(baskets.item[baskets.bounds[number]])
    model.trends.item_count = max(model.trends.item_count, item + 1)
    return user < 0 or count_dismissal(users, user, item, time)


@no_alloc_kernel
def hand_over(shards: Shards, visitor: int, account: int) -> bool:
    """Move what a visitor was shown and has dismissed to an account. False if the account's arena is full."""
    others, other = shard_of(shards, visitor)
    users, user = shard_of(shards, account)
    for kind, kept in ((SHOWN_ITEMS, MOST_KEPT), (DISMISSED_ITEMS, MOST_DISMISSED)):
        if not move(others.tables, KINDS * other + kind, users.tables, KINDS * user + kind, kept):
            return False
    return True


@inline
def has_feedback(users: Users, user: int) -> bool:
    heads = users.tables.heads
    return (
        user >= 0
        and heads[KINDS * user + SHOWN_ITEMS, SIZE] + heads[KINDS * user + DISMISSED_ITEMS, SIZE] > 0
    )


@no_alloc_kernel
def weigh_responses(model: Model, basket: Basket, scratch: FeedbackScratch) -> None:
    """Note a basket's items. A touch is worth as much as it leads to the goal, so that bait earns nothing."""
    clear_rows(scratch.rows)
    usual = usual_conversion(model.trends)
    for row in range(len(basket.items)):
        item = basket.items[row]
        set_row(scratch.rows, item, row)
        is_goal = basket.grade == GOAL
        scratch.worths[row] = (
            f32(1) if is_goal else min(conversion_lift(model.trends, item, usual), _MOST_WORTH)
        )


@inline
def answer_feedback(model: Model, users: Users, user: int, basket: Basket, scratch: FeedbackScratch) -> None:
    """Let a basket that `weigh_responses` has noted answer its items' showings, and end their dismissals."""
    count_answers(model.trends, users, user, scratch.rows, scratch.worths, basket.time)
    if basket.grade == GOAL:
        lift_dismissals(users, user, scratch.rows, basket.time)
