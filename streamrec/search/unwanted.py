"""What no list may hold for its user: what they dismissed, and what they were shown up to `max_shown`."""

from typing import NamedTuple

import numpy as np

from streamrec.features.families.shown import is_unanswered
from streamrec.features.tables.journal import ITEM, SECOND, entries_of, second_of
from streamrec.features.tables.number_set import NumberSet, add_member
from streamrec.features.tables.row_map import RowMap, clear_rows, has_row, row_of, set_row
from streamrec.features.users import DISMISSED_ITEMS, KINDS, SHOWN_ITEMS, Users
from streamrec.jit.compiler import no_alloc_kernel


class Unwanted(NamedTuple):
    """Whose dismissals hold in a list, and how often they may have been shown an item."""

    user: int  # a row of the users, or -1 if nothing is left out
    times: int  # 0 for no limit
    since: int  # the time from which showings count


@no_alloc_kernel
def close_unwanted(
    users: Users, unwanted: Unwanted, product_of: np.ndarray, counts: RowMap, closed: NumberSet
) -> None:
    """Add the unwanted products to the set `closed`. `counts` is scratch."""
    if unwanted.user < 0:
        return
    words = users.tables.words
    for at in entries_of(users.tables, KINDS * unwanted.user + DISMISSED_ITEMS):
        add_member(closed, product_of[words[at + ITEM]])
    if unwanted.times == 0:
        return
    clear_rows(counts)
    earliest = second_of(unwanted.since)
    for at in entries_of(users.tables, KINDS * unwanted.user + SHOWN_ITEMS):
        if words[at + SECOND] >= earliest and is_unanswered(words, at):
            product = product_of[words[at + ITEM]]
            count = row_of(counts, product) + 1 if has_row(counts, product) else 1
            set_row(counts, product, count)
            if count >= unwanted.times:
                add_member(closed, product)
