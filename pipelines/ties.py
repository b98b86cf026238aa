"""Keys that are tied to each other, and whose rows must therefore go to one task."""

import numpy as np


def smallest_of_ties(ties: np.ndarray) -> np.ndarray:
    """Two rows: the ascending keys that pairs tie, however indirectly, to a smaller one; and the smallest.

    >>> smallest_of_ties(np.array([[5, 7, 1], [7, 3, 2]])).tolist()
    [[2, 5, 7], [1, 3, 3]]
    """
    from scipy.sparse import coo_matrix, csgraph  # slow to import, and small runs do without

    keys, ends = np.unique(ties, return_inverse=True)
    graph = coo_matrix((np.ones(ties.shape[1]), ends.reshape(2, -1)), (len(keys), len(keys)))
    groups = csgraph.connected_components(graph, directed=False)[1]
    smallest = keys[np.unique(groups, return_index=True)[1]][groups]
    return np.stack([keys, smallest])[:, smallest != keys]


def replaced(keys: np.ndarray, tied: np.ndarray, smallest: np.ndarray) -> np.ndarray:
    """Some keys, with the smallest in the place of each that is tied, as `smallest_of_ties` gave them."""
    if not len(tied):
        return keys
    rows = tied.searchsorted(keys).clip(max=len(tied) - 1)
    return np.where(tied[rows] == keys, smallest[rows], keys)
