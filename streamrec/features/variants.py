"""Which items are variants of one product.

A product is what the ranker learns and scores, and an item is what a list shows. A product goes by the
number of its parent's id, and an item without a parent is a product of its own.
"""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.arena import LENGTH, START, Arena
from streamrec.features.tables.registry import grown

NO_PARENT = -1

# The saved arrays, which have a row for each id, and what a new id starts with.
_SAVED = {
    "parent": NO_PARENT,
    "in_stock": True,
    "implied": False,
    "only_dismissed": False,
    "sales": 0,
    "regrouped": 0,
}


class Variants:
    """The catalogue writes what the items' rows and events say, and then calls `regroup`."""

    def __init__(self) -> None:
        self.parent = np.zeros(0, np.int32)  # as the item's row gives it
        self.in_stock = np.zeros(0, bool)  # as well
        self.implied = np.zeros(0, bool)  # the id came as a parent, and has no row of its own
        # Nothing but dismissals has named the id. No list shows it, though the ranker may learn from it.
        self.only_dismissed = np.zeros(0, bool)
        self.sales = np.zeros(0, np.int64)  # the item's events, which choose among a product's variants
        self.complete = False  # whether a list may show only the items that are `catalogued`
        self.catalogued = np.zeros(0, bool)  # the item has a row, and has not been dropped since
        self.product = np.zeros(0, np.int32)
        self.regroupings = 0  # rises when an item that has events comes under another product
        self.regrouped = np.zeros(0, np.int32)  # an item: the latest of those that moved it
        self.listed = np.zeros(0, bool)  # a list may show the item
        self.available = np.zeros(0, bool)  # the product has such an item
        self.any = False  # whether an item ever had a parent
        self.members = Arena()  # table `product` holds its variants, ascending

    def extend(self, count: int) -> None:
        if count > (known := len(self.product)):
            for name, fill in _SAVED.items():
                setattr(self, name, grown(getattr(self, name), count, fill))
            self.catalogued = grown(self.catalogued, count)
            self.listed = grown(self.listed, count, not self.complete)
            self.available = grown(self.available, count, not self.complete)
            self.product = grown(self.product, count)
            self.product[known:] = np.arange(known, len(self.product))
            if self.any:
                self.members.extend(len(self.product))

    def set_complete(self, complete: bool, count: int) -> np.ndarray:
        """Say whether lists keep to the catalogued among `count` items. Returns the others, to `regroup`."""
        self.complete = complete
        self.listed[count:] = self.available[count:] = not complete  # for the ids that events will bring
        return np.flatnonzero(~self.catalogued[:count]).astype(np.int32)

    def _on_sale(self, items: np.ndarray) -> np.ndarray:
        if self.complete:
            return self.in_stock[items] & self.catalogued[items]
        return self.in_stock[items]

    def regroup(self, changed: np.ndarray) -> np.ndarray:
        """Follow the rows of items, distinct and ascending. Returns them with all their relatives."""
        self.any = self.any or bool(((self.parent[changed] >= 0) | self.implied[changed]).any())
        if not self.any:
            self.available[changed] = self._on_sale(changed)
            self.listed[changed] = self.available[changed] & ~self.only_dismissed[changed]
            return changed
        self.members.extend(len(self.product))
        roots = np.unique(np.concatenate([changed, self.product[changed], self.parent[changed]]))
        roots = roots[roots >= 0]
        variants = np.union1d(changed, self.members.read(roots)[1])
        variants = variants[self.parent[variants] >= 0]
        variants = variants[np.argsort(self.parent[variants], kind="stable")]
        owners = np.searchsorted(roots, self.parent[variants])
        self.members.write(roots, np.bincount(owners, minlength=len(roots)), variants)

        family = np.union1d(roots, variants)
        parent, alone = self.parent[family], ~self._is_parent(family) & ~self.implied[family]
        products = np.where(parent >= 0, parent, family)
        if len(moved := family[(products != self.product[family]) & (self.sales[family] > 0)]):
            self.regroupings += 1
            self.regrouped[moved] = self.regroupings
        self.product[family] = products
        offered = self.in_stock[parent] | (self.parent[parent] >= 0)  # a product's own row can withdraw it
        self.listed[family] = self._on_sale(family) & np.where(parent >= 0, offered, alone)
        self.available[family] = np.where(
            self._is_parent(family), self.available[family], self.listed[family] & (parent < 0)
        )
        self.available[roots[owners]] = False
        self.available[roots[owners[self.listed[variants]]]] = True
        self.listed[family] &= ~self.only_dismissed[family]
        return family

    def _is_parent(self, numbers: np.ndarray) -> np.ndarray:
        return self.members.tables.heads[numbers, LENGTH] > 0

    def items_of(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The items of products, listed or not; and for each, the place of its product among them."""
        if not self.any:
            return products, np.arange(len(products))
        counts, variants = self.members.read(products)
        alone = np.flatnonzero((counts == 0) & (self.parent[products] < 0))
        return np.append(products[alone], variants), np.append(alone, np.arange(len(products)).repeat(counts))

    def item_sources(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whose rows describe items: first their own, and for what that lacks their parent's."""
        parent = self.parent[items]
        return items, np.where((parent >= 0) & (self.parent[parent] < 0), parent, items)

    def product_sources(self, products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whose rows describe products: first their own, and for what that lacks their first variant's.

        A row is not the product's if it names another parent, as where both kinds of id count from 1.
        """
        if not self.any:
            return products, products
        words, heads, _ = self.members.tables
        is_parent, (_, above) = self._is_parent(products), self.item_sources(products)
        first = words.take(heads[products, START], mode="clip")
        own = np.where(is_parent & (self.product[products] != products), first, products)
        return own, np.where(is_parent, first, above)

    def state(self, count: int) -> dict[str, np.ndarray]:
        arrays = {f"item_{name}": getattr(self, name)[:count] for name in _SAVED}
        if self.complete:
            arrays["item_catalogued"] = self.catalogued[:count]
        return arrays

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        count = len(arrays["item_parent"])
        self.extend(count)
        for name in _SAVED:
            getattr(self, name)[:count] = arrays[f"item_{name}"]
        if "item_catalogued" in arrays:
            self.catalogued[:count] = arrays["item_catalogued"]
            self.set_complete(True, count)
        self.product[:count] = np.where(self.parent[:count] >= 0, self.parent[:count], np.arange(count))
        self.regroupings = int(self.regrouped.max(initial=0))
