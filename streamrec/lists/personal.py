"""What the ranker and the forests say for one visit: `recommend`, `rank` and `explain`."""

import secrets
import time

import numpy as np

from streamrec.features.hashing import hash_text
from streamrec.lists.listing import Asked, Shop, Source, best_variant, make_list, read_rules
from streamrec.lists.trials import put_on_trial
from streamrec.lists.visits import Visit, items_named, known_item, user_number, visit_of
from streamrec.ranking.explain import reasons
from streamrec.ranking.scoring.candidates import OBVIOUS
from streamrec.ranking.scoring.query import NO_ITEMS, Query
from streamrec.ranking.shortlists import BEST
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.reranking.reranker import Verdict
from streamrec.results import Explanation, Ranking
from streamrec.rows import id_text
from streamrec.search.plan import plan_search
from streamrec.search.rules import Pool

_FOR_EVER = 100_000  # days


class Personal(Source):
    """Scores products for a visit. It finds the given items, or else searches the catalogue."""

    def __init__(self, shop: Shop, asked: Asked, given: np.ndarray | None = None) -> None:
        self._shop, self._asked, self.given, self._seeds = shop, asked, given, OBVIOUS
        if given is None:
            deadline = time.perf_counter() + (asked["deadline_ms"] or np.inf) / 1000
            how = asked["n"], asked["search"], asked["budget"], deadline
            self._plan = plan_search(shop.settings.search, shop.ranker.item_count, *how)
            self._seeds = self._plan.seeds
        self.visit = visit_of(shop.ranker, shop.settings.events, asked)
        self.query = _query(shop, self.visit, self._seeds)
        self.users, self.guest = self.query.users, self.visit.user < 0
        self._draw, self._trial = _draw(asked), (-1, 0)
        self.shortlist = BEST if asked["rerank"] else 0

    def find(self, pool: Pool, n: int) -> None:
        if self.given is None:
            self._shop.searcher.find(self.query, pool, self._plan)
            if self._draw is not None:
                self._trial = put_on_trial(self._shop, self.query, pool, n, self._draw)
        else:
            items = self.given[pool.rules.allowed(self.given)]
            pool.add_items(items, self.query.score(pool.rules.stock.product[items]))
            pool.scored = len(items)

    def judge(self, products: np.ndarray) -> tuple[np.ndarray, Verdict]:
        if self._seeds < OBVIOUS:  # the forest and the probabilities measure against all obvious candidates
            self.query = _query(self._shop, self.visit, OBVIOUS)
        scores, features = self.query.features(products)
        verdict = self._shop.reranker.judge(features, products, self._asked["rerank"], self._draw)
        final, (product, place) = scores + verdict.forest + verdict.risk, self._trial
        if product >= 0 and len(others := np.unique(final[products != product])[::-1][:place]):
            final[products == product] = np.maximum(final[products == product], others[-1] + 1e-6)
        return final, verdict


def _query(shop: Shop, visit: Visit, seeds: int) -> Query:
    """A query that has scored its obvious candidates, and nothing else."""
    key = visit.user, visit.time, visit.context.tobytes(), visit.occasion.tobytes(), seeds
    if (query := shop.latest.get(key)) is None or not query.rewind():
        shop.latest.clear()
        query = shop.latest[key] = shop.ranker.query(*visit, seeds)
        query.obvious  # noqa: B018
    return query


def recommend(shop: Shop, asked: Asked) -> Ranking:
    catalogue, histories, given = shop.ranker.catalogue, shop.ranker.histories, None
    if asked["only_bought"]:
        given = items_named(catalogue, histories.taken(user_number(shop.ranker, asked["user"])))
    source = Personal(shop, asked, given)
    source.hidden = NO_ITEMS if asked["repeat_context"] else source.visit.context
    if days := asked["exclude_bought"]:
        since = None if days > _FOR_EVER else source.visit.time - int(days * MICROSECONDS_A_DAY)
        bought = catalogue.variants.product[histories.taken(source.visit.user, since)]
        source.hidden = np.concatenate([source.hidden, bought])
    source.unseen_by = source.query.user if asked["exclude_seen"] else -1
    return make_list(shop, source, asked, asked["n"])


def rank(shop: Shop, asked: Asked) -> Ranking:
    ids, catalogue = sorted(set(map(id_text, asked["items"]))), shop.ranker.catalogue
    numbers, n = catalogue.registry.find_texts(ids), asked["n"] or len(ids) + len(asked["pin"] or ())
    source = Personal(shop, asked, items_named(catalogue, numbers[numbers >= 0]))
    source.shortlist = len(catalogue)
    top = make_list(shop, source, asked, n)
    unknown = [ids[place] for place in np.flatnonzero(numbers < 0)]
    if unknown and all(test.empty for test in read_rules(catalogue, source, asked).where):
        excluded = set(map(id_text, asked["exclude"] or ()))
        unknown = [item for item in unknown if item not in excluded][: n - len(top)]
        top.items.extend(unknown)
        top.scores.extend([min(top.scores, default=0.0) - 1] * len(unknown))
        top.probabilities.extend([0.0] * len(unknown))
        top.spreads.extend([0.0] * len(unknown))
        top.names.extend([None] * len(unknown))
    return top


def explain(shop: Shop, asked: Asked) -> Explanation:
    user, catalogue, events = asked["user"], shop.ranker.catalogue, shop.settings.events
    number = np.array([known_item(catalogue, asked["item"])], np.int32)
    source, product = Personal(shop, asked, number), catalogue.variants.product[number]
    scores, verdict = source.judge(product)
    parts = reasons(source.query, shop.ranker, source.visit.user, int(product[0]))
    if asked["rerank"]:
        parts["forest"] = float(verdict.forest[0])
    if asked["rerank"] and (events.bad_outcome or verdict.risk[0]):
        parts["risk"] = float(verdict.risk[0])
    if asked["boost"]:
        rules, items = read_rules(catalogue, source, asked), items_named(catalogue, number)
        shown = np.append(best_variant(rules, items[rules.allowed(items)]), number)[:1]
        parts["boost"], scores = float(rules.lifted(shown, np.zeros(1))[0]), rules.lifted(shown, scores)
    return Explanation(
        None if user is None else id_text(user), id_text(asked["item"]), float(scores[0]), parts
    )


def _draw(asked: Asked) -> int | None:
    """The number of a posterior draw, if the request explores."""
    if not asked.get("explore"):
        return None
    return secrets.randbits(63) if asked["seed"] is None else int(hash_text(str(asked["seed"]))) >> 1
