"""Rows of the log as the ranker takes them: outcomes among a block's baskets, and each row as a line."""

import numpy as np
import pyarrow as pa

from streamrec.features.hashing import hash_texts
from streamrec.features.lines import LINE, NO_ID, latest_versions, short_hash
from streamrec.records import BAD_OUTCOME, BLOCK, LOGIN, MOVED, basket_bounds, conformed, kinds_of
from streamrec.rows.keys import has, line_keys, mixed
from streamrec.settings.inputs import EventSettings

_MOST_QUANTITY = 1e9  # a float32 holds sums of these


def learned_outcomes(outcomes: pa.Table) -> pa.Table:
    """The outcomes that the ranker learns. Word of a bad outcome counts only as a login."""
    return outcomes.filter((kinds_of(outcomes) != BAD_OUTCOME) | has(outcomes, "visitor"))


def in_order_of_time(outcomes: pa.Table) -> pa.Table:
    """Outcomes as they are learned. At one time, logins come first, and then lines that leave their users."""
    kinds = kinds_of(outcomes)
    return outcomes.take(np.lexsort((kinds != MOVED, kinds != LOGIN, outcomes["time"].to_numpy())))


def as_baskets(outcomes: pa.Table, schema: pa.Schema = BLOCK) -> pa.Table:
    """Outcomes as a block. Each gets a basket of its own, and -1 since it has no number in the log."""
    count = len(outcomes)
    hashes = {f"{name}_hash": hash_texts(outcomes[name]) for name in ("user", "item")}
    return conformed(outcomes, schema, sequence=np.full(count, -1), first=np.ones(count, bool), **hashes)


def with_outcomes(block: pa.Table, outcomes: pa.Table) -> pa.Table:
    """A block with each outcome after the baskets of its time or before. Both are in order of time."""
    if not len(outcomes):
        return block
    bounds = basket_bounds(block)
    starts = block["time"].to_numpy()[bounds[:-1]]
    places = bounds[starts.searchsorted(outcomes["time"].to_numpy(), "right")]
    order = np.insert(np.arange(len(block)), places, len(block) + np.arange(len(outcomes)))
    return pa.concat_tables([block, as_baskets(outcomes, block.schema)]).take(order)


def lines_of(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Each row of a block or of outcomes as a `LINE`, with the `short_hash` of its item and with no type."""
    lines = np.zeros(len(rows), LINE)
    lines["time"], lines["kind"] = rows["time"].to_numpy(), kinds_of(rows)
    lines["key"] = line_keys(rows, names) >> np.uint64(32)
    lines["item"], lines["order"] = _short_hashes(rows, "item"), _short_hashes(rows, "basket")
    lines["quantity"] = 1
    if (given := has(rows, "quantity")).any():
        lines["quantity"] = np.where(given, rows["quantity"].to_numpy().clip(1e-9, _MOST_QUANTITY), 1)
    if (is_return := has(rows, "returned")).any():
        returned = rows["returned"].to_numpy()[is_return]
        lines["quantity"][is_return] = np.where(
            np.isinf(returned), returned, returned.clip(max=_MOST_QUANTITY)
        )
    if (numbered := has(rows, "copy")).any():
        lines["numbered"] = numbered
        lines["key"] += rows["copy"].fill_null(0).to_numpy().astype(np.uint32)
    return lines


def held_keys(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """As the `key` of a `LINE`, but wide enough to tell all users' lines apart."""
    keys = mixed(line_keys(rows, names), hash_texts(rows["user"]))
    return keys + rows["copy"].fill_null(0).to_numpy().astype(np.uint64)


def are_latest(rows: pa.Table, names: EventSettings) -> np.ndarray:
    """Which rows of the log, in its order and of any users, no later version among them has replaced."""
    kinds, keys = kinds_of(rows), held_keys(rows, names)
    latest, lines = kinds >= BAD_OUTCOME, np.flatnonzero(kinds < BAD_OUTCOME)
    latest[lines[latest_versions(keys[lines], kinds[lines], has(rows, "copy")[lines])]] = True
    return latest


def _short_hashes(rows: pa.Table, name: str) -> np.ndarray | int:
    given = has(rows, name)
    return np.where(given, short_hash(hash_texts(rows[name])), NO_ID) if given.any() else NO_ID
