"""ALS, EASE and SASRec. Each is fitted on the queries' past, and then scores each query's own history."""

import logging
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from implicit.cpu.als import AlternatingLeastSquares
from rectools import Columns
from rectools.dataset import Dataset, IdMap, Interactions
from rectools.models import EASEModel, SASRecModel
from scipy import sparse

from benchmarks.peers.queries import Queries

HEAD = 5000  # the models cover this many best-sellers; the terms that they are blended with cover every item
LENGTH = 16  # the latest events that SASRec reads
_LISTED = 200  # SASRec's best items for a query; the others score 0

# From the half-life of a query's history, in baskets, to scores: queries by items.
Scorer = Callable[[float], np.ndarray]


def als(queries: Queries, days: float, factors: int, penalty: float, alpha: float) -> Scorer:
    """`implicit`'s alternating least squares (Hu, Koren and Volinsky 2008), with users folded in."""
    model = AlternatingLeastSquares(factors, penalty, iterations=15, num_threads=1, random_state=0)

    def confidence(amounts: sparse.csr_matrix) -> sparse.csr_matrix:
        return sparse.csr_matrix(amounts * alpha + (amounts > 0), dtype=np.float32)

    model.fit(confidence(queries.training(days)[:, :HEAD]), show_progress=False)
    items = model.item_factors
    shared = items.T @ items + penalty * np.eye(factors, dtype=np.float32)

    def user_factors(history: sparse.csr_matrix) -> np.ndarray:
        # Unlike `recalculate_user`, this lets an old item's preference fade along with its confidence.
        had, extra = items[history.indices], alpha * history.data
        preference = (1 + extra) * np.minimum(history.data / np.log(2), 1)
        return np.linalg.solve(shared + (had.T * extra) @ had, preference @ had)

    return lambda baskets: np.float32(list(map(user_factors, queries.histories(baskets)[:, :HEAD]))) @ items.T


def ease(queries: Queries, days: float, penalty: float) -> Scorer:
    """RecTools' closed-form item-to-item model (Steck 2019)."""
    training = queries.training(days)[:, :HEAD].tocoo()
    model = EASEModel(penalty).fit(_dataset(training.row, training.col, training.data))
    weights = np.ascontiguousarray(model.weight)
    return lambda baskets: queries.histories(baskets)[:, : len(weights)] @ weights


def sasrec(queries: Queries, epochs: int, rate: float) -> Scorer:
    """RecTools' self-attentive sequence model (Kang and McAuley 2018), under the full softmax.

    RecTools trains on the end of each sequence only, so a long history is cut into several.
    """
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    known = queries.past & (queries.item < HEAD)
    past = pd.DataFrame({"user": queries.user[known], "item": queries.item[known]})
    piece = past.groupby("user").cumcount(ascending=False) // (LENGTH + 1)
    model = SASRecModel(n_heads=2, n_factors=64, session_max_len=LENGTH, lr=rate, epochs=epochs)
    with warnings.catch_warnings(action="ignore"):
        model.fit(_dataset(past.groupby(["user", piece]).ngroup().to_numpy(), past["item"].to_numpy()))
        asked = _dataset(queries.query, queries.item[queries.event])
        lists = model.recommend(
            np.arange(queries.count), asked, _LISTED, False, on_unsupported_targets="ignore"
        )
    query, item = lists[Columns.User].to_numpy(int), lists[Columns.Item].to_numpy(int)
    scores = np.zeros((queries.count, min(HEAD, queries.width)), np.float32)
    scores[query, item] = np.exp(lists[Columns.Score] - lists.groupby(query)[Columns.Score].transform("max"))
    return lambda baskets: scores


def _dataset(users: np.ndarray, items: np.ndarray, weights: np.ndarray | float = 1.0) -> Dataset:
    """Events in the order given, under the numbers that they have here."""
    order = pd.to_datetime(np.arange(len(users)), unit="s")
    rows = pd.DataFrame(dict(zip(Columns.Interactions, (users, items, weights, order))))
    return Dataset(IdMap(np.arange(users.max() + 1)), IdMap(np.arange(items.max() + 1)), Interactions(rows))


MODELS: dict[str, Callable[..., Scorer]] = {"ALS": als, "EASE": ease, "SASRec": sasrec}
