"""A block of the log as the fold sees it."""

import numpy as np

from streamrec.jit.structs import Struct

RETURN = -1  # as a grade


class Baskets(Struct):
    """A block in numbers. Basket `k` has the events `bounds[k]:bounds[k + 1]`, which are of one grade."""

    bounds: np.ndarray  # int64
    sequence: np.ndarray  # int64 a basket
    user: np.ndarray  # int64 a basket, or GUEST
    visitor: np.ndarray  # int64 a basket: who joins its user first, or GUEST
    grade: np.ndarray  # int8 a basket
    time: np.ndarray  # int64 a basket
    occasion_bounds: np.ndarray  # int64: each basket's run of `occasion`
    occasion: np.ndarray  # uint64 tokens
    passed_bounds: np.ndarray  # int64: each basket's run of `passed`
    passed: np.ndarray  # int32 products
    item: np.ndarray  # int32 an event: its product
    variant: np.ndarray  # int32 an event: its item
    type: np.ndarray  # int32 an event: its code
    weight: np.ndarray  # float32 an event
    quantity: np.ndarray  # float32 an event
