"""Which baskets are scored. Each pass holds one block at a time, and 24 bytes a user."""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.errors import InputError
from streamrec.features.logins import NOBODY, Logins
from streamrec.jit.compiler import kernel
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.records import basket_bounds, basket_times
from streamrec.reranking.shares import thinned
from streamrec.settings.inputs import EventSettings
from streamrec.storage.outcomes import all_logins

RETURNING, GUESTS, CARTS = 3000, 500, 1000  # baskets scored
MOST_IN_A_CART = 5
LEAST_BEFORE, LEAST_AFTER = 100, 50
LENGTH = 10  # of a list
TRAIL = 3  # earlier items of the user that a step gives for each event
GLANCE, INTENT, GOAL = range(3)  # INTENT is the heaviest type that is no goal, such as adding to the cart


class BasketCounts(NamedTuple):
    """How many baskets a log has."""

    before: int  # the cut
    returning: int  # after it, with a purchase, whose user had a basket before
    guests: int  # the others with a purchase after it
    carts: int  # those of both that have two distinct purchases or more


class Census(NamedTuple):
    """Who and what occurs in a log. A user's or an item's number is its place in these hashes."""

    users: np.ndarray  # ascending
    items: pd.Index
    logins: Logins  # the rules count what someone did before logging in as theirs
    baskets: BasketCounts


class Case(NamedTuple):
    """A basket to score."""

    row: int  # of its first event, counted from the start of the log
    time: int
    user: int  # -1 if the basket has none
    history: int  # the baskets that the user had before
    last_item: int  # -1 for a guest
    taken: frozenset[int]  # the hashes of the items bought
    cart: tuple[int, ...] = ()  # those of the others bought, if the case is a cart to complete


class NumberedBlock(NamedTuple):
    """A block as numbers."""

    row: int  # of its first event
    bounds: np.ndarray
    history: np.ndarray  # a basket
    user: np.ndarray  # an event, like the rest
    item: np.ndarray
    time: np.ndarray
    grade: np.ndarray  # GOAL, INTENT or GLANCE
    share: np.ndarray  # how far its user counts: 1, unless they are far too active
    trail: np.ndarray  # (events, TRAIL): the user's items before this one, latest first; -1 for none


def take_census(log: CutLog) -> Census:
    """Count the log."""
    blocks = log.past + log.future
    logins = all_logins(log.store, [*blocks, log.past_outcomes, log.future_outcomes], log.names)
    users, items = (_distinct(log, column) for column in ("user_hash", "item_hash"))
    users = np.union1d(users, logins.periods["account"])
    census = Census(users[users != NOBODY], pd.Index(items), logins, BasketCounts(0, 0, 0, 0))
    counts = np.zeros(4, int)
    for step in walk(log, census):
        counts += (
            [len(step.history), 0, 0, 0] if step.row < log.events_before else [0, *map(len, _eligible(step))]
        )
    return census._replace(baskets=BasketCounts._make(counts.tolist()))


def _distinct(log: CutLog, column: str) -> np.ndarray:
    known, new = np.zeros(0, np.uint64), list[np.ndarray]()
    for ref in log.past + log.future:
        new.append(log.store.read_table(ref, [column])[column].unique().to_numpy())
        if 4 * sum(map(len, new)) > len(known) or ref is (log.future or log.past)[-1]:
            (known := np.concatenate([known, *new])).sort()
            known, new = known[np.append(True, known[1:] != known[:-1])], []
    return known


def check_length(log: CutLog, baskets: BasketCounts) -> None:
    """Refuse a log that is too short."""
    if baskets.before < LEAST_BEFORE or baskets.returning < LEAST_AFTER:
        raise InputError(
            f"The log is too short to evaluate at the cut {log.spell(log.cut)}. That needs at least "
            f"{LEAST_BEFORE} baskets before the cut and {LEAST_AFTER} baskets of returning users after it"
            f"{' that hold the goal, ' + ' or '.join(log.names.goals) if log.names.goals else ''}; "
            f"there are {baskets.before:,} and {baskets.returning:,}. The log runs from "
            f"{log.spell(log.start)} to {log.spell(log.end)}. Supply more events, or choose another cut."
        )


def walk(log: CutLog, census: Census) -> Iterator[NumberedBlock]:
    """The whole log in order."""
    trails = np.full((len(census.users) + 1, TRAIL), -1, np.int32)  # the last serves one guest after another
    baskets = np.zeros(len(census.users) + 1, np.int32)
    row = 0
    for ref in log.past + log.future:
        block = log.store.read_table(ref, ["first", "user_hash", "item_hash", "time", "type"])
        hashes = census.logins.owners(block["user_hash"].to_numpy(), basket_times(block))
        user = np.where(hashes == NOBODY, -1, census.users.searchsorted(hashes))
        item = census.items.get_indexer(block["item_hash"].to_numpy())
        bounds = basket_bounds(block)
        history, trail = np.empty(len(bounds) - 1, np.int64), np.empty((len(block), TRAIL), np.int64)
        _follow(bounds, user, item, baskets, trails, history, trail)
        grades, shares = _grades(block, log.names), log.shares.of(block["user_hash"].to_numpy())
        yield NumberedBlock(row, bounds, history, user, item, basket_times(block), grades, shares, trail)
        row += len(block)


def lesser_types(names: EventSettings) -> list[str]:
    """The learned types that are no goal, the heaviest first."""
    others = [name for name in names.weights if name not in (*names.goals, *names.undo)]
    return sorted(others, key=lambda name: -names.weights[name])


def choose_cases(log: CutLog, census: Census) -> tuple[list[Case], list[Case]]:
    """Evenly spaced baskets after the cut, in order: those of returning users and guests, and the carts."""
    ordinals = list(map(_spaced, census.baskets[1:], (RETURNING, GUESTS, CARTS)))
    returning, guests, carts = found = [list[Case]() for _ in ordinals]
    for step in walk(log, census):
        for kind, baskets in enumerate(_eligible(step) if step.row >= log.events_before else ()):
            chosen = ordinals[kind]
            found[kind] += [_case(step, basket, census) for basket in baskets[chosen[chosen < len(baskets)]]]
            ordinals[kind] = chosen[chosen >= len(baskets)] - len(baskets)
    return sorted(returning + guests), list(map(_halved, carts))


def _grades(block: pa.Table, names: EventSettings) -> np.ndarray:
    if not (lesser := lesser_types(names)):
        return np.full(len(block), GOAL)
    kinds = [pc.is_in(block["type"], pa.array(types)).to_numpy() for types in (names.goals, lesser[:1])]
    return np.select(kinds, [GOAL, INTENT], GLANCE)


def _eligible(step: NumberedBlock) -> list[np.ndarray]:
    """The numbers of a block's baskets of each kind that `BasketCounts` counts after the cut."""
    is_goal, starts = step.grade == GOAL, step.bounds[:-1]
    highest = np.maximum.reduceat(np.where(is_goal, step.item, -1), starts)
    lowest = np.minimum.reduceat(np.where(is_goal, step.item, np.inf), starts)
    kinds = (highest >= 0) & (step.history > 0), (highest >= 0) & (step.history == 0), lowest < highest
    counted = thinned(step.share[starts], step.row + starts)
    return [np.flatnonzero(kind & counted) for kind in kinds]


def _spaced(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(count, total), dtype=int)


def _case(step: NumberedBlock, basket: int, census: Census) -> Case:
    start, end = step.bounds[basket : basket + 2]
    numbers = step.row + start, step.time[start], step.user[start], step.history[basket], step.trail[start, 0]
    bought = step.item[start:end][step.grade[start:end] == GOAL]
    return Case._make((*map(int, numbers), frozenset(census.items.values[bought].tolist()), ()))


def _halved(case: Case) -> Case:
    """A random half of the basket is the cart, and the rest is wanted."""
    items = sorted(case.taken)
    random.Random(case.row).shuffle(items)
    given = min(len(items) // 2, MOST_IN_A_CART)
    return case._replace(taken=frozenset(items[given:]), cart=tuple(items[:given]))


@kernel
def _follow(
    bounds: np.ndarray,
    user: np.ndarray,
    item: np.ndarray,
    baskets: np.ndarray,
    trails: np.ndarray,
    history: np.ndarray,
    trail: np.ndarray,
) -> None:
    """Fill `history` and `trail` for a block, moving each user's `baskets` and `trails` past it."""
    for basket in range(len(history)):
        owner = user[bounds[basket]]
        if owner < 0:
            baskets[owner], trails[owner] = 0, -1
        history[basket] = baskets[owner]
        baskets[owner] += 1
        for event in range(bounds[basket], bounds[basket + 1]):
            later = item[event]
            for age in range(TRAIL):
                trail[event, age] = trails[owner, age]
                trails[owner, age], later = later, trails[owner, age]
