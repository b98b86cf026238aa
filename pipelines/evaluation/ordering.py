"""A copy of a store's blocks in time order. A store keeps the order of arrival, in which events can be late.

The order is cut into ranges of about a block's size, and one task merges each range. Ties keep the order
of arrival, and a range can end inside a tie, so a day with millions of events needs no more memory.
"""

import numpy as np
import pyarrow as pa
from distributed import Client, Future

from streamrec.pipelines.cluster.connection import away_from_serving
from streamrec.records import BLOCK, basket_bounds
from streamrec.storage import Ref, Store
from streamrec.storage.log import replace_column

RANGE_ROWS = 2**18
_MARKS_A_RANGE = 256


def copy_in_time_order(client: Client, source: Store, blocks: list[Ref], target: Store) -> list[Ref]:
    """Write the blocks' baskets to `target`, ordered by time and numbered anew."""
    options = {"source": source, "pure": False, **away_from_serving(client)}
    stride = max(1, RANGE_ROWS // _MARKS_A_RANGE)
    marks = client.gather(client.map(_marks, blocks, stride=stride, key="read-times", **options))
    # An edge is (time, block): the rows of that block and later ones at that time lie above it.
    times, owners = np.concatenate(marks), np.repeat(range(len(marks)), list(map(len, marks)))
    edges = np.lexsort((owners, times))[:: RANGE_ROWS // stride][1:]
    limits = [times[edges] + (block < owners[edges]) for block in range(len(blocks))]
    sizes = np.array(client.gather(client.map(_sizes, blocks, limits, key="read-ranges", **options)))
    firsts = np.append(0, sizes.sum(axis=0).cumsum())

    def merged(number: int) -> Future:
        pieces = [(blocks[block], limits[block]) for block in np.flatnonzero(sizes[:, number])]
        return client.submit(_merge, pieces, number, firsts[number], target, **options)

    return client.gather([merged(number) for number in np.flatnonzero(sizes.any(axis=0)).tolist()])


def basket_times(block: pa.Table) -> np.ndarray:
    """For each row, the time of its basket, which is that of its earliest event."""
    bounds = basket_bounds(block)
    return np.minimum.reduceat(block["time"].to_numpy(), bounds[:-1]).repeat(np.diff(bounds))


def read_times(store: Store, block: Ref) -> np.ndarray:
    """`basket_times` of a stored block."""
    return basket_times(store.read_table(block, ["first", "time"]))


def _marks(block: Ref, source: Store, stride: int) -> np.ndarray:
    return np.sort(read_times(source, block))[::stride].copy()


def _ranges(times: np.ndarray, limits: np.ndarray) -> np.ndarray:
    return np.searchsorted(limits, times, side="right")


def _sizes(block: Ref, limits: np.ndarray, source: Store) -> np.ndarray:
    return np.bincount(_ranges(read_times(source, block), limits), minlength=len(limits) + 1)


def _merge(
    pieces: list[tuple[Ref, np.ndarray]], number: int, first: int, target: Store, source: Store
) -> Ref:
    blocks = ((source.read_table(ref, BLOCK.names), limits) for ref, limits in pieces)
    rows = pa.concat_tables(
        block.filter(_ranges(basket_times(block), limits) == number) for block, limits in blocks
    )
    rows = rows.take(np.argsort(basket_times(rows), kind="stable"))
    return target.write_table("block", replace_column(rows, "sequence", first + np.arange(len(rows))))
