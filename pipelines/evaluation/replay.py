"""The log after the cut, as every model meets it: asked about a case, and only then taught it."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.pipelines.evaluation.cases import Case
from streamrec.pipelines.evaluation.cutting import CutLog
from streamrec.records import basket_times


def replay(
    log: CutLog, cases: list[Case], carts: list[Case], learn: Callable[[pa.Table, int], None]
) -> Iterator[tuple[Case, pa.Table]]:
    """Each case and cart with the rows from its basket on, once `learn` has had every earlier event.

    `learn` is also given the time that has been reached.
    """
    waiting, first = deque(sorted(cases + carts, key=lambda case: case.row)), log.events_before
    for ref in log.future:
        block, learned = log.store.read_table(ref), 0
        while waiting and (row := waiting[0].row - first) < ref.rows:
            learn(block[learned:row], waiting[0].time)
            learned = row
            yield waiting.popleft(), block[row:]
        learn(block[learned:], int(basket_times(block)[-1]))
        first += ref.rows


def cart_of(case: Case, rows: pa.Table) -> list[str]:
    """The ids of a cart's items, given the rows from its basket on."""
    places = (rows["item_hash"].index(pa.scalar(item, pa.uint64())).as_py() for item in case.cart)
    return [rows["item"][place].as_py() for place in places]


def hashes_of(items: Sequence[str]) -> list[int]:
    return hash_texts(pa.array(items, pa.string())).tolist()
