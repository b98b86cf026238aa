"""Section 5.1 of the transaction-kernel paper (Tavakol, Joppen, Brefeld and Fürnkranz), on two of our logs.

A pair is an item that a user took, against one that they did not take then. Neither log says what was
shown, so half of the losers are drawn by sales and half evenly from the items sold. The context is the
user's previous item, and an item is its five attributes. The pairs of randomly chosen users are split at
random: 70% to train, 10% to choose the SVM's C and the online learner's rate, and 20% to test.

That one split replaces the paper's ten folds. The hash has 2^22 weights, except where its size is varied.
JRank's kernel is solved by the same SVM, scikit-learn's `LinearSVC`, with its correlation kernels cut to rank
6. Vectorised must equal product-only: what describes the user and the context cancels within a pair.
"""

import argparse
import warnings
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from benchmarks import logs
from streamrec.features.kernels import Kernel, Preference, Transaction, feature_map
from streamrec.ranking.pairs import PairLearner, TokenPairs, pairs_of

BITS, FEWER_BITS = 22, (10, 14, 17)
COSTS, RATES, PASSES = (0.001, 0.01, 0.1, 1), (0.001, 0.003, 0.01, 0.03), (1, 10)
CORRELATION_RANK = 6

Represent = Callable[[str, str, str], Transaction]  # of a user, a context item and an item


def draw_pairs(log: logs.Log, count: int) -> pd.DataFrame:
    """Columns user, context, winner, loser, by_sales and part, in random order."""
    random = np.random.default_rng(0)
    events = log.events[log.events.item.isin(log.items.item)]
    pairs = events.assign(winner=events.item, context=events.groupby("user").item.shift()).dropna()
    activity = pairs.user.value_counts().sort_index().sample(frac=1, random_state=0)
    pairs = pairs[pairs.user.isin(activity.index[activity.cumsum() <= count])].sample(frac=1, random_state=0)
    sold, size = events.item.to_numpy(), len(pairs)
    by_sales = random.random(size) < 0.5
    pairs = pairs.assign(
        by_sales=by_sales,
        loser=np.where(by_sales, random.choice(sold, size), random.choice(pd.unique(sold), size)),
        part=random.choice(["train", "choose", "test"], size, p=[0.7, 0.1, 0.2]),
    )
    return pairs[pairs.winner != pairs.loser].reset_index(drop=True)


def representations(log: logs.Log, train: pd.DataFrame) -> dict[str, tuple[Represent, Kernel]]:
    """The paper's six. Whatever describes a user or an item comes from the training pairs alone."""
    rows = log.items.set_index("item").fillna("")
    tokens = {item: [f"{name}={v}" for name, v in zip(rows, row)] for item, *row in rows.itertuples()}
    categories = train.winner.map(rows.iloc[:, 0]).groupby(train.user).value_counts(normalize=True)
    shares: dict[str, dict[str, float]] = {}
    for (user, category), share in categories.items():
        shares.setdefault(user, {})[f"share of {category}"] = share
    like_users, like_items = correlations(train.user, train.winner), correlations(train.winner, train.user)

    def product_only(user: str, context: str, item: str) -> Transaction:
        return Transaction(None, [tokens[item]])

    def vectorised(user: str, context: str, item: str) -> Transaction:
        ones = dict.fromkeys(tokens[item] + [f"context {token}" for token in tokens[context]], 1.0)
        return Transaction(None, [ones | shares.get(user, {})])

    def jrank(user: str, context: str, item: str) -> Transaction:
        # Basilico and Hofmann's product of a user kernel and an item kernel, each a sum of identity,
        # attribute and correlation kernels.
        described = dict.fromkeys([f"id={item}", *tokens[item]], 1.0) | like_items.get(item, {})
        return Transaction(None, [{f"id={user}": 1.0} | like_users.get(user, {}), described])

    def tensor(user: str, context: str, item: str) -> Transaction:
        return Transaction(user, [tokens[context], tokens[item]])

    return {
        "product-only": (product_only, "collective"),
        "vectorised": (vectorised, "collective"),
        "JRank": (jrank, "collective"),
        "collective": (tensor, "collective"),
        "personal": (tensor, "personal"),
        "combined": (tensor, "combined"),
    }


def correlations(owners: pd.Series, others: pd.Series) -> dict[str, dict[str, float]]:
    """Vectors whose inner products approximate the cosine between rows of the purchase matrix."""
    (row, names), (column, _) = pd.factorize(owners), pd.factorize(others)
    matrix = normalize(sparse.csr_matrix((np.ones(len(row)), (row, column))).sign())
    vectors = normalize(TruncatedSVD(CORRELATION_RANK, random_state=0).fit_transform(matrix))
    return {name: {f"axis {k}": v for k, v in enumerate(vector)} for name, vector in zip(names, vectors)}


def auc(margins: np.ndarray) -> float:
    """As in the paper, each pair is a positive example and, reversed, a negative one."""
    margins = np.round(margins, 5)  # so that rounding errors do not break ties
    return float(roc_auc_score(np.repeat([1, 0], len(margins)), np.append(margins, -margins)))


def svm_margins(differences: sparse.csr_matrix, train: np.ndarray, cost: float, bits: int) -> np.ndarray:
    """Every pair's margin under a ranking SVM. A smaller hash keeps the top bits of the same slots."""
    used, columns = np.unique(differences.indices >> (BITS - bits), return_inverse=True)
    matrix = sparse.csr_matrix(
        (differences.data, columns, differences.indptr), (len(train), len(used)), copy=True
    )
    matrix.sum_duplicates()
    signs = np.resize([1.0, -1.0], train.sum())
    svm = LinearSVC(loss="hinge", C=cost, fit_intercept=False, tol=0.1, max_iter=200, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return svm.fit(sparse.diags(signs) @ matrix[train], signs).decision_function(matrix)


def online_margins(pairs: TokenPairs, train: np.ndarray, cost: float, passes: int, rate: float) -> np.ndarray:
    """The same under streamrec's learner, with the SVM's objective."""
    learner = PairLearner(BITS, rate, l2=1 / (cost * train.sum()))
    training = TokenPairs(*(tokens[train] for tokens in pairs))
    for _ in range(passes):
        learner.learn(training)
    return learner.margins(pairs)


def study(log: logs.Log, count: int) -> None:
    pairs = draw_pairs(log, count)
    train, choose, test = ((pairs.part == part).to_numpy() for part in ("train", "choose", "test"))

    def best(solve: Callable[[float], np.ndarray], values: tuple[float, ...]) -> tuple[float, np.ndarray]:
        return max(((value, solve(value)) for value in values), key=lambda found: auc(found[1][choose]))

    margins, sizes, solvers = {}, {}, {}
    for name, (represent, kernel) in representations(log, pairs[train]).items():
        rows = zip(*(pairs[column].tolist() for column in ("user", "context", "winner", "loser")))
        preferences: list[Preference] = [
            (represent(u, s, won), represent(u, s, lost)) for u, s, won, lost in rows
        ]
        winners, losers = (feature_map(side, kernel, BITS) for side in zip(*preferences))
        solve = partial(svm_margins, winners - losers, train)
        cost, margins[name] = best(partial(solve, bits=BITS), COSTS)
        solvers[name] = {"batch SVM": auc(margins[name][test])}
        sizes[name] = {f"2^{bits}": auc(solve(cost, bits)[test]) for bits in FEWER_BITS}
        sizes[name][f"2^{BITS}"] = auc(margins[name][test])
        if name != "JRank":  # its tokens have real values, which the online learner does not take
            explicit = pairs_of(preferences, kernel)
            for passes in PASSES:
                _, online = best(partial(online_margins, explicit, train, cost, passes), RATES)
                solvers[name][f"online, passes: {passes}"] = auc(online[test])

    def by(groups: pd.Series) -> dict[str, dict[str, float]]:
        members = pairs[test].groupby(groups[test], observed=True).groups
        return {
            name: {f"{group} ({len(rows):,})": auc(values[rows]) for group, rows in members.items()}
            for name, values in margins.items()
        }

    print(f"\n{log.name}: {len(pairs):,} pairs of {pairs.user.nunique():,} users; AUC on {test.sum():,}")
    show("solver", solvers)
    show("the user's pairs (pairs tested)", by(bands(pairs.groupby("user").user.transform("size"))))
    show("pairs with that context item", by(bands(pairs.groupby("context").user.transform("size"))))
    show("hash size", sizes)
    show("loser", by(pairs.by_sales.map({True: "drawn by sales", False: "drawn evenly"})))


def bands(counts: pd.Series) -> pd.Series:
    """Four ranges with about equally many pairs."""
    ranges = pd.qcut(counts, 4, duplicates="drop", precision=0)
    return ranges.cat.rename_categories(lambda band: f"{band.left + 1:.0f}-{band.right:.0f}")


def show(title: str, columns: Mapping[str, Mapping[str, float]]) -> None:
    print(f"\n{pd.DataFrame(columns).rename_axis(columns=title).round(3).to_string(na_rep='-')}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*", metavar="LOG", help="grocery or fashion; default: both")
    parser.add_argument("--pairs", type=int, default=60_000, help="at most so many a log")
    logs.add_data_option(parser)
    args = parser.parse_args()
    for name in args.logs or logs.WITH_FIVE_ATTRIBUTES:
        study(logs.load(name, args.data), args.pairs)


if __name__ == "__main__":
    main()
