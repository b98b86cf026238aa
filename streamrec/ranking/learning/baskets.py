"""A block of the log as the kernels that learn it see it."""

import numpy as np

from streamrec.jit.structs import Struct

# Beside the kinds of `streamrec.records`, two that count a user again from their lines.
CLEAR = -1  # empties the user's own counters
RECOUNT = -2  # is counted in the user's own counters, and nowhere else


class Baskets(Struct):
    """A block in numbers. Basket `k` has the events `bounds[k]:bounds[k + 1]`, which are of one grade."""

    bounds: np.ndarray  # int64
    sequence: np.ndarray  # int64 a basket
    row: np.ndarray  # int64 a basket: where it starts in the block
    kind: np.ndarray  # int8 a basket
    user: np.ndarray  # int64 a basket, or GUEST. A visitor who has logged in stands under their account
    visitor: np.ndarray  # int64 a basket: who logs in, or GUEST. Of CLEAR, whom the account began as
    grade: np.ndarray  # int8 a basket
    time: np.ndarray  # int64 a basket
    is_served: np.ndarray  # bool a basket: whether it is a shown list that streamrec recorded
    occasion_bounds: np.ndarray  # int64: each basket's run of `occasion`
    occasion: np.ndarray  # uint64 tokens
    passed_bounds: np.ndarray  # int64: each basket's run of `passed`
    passed: np.ndarray  # int32 products
    item: np.ndarray  # int32 an event: its product
    variant: np.ndarray  # int32 an event: its item
    type: np.ndarray  # int32 an event: its code
    weight: np.ndarray  # float32 an event
