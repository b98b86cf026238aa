"""The items' learned vectors. Most items of a large catalogue never sell, and take no room here."""

from collections.abc import Mapping

import numpy as np

from streamrec.features.tables.registry import grown
from streamrec.jit.compiler import inline
from streamrec.jit.intrinsics import i64, prefetch
from streamrec.jit.simd import LANES
from streamrec.jit.structs import Scalar, Struct

DIMENSIONS = LANES  # of an item's vector


class ItemVectors(Struct):
    """An item gets a row of its own with its first step. Until then it has row 0, which stays zero."""

    rows: np.ndarray  # int32 an item
    sums: np.ndarray  # float32 an item: its AdaGrad sum; 0 while it has no vector
    values: np.ndarray  # float32 (items + 1, DIMENSIONS). Rows that nobody has yet take no memory
    last_row = Scalar()  # the latest that was given out

    def of(self, items: np.ndarray | slice) -> np.ndarray:
        """A copy of some items' vectors."""
        return self.values[self.rows[items]]

    def add(self, items: np.ndarray, changes: np.ndarray) -> None:
        """Add to the vectors of distinct items."""
        new = items[self.rows[items] == 0]
        self.rows[new] = self.last_row + 1 + np.arange(len(new))
        self.last_row += len(new)
        self.values[self.rows[items]] += changes

    def with_room(self, items: int) -> "ItemVectors":
        """These vectors, or a copy if they lack the room for so many items."""
        if items <= len(self.rows) < len(self.values):
            return self
        rows = grown(self.rows, items)
        values = grown(self.values[: self.last_row + 1], len(rows) + 1)
        return self._replace(rows=rows, sums=grown(self.sums, items), values=values)

    def state(self, items: int) -> dict[str, np.ndarray]:
        return {
            "vector_rows": self.rows[:items],
            "vector_sums": self.sums[:items],
            "vector_values": self.values[: self.last_row + 1],
        }


def new_vectors() -> ItemVectors:
    return ItemVectors(np.zeros(1, np.int32), np.zeros(1, np.float32), np.zeros((2, DIMENSIONS), np.float32))


def restored_vectors(arrays: Mapping[str, np.ndarray]) -> ItemVectors:
    """What `ItemVectors.state` gave. It needs `with_room` before it learns."""
    vectors = ItemVectors(arrays["vector_rows"], arrays["vector_sums"], arrays["vector_values"])
    vectors.last_row = len(vectors.values) - 1
    return vectors


@inline
def vector_at(vectors: ItemVectors, item: int) -> int:
    """The flat index in `values` at which an item's vector starts."""
    return i64(vectors.rows[np.uint32(item)]) * DIMENSIONS


@inline
def own_vector_at(vectors: ItemVectors, item: int) -> int:
    """`vector_at`, for a vector that is about to change."""
    if vectors.rows[np.uint32(item)] == 0:
        vectors.last_row += 1
        vectors.rows[np.uint32(item)] = vectors.last_row
    return vector_at(vectors, item)


@inline
def fetch_vector(vectors: ItemVectors, item: int) -> None:
    """Start loading an item's vector, a cache line at a time."""
    at = vector_at(vectors, item)
    for lane in range(0, DIMENSIONS, 16):
        prefetch(vectors.values, at + lane)
