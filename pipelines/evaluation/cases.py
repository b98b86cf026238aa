"""Which baskets are scored. Each pass holds one block at a time, and a few numbers a user."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from streamrec.errors import InputError
from streamrec.features.hashing import hash_text
from streamrec.jit.cache import kernel
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.records import GUEST, basket_bounds, basket_times
from streamrec.storage import Ref

RETURNING, GUESTS = 3000, 500  # baskets scored
LEAST_BEFORE, LEAST_AFTER = 100, 50
LENGTH = 10  # of a list
TRAIL = 3  # earlier items of the user that a step gives for each event
_GUEST = hash_text(GUEST)


class Baskets(NamedTuple):
    """How many baskets a log has."""

    before: int  # the cut
    returning: int  # after it, whose user had one before
    guests: int  # the others after it


class Census(NamedTuple):
    """Who and what occurs in a log. A user's or an item's number is its place in these hashes."""

    users: pd.Index
    items: pd.Index
    baskets: Baskets


class Case(NamedTuple):
    """A basket to score."""

    row: int  # of its first event, counted from the start of the log
    time: int
    user: int  # -1 if the basket has none
    history: int  # the baskets that the user had before
    last_item: int  # -1 for a guest
    taken: frozenset[int]  # item hashes


class Step(NamedTuple):
    """A block as numbers."""

    row: int  # of its first event
    bounds: np.ndarray
    history: np.ndarray  # a basket
    user: np.ndarray  # an event, like the rest
    item: np.ndarray
    time: np.ndarray
    trail: np.ndarray  # (events, TRAIL): the user's items before this one, latest first; -1 for none


def take_census(log: CutLog) -> Census:
    """Count the log."""
    users: set[int] = set()
    items: set[int] = set()

    def count_baskets(blocks: list[Ref]) -> tuple[int, int]:
        """All baskets, and those without a user."""
        baskets = nameless = 0
        for ref in blocks:
            block = log.store.read_table(ref, ["first", "user_hash", "item_hash"])
            owners = block["user_hash"].to_numpy()[basket_bounds(block)[:-1]]
            users.update(np.unique(owners[owners != _GUEST]).tolist())
            items.update(block["item_hash"].unique().to_numpy().tolist())
            baskets, nameless = baskets + len(owners), nameless + int(np.sum(owners == _GUEST))
        return baskets, nameless

    (before, _), known = count_baskets(log.past), len(users)
    after, nameless = count_baskets(log.future)
    guests = len(users) - known + nameless
    numbered = (pd.Index(sorted(hashes), dtype=np.uint64) for hashes in (users, items))
    return Census(next(numbered), next(numbered), Baskets(before, after - guests, guests))


def check_length(log: CutLog, baskets: Baskets) -> None:
    """Refuse a log that is too short."""
    if baskets.before < LEAST_BEFORE or baskets.returning < LEAST_AFTER:
        raise InputError(
            f"The log is too short to evaluate at the cut {log.spell(log.cut)}. That needs at least "
            f"{LEAST_BEFORE} baskets before the cut and {LEAST_AFTER} baskets of returning users after it; "
            f"there are {baskets.before:,} and {baskets.returning:,}. The log runs from "
            f"{log.spell(log.start)} to {log.spell(log.end)}. Supply more events, or choose another cut."
        )


def walk(log: CutLog, census: Census) -> Iterator[Step]:
    """The whole log in order."""
    trails = np.full((len(census.users) + 1, TRAIL), -1)  # the last serves one guest after another
    baskets = np.zeros(len(census.users) + 1, np.int64)
    row = 0
    for ref in log.past + log.future:
        block = log.store.read_table(ref, ["first", "user_hash", "item_hash", "time"])
        user = census.users.get_indexer(block["user_hash"].to_numpy())
        item = census.items.get_indexer(block["item_hash"].to_numpy())
        bounds = basket_bounds(block)
        history, trail = np.empty(len(bounds) - 1, np.int64), np.empty((len(block), TRAIL), np.int64)
        _follow(bounds, user, item, baskets, trails, history, trail)
        yield Step(row, bounds, history, user, item, basket_times(block), trail)
        row += len(block)


def choose_cases(log: CutLog, census: Census) -> list[Case]:
    """Evenly spaced baskets after the cut, of returning users and of guests, in the log's order."""
    cases = []
    _, returning, guests = census.baskets
    ordinals = {False: _spaced(returning, RETURNING), True: _spaced(guests, GUESTS)}
    for step in walk(log, census):
        if step.row < log.events_before:
            continue
        for guest, chosen in ordinals.items():
            baskets = np.flatnonzero((step.history == 0) == guest)
            cases += [_case(step, basket, census) for basket in baskets[chosen[chosen < len(baskets)]]]
            ordinals[guest] = chosen[chosen >= len(baskets)] - len(baskets)
    return sorted(cases)


def _spaced(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(count, total), dtype=int)


def _case(step: Step, basket: int, census: Census) -> Case:
    start, end = step.bounds[basket : basket + 2]
    numbers = step.row + start, step.time[start], step.user[start], step.history[basket], step.trail[start, 0]
    return Case._make((*map(int, numbers), frozenset(census.items.values[step.item[start:end]].tolist())))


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
