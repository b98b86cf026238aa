"""The items that are being scored, a row each, with the inputs that the families fill."""

import numpy as np

from streamrec.jit.structs import Struct

# How an item stands with a user. The network has output weights for each standing.
UNSEEN = 0
TAKEN = 1
# Added to either if the user has touched the item since they last took it. Its output weights are added too,
# so that in a log that has only begun to have touches, an item keeps all that was learned without them.
OPEN = 2
STANDINGS = 3


class ItemBatch(Struct):
    inputs: np.ndarray  # float32 (rows, inputs)
    shown: np.ndarray  # float32 (rows, SHOWN_INPUTS): the inputs from shown lists, which the network lacks
    common: np.ndarray  # float32 (inputs,): what each row starts as; 0 but for the inputs of the visit itself
    entries: np.ndarray  # int64 a row: the first word of the user's entry for the item, or -1
    taken: np.ndarray  # bool a row: whether the user ever took the item, even if its entry was evicted
    standing: np.ndarray  # int32 a row
    tokens: np.ndarray  # int32 a row: the item's token in the hashed terms
    # float32 a row: how often the negatives that are drawn among co-visits are expected to include the item.
    # The families that read co-visits add it up, because they find each item in those tables anyway.
    expected_draws: np.ndarray


def new_item_batch(rows: int, inputs: int, shown_inputs: int) -> ItemBatch:
    return ItemBatch(
        inputs=np.zeros((rows, inputs), np.float32),
        shown=np.zeros((rows, shown_inputs), np.float32),
        common=np.zeros(inputs, np.float32),
        entries=np.zeros(rows, np.int64),
        taken=np.zeros(rows, bool),
        standing=np.zeros(rows, np.int32),
        tokens=np.zeros(rows, np.int32),
        expected_draws=np.zeros(rows, np.float32),
    )
