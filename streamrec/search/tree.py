"""The attribute tree: a level for each attribute, then the items, with the best sellers first at each node.

A missing value is a value, an amount stands in its band, and an item with a list of values hangs under the
first. Its shape and order follow from the ranker's state alone, so a tree that was kept current gives the
same search as one that was just built.
"""

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.families.popularity import RING, WEEKS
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
    counts, values = catalogue.exact_values_of(items)
    shape, known = (len(catalogue.attribute_names), len(items)), catalogue.columns
    cells = known.column[values] * np.int64(len(items)) + np.repeat(np.arange(len(items)), counts)
    if len(known.columns) > shape[0]:  # fields are no levels
        cells, values = (each[known.learned_as[values] >= 0] for each in (cells, values))
    labels = np.full(shape[0] * shape[1], MISSING, np.int32)
    labels[cells[::-1]] = 2 * known.learned_as[values[::-1]]  # backwards, so that the first value stands
    labels[np.bincount(cells, minlength=len(labels)) > 1] += 1
    return labels.reshape(shape)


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
        items = np.flatnonzero(catalogue.variants.listed[: len(catalogue)])
        sales = self._sales(items)
        above = np.full(len(items), ROOT, np.int64)  # each item's node at the level before
        count = 1
        ways = labels_of(catalogue, items)
        alike = np.zeros((2 * catalogue.values.count - MISSING, 2), np.int32)
        layers = [_nodes(np.array([-1]), MISSING, 0)]
        for labels in ways:
            pairs, places = np.unique((above << 32) | (labels - MISSING), return_inverse=True)
            layer = _nodes(pairs >> 32, (pairs & 0xFFFFFFFF) + MISSING, 0)
            best = np.zeros(len(layer), np.int32)
            np.maximum.at(best, places, sales)
            layer[:, SALES] = best
            _link(layer, count, alike)
            layers.append(layer)
            above = count + places
            count += len(layer)
        nodes = np.concatenate([*layers, _nodes(above, items, sales)])
        parents = nodes[1:, PARENT].astype(np.int64)
        # By parent, and then by falling sales. The root is nobody's child.
        children = 1 + np.argsort((parents << 32) - nodes[1:, SALES], kind="stable").astype(np.int32)
        sizes = np.bincount(parents, minlength=len(nodes))
        nodes[:, SIZE] = nodes[:, ROOM] = sizes
        nodes[:, START] = np.cumsum(sizes) - sizes
        leaves = np.full(len(catalogue), -1, np.int32)
        leaves[items] = count + np.arange(len(items))
        self._tree = Tree(nodes, children, leaves, alike, (ways % 2).sum(1), self._depth)
        self._built = self._count = len(nodes)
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
        _link(self._tree.nodes[node : node + 1], node, self._tree.alike)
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
        nodes[node] = _nodes(np.array([parent]), label, -1)[0]
        children[nodes[parent, START] + size] = node
        nodes[parent, SIZE] += 1
        self._tree = self._tree._replace(nodes=nodes, children=children)
        return node


def _nodes(parents: np.ndarray, labels: np.ndarray | int, sales: np.ndarray | int) -> np.ndarray:
    nodes = np.zeros((len(parents), ALIKE + 1), np.int32)
    nodes[:, PARENT], nodes[:, LABEL], nodes[:, SALES] = parents, labels, sales
    return nodes


@no_alloc_kernel
def _link(layer: np.ndarray, first: int, alike: np.ndarray) -> None:
    """Enter new nodes, numbered from `first`, under their labels."""
    for row in range(len(layer)):
        entry = alike[layer[row, LABEL] - MISSING]
        layer[row, ALIKE] = entry[FIRST]
        entry[FIRST] = first + row
        entry[NODES] += 1
