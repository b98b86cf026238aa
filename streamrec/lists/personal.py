"""What the ranker and the forests say for one visit: `recommend`, `rank` and `explain`."""

import math
import secrets
from typing import Any

import numpy as np

from streamrec.arguments import NO_LIMIT
from streamrec.errors import RequestError
from streamrec.features.catalogue import Catalogue
from streamrec.features.families.visit import NO_DRAW
from streamrec.features.hashing import hash_text
from streamrec.features.users import GUEST
from streamrec.lists.finalists import BOOST, SCORE
from streamrec.lists.listing import Asked, Shop, excluded_by, ranking_of
from streamrec.lists.path import LENGTH, SCORED, MadeLists, Visits
from streamrec.lists.visits import NumberedVisit, items_named, known_item, visit_of
from streamrec.ranking.arrays import among
from streamrec.ranking.explain import reasons
from streamrec.ranking.scoring.query import NO_ITEMS
from streamrec.reranking.reranker import FOREST, PROBABILITY, RISK, SPREAD
from streamrec.results import Explanation, Ranking
from streamrec.rows import id_text
from streamrec.search.plan import GIVEN, SearchPlan, plan_search, plan_without_search
from streamrec.search.rules import RuleSet, ignoring_stock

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
    items = len(shop.ranker.catalogue)
    n = min(asked["n"], items)
    is_reordered = asked["rerank"] and shop.reranker.reorders
    finalists = max(n, _FEWEST_FINALISTS) if is_reordered else n
    if asked["only_bought"]:
        return plan_without_search(GIVEN, n, finalists)
    return plan_search(
        shop.settings.search, items, n, finalists, asked["search"], asked["budget"], asked["deadline_ms"]
    )


def hidden_context(asked: Asked, visit: NumberedVisit) -> np.ndarray:
    """The products of the context that `recommend` leaves out."""
    return NO_ITEMS if asked["repeat_context"] else visit.context


def _user_rules(shop: Shop, asked: Asked, visit: NumberedVisit, hidden: np.ndarray) -> dict[str, Any]:
    """The rules that go by the visit, as fields of `Visits`."""
    return {
        "excluded": excluded_by(shop, asked, visit, hidden),
        "exclude_seen": asked["exclude_seen"],
        "max_shown": asked["max_shown"] or NO_LIMIT,
        "draw": _draw(asked),
    }


def recommended(shop: Shop, asked: Asked, visit: NumberedVisit) -> MadeLists:
    """The list of `recommend`, in numbers."""
    rule_set, plan = shop.tools.rules.read(asked, asked["n"], visit.time), plan_of(shop, asked)
    rules = _user_rules(shop, asked, visit, hidden_context(asked, visit))
    if asked["only_bought"]:
        rules["given"] = items_named(shop.ranker.catalogue, shop.ranker.histories.taken(visit.user))
    return list_for(shop, visit, rule_set, plan, asked["rerank"], **rules)


def recommend(shop: Shop, asked: Asked) -> Ranking:
    visit = visit_of(shop.ranker, shop.settings.events, asked)
    return _worded(shop, asked, recommended(shop, asked, visit), visit)


def rank(shop: Shop, asked: Asked) -> Ranking:
    catalogue, relevance_of = shop.ranker.catalogue, _relevance_by_id(asked)
    ids = sorted(relevance_of)
    numbers, relevance = catalogue.registry.find_texts(ids), np.array([relevance_of[item] for item in ids])
    n = asked["n"] or len(ids) + len(asked["pin"] or ())
    visit = visit_of(shop.ranker, shop.settings.events, asked)
    rule_set = shop.tools.rules.read(asked, n, visit.time)
    plan = plan_without_search(GIVEN, min(n, len(catalogue)), len(catalogue))
    rules = _user_rules(shop, asked, visit, NO_ITEMS)
    rules["given"], rules["relevance"] = _given(catalogue, numbers[numbers >= 0], relevance[numbers >= 0])
    top = _worded(shop, asked, list_for(shop, visit, rule_set, plan, asked["rerank"], **rules), visit)

    # An unknown item has no values, and comes last.
    unknown = [ids[place] for place in np.flatnonzero(numbers < 0)]
    if unknown and all(test.allows_empty for test in rule_set.where):
        excluded_ids = set(map(id_text, asked["exclude"] or ()))
        unknown.sort(key=lambda item: -relevance_of[item])
        unknown = [item for item in unknown if item not in excluded_ids][: n - len(top)]
        top.items.extend(unknown)
        top.scores.extend([min(top.scores, default=0.0) - 1] * len(unknown))
        top.probabilities.extend([0.0] * len(unknown))
        top.spreads.extend([0.0] * len(unknown))
        for cells in (top.names, *top.fields.values()):
            cells.extend([None] * len(unknown))
    return top


def _relevance_by_id(asked: Asked) -> dict[str, float]:
    """The logarithm of each item's weight. An item that is given twice has the higher one."""
    items, weights = asked["items"], asked["weights"]
    if weights is None:
        return dict.fromkeys(map(id_text, items), 0.0)
    if len(weights) != len(items):
        raise RequestError("weights", f"there are {len(weights):,} for {len(items):,} items. Give one each.")
    return {item: math.log(weight) for weight, item in sorted(zip(weights, map(id_text, items)))}


def _given(catalogue: Catalogue, numbers: np.ndarray, relevance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The items that distinct ids stand for, each with its own relevance, or else its parent's."""
    items = items_named(catalogue, numbers)
    if not catalogue.variants.any:
        return items, relevance
    order = numbers.argsort()
    named = np.where(among(items, numbers[order]), items, catalogue.variants.product[items])
    return items, relevance[order[numbers[order].searchsorted(named)]]


def explain(shop: Shop, asked: Asked) -> Explanation:
    catalogue = shop.ranker.catalogue
    number = known_item(catalogue, asked["item"])
    items = items_named(catalogue, np.array([number], np.int32))
    if catalogue.stock.listed[items].any():  # the boosts are those of the variant that a list would show
        items = items[catalogue.stock.listed[items]]
    visit = visit_of(shop.ranker, shop.settings.events, asked)
    rule_set = ignoring_stock(shop.tools.rules.read(asked, 1, visit.time))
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


def _worded(shop: Shop, asked: Asked, made: MadeLists, visit: NumberedVisit) -> Ranking:
    counts = made.counts[0].tolist()
    items = made.items[0, : counts[LENGTH]].tolist()
    figures = made.figures[0, :, : counts[LENGTH]].tolist()
    return ranking_of(
        shop,
        asked,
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
