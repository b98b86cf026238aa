"""Where the log's rows name the items, the name on most of an item's sales is the one that it goes by."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.tables.registry import Registry, grown
from streamrec.records import SEPARATOR


def split_name_sales(cells: pa.Array) -> tuple[np.ndarray, pa.Array, np.ndarray]:
    """The entries of a column `records.NAME_SALES`: the row of each, its name and its sales."""
    parts = pc.split_pattern(cells.flatten(), SEPARATOR, max_splits=1)
    sales = pc.list_element(parts, 0).cast(pa.int64()).to_numpy()
    return pc.list_parent_indices(cells).to_numpy(), pc.list_element(parts, 1), sales


class NameSales:
    """Counts the sales of each item under each of its names."""

    def __init__(self) -> None:
        self._pairs = Registry()  # of an item's number and a name
        self._sales = np.zeros(0, np.int64)  # a pair
        self._most = np.zeros(0, np.int64)  # an item: the sales under its leading name

    def count(self, items: np.ndarray, cells: pa.Array) -> tuple[np.ndarray, pa.Array]:
        """Add the NAME_SALES of rows with these items. Returns the items that one of them leads, and names.

        Of names with as many sales, the later leads.
        """
        rows, names, sales = split_name_sales(cells)
        items = items[rows]
        keys = pc.binary_join_element_wise(pa.array(items).cast(pa.string()), names, SEPARATOR)
        pairs = self._pairs.add(keys)
        self._sales = grown(self._sales, self._pairs.count)
        self._most = grown(self._most, int(items.max()) + 1)
        np.add.at(self._sales, pairs, sales)
        np.maximum.at(self._most, items, self._sales[pairs])
        leading = np.flatnonzero(self._sales[pairs] == self._most[items])[::-1]
        latest = leading[np.unique(items[leading], return_index=True)[1]]
        return items[latest], names.take(latest)

    def state(self) -> dict[str, np.ndarray]:
        """Nothing, unless names have been counted."""
        if not self._pairs.count:
            return {}
        return {
            **self._pairs.state("name_pair"),
            "name_sales": self._sales[: self._pairs.count],
            "name_most": self._most[: np.flatnonzero(self._most)[-1] + 1],
        }

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        if "name_sales" in arrays:
            self._pairs.restore("name_pair", arrays)
            self._sales, self._most = arrays["name_sales"].copy(), arrays["name_most"].copy()
