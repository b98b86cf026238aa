"""The tables of Taddy, Chen, Yu and Wyle 2015, beside the published figures.

Mean RMSE over ten shuffled folds; 100 trees a forest, all features at each split, leaves of at least 3 rows.
The data folder holds wine.csv (Cortez et al. 2009, UCI data set 186, CC BY 4.0) and california-housing.csv
(Pace and Barry 1997).
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

from streamrec.forest import BayesianForestRegressor, EmpiricalBayesianForestRegressor
from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target, grow
from streamrec.forest.trunk import trunk_text

OPTIONS = {"n_estimators": 100, "min_samples_leaf": 3, "n_jobs": -1, "random_state": 0}
PUBLISHED = {
    "wine": {"BF": 0.5905, "EBF": 0.5953, "SSF": 0.6607, "tree": 0.7648},
    "California": {"BF": 48.2, "EBF": 49.4, "SSF": 53.1},
}
# The least rows of a branch, and how much worse than the best the paper found it. The middle one is its EBF.
DEPTHS = {"wine": {2000: 0.3, 1000: 0.8, 500: 2.2}, "California": {6000: 1.6, 3000: 2.4, 1500: 4.3}}


def bayesian(X, y, unseen):
    return BayesianForestRegressor(**OPTIONS).fit(X, y).predict(unseen)


def empirical(size, X, y, unseen):
    return EmpiricalBayesianForestRegressor(min_branch_size=size, **OPTIONS).fit(X, y).predict(unseen)


def sub_sample(X, y, unseen):
    parts = np.array_split(np.random.default_rng(0).permutation(len(y)), 5)
    return np.mean([bayesian(X[part], y[part], unseen) for part in parts], axis=0)


def single_tree(X, y, unseen):
    tree = grow(bin_rows(X), Target(y), np.ones(len(y)), Limits(leaf=3))
    return tree.values[tree.leaves(unseen, np.zeros((1, len(unseen))))[0], 0]


def rmse(model: Callable, features: pd.DataFrame, target: pd.Series) -> float:
    X, y = np.ascontiguousarray(features, np.float32), target.to_numpy(float)
    folds = KFold(10, shuffle=True, random_state=5807).split(X)
    return np.mean([np.sqrt(np.mean((model(X[a], y[a], X[b]) - y[b]) ** 2)) for a, b in folds])


def report(name: str, features: pd.DataFrame, target: pd.Series) -> None:
    by_depth = {size: rmse(partial(empirical, size), features, target) for size in DEPTHS[name]}
    errors = {
        "BF": rmse(bayesian, features, target),
        "EBF": list(by_depth.values())[1],
        "SSF": rmse(sub_sample, features, target),
        "tree": rmse(single_tree, features, target),
    }
    print(name)
    for model, error in errors.items():
        paper = PUBLISHED[name].get(model)
        print(
            f"  {model:5} RMSE {error:.4f}"
            + (f"   paper {paper} ({error / paper - 1:+.1%})" if paper else "")
        )
    best = min(errors["BF"], *by_depth.values())
    for size, error in by_depth.items():
        print(f"  branches of {size:5,}: {error / best - 1:.1%} worse than best, paper {DEPTHS[name][size]}%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="FOLDER")
    folder = parser.parse_args().data
    wine, houses = pd.read_csv(folder / "wine.csv"), pd.read_csv(folder / "california-housing.csv")
    quality, value = wine.pop("quality"), houses.pop("medianHouseValue") / 1000

    forest = EmpiricalBayesianForestRegressor(1, min_branch_size=3500, random_state=0).fit(houses, value)
    trunk = forest.trunk_stability(houses, value, draws=1000)
    print(f"California's trunk, whole in {trunk['stability']:.0%} of draws (paper: 62%)\n{trunk_text(trunk)}")
    report("wine", wine.assign(color=wine["color"] == "red"), quality)
    report("California", houses, value)


if __name__ == "__main__":
    main()
