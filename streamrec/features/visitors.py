"""What someone did before logging in joins their account."""

import numpy as np

from streamrec.features.families.entries import (
    BASKET,
    COUNT,
    MINUTE,
    PACE,
    PACE_RATE,
    SHORT_WIDTH,
    add_decayed,
)
from streamrec.features.families.evidence import GRADES, MINUTE_OF, STEP_OF, TOUCHED_WIDTH, TYPE
from streamrec.features.families.tastes import TOUCHED_VALUE
from streamrec.features.families.user_counters import (
    FAST,
    FAST_RATE,
    FIRST,
    HELD,
    SLOW,
    SLOW_RATE,
    VARIANT,
    WIDTH,
)
from streamrec.features.tables.arena import LENGTH, SIZE
from streamrec.features.tables.hash_table import entry, grow, slots_of
from streamrec.features.users import (
    BASKETS,
    EARLIEST,
    EVENTS,
    FADED,
    ITEMS,
    KINDS,
    LATEST,
    LINK,
    ORIGIN,
    PLACES,
    RECENT,
    REPEATS,
    STEPS,
    TOKEN,
    TOKENS,
    TOTALS,
    TOUCHED,
    Users,
    push_recent,
)
from streamrec.jit.compiler import inline, noinline
from streamrec.jit.intrinsics import as_float, as_word

_TABLES = ((ITEMS, WIDTH), (TOUCHED, TOUCHED_WIDTH), (TOKENS, SHORT_WIDTH), (FADED, 1))


@inline
def _add_entry(own: np.ndarray, theirs: np.ndarray, kind: int, baskets: int, steps: int) -> None:
    """Add a visitor's entry to the account's. Their baskets count as coming after those that it has."""
    in_steps = kind == TOUCHED or (kind == TOKENS and own[0] > TOUCHED_VALUE)
    place = theirs[BASKET] + (steps if in_steps else baskets)
    if kind == TOUCHED:
        own[TYPE] = theirs[TYPE]
        for grade in range(1 + GRADES):
            if theirs[STEP_OF + grade]:
                own[STEP_OF + grade] = theirs[STEP_OF + grade] + steps
                own[MINUTE_OF + grade] = max(own[MINUTE_OF + grade], theirs[MINUTE_OF + grade])
    elif kind == ITEMS and own[COUNT]:
        for count, rate in ((FAST, FAST_RATE), (SLOW, SLOW_RATE)):
            add_decayed(own, count, rate, own[MINUTE], theirs[MINUTE], as_float(theirs[count]))
        own[VARIANT] = theirs[VARIANT]
        own[FIRST], own[HELD] = (
            min(own[FIRST], theirs[FIRST]),
            as_word(as_float(own[HELD]) + as_float(theirs[HELD])),
        )
    elif kind == ITEMS:
        for word in range(SHORT_WIDTH, WIDTH):
            own[word] = theirs[word]
    own[MINUTE] = max(own[MINUTE], theirs[MINUTE]) if own[COUNT] else theirs[MINUTE]
    if theirs[COUNT]:
        add_decayed(own, PACE, PACE_RATE, own[BASKET], place, as_float(theirs[PACE]))
        own[BASKET], own[COUNT] = place, own[COUNT] + theirs[COUNT]


@noinline
def join(users: Users, user: int, others: Users, visitor: int) -> bool:
    """Move all of a visitor's counters to an account. False if its arena is full; a repeat does no harm."""
    totals, theirs = users.totals[user], others.totals[visitor]
    if not totals[STEPS]:
        totals[ORIGIN] = np.int64(others.hashes[visitor])
    if not theirs[STEPS]:
        return True
    for kind, width in _TABLES:
        if not grow(
            users.tables, KINDS * user + kind, width, others.tables.heads[KINDS * visitor + kind, SIZE]
        ):
            return False
    for kind, width in _TABLES:
        table = KINDS * visitor + kind
        for slot in slots_of(others.tables, table, width):
            if others.tables.words[slot]:
                at = entry(users.tables, KINDS * user + kind, width, others.tables.words[slot] - 1)
                if kind != FADED:
                    _add_entry(
                        users.tables.words[at:],
                        others.tables.words[slot:],
                        kind,
                        totals[BASKETS],
                        totals[STEPS],
                    )
        others.tables.heads[table, LENGTH] = others.tables.heads[table, SIZE] = 0
    for age in range(RECENT - 1, -1, -1):
        if others.recent[visitor, age] >= 0:
            push_recent(users.recent[user], others.recent[visitor, age])
            others.recent[visitor, age] = -1
    for place in range(0 if totals[BASKETS] else PLACES):
        users.habits[user, place] = others.habits[visitor, place]
    if not totals[STEPS]:
        totals[EARLIEST], totals[LATEST], totals[TOKEN] = theirs[EARLIEST], theirs[LATEST], theirs[TOKEN]
    totals[EARLIEST], totals[LATEST] = (
        min(totals[EARLIEST], theirs[EARLIEST]),
        max(totals[LATEST], theirs[LATEST]),
    )
    for column in (BASKETS, EVENTS, REPEATS, STEPS):
        totals[column] += theirs[column]
    for column in range(TOTALS):
        theirs[column] = theirs[column] if column == LINK else 0
    return True
