"""The features of stored shortlists, at a byte each.

The bins are the same for every log. A tree cuts halfway between two bins' values, which is where the bins
meet. So an exact feature, as a request has it, goes the way that its bin went in training.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrec.ranking.shortlists import NORMALISED_SCORE, RANK

# Most inputs are logarithms already. Bins are even in an input's square root: 0.06 wide at 1, and 0.12 at 4.
# They reach from -6.25 to 29.9, and a value beyond those falls into the outermost.
_BINS_A_ROOT, _BIN_OF_ZERO = 32, 80
_ROOTS = (np.arange(256, dtype=np.float32) - _BIN_OF_ZERO) / _BINS_A_ROOT
_VALUES = _ROOTS * np.abs(_ROOTS)
_CACHED_ROWS = 1024  # of features, which stay in the processor's cache from one step to the next
_LOWEST_SCORE = -65_000  # that a float16 holds


@dataclass(frozen=True)
class BinnedFeatures:
    """Stands for an array (rows, FEATURES). `[rows]` selects, `[:, column]` and `np.asarray` give float32.

    >>> features = BinnedFeatures.of(np.array([[-2.5, 7, 1.01, -0.24, 0]], np.float32))
    >>> np.asarray(features).tolist()
    [[-2.5, 7.0, 1.0, -0.25, 0.0]]
    """

    scores: np.ndarray  # float16 a row: the normalised scores, which bins would not keep in order
    bins: np.ndarray  # uint8 (rows, FEATURES). A rank is its own bin

    @classmethod
    def of(cls, features: np.ndarray) -> "BinnedFeatures":
        bins = np.empty(features.shape, np.uint8)
        for start in range(0, len(bins), _CACHED_ROWS):
            some = features[start : start + _CACHED_ROWS]
            places = np.copysign(np.sqrt(np.abs(some)), some) * _BINS_A_ROOT + (_BIN_OF_ZERO + 0.5)
            bins[start : start + _CACHED_ROWS] = places.clip(0, len(_VALUES) - 1)
        bins[:, NORMALISED_SCORE] = 0
        bins[:, RANK] = features[:, RANK]
        return cls(features[:, NORMALISED_SCORE].clip(_LOWEST_SCORE).astype(np.float16), bins)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return BinnedFeatures(self.scores[key], self.bins[key])
        rows, column = key
        if column == NORMALISED_SCORE:
            return self.scores[rows].astype(np.float32)
        if column == RANK:
            return self.bins[rows, RANK].astype(np.float32)
        return _VALUES.take(self.bins[rows, column])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        features = np.empty(self.bins.shape, np.float32)
        for start in range(0, len(features), _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            _VALUES.take(self.bins[rows], out=features[rows], mode="wrap")  # which checks no bounds
        features[:, NORMALISED_SCORE] = self.scores
        features[:, RANK] = self.bins[:, RANK]
        return features
