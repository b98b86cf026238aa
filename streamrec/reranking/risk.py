"""The chance that a purchase of each item goes badly, from purchases whose outcomes may not be in yet."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from streamrec.features.hashing import hash_texts
from streamrec.forest.bins import bin_rows
from streamrec.forest.cart import Limits, Target
from streamrec.forest.posterior import draw_trees, draws_of
from streamrec.forest.trees import join
from streamrec.forest.trunk import grow_trunk, rows_by_branch
from streamrec.records import MICROSECONDS_A_DAY
from streamrec.reranking.shares import NOBODY, Shares, thinned
from streamrec.settings.forest import ForestSettings

BLOCK_COLUMNS = (
    "user",
    "item",
    "basket",
    "event_id",
    "time",
    "user_hash",
    "item_hash",
    "type",
    "bad_outcome",
)

_FOLDS = 5
_PRIOR = 10  # a rate is drawn towards the wider rate as if by this many purchases
_USUAL_DAYS = 14  # that bad news takes, where the log does not tell
_MOST_REPEATS = 3  # one user's purchases of one item count as this many at most
_MOST_CHANCE = 0.99
_LEAST_BRANCH = 20_000


class RiskItems(NamedTuple):
    """The catalogue, by item number."""

    hashes: np.ndarray  # uint64
    values: np.ndarray  # (items, attributes): a number for each attribute's value, from 0, which is none
    products: np.ndarray | None = None  # the number that each item's purchases count for; by default its own


def events_of(block: pa.Table, goals: Collection[str]) -> pd.DataFrame:
    """What the risk needs of a block, without its texts. `goals` are the types that can be returned."""
    types = block["type"].fill_null("")
    return _keys_of(block, pc.is_in(types, pa.array([*goals, ""])).to_numpy()).assign(
        user=block["user_hash"].to_numpy(),
        item=block["item_hash"].to_numpy(),
        type=hash_texts(types),
        bad=block["bad_outcome"].fill_null(False).to_numpy(),
    )


def news_of(outcomes: pa.Table) -> pd.DataFrame:
    """What the risk needs of outcomes. A return need not name its purchase's basket."""
    has_returns = "returned" in outcomes.column_names
    return _keys_of(outcomes, outcomes["returned"].is_valid().to_numpy() if has_returns else False)


def _keys_of(rows: pa.Table, by_item: np.ndarray | bool) -> pd.DataFrame:
    """The times of events or outcomes, and the hashes that pair them. One that does not apply is 0."""
    pairs = pc.binary_join_element_wise(rows["user"], rows["item"], "\x1f")
    keys = {
        "by_id": hash_texts(rows["event_id"]) * rows["event_id"].is_valid().to_numpy(),
        "by_basket": hash_texts(pc.binary_join_element_wise(pairs, rows["basket"].fill_null(""), "\x1f")),
        "by_item": hash_texts(pairs) * by_item,
    }
    return pd.DataFrame(keys | {"time": rows["time"].to_numpy()})


def bad_chances(
    events: pd.DataFrame, outcomes: pd.DataFrame, items: RiskItems, settings: ForestSettings, seed: int
) -> tuple[np.ndarray, dict[str, float]]:
    """The chance for each item and then for an unknown one, and the figures behind it.

    Takes the results of `events_of` and of `news_of`. An empirical Bayesian forest corrects each item's
    own rate, from the rates of its attribute values. It learns on folds of the purchases, each described
    by the other folds.
    """
    now = max(events["time"].max(), outcomes["time"].max() if len(outcomes) else 0)
    events = _marked(events, outcomes)
    users = events["user"].to_numpy()
    events = events[thinned(Shares.among(users).of(users), np.arange(len(users)))]
    events = events[events["type"].isin(events.loc[events["bad"], "type"])]  # a view is never returned
    if events.empty:
        return np.zeros(1), {"purchases": 0, "bad": 0, "rate": 0}
    ages, is_bad = now - events["time"].to_numpy(), events["bad"].to_numpy()
    # A purchase counts as good only as far as bad news would have come by now.
    weights = np.where(is_bad, 1, _maturity(ages, events["delay"].to_numpy(), settings.outcome_days))

    values = np.vstack([items.values, np.zeros(items.values.shape[1], items.values.dtype)])
    item = pd.Index(items.hashes).get_indexer(events["item"]) % len(values)
    if items.products is not None:
        item = np.append(items.products, len(items.products))[item]
    cell = item * _FOLDS + np.random.default_rng(0).integers(_FOLDS, size=len(item))
    lately = ages <= np.quantile(ages[is_bad], 0.25)
    repeats = events.groupby(["user", "item"])["time"].transform("size").to_numpy()
    shares = np.where(events["user"] == NOBODY, 1, np.minimum(_MOST_REPEATS / repeats, 1))
    parts = [shares * part for part in (is_bad, weights, is_bad * lately, weights * lately)]
    tallies = np.stack(
        [np.bincount(cell, part, len(values) * _FOLDS).reshape(-1, _FOLDS).T for part in parts], 1
    )
    whole = tallies.sum(0)  # (bad, weight, both of late; items)

    sold = [np.flatnonzero(fold[1]) for fold in tallies]
    rows = np.concatenate([_describe(whole - fold, values)[at] for fold, at in zip(tallies, sold)])
    bad, weight = np.concatenate([fold[:2, at] for fold, at in zip(tallies, sold)], axis=1)
    target = Target(bad / weight - rows[:, 0])
    trunk = grow_trunk(rows, target, weight, Limits(leaf=_LEAST_BRANCH, depth=3))
    limits, trees = Limits(leaf=max(20, len(rows) // 500), features=rows.shape[1] // 2), range(settings.trees)
    forests = [
        draw_trees(
            bin_rows(rows[at], 256), target.take(at), weight[at], limits, (seed % 2**63, branch), trees
        )
        for branch, at in enumerate(rows_by_branch(trunk, rows))
    ]
    today, forest = _describe(whole, values), join(forests)
    runs = np.array_split(today, len(today) // 50_000 + 1)
    chances = today[:, 0] + np.concatenate([draws_of(trunk, forest, run).mean(0)[:, 0] for run in runs])
    figures = {
        "purchases": len(events),
        "bad": int(is_bad.sum()),
        "rate": float(is_bad.sum() / weights.sum()),
    }
    return chances.clip(0, _MOST_CHANCE), figures


def _marked(events: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """Let each outcome mark the latest purchase before it that it names, and note the `delay` of its news."""
    bad, delays = events["bad"].to_numpy(copy=True), np.zeros(len(events), np.int64)
    outcomes = outcomes.sort_values("time")
    for key in "by_id", "by_basket", "by_item":
        rows = np.flatnonzero(events[key].isin(outcomes[key]) & (events[key] > 0))
        named = events.iloc[rows][[key, "time"]].assign(row=rows).sort_values("time", kind="stable")
        pairs = pd.merge_asof(outcomes, named, on="time", by=key)
        found = pairs["row"].notna().to_numpy(copy=True)
        rows = pairs["row"][found].to_numpy(np.int64)
        fitting = (pairs["by_item"].to_numpy()[found] == 0) | (events["by_item"].to_numpy()[rows] > 0)
        found[found], rows = fitting, rows[fitting]  # a return is not of the view that followed its purchase
        bad[rows] = True
        delays[rows] = pairs["time"].to_numpy()[found] - events["time"].to_numpy()[rows]
        outcomes = outcomes[~found]
    return events.assign(bad=bad, delay=delays)


def _maturity(ages: np.ndarray, delays: np.ndarray, days: float | None) -> np.ndarray:
    """The share of bad news that has come by each age."""
    delays = np.sort(delays[delays > 0])
    if days is None and len(delays) >= 10:
        return np.searchsorted(delays, ages, side="right") / len(delays)
    wait = days * MICROSECONDS_A_DAY if days else min(_USUAL_DAYS * MICROSECONDS_A_DAY, ages.max() / 2)
    return np.minimum((ages + 1) / (wait + 1), 1)


def _describe(tally: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each item's rate, its evidence, its rate of late, and the rate of each of its attribute values."""
    bad, weight, bad_lately, weight_lately = tally
    overall = (bad.sum() + 0.01) / (weight.sum() + 1)
    by_value = [
        ((np.bincount(value, bad) + _PRIOR * overall) / (np.bincount(value, weight) + _PRIOR))[value]
        for value in values.T
    ]
    own = (bad + _PRIOR * np.mean([np.full(len(bad), overall), *by_value], axis=0)) / (weight + _PRIOR)
    lately = (bad_lately + _PRIOR * own) / (weight_lately + _PRIOR)
    return np.stack([own, weight, lately - own, *by_value], axis=1).astype(np.float32)
