"""The trunk: one shallow tree whose leaves are the branches, and how sure its splits are."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target, grow
from streamrec.forest.trees import NODE, Trees


def grow_trunk(rows: np.ndarray, target: Target, weights: np.ndarray, limits: Limits) -> Trees:
    """The sample's own CART tree: no random weights, and every feature at each split."""
    return grow(bin_rows(rows), target, weights, limits)


def bare_trunk(features: int) -> Trees:
    """The trunk of a forest that has a single branch."""
    return Trees(np.zeros(1, np.uint32), np.zeros(1, NODE), np.zeros((1, 1)), np.zeros((1, features)))


def branch_count(trunk: Trees) -> int:
    """The number of a trunk's leaves."""
    return (len(trunk.nodes) + 1) // 2


def branch_numbers(trunk: Trees) -> np.ndarray:
    """For each node that is a leaf, its number as a branch."""
    return np.cumsum(trunk.nodes["left"] == 0) - 1


def branches_of(trunk: Trees, rows: np.ndarray) -> np.ndarray:
    """The branch of each of float32 `rows`."""
    return branch_numbers(trunk)[trunk.leaves(rows, np.zeros((1, len(rows)), np.uint32))[0]]


def rows_by_branch(trunk: Trees, rows: np.ndarray) -> list[np.ndarray]:
    """The numbers of each branch's rows, in order."""
    branches = branches_of(trunk, rows).astype(np.min_scalar_type(branch_count(trunk)))
    ends = np.cumsum(np.bincount(branches, minlength=branch_count(trunk)))
    return np.split(np.argsort(branches, kind="stable"), ends[:-1])


def stability(
    trunk: Trees, rows: np.ndarray, target: Target, weights: np.ndarray, limits: Limits, draws: int, seed: int
) -> np.ndarray:
    """Which of the trunk's nodes each of `draws` Bayesian-bootstrap trunks repeats: bool (draws, nodes).

    A draw repeats a split if it splits on the same feature there and at every node above, whatever the
    thresholds. It repeats a leaf if it also stops there.
    """
    binned, random = bin_rows(rows), np.random.default_rng(seed)
    repeated = np.zeros((draws, len(trunk.nodes)), bool)
    for draw in range(draws):
        other = grow(binned, target, weights * random.standard_exponential(len(rows)), limits).nodes
        pairs = [(0, 0)]
        while pairs:
            number, twin = pairs.pop()
            ours, theirs = trunk.nodes[number], other[twin]
            if ours["feature"] == theirs["feature"] and bool(ours["left"]) == bool(theirs["left"]):
                repeated[draw, number] = True
                pairs += [(ours["left"] + side, theirs["left"] + side) for side in (0, 1) if ours["left"]]
    return repeated


def outline(
    trunk: Trees, names: Sequence[str], sizes: Sequence[int], repeated: np.ndarray | None = None
) -> dict[str, Any]:
    """The trunk as plain data, given each branch's rows and perhaps the result of `stability`.

    `root` is a split {feature, threshold, stability, rows, left, right} or a branch {branch, rows}.
    The outer `stability` is the share of draws that repeat the whole trunk.
    """
    numbers = branch_numbers(trunk).tolist()

    def describe(number: int) -> dict[str, Any]:
        feature, threshold, first, _ = trunk.nodes[number].tolist()
        if not first:
            return {"branch": numbers[number], "rows": int(sizes[numbers[number]])}
        left, right = describe(first), describe(first + 1)
        return {
            "feature": str(names[feature]),
            "threshold": threshold,
            "stability": None if repeated is None else float(repeated[:, number].mean()),
            "rows": left["rows"] + right["rows"],
            "left": left,
            "right": right,
        }

    return {"stability": None if repeated is None else float(repeated.all(1).mean()), "root": describe(0)}


def trunk_text(outline: dict[str, Any]) -> str:
    """A trunk's outline as an indented list of its conditions."""

    def lines(node: dict[str, Any], indent: str) -> Iterator[str]:
        share = "" if node["stability"] is None else f" (in {node['stability']:.0%} of draws)"
        for child, sign, note in (node["left"], "<=", share), (node["right"], ">", ""):
            condition = f"{indent}{node['feature']} {sign} {node['threshold']:.5g}{note}"
            if "branch" in child:
                yield f"{condition}: branch {child['branch']}, {child['rows']:,} rows"
            else:
                yield condition
                yield from lines(child, indent + "    ")

    root = outline["root"]
    return f"branch 0, {root['rows']:,} rows" if "branch" in root else "\n".join(lines(root, ""))
