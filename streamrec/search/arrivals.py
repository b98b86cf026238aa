"""The products, newest first."""

import threading

import numpy as np

from streamrec.features.catalogue import Catalogue
from streamrec.features.items import UNDATED

_SECONDS = 1 << 31  # either side of 1970, so that a second and a product's number share one sort key


class Arrivals:
    """Keeps the order, and sorts again only after products have come. Threads may share it."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._sorted_for = (-1, -1)
        self._order = self._products = self._places = np.zeros(0, np.int32)
        self._sorting = threading.Lock()

    def current(self) -> tuple[np.ndarray, np.ndarray]:
        """The products' numbers, the newest first and the undated last; and each one's place among them."""
        with self._sorting:
            state = len(self._catalogue), self._catalogue.arrivals
            if state != self._sorted_for:
                self._sort()
                self._sorted_for = state
            return self._products, self._places

    def _sort(self) -> None:
        catalogue = self._catalogue
        new = np.arange(len(self._order), len(catalogue), dtype=np.int32)
        order = np.append(new[::-1], self._order)
        times = catalogue.appeared[order]
        seconds = np.where(times == UNDATED, -_SECONDS, (times // 10**6).clip(-_SECONDS, 2 * _SECONDS - 1))
        # A stable sort is quick where few have moved.
        self._order = order[np.argsort(-(seconds << 31 | order), kind="stable")]
        is_product = catalogue.variants.product[self._order] == self._order
        self._products = self._order[is_product]
        self._places = np.empty_like(order)
        self._places[self._order] = np.cumsum(is_product) - is_product
