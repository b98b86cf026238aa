"""The attribute tree: a level for each attribute, then the items, with the best sellers first at each node.

A missing value is a value, an amount stands in its band, and an item with a list of values hangs under the
first. Its shape and order follow from the ranker's state alone, so a tree that was kept current gives the
same search as one that was just built.
"""

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.families.popularity import RING, WEEKS
from streamrec.features.items import Stock, value_at, value_words
from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline, no_alloc_kernel
from streamrec.jit.structs import Struct
from streamrec.ranking.ranker import Ranker

# A node's columns. Its children are `children[START : START + SIZE]`, with ROOM for more. SALES holds the
# bits of a float32, which order as integers do: the highest decayed count of an item under the node.
# An item's LABEL is its number. Any other is twice the value's number, plus one if the item has several
# values of that attribute. ALIKE is the next node with the same label, or ROOT.
PARENT, LABEL, SALES, START, SIZE, ROOM, ALIKE = range(7)
MISSING = -2
ROOT = 0
FIRST, NODES = range(2)  # columns of `alike`

_SPARE_NODES = 1000  # moves leave dead nodes. Past these and as many as were built, the tree is built again
_FEW_MOVES = 16  # are never worth building again
_MOVE_COST = 200  # moving one item takes as long as building the tree for this many


class Tree(Struct):
    nodes: np.ndarray  # int32 (nodes, 7)
    children: np.ndarray  # int32 nodes
    leaves: np.ndarray  # int32 an item: its node, or -1 if no list may show it
    alike: np.ndarray  # int32, row `label - MISSING`: the first node with that label, and how many have items
    lists: np.ndarray  # int64 a level: the items that have several values there
    depth: int  # the number of attributes


@inline
def _place(nodes: np.ndarray, siblings: np.ndarray, sales: int, label: int) -> int:
    """How many of the ordered siblings come before a node with these sales and label."""
    low, high = 0, len(siblings)
    while low < high:
        middle = (low + high) // 2
        other = nodes[siblings[middle]]
        if other[SALES] > sales or (other[SALES] == sales and other[LABEL] < label):
            low = middle + 1
        else:
            high = middle
    return low


@no_alloc_kernel
def _set_sales(tree: Tree, changed: np.ndarray, amounts: np.ndarray) -> None:
    """Give nodes new sales, and keep them and their ancestors in order. Sales of -1 remove a node."""
    nodes = tree.nodes
    for row in range(len(changed)):
        node, sales = changed[row], amounts[row]
        while node > ROOT and sales != nodes[node, SALES]:
            parent, label = nodes[node, PARENT], nodes[node, LABEL]
            siblings = tree.children[nodes[parent, START] : nodes[parent, START] + nodes[parent, SIZE]]
            old = _place(nodes, siblings, nodes[node, SALES], label)
            new = _place(nodes, siblings, sales, label)
            # With unsigned indexes, the compiler makes each loop one block move.
            if new > old:
                new -= 1
                for at in range(old, new):
                    siblings[np.uint64(at)] = siblings[np.uint64(at + 1)]
            else:
                for at in range(old, new, -1):
                    siblings[np.uint64(at)] = siblings[np.uint64(at - 1)]
            siblings[new] = node
            nodes[node, SALES] = sales
            if sales < 0:
                nodes[parent, SIZE] -= 1
                if nodes[node, ROOM]:  # it has had children, so its label is a value's
                    tree.alike[label - MISSING, NODES] -= 1
            node, sales = parent, nodes[siblings[0], SALES]


def labels_of(catalogue: Catalogue, items: np.ndarray) -> np.ndarray:
    """int32 (attributes, items): the labels on the way to each item. Its first value stands for a list."""
    labels = np.full((len(catalogue.attribute_names), len(items)), MISSING, np.int32)
    _label(catalogue.stock, catalogue.columns.learned_as, items.astype(np.int32, copy=False), labels)
    return labels


@no_alloc_kernel
def _label(stock: Stock, learned_as: np.ndarray, items: np.ndarray, labels: np.ndarray) -> None:
    for row in range(len(items)):
        for word in value_words(stock, items[row]):
            value = value_at(stock, word)
            level = stock.column[value]
            if level >= len(labels):  # fields are no levels
                continue
            if labels[level, row] == MISSING:
                labels[level, row] = 2 * learned_as[value]
            else:
                labels[level, row] |= 1


class AttributeTree:
    """Keeps a `Tree` in step with a ranker, at a cost that follows what the ranker has learned since."""

    def __init__(self, ranker: Ranker) -> None:
        self._ranker = ranker
        self._depth = len(ranker.catalogue.attribute_names)
        self._known: tuple[int, ...] = ()  # the `_state` that the tree stands for
        self._built = 0  # the nodes that it was built with
        self._count = 0  # the rows of `nodes` in use
        self._used = 0  # the places of `children` in use
        self._tree: Tree

    def current(self) -> Tree:
        """The tree for the ranker as it stands. The first call builds it.

        It is another object whenever items may have moved, or their values changed.
        """
        if (state := self._state()) != self._known:
            has_caught_up = bool(self._known) and self._catch_up(*self._known)
            if not has_caught_up:
                self._build()
            self._known = state
        return self._tree

    def _state(self) -> tuple[int, ...]:
        catalogue, trends = self._ranker.catalogue, self._ranker.model.trends
        return len(catalogue), catalogue.revision, trends.event_count, trends.origin

    def _sales(self, items: np.ndarray) -> np.ndarray:
        products = self._ranker.catalogue.variants.product[items]
        return self._ranker.model.trends.counts[products, WEEKS].view(np.int32)

    def _build(self) -> None:
        """Number the nodes level by level. A level has a node for each distinct pair of parent and label."""
        catalogue = self._ranker.catalogue
        items = np.flatnonzero(catalogue.variants.listed[: len(catalogue)]).astype(np.int32)
        ways, sales = labels_of(catalogue, items), self._sales(items)
        alike = np.zeros((2 * catalogue.values.count - MISSING, 2), np.int32)
        lists = np.array([np.count_nonzero(labels & 1) for labels in ways], np.int64)
        # By their ways, and then by falling sales. numpy sorts narrow integers by radix, which is quick.
        order = np.argsort(-sales, kind="stable").astype(np.int32)
        for labels in ways[::-1]:
            narrow = (labels - MISSING).astype(np.min_scalar_type(len(alike)))
            order = order[narrow[order].argsort(kind="stable")]
        forks = np.full(len(items), self._depth, np.int32)  # the level at which each leaves the way before it
        for level in reversed(range(self._depth)):
            ways[level] = ways[level][order]
            forks[1:][ways[level, 1:] != ways[level, :-1]] = level
        forks[:1] = 0
        sizes = np.bincount(forks, minlength=self._depth + 1).cumsum()  # of each level, and of the items
        firsts = 1 + sizes.cumsum() - sizes
        count = 1 + int(sizes.sum())
        nodes, children = np.zeros((count, ALIKE + 1), np.int32), np.arange(1, count, dtype=np.int32)
        self._tree = Tree(nodes, children, np.full(len(catalogue), -1, np.int32), alike, lists, self._depth)
        _fill(self._tree, ways, forks, items[order], sales[order], firsts)
        # The items are in order already, and so are nodes under which nothing has sold.
        inner = children[: firsts[-1] - 1]
        parents = nodes[1 : firsts[-1], PARENT]
        places = np.flatnonzero((nodes[parents, SALES] > 0) | (parents == ROOT))
        keys = (parents[places].astype(np.int64) << 32) - nodes[inner[places], SALES]
        inner[places] = inner[places[keys.argsort(kind="stable")]]
        self._built = self._count = count
        self._used = len(children)

    def _catch_up(self, size: int, revision: int, event_count: int, origin: int) -> bool:
        """Apply what changed since that state. False where building anew is needed, or quicker."""
        catalogue, trends = self._ranker.catalogue, self._ranker.model.trends
        changed = catalogue.changed_since(revision)
        if changed is None or trends.event_count - event_count > RING:  # the changes are no longer known
            return False
        if trends.origin != origin:  # all counts were rescaled
            return False
        if self._count > 2 * self._built + _SPARE_NODES:
            return False
        items = np.union1d(changed, np.arange(size, len(catalogue)))
        if len(items) and not self._move(items):
            return False
        sold = catalogue.variants.items_of(trends.ring[np.arange(event_count, trends.event_count) % RING])[0]
        sold = np.append(sold, items)  # a row may have made an item another product's variant
        _set_sales(self._tree, self._tree.leaves[sold], self._sales(sold))
        return True

    def _move(self, items: np.ndarray) -> bool:
        """Put items where their rows say. False, with none moved, if too many would have to."""
        catalogue, tree = self._ranker.catalogue, self._tree
        tree = self._tree = tree._replace(
            leaves=grown(tree.leaves, len(catalogue), fill=-1),
            alike=grown(tree.alike, 2 * catalogue.values.count - MISSING),
        )
        ways, available = labels_of(catalogue, items), catalogue.variants.listed[items]
        old = np.empty_like(ways)  # the labels on the items' present ways
        node = tree.leaves[items]
        present = node >= 0
        for labels in old[::-1]:
            node = tree.nodes[node, PARENT]
            labels[:] = tree.nodes[node, LABEL]
        moved = (available != present) | (available & (ways != old).any(0))
        if moved.sum() > _FEW_MOVES + len(catalogue) // _MOVE_COST:
            return False
        tree.lists[:] += (ways[:, available] % 2).sum(1) - (old[:, present] % 2).sum(1)
        leaving = tree.leaves[items[moved]]
        _set_sales(tree, leaving, np.full_like(leaving, -1))
        tree.leaves[items[moved]] = -1
        for row in np.flatnonzero(moved & available):
            item, node = items[row : row + 1], ROOT
            for label in ways[:, row].tolist():
                node = self._child(node, label)
            tree.leaves[item] = self._append(node, item[0])
            _set_sales(self._tree, tree.leaves[item], self._sales(item))
        return True

    def _child(self, parent: int, label: int) -> int:
        """The child with a label; a new one if there is none."""
        nodes, children = self._tree.nodes, self._tree.children
        siblings = children[nodes[parent, START] :][: nodes[parent, SIZE]]
        if len(found := siblings[nodes[siblings, LABEL] == label]):
            return found[0]
        node = self._append(parent, label)
        _link(self._tree, node)
        return node

    def _append(self, parent: int, label: int) -> int:
        """A new last child, with sales of -1 until `_set_sales` puts it in its place."""
        node, children = self._count, self._tree.children
        self._count += 1
        nodes = grown(self._tree.nodes, self._count)
        start, size = nodes[parent, [START, SIZE]].tolist()
        if size == nodes[parent, ROOM]:
            children = grown(children, self._used + 2 * size + 1)
            children[self._used :][:size] = children[start:][:size]
            nodes[parent, [START, ROOM]] = self._used, 2 * size + 1
            self._used += 2 * size + 1
        nodes[node, [PARENT, LABEL, SALES]] = parent, label, -1
        children[nodes[parent, START] + size] = node
        nodes[parent, SIZE] += 1
        self._tree = self._tree._replace(nodes=nodes, children=children)
        return node


@inline
def _link(tree: Tree, node: int) -> None:
    """Enter a new node under its label."""
    row = tree.nodes[node, LABEL] - MISSING
    tree.nodes[node, ALIKE] = tree.alike[row, FIRST]
    tree.alike[row, FIRST] = node
    tree.alike[row, NODES] += 1


@no_alloc_kernel
def _fill(
    tree: Tree, ways: np.ndarray, forks: np.ndarray, items: np.ndarray, sales: np.ndarray, firsts: np.ndarray
) -> None:
    """Write the nodes of items that are in the order of their ways. `firsts` is each level's first node.

    Node k has the place k - 1 among the `children`.
    """
    nodes = tree.nodes
    nodes[ROOT, PARENT] = -1
    nodes[ROOT, LABEL] = MISSING
    for level in range(tree.depth + 1):
        parent = firsts[level - 1] - 1 if level else ROOT
        node = firsts[level] - 1
        for row in range(len(items)):
            if forks[row] < level:
                parent += 1
            if forks[row] <= level:
                node += 1
                nodes[node, PARENT] = parent
                if nodes[parent, SIZE] == 0:
                    nodes[parent, START] = node - 1
                nodes[parent, SIZE] += 1
                nodes[parent, ROOM] += 1
                if level < tree.depth:
                    nodes[node, LABEL] = ways[level, row]
                    _link(tree, node)
                else:
                    nodes[node, LABEL] = items[row]
                    tree.leaves[items[row]] = node
            nodes[node, SALES] = max(nodes[node, SALES], sales[row])
