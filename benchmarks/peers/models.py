"""ALS and EASE. Each fits its item side at the cut, then scores any history that it is given."""

from collections.abc import Callable

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy import linalg, sparse

Scorer = Callable[[sparse.csr_matrix], np.ndarray]


def als(training: sparse.csr_matrix, factors: int, penalty: float, alpha: float) -> Scorer:
    """`implicit`'s alternating least squares (Hu, Koren and Volinsky 2008), with users folded in."""
    model = AlternatingLeastSquares(factors, penalty, iterations=15, num_threads=1, random_state=0)

    def confidence(amounts: sparse.csr_matrix) -> sparse.csr_matrix:
        return sparse.csr_matrix(amounts * alpha + (amounts > 0), dtype=np.float32)

    model.fit(confidence(training), show_progress=False)
    items = model.item_factors
    shared = items.T @ items + penalty * np.eye(factors, dtype=np.float32)

    def user_factors(history: sparse.csr_matrix) -> np.ndarray:
        # Unlike `recalculate_user`, this lets an old item's preference fade along with its confidence.
        had, extra = items[history.indices], alpha * history.data
        preference = (1 + extra) * np.minimum(history.data / np.log(2), 1)
        return np.linalg.solve(shared + (had.T * extra) @ had, preference @ had)

    return lambda histories: np.float32([user_factors(history) for history in histories]) @ items.T


def ease(training: sparse.csr_matrix, penalty: float) -> Scorer:
    """The closed-form item-to-item model (Steck 2019)."""
    dense = training.toarray()
    gram = dense.T @ dense
    gram[np.diag_indices_from(gram)] += penalty
    weights = linalg.inv(gram, overwrite_a=True, assume_a="pos")
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return lambda histories: histories.toarray() @ weights


MODELS: dict[str, Callable[..., Scorer]] = {"ALS": als, "EASE": ease}
