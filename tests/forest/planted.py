"""Shortlists in which the last feature tells something that the ranker's score does not."""

import numpy as np

from streamrec.features.hashing import hash_text
from streamrec.ranking.shortlists import FEATURES, Shortlists

LENGTH = 20


def stripes(features):
    """Too fine a pattern for a trunk."""
    return np.sign(np.sin(3 * np.pi * features[:, -1]))


def true_chances(features, effect=1.5):
    return 1 / (1 + np.exp(-(0.5 + 1.3 * features[:, 0] + effect * stripes(features))))


def shortlists(first, count, effect=1.5, scores=(-5, 0)):
    """Shortlists with the sequence numbers from `first` on, of the users u0 to u9 in turn."""
    random, sequence = np.random.default_rng(first), np.arange(first, first + count)
    features = np.zeros((count * LENGTH, len(FEATURES)), np.float32)
    features[:, -1] = random.uniform(-1, 1, len(features))
    features[:, 0] = -np.sort(-random.uniform(*scores, (count, LENGTH))).ravel()
    taken = random.random(len(features)) < true_chances(features, effect)
    seen = random.random(len(features)) < 0.5
    return Shortlists(
        sequence=sequence,
        time=sequence * 10**6,
        user_hash=np.array([hash_text(f"u{k}") for k in range(10)])[sequence % 10],
        history=np.ones(count, np.int32),
        wanted=taken.reshape(count, -1).sum(1, np.int32) + np.int32(1),
        wanted_new=(taken & ~seen).reshape(count, -1).sum(1, np.int32),
        bounds=np.arange(count + 1) * LENGTH,
        item=np.tile(np.arange(LENGTH, dtype=np.int32), count),
        seen=seen,
        taken=taken,
        features=features,
    )
