"""What the search keeps between requests: the indexes that threads share, and each thread's own scratch."""

import threading
from weakref import WeakKeyDictionary

import numpy as np

from streamrec.conditions import MAX_CONDITIONS
from streamrec.ranking.arrays import distinct
from streamrec.ranking.neighbours import Neighbours
from streamrec.ranking.ranker import Ranker
from streamrec.ranking.scoring.query import NO_ITEMS, state_of
from streamrec.ranking.scoring.score import BATCH
from streamrec.ranking.token_index import NO_INDEX, TokenIndex
from streamrec.search.arrivals import Arrivals
from streamrec.search.columns import ItemColumns
from streamrec.search.estimate import new_guide
from streamrec.search.finding import SearchIndexes, SegmentIndex
from streamrec.search.leaders import new_leaders
from streamrec.search.nominations import new_nominations
from streamrec.search.partial import PartialTree, new_partial_tree
from streamrec.search.pool import new_pool
from streamrec.search.postings import Postings
from streamrec.search.rules import RuleSet
from streamrec.search.sources import SOURCES
from streamrec.search.space import SearchSpace, new_seeds, new_source_queues
from streamrec.search.summaries import Summaries
from streamrec.search.tree import AttributeTree


class _ThreadState(threading.local):
    space: SearchSpace | None = None
    model_state = b""  # what the model had learned when the space last copied the best sellers


class Searcher:
    """Any number of threads may use it while the ranker does not learn. No list changes another."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        self.tokens = TokenIndex(ranker)
        self.neighbours = Neighbours(ranker, self.tokens)
        self.postings = Postings(ranker.catalogue)
        self.columns = ItemColumns(ranker.catalogue)
        self.arrivals = Arrivals(ranker.catalogue)
        self._tree = AttributeTree(ranker)
        self._summaries: Summaries | None = None
        self._indexes: WeakKeyDictionary[RuleSet, SearchIndexes] = WeakKeyDictionary()
        self._updating = threading.Lock()
        self._own = _ThreadState()

    def space(self, indexes: SearchIndexes | None = None) -> SearchSpace:
        """The calling thread's scratch for the ranker as it stands, with room for the indexes' tree."""
        ranker, own = self._ranker, self._own
        space, workspace = own.space, ranker.workspace()
        items, values = len(ranker.catalogue), ranker.catalogue.columns.exact.count
        if space is None or len(space.pool.items) < items or len(space.pool.barred_values) < values:
            space = self._new_space(items + items // 4, values + values // 4)  # with room to grow
        if space.model is not ranker.model or space.workspace is not workspace:
            space = space._replace(model=ranker.model, workspace=workspace)
        if indexes is not None and len(space.partial.start_nodes) <= len(indexes.tree.nodes):
            space = space._replace(
                partial=self._new_partial_tree(len(indexes.tree.nodes), len(space.pool.barred_values))
            )
        model_state = state_of(ranker.model)
        if model_state != own.model_state:
            space.nominations.seller_count = 0
            own.model_state = model_state
        own.space = space
        return space

    def _new_space(self, items: int, values: int) -> SearchSpace:
        return SearchSpace(
            model=self._ranker.model,
            workspace=self._ranker.workspace(),
            pool=new_pool(items, values),
            leaders=new_leaders(),
            seeds=new_seeds(items),
            queues=new_source_queues(SOURCES),
            nominations=new_nominations(items),
            guide=new_guide(len(self._ranker.catalogue.attribute_names)),
            partial=self._new_partial_tree(0, 0),
            numbers=np.arange(items, dtype=np.int32),
            batch=np.empty(BATCH, np.int32),
            batch_scores=np.empty(BATCH, np.float32),
            timespec=np.zeros(2, np.int64),
        )

    def _new_partial_tree(self, nodes: int, values: int) -> PartialTree:
        catalogue = self._ranker.catalogue
        masks = 2 * MAX_CONDITIONS + 1 + len(catalogue.columns.columns)  # `where`, a boost, its band, caps
        return new_partial_tree(nodes, values, len(catalogue.attribute_names), masks)

    def indexes(self, rule_set: RuleSet) -> SearchIndexes:
        """The indexes for some rules, brought up to date with the ranker."""
        with self._updating:
            tree = self._tree.current()
            indexes = self._indexes.get(rule_set)
            if indexes is not None and indexes.tree is tree:
                return indexes
            if self._summaries is None or self._summaries.tree is not tree:
                self._summaries = Summaries(self._ranker.catalogue, tree)
            capped = np.flatnonzero(rule_set.rules.caps).tolist()
            segments = []
            for segment, items in zip(rule_set.segments, self.postings.of_segments(rule_set)):
                pruning = self._summaries.pruning(segment, capped)
                if items is None:
                    segments.append(SegmentIndex(False, NO_ITEMS, 0, pruning))
                else:
                    products = distinct(rule_set.rules.stock.product[items])
                    segments.append(SegmentIndex(True, items, len(products), pruning))
            tokens = self.tokens.current() if self._ranker.model.recipe.words else NO_INDEX
            indexes = self._indexes[rule_set] = SearchIndexes(
                tree, self._summaries.nodes, tokens, tuple(segments)
            )
            return indexes
