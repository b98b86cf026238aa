"""The partial tree: the part of the attribute tree that one run of MCTS has opened, and what it knows there.

A slot stands for a run of sibling nodes: all the children of a node or, where those are many, a band of them
by sales. Its `gain` is its own part of an item's estimated score. Its `bound` is that plus the most that is
expected below it. Once nothing is left below it, its bound is minus infinity, which prunes it.
"""

import numpy as np

from streamrec.features.tables.number_set import NumberSet, new_number_set
from streamrec.jit.compiler import no_alloc_kernel
from streamrec.jit.intrinsics import f32
from streamrec.jit.structs import Scalar, Struct
from streamrec.ranking.scoring.score import BATCH

# A slot's columns. It stands for the tree's `children[LOW:HIGH]`, which lie at LEVEL, and has opened into the
# slots `FIRST:LAST`; FIRST is 0 until then. An item's slot lies below the last level, and LOW is its node.
ABOVE, LEVEL, LOW, HIGH, FIRST, LAST, VISITS = range(7)
START_LEVEL = -1  # the level of slots that stand for `start_nodes[LOW:HIGH]`, as the first slot does

BAND = 32  # the most slots that a slot opens into
EXHAUSTED = f32(-np.inf)


class PartialTree(Struct):
    slots: np.ndarray  # int32 (slots, 7)
    gain: np.ndarray  # float32 a slot
    bound: np.ndarray  # float32 a slot
    floor: np.ndarray  # float32 a slot: the bound below which the guided search leaves it
    mean: np.ndarray  # float32 a slot: the mean score of its rollouts, in the published search
    ends: np.ndarray  # int32: the slot of each item of the latest round
    ahead: np.ndarray  # float32 a level: the most that it and the levels below it are expected to add
    start_nodes: np.ndarray  # int32: the nodes where rollouts start, the most promising first
    start_keys: np.ndarray  # int64: what orders them
    is_start: NumberSet  # the same nodes
    closed_values: NumberSet  # the learned values that no wanted item has
    masks: np.ndarray  # uint64: those of the segment's `Pruning`, less the values that `max_per` has barred
    bucket_sizes: np.ndarray  # int64 scratch, for working those out
    size = Scalar()  # the slots in use
    rollouts = Scalar()


def new_partial_tree(nodes: int, values: int, depth: int, masks: int) -> PartialTree:
    """Room to open all of a tree. Pages that no search reaches take no memory."""
    slots = 2 * nodes + 2  # each node has at most one slot, and there are fewer bands than nodes
    return PartialTree(
        slots=np.empty((slots, VISITS + 1), np.int32),
        gain=np.empty(slots, f32),
        bound=np.empty(slots, f32),
        floor=np.empty(slots, f32),
        mean=np.empty(slots, f32),
        ends=np.empty(BATCH, np.int32),
        ahead=np.empty(depth + 1, f32),
        start_nodes=np.empty(nodes + 1, np.int32),
        start_keys=np.empty(nodes + 1, np.int64),
        is_start=new_number_set(nodes),
        closed_values=new_number_set(values),
        masks=np.empty(masks, np.uint64),
        bucket_sizes=np.empty(64, np.int64),
    )


@no_alloc_kernel
def add_slot(
    partial: PartialTree, above: int, level: int, low: int, high: int, gain: float, below: float
) -> None:
    """Append a slot. `below` is the most that its items are expected to add to its own gain."""
    slot = partial.slots[partial.size]
    slot[ABOVE] = above
    slot[LEVEL] = level
    slot[LOW] = low
    slot[HIGH] = high
    slot[FIRST] = 0
    slot[VISITS] = 0
    partial.gain[partial.size] = gain
    partial.bound[partial.size] = gain + below
    partial.size += 1
