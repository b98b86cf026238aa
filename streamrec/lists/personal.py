"""What the ranker and the forests say for one visit: `recommend`, `rank` and `explain`."""

import secrets
from typing import Any

import numpy as np

from streamrec.arguments import NO_LIMIT
from streamrec.features.families.visit import NO_DRAW
from streamrec.features.hashing import hash_text
from streamrec.features.users import GUEST
from streamrec.lists.finalists import BOOST, SCORE
from streamrec.lists.listing import Asked, Shop, ranking_of
from streamrec.lists.path import LENGTH, SCORED, MadeLists, Visits
from streamrec.lists.visits import NumberedVisit, items_named, known_item, known_products, visit_of
from streamrec.ranking.explain import reasons
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.reranking.reranker import FOREST, PROBABILITY, RISK, SPREAD
from streamrec.results import Explanation, Ranking
from streamrec.rows import id_text
from streamrec.search.plan import GIVEN, SearchPlan, plan_search, plan_without_search
from streamrec.search.rules import RuleSet, ignoring_stock

_FOR_EVER = 100_000  # days
_FEWEST_FINALISTS = 30  # the forests hardly ever lift an item into the top ten from further down


def list_for(
    shop: Shop, visit: NumberedVisit, rule_set: RuleSet, plan: SearchPlan, rerank: bool, **rules: Any
) -> MadeLists:
    """One visit's list. `rules` are fields of `Visits`."""
    key = (
        visit.user,
        visit.time,
        visit.context.tobytes(),
        visit.occasion.tobytes(),
        rules.get("draw", NO_DRAW),
    )
    has_seeds = key in shop.latest
    if not has_seeds:
        shop.latest.clear()
        shop.latest[key] = shop.ranker.visit(*visit)
    users, seen_as = shop.latest[key]
    visits = Visits(
        np.array([seen_as.user]), np.array([visit.time]), seen_as.task, visit.context, visit.occasion, **rules
    )
    return shop.tools.maker.make(users, visits, rule_set, plan, shop.reranker.packed(rerank), has_seeds)


def plan_of(shop: Shop, asked: Asked) -> SearchPlan:
    """How `recommend` finds its list."""
    items = shop.ranker.item_count
    n = min(asked["n"], items)
    is_reordered = asked["rerank"] and shop.reranker.reorders
    finalists = max(n, _FEWEST_FINALISTS) if is_reordered else n
    if asked["only_bought"]:
        return plan_without_search(GIVEN, n, finalists)
    return plan_search(
        shop.settings.search, items, n, finalists, asked["search"], asked["budget"], asked["deadline_ms"]
    )


def excluded_by(shop: Shop, asked: Asked, visit: NumberedVisit) -> np.ndarray:
    """The products that `recommend` leaves out for a visit, beside those of `exclude_seen`."""
    catalogue = shop.ranker.catalogue
    parts = [NO_ITEMS if asked["repeat_context"] else visit.context]
    if asked["exclude"]:
        parts.append(known_products(catalogue, asked["exclude"]))
    if days := asked["exclude_bought"]:
        since = None if days > _FOR_EVER else visit.time - int(days * MICROSECONDS_A_DAY)
        parts.append(catalogue.variants.product[shop.ranker.histories.taken(visit.user, since)])
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def recommend(shop: Shop, asked: Asked) -> Ranking:
    visit = visit_of(shop.ranker, shop.settings.events, asked)
    rule_set, plan = shop.tools.rules.read(asked, asked["n"]), plan_of(shop, asked)
    rules: dict[str, Any] = {
        "excluded": excluded_by(shop, asked, visit),
        "exclude_seen": asked["exclude_seen"],
        "max_shown": asked["max_shown"] or NO_LIMIT,
        "draw": _draw(asked),
    }
    if asked["only_bought"]:
        rules["given"] = items_named(shop.ranker.catalogue, shop.ranker.histories.taken(visit.user))
    return _worded(shop, list_for(shop, visit, rule_set, plan, asked["rerank"], **rules), visit)


def rank(shop: Shop, asked: Asked) -> Ranking:
    catalogue = shop.ranker.catalogue
    ids = sorted(set(map(id_text, asked["items"])))
    numbers = catalogue.registry.find_texts(ids)
    given = items_named(catalogue, numbers[numbers >= 0])
    n = asked["n"] or len(ids) + len(asked["pin"] or ())
    visit, rule_set = visit_of(shop.ranker, shop.settings.events, asked), shop.tools.rules.read(asked, n)
    plan = plan_without_search(GIVEN, min(n, len(catalogue)), len(catalogue))
    excluded = known_products(catalogue, asked["exclude"])
    made = list_for(
        shop,
        visit,
        rule_set,
        plan,
        asked["rerank"],
        excluded=excluded,
        given=given,
        max_shown=asked["max_shown"] or NO_LIMIT,
        draw=_draw(asked),
    )
    top = _worded(shop, made, visit)

    # An unknown item has no values, and comes last.
    unknown = [ids[place] for place in np.flatnonzero(numbers < 0)]
    if unknown and all(test.allows_empty for test in rule_set.where):
        excluded_ids = set(map(id_text, asked["exclude"] or ()))
        unknown = [item for item in unknown if item not in excluded_ids][: n - len(top)]
        top.items.extend(unknown)
        top.scores.extend([min(top.scores, default=0.0) - 1] * len(unknown))
        top.probabilities.extend([0.0] * len(unknown))
        top.spreads.extend([0.0] * len(unknown))
        top.names.extend([None] * len(unknown))
    return top


def explain(shop: Shop, asked: Asked) -> Explanation:
    catalogue = shop.ranker.catalogue
    number = known_item(catalogue, asked["item"])
    items = items_named(catalogue, np.array([number], np.int32))
    if catalogue.stock.listed[items].any():  # the boosts are those of the variant that a list would show
        items = items[catalogue.stock.listed[items]]
    visit = visit_of(shop.ranker, shop.settings.events, asked)
    rule_set = ignoring_stock(shop.tools.rules.read(asked, 1))
    made = list_for(
        shop,
        visit,
        rule_set,
        plan_without_search(GIVEN, 1, 0),
        asked["rerank"],
        given=items,
        hides_unwanted=False,
    )
    figures = made.figures[0, :, 0].tolist()

    parts, particular = reasons(
        shop.ranker.query(*visit), shop.ranker, visit.user, int(catalogue.variants.product[number])
    )
    if asked["rerank"]:
        parts["forest"] = figures[FOREST]
    if asked["rerank"] and (shop.settings.events.bad_outcome or figures[RISK]):
        parts["risk"] = figures[RISK]
    if asked["boost"]:
        parts["boost"] = figures[BOOST]
    user = None if asked["user"] is None else id_text(asked["user"])
    return Explanation(user, id_text(asked["item"]), figures[SCORE], parts, particular)


def _worded(shop: Shop, made: MadeLists, visit: NumberedVisit) -> Ranking:
    counts = made.counts[0].tolist()
    items = made.items[0, : counts[LENGTH]].tolist()
    figures = made.figures[0, :, : counts[LENGTH]].tolist()
    return ranking_of(
        shop,
        items,
        figures[SCORE],
        figures[PROBABILITY],
        figures[SPREAD],
        visit.user == GUEST,
        counts[SCORED],
    )


def _draw(asked: Asked) -> int:
    """The seed of a random draw, if the request explores."""
    if not asked["explore"]:
        return NO_DRAW
    return secrets.randbits(63) if asked["seed"] is None else int(hash_text(str(asked["seed"]))) >> 1
