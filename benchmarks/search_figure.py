"""Figure 5 of the transaction kernels paper: the best value found against the items scored.

As there, the requests are those of three users and a guest, each with random context items. A value is
an unseen item's score, from 0 for the request's worst to 1 for its best.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np

from benchmarks.strategies import greedy_stochastic, mcts, query_of, random_subset
from streamrec.ranking.scoring.query import seen_by
from streamrec.recommender import Recommender
from streamrec.search.tree import labels_of

EXPLORATIONS = (0.01, 0.1, 0.2, 0.5, 1)
BUDGET, CONTEXTS, MARKS = 5000, 5, np.array([100, 500, 2000, 5000])


def curves(model: Recommender, users: list[str]) -> dict[str, np.ndarray]:
    """For each strategy, the mean best value after each item."""
    ranker, random, runs = model.ranker, np.random.default_rng(0), defaultdict(list)
    labels = labels_of(ranker.catalogue, np.arange(ranker.item_count))
    items = np.lexsort(labels[::-1]).astype(np.int32)
    splits = np.logical_or.accumulate(np.diff(labels[:, items], prepend=-9) != 0)
    branches = np.cumsum([np.zeros(len(items), bool), *splits[:-1]], axis=1)
    for user in [*users, "a guest"]:
        for context in random.choice(items, (CONTEXTS, 1)):
            query = query_of(ranker, user, context)
            unseen = ~seen_by(query.users, query.user, items)
            scores = query.score(items[unseen])
            cart = ranker.catalogue.ids(context)
            found = {
                f"MCTS, λ = {value}": mcts(
                    model, user, cart, BUDGET, preset="paper", exploration=value
                ).scores
                for value in EXPLORATIONS
            }
            found["GSS"] = greedy_stochastic(scores, branches[:, unseen].copy(), BUDGET, random)
            found["RSE"] = random_subset(scores, BUDGET, random)
            # The seeds that the user has seen are scored too, and come to nothing.
            guided = mcts(model, user, cart, BUDGET).scores
            found["default"] = np.append(np.full(BUDGET - len(guided), -np.inf), guided)
            seeds = model.tools.searcher.space().seeds.count
            for name, values in found.items():
                runs[name].append((np.maximum.accumulate(values) - scores.min()) / np.ptp(scores))
            runs["default"][-1][: seeds - 1] = np.nan
    return {name: np.mean(values, axis=0) for name, values in runs.items()}


def show(model: Recommender, users: list[str], picture: Path | None) -> None:
    means = curves(model, users)
    print(f"\n{'best value after':18}", *(f"{mark:7,}" for mark in MARKS))
    for name, curve in means.items():
        print(f"{name:18}", *(f"{value:7.3f}" for value in curve[MARKS - 1]))
    if picture:
        draw(means, picture)


def draw(means: dict[str, np.ndarray], picture: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = {
        "The published search, by λ": list(means)[: len(EXPLORATIONS)],
        "Beside the baselines and the default": ["default", "MCTS, λ = 0.2", "GSS", "RSE"],
    }
    for axes, (title, names) in zip(figure.subplots(1, 2, sharey=True), panels.items()):
        for name in names:
            axes.plot(np.arange(1, BUDGET + 1), means[name], label=name, color=f"C{list(means).index(name)}")
        axes.set(title=title, xlabel="items scored", xscale="log", xlim=(30, BUDGET), ylim=(0.5, 1.01))
        axes.legend(frameon=False, fontsize="small", loc="lower right")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("best value found")
    figure.savefig(picture, dpi=90)
