"""The products, newest first."""

import numpy as np

from streamrec.features.catalogue import UNDATED, Catalogue

_SECONDS = 1 << 31  # either side of 1970, so that a second and a product's number share one sort key


class Arrivals:
    """Keeps the order between requests, and sorts again only after products have come."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._known = catalogue, (-1, -1)
        self._order = self._places = np.zeros(0, np.int32)

    def current(self) -> tuple[np.ndarray, np.ndarray]:
        """The products' numbers, the newest first and the undated last; and each one's place among them."""
        catalogue = self._catalogue
        if (state := (len(catalogue), catalogue.arrivals)) != self._known:
            numbers = np.arange(len(catalogue), dtype=np.int32)
            order = np.append(numbers[len(self._order) :][::-1], self._order)
            times = catalogue.appeared[order]
            seconds = np.where(
                times == UNDATED, -_SECONDS, (times // 10**6).clip(-_SECONDS, 2 * _SECONDS - 1)
            )
            order = order[
                np.argsort(-(seconds << 31 | order), kind="stable")
            ]  # which is quick if few have moved
            self._order, self._places, self._known = order, np.empty_like(order), state
            counted = catalogue.variants.product[order] == order
            self._places[order] = np.cumsum(counted) - counted
        return self._order, self._places
