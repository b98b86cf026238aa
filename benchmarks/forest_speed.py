"""A Bayesian forest beside scikit-learn's random forest and LightGBM's random-forest mode.

All get the same million rows of 15 features (Friedman's first function), threads, leaf size and features
a split. Times include binning; compiling the kernels, which happens once a machine, is reported apart.
"""

import argparse
import time

import lightgbm
import numpy as np
from dask.system import CPU_COUNT
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import root_mean_squared_error

from streamrec.forest import BayesianForestRegressor

HELD_OUT = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trees", type=int, default=20)
    parser.add_argument("--leaf", type=int, default=200)
    parser.add_argument("--features", type=int, default=5, help="tried at each split")
    args = parser.parse_args()
    X, y = make_friedman1(args.rows + HELD_OUT, 15, noise=1, random_state=0)
    X = X.astype(np.float32)

    shared = {"n_estimators": args.trees, "n_jobs": CPU_COUNT, "random_state": 0}
    ours = {"min_samples_leaf": args.leaf, "max_features": args.features, **shared}
    models = {
        "streamrec": BayesianForestRegressor(**ours),
        "scikit-learn": RandomForestRegressor(**ours),
        "LightGBM": lightgbm.LGBMRegressor(
            boosting_type="rf",
            subsample=1 - np.exp(-1),  # the share of rows that a bootstrap sample holds
            subsample_freq=1,
            feature_fraction_bynode=args.features / 15,
            min_child_samples=args.leaf,
            num_leaves=min(args.rows // args.leaf, 2**17),
            verbose=-1,
            **shared,
        ),
    }
    began = time.perf_counter()
    BayesianForestRegressor(1).fit(X[:100], y[:100])
    print(f"Compiling or loading the kernels: {time.perf_counter() - began:.1f} s")

    results = {}
    for name, model in models.items():
        began = time.perf_counter()
        model.fit(X[HELD_OUT:], y[HELD_OUT:])
        seconds = time.perf_counter() - began
        results[name] = seconds, root_mean_squared_error(y[:HELD_OUT], model.predict(X[:HELD_OUT]))
    print(f"{args.rows:,} rows, {args.trees} trees, leaves of {args.leaf}, {args.features} features a split")
    peer_seconds, peer_error = results["scikit-learn"]
    for name, (seconds, error) in results.items():
        print(
            f"{name:13} {seconds:6.1f} s  {peer_seconds / seconds:5.1f} times scikit-learn's speed   "
            f"RMSE {error:.4f} ({error / peer_error - 1:+.1%})"
        )


if __name__ == "__main__":
    main()
