"""Lists for many users, and the users for one item."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from streamrec.arguments import NO_LIMIT, one_of
from streamrec.errors import RequestError
from streamrec.features.crowds import UserGroup, groups_of
from streamrec.features.families.entries import COUNT, MINUTE
from streamrec.features.families.user_counters import SLOW, SLOW_RATE, entry_of
from streamrec.features.families.visit import NEXT_GOAL
from streamrec.features.users import EARLIEST, EVENTS, LATEST, MICROSECONDS_A_MINUTE, STEPS, Users
from streamrec.lists.finalists import LOG_SHARE, SCORE
from streamrec.lists.listing import Asked, Shop, excluded_by, fields_of
from streamrec.lists.path import LENGTH, Visits
from streamrec.lists.personal import hidden_context, plan_of
from streamrec.lists.shelves import fill_shelf, lists_items, not_defaults, shelf_request
from streamrec.lists.visits import items_named, known_item, visit_of
from streamrec.ranking.scoring.query import NO_ITEMS, NO_TOKENS
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.results import field_heading
from streamrec.rows import id_text
from streamrec.search.plan import GIVEN, plan_without_search
from streamrec.search.rules import ignoring_stock

if TYPE_CHECKING:
    import pandas as pd

_MOST_PLACES = 100_000  # on the lists that one call of the kernel makes
_AHEAD = 14 * MICROSECONDS_A_DAY  # an audience is for this period
_OWN = 0.9  # the weight of a user's own repeats, against the ranker's estimate
_PATIENCE = 3  # a user who has been away for this many of their usual pauses is less likely to come back

# Places on some users' lists: for each, the user's position in the request, the item's number, and its score.
Places = tuple[np.ndarray, np.ndarray, np.ndarray]


def recommend_many(shop: Shop, asked: Asked) -> "pd.DataFrame":
    shelf = None if asked["shelf"] is None else one_of("shelf", asked["shelf"], list(shop.shelves))
    if shelf is not None and not lists_items(shop.shelves[shelf]):
        raise RequestError("shelf", f"{shelf!r} lists values. Name a shelf that lists items.")
    given = not_defaults("recommend_many", asked, "users", "shelf")
    kind, arguments = shelf_request(shop, shelf, given)
    users = _distinct(asked["users"])
    parts = [(np.zeros(0, np.int64), NO_ITEMS, np.zeros(0))]
    if users:
        # The first list is made alone, and names what is wrong with a shelf.
        parts += _one_by_one(shop, shelf, given, users[:1], 0)
        if kind == "recommend" and _is_alike_for_all(shop, arguments):
            parts += _in_groups(shop, arguments, users[1:], 1)
        else:
            parts += _one_by_one(shop, shelf, given, users[1:], 1)
    owners, items, scores = map(np.concatenate, zip(*parts))
    order = owners.argsort(kind="stable")
    owners, items = owners[order], items[order]
    columns = {
        "user": pa.array(users, pa.large_string()).take(owners),
        "rank": np.arange(len(owners)) - owners.searchsorted(owners) + 1,
        "item": shop.ranker.catalogue.registry.array().take(items),
        "score": scores[order],
    }
    return _frame(columns | _field_columns(shop, arguments, items))


def item_details(shop: Shop, given: Asked, ids: pa.ChunkedArray) -> dict[str, pa.Array]:
    """What an export gives beside some items: any names, and the fields of `recommend_many`'s arguments."""
    catalogue = shop.ranker.catalogue
    items = catalogue.registry.find_texts(ids.to_pylist())
    names = {"name": catalogue.name_array(items).cast(pa.string())} if shop.settings.items.name else {}
    rules = {"fields": given["fields"]} if given.get("fields") else {}
    return names | _field_columns(shop, shelf_request(shop, given.get("shelf"), rules)[1], items)


def _field_columns(shop: Shop, asked: Asked, items: np.ndarray) -> dict[str, pa.Array]:
    return {field_heading(name): cells.take(items) for name, cells in fields_of(shop, asked).items()}


def _is_alike_for_all(shop: Shop, asked: Asked) -> bool:
    """Whether Python has nothing to work out for each user, so that the kernel can loop over them."""
    if asked["explore"] or asked["only_bought"] or asked["exclude_bought"]:
        return False
    return not asked["context"] or shop.ranker.has_carts  # clicks are counted into a copy of the user


def _one_by_one(
    shop: Shop, shelf: str | None, given: Asked, users: list[str], first: int
) -> Iterator[Places]:
    for position, user in enumerate(users, first):
        top = fill_shelf(shop, shelf, {**given, "user": user})
        yield (
            np.full(len(top), position),
            shop.ranker.catalogue.registry.find_texts(top),
            np.array(top.scores),
        )


def _in_groups(shop: Shop, asked: Asked, users: list[str], first: int) -> Iterator[Places]:
    ranker = shop.ranker
    visit = visit_of(ranker, shop.settings.events, asked)  # a guest's
    plan, task = plan_of(shop, asked), ranker.visit(*visit)[1].task
    excluded = excluded_by(shop, asked, visit, hidden_context(asked, visit))
    groups = _groups(shop, users, _MOST_PLACES // max(plan.n, 1) + 1)
    for group, times in _under_one_rule_set(shop, asked, groups, visit.time):
        rule_set = shop.tools.rules.read(asked, asked["n"], int(times[0]))
        visits = Visits(
            group.rows,
            times,
            task,
            visit.context,
            visit.occasion,
            excluded,
            asked["exclude_seen"],
            max_shown=asked["max_shown"] or NO_LIMIT,
        )
        made = shop.tools.maker.make(
            group.users, visits, rule_set, plan, shop.reranker.packed(asked["rerank"])
        )
        lengths = made.counts[:, LENGTH]
        is_filled = np.arange(plan.n) < lengths[:, None]
        yield (
            first + group.positions.repeat(lengths),
            made.items[is_filled],
            made.figures[:, SCORE][is_filled],
        )


def _under_one_rule_set(
    shop: Shop, asked: Asked, groups: Iterator[UserGroup], time: int
) -> Iterator[tuple[UserGroup, np.ndarray]]:
    """The groups with their users' times, split where a boost starts or ends between those."""
    for group in groups:
        times = np.full(len(group.rows), time)
        if asked["at"] is None:
            times = np.maximum(times, _latest_times(group))
        periods: dict[tuple, list[int]] = {}
        for each in np.unique(times).tolist():
            periods.setdefault(shop.tools.rules.in_force(asked["boost"] or (), each), []).append(each)
        for period in periods.values():
            own = np.isin(times, period)
            yield group._replace(rows=group.rows[own], positions=group.positions[own]), times[own]


def _groups(shop: Shop, users: list[str], most: int) -> Iterator[UserGroup]:
    return groups_of(shop.ranker.histories, users, most, bool(shop.ranker.catalogue.variants.regroupings))


def _latest_times(group: UserGroup) -> np.ndarray:
    """The time of each user's latest event; for those who have none, the earliest time that there is."""
    totals = group.users.totals[group.rows]
    return np.where((group.rows >= 0) & (totals[:, STEPS] > 0), totals[:, LATEST], np.iinfo(np.int64).min)


def audience(shop: Shop, asked: Asked) -> "pd.DataFrame":
    ranker, catalogue = shop.ranker, shop.ranker.catalogue
    now = visit_of(ranker, shop.settings.events, asked).time
    product = int(catalogue.variants.product[known_item(catalogue, asked["item"])])
    given = items_named(catalogue, np.array([product], np.int32))
    users = ranker.user_ids().to_pylist() if asked["users"] is None else sorted(_distinct(asked["users"]))
    rule_set, plan = ignoring_stock(shop.tools.rules.read({}, 1, now)), plan_without_search(GIVEN, 1, 0)
    scores = np.full(len(users), np.nan)
    for group in _groups(shop, users, _MOST_PLACES):
        has_events = (group.rows >= 0) & (group.users.totals[group.rows, STEPS] > 0)
        rows, positions = group.rows[has_events], group.positions[has_events]
        times = np.full(len(rows), now + _AHEAD // 2)
        visits = Visits(
            rows,
            times,
            NEXT_GOAL,
            NO_ITEMS,
            NO_TOKENS,
            exclude_seen=asked["exclude_seen"],
            given=given,
            is_for_list=False,
        )
        made = shop.tools.maker.make(group.users, visits, rule_set, plan, shop.reranker.packed(False))
        for visit in np.flatnonzero(made.counts[:, LENGTH]).tolist():
            share = math.exp(made.figures[visit, LOG_SHARE, 0])
            scores[positions[visit]] = _expected_takes(group.users, int(rows[visit]), product, share, now)
    best = np.argsort(-scores, kind="stable")[: min(asked["n"], int(np.isfinite(scores).sum()))]
    return _frame(
        {
            "user": pa.array(users, pa.large_string()).take(best),
            "rank": np.arange(len(best)) + 1,
            "score": scores[best],
        }
    )


def _expected_takes(users: Users, user: int, product: int, share: float, now: int) -> float:
    """Roughly how often a user takes one product in the period ahead.

    It blends their own rate of repeats with the product's `share` of all that they take, at their pace so
    far. That falls once they stay away.
    """
    totals = users.totals[user].tolist()
    known_for = max(now - totals[EARLIEST], 0) + _AHEAD
    away = max(now - totals[LATEST], 0)
    pace = max(totals[EVENTS], 1) / known_for
    pause = (known_for - away) / totals[STEPS]
    rate = _OWN * _repeat_rate(users, user, product, now) + (1 - _OWN) * share * pace
    return rate * _AHEAD / math.sqrt(1 + away / (_PATIENCE * pause))


def _repeat_rate(users: Users, user: int, product: int, now: int) -> float:
    """The user's repeats a microsecond, from their faded count. A single purchase promises no second."""
    words, entry = users.tables.words, entry_of(users.tables, user, product)
    if entry < 0 or (count := int(words[entry + COUNT])) < 2:
        return 0.0
    halvings = max(now // MICROSECONDS_A_MINUTE - int(words[entry + MINUTE]), 0) * float(SLOW_RATE)
    faded = float(words.view(np.float32)[entry + SLOW]) * 0.5**halvings
    return faded * (1 - 1 / count) * math.log(2) * float(SLOW_RATE) / MICROSECONDS_A_MINUTE


def _distinct(users: list) -> list[str]:
    return list(dict.fromkeys(map(id_text, users)))


def _frame(columns: dict[str, Any]) -> "pd.DataFrame":
    return pa.table(columns).to_pandas(use_threads=False)
